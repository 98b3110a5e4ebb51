/* Lane maps of cards that CI lacks, written out as the probe kernel would report them. */
#include "backend/gpu/lanes.h"
#include "support/check.h"

#include <string.h>

enum { LANES = 32, TILE = 16 };
typedef uint32_t (*lane_map)(uint32_t lane, uint32_t element);

/* Two lines a lane, and two pairs of columns in each. */
static uint32_t quartered(uint32_t lane, uint32_t e) {
    return e < 8 ? (lane / 4 + e / 4 * 8) * TILE + lane % 4 * 2 + e % 2 + e / 2 % 2 * 8 : UINT32_MAX;
}

/* A whole line a lane, so that every element is held twice. */
static uint32_t doubled(uint32_t lane, uint32_t e) {
    return e < TILE ? lane % TILE * TILE + e : UINT32_MAX;
}

/* One column a lane, in alternate lines. */
static uint32_t by_columns(uint32_t lane, uint32_t e) {
    return e < 8 ? (2 * e + lane / TILE) * TILE + lane % TILE : UINT32_MAX;
}

static pm_lanes fit(lane_map left, lane_map right, lane_map result) {
    static pm_lane_elements held[3 * LANES];
    const lane_map maps[] = {left, right, result};
    for (uint32_t i = 0; i < PM_COUNT(held); i++)
        for (uint32_t e = 0; e < PM_MOST_LANE_ELEMENTS; e++)
            held[i][e] = maps[i / LANES](i % LANES, e);
    return pm_lanes_fit(TILE, LANES, held);
}

static void one_map_for_all_tiles_fits_every_kernel(void) {
    pm_lanes lanes = fit(quartered, quartered, quartered);
    CHECK(lanes.operands_fit && lanes.results_fit);
    CHECK(lanes.run == 4 && lanes.line_span == 8 && lanes.line_lanes == 4);
    CHECK(lanes.share_lanes == 1 && lanes.share_columns == 2);
    CHECK(memcmp(lanes.run_columns, (uint32_t[]){0, 1, 8, 9}, sizeof(uint32_t[4])) == 0);
}

static void results_of_their_own_leave_the_gemm(void) {
    pm_lanes lanes = fit(doubled, doubled, by_columns);
    CHECK(lanes.operands_fit && !lanes.results_fit);
    CHECK(lanes.run == TILE && lanes.line_span == TILE && lanes.line_lanes == 1);
}

static void one_element_of_each_line_fits_too(void) {
    static pm_lane_elements held[3 * 8];
    for (uint32_t i = 0; i < PM_COUNT(held); i++)
        for (uint32_t e = 0; e < PM_MOST_LANE_ELEMENTS; e++)
            held[i][e] = e < 8 ? e * 8 + i % 8 : UINT32_MAX;
    pm_lanes lanes = pm_lanes_fit(8, 8, held);
    CHECK(lanes.operands_fit && lanes.results_fit && lanes.run == 1 && lanes.line_span == 1);
}

static void other_maps_fit_nothing(void) {
    CHECK(!fit(quartered, doubled, quartered).operands_fit);
    CHECK(!fit(doubled, by_columns, by_columns).operands_fit);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(one_map_for_all_tiles_fits_every_kernel),
                     TEST(results_of_their_own_leave_the_gemm), TEST(one_element_of_each_line_fits_too),
                     TEST(other_maps_fit_nothing));
}
