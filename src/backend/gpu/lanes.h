/* Which elements of a subgroup matrix each lane holds. That is up to the driver, so it is found out by a kernel. */
#pragma once

#include "backend/gpu/recipe.h"

enum { PM_MOST_LANE_ELEMENTS = 32 };

/* The family of maps that the matrix kernels handle. A line is a row of a left operand or of a result, or a column of
 * a right operand. Each line is dealt into tile / run shares of `run` elements. Element e of a lane is in
 *
 *     line    lane / line_lanes % line_span + e / run * line_span
 *     share   lane / share_lanes % (tile / run)
 *     column  share * share_columns + run_columns[e % run] */
typedef struct pm_lanes {
    bool operands_fit; /* both operands follow the map; without this, nothing else is set */
    bool results_fit;  /* results do too, no element is held twice, and longer runs are of aligned pairs */
    uint32_t tile;     /* the side of the square matrices in use */
    uint32_t run, line_span, line_lanes, share_lanes, share_columns;
    uint32_t run_columns[PM_MOST_LANE_ELEMENTS];
} pm_lanes;

/* What kernels/lanes.wgsl reports for one kind of tile: line * tile + column for each element, then UINT32_MAX. */
typedef uint32_t pm_lane_elements[PM_MOST_LANE_ELEMENTS];

/* `held` has the lanes of a left operand, then of a right one, then of a result. */
pm_lanes pm_lanes_fit(uint32_t tile, uint32_t subgroup_size, pm_lane_elements *held);
pumice_status pm_lanes_discover(pumice_device *device, pm_lanes *lanes, pumice_error *err);

static inline uint32_t pm_lanes_shares(const pm_lanes *lanes) {
    return lanes->tile / lanes->run;
}

/* Adds tiles.wgsl and its constants. */
void pm_recipe_lanes(pm_recipe *recipe, const pm_lanes *lanes);
