#include "backend/gpu/gemm_tiling.h"

#include "backend/gpu/formats.h"

/* What a workgroup takes on one processor of a large card, in nanoseconds. Zero is a tiling that never pays. */
typedef struct cost {
    uint16_t residents; /* that run side by side */
    uint16_t alone;     /* for 32 columns of each slice, while it waits for memory */
    uint16_t crowded;   /* for the same, while the processor is busy */
    uint16_t fixed;     /* to start and to finish */
} cost;

static const struct {
    pm_gemm_tiling tiling;
    cost floats, codes;
} TILINGS[PM_GEMM_TILINGS] = {
    {{8, 2, 1, 8, 1, 2}, {1, 730, 730, 6000}, {1, 750, 750, 6000}},
    {{6, 3, 1, 8, 1, 2}, {0}, {1, 800, 800, 6500}},
    {{4, 2, 1, 4, 1, 2, true}, {0}, {2, 310, 230, 3300}},
    {{3, 3, 2, 2, 1, 1, true}, {2, 250, 225, 3300}},
    {{3, 2, 2, 2, 1, 1, true}, {3, 190, 160, 3100}},
    {{2, 2, 2, 2, 1, 1, true}, {4, 160, 120, 2800}},
    {{4, 2, 1, 4, 2, 2}, {0}, {1, 490, 490, 2900}},
    {{2, 2, 1, 2, 4, 2, true}, {2, 460, 380, 2000}, {3, 430, 300, 2300}},
    {{2, 2, 1, 1, 8, 2, true}, {0}, {3, 400, 380, 2000}},
    {{1, 2, 1, 2, 4, 4, true}, {3, 430, 260, 1900}, {3, 300, 230, 1800}},
    {{1, 2, 1, 1, 8, 4, true}, {3, 500, 310, 1700}, {3, 310, 280, 1300}},
};

static const pm_gemm_tiling SMALLEST = {2, 2, 1, 1, 1, 2, true};

static const cost *cost_of(uint32_t n, pm_type type) {
    return pm_is_quantised(type) ? &TILINGS[n].codes : &TILINGS[n].floats;
}

bool pm_gemm_tiling_serves(uint32_t n, pm_type type) {
    return cost_of(n, type)->residents > 0;
}

static bool fits(const pm_gpu_backend *gpu, const pm_product_shape *shape, pm_gemm_tiling t) {
    uint32_t tile = gpu->lanes.tile;
    uint32_t subgroups = t.down * t.across * t.split;
    uint32_t stage_quads = t.direct ? 0 : t.down * t.row_tiles * t.stage_chunks * tile * pm_lanes_shares(&gpu->lanes);
    uint32_t turn_quads = t.down * t.across * tile * (t.tiles * tile / 4 + 1);
    return subgroups <= pm_subgroups_up_to(gpu, subgroups) && gpu->lanes.run <= 8 &&
           (t.tiles % 2 == 0 || !shape->paired) &&
           t.split * PM_MAX(2 * stage_quads, turn_quads) * 16 <= gpu->info->limits.workgroup_bytes;
}

pm_gemm_tiling pm_nth_gemm_tiling(const pm_gpu_backend *gpu, const pm_product_shape *shape, uint32_t n) {
    pm_gemm_tiling tiling = fits(gpu, shape, TILINGS[n].tiling) ? TILINGS[n].tiling : SMALLEST;
    /* A whole sweep of f32 weights would take too many registers. */
    if (shape->type == PM_TYPE_F32)
        tiling.stage_chunks = PM_MIN(tiling.stage_chunks, 2);
    return tiling;
}

uint32_t pm_gemm_row_axis(const pm_product_shape *shape) {
    uint64_t weight_bytes = pm_band_bytes(shape->type, shape->columns) * shape->places / PM_BAND_ROWS;
    return !shape->routed && (uint64_t)shape->rows * shape->columns * sizeof(uint16_t) > weight_bytes;
}

uint64_t pm_gemm_result_bytes(const pm_product_shape *shape) {
    return (uint64_t)pm_product_parts(shape) * shape->rows * PM_ROUND_UP(shape->places, 4) * sizeof(float);
}

void pm_gemm_grid(const pm_lanes *lanes, const pm_product_shape *shape, pm_gemm_tiling t, uint32_t groups[3]) {
    uint32_t axis = pm_gemm_row_axis(shape);
    groups[axis] = PM_DIVIDE_UP(shape->rows, pm_gemm_rows(lanes, t));
    groups[1 - axis] = PM_DIVIDE_UP(shape->places, pm_gemm_places(lanes, t));
    groups[2] = shape->batches * pm_product_parts(shape);
}

static uint64_t time_side_by_side(const cost *c, uint64_t groups, uint64_t steps) {
    return groups > 0 ? steps * PM_MAX(c->alone, groups * c->crowded) + c->fixed : 0;
}

/* The time of the processor with the most workgroups, or UINT64_MAX for a tiling that is out of the question. */
static uint64_t estimate(const pm_gpu_backend *gpu, const pm_product_shape *shape, uint32_t n) {
    enum { ROUND_STEPS = 4 };   /* of which each part has whole ones */
    enum { MEMORY_WAIT = 300 }; /* of a step whose operands no other workgroup has brought into the cache */
    cost c = *cost_of(n, shape->type);
    pm_gemm_tiling t = TILINGS[n].tiling;
    if (c.residents == 0 || !fits(gpu, shape, t))
        return UINT64_MAX;
    uint32_t grid[3];
    pm_gemm_grid(&gpu->lanes, shape, t, grid);
    uint64_t groups = PM_DIVIDE_UP((uint64_t)grid[0] * grid[1] * grid[2], pm_processors(gpu));
    uint64_t steps = PM_DIVIDE_UP(PM_DIVIDE_UP(shape->columns, PM_UNIT_COLUMNS), t.split);
    if (shape->parts > 1) {
        steps = PM_DIVIDE_UP(steps, (uint64_t)ROUND_STEPS * shape->parts) * ROUND_STEPS;
        c.alone = PM_MAX(c.alone, MEMORY_WAIT);
    }
    return groups / c.residents * time_side_by_side(&c, c.residents, steps) +
           time_side_by_side(&c, groups % c.residents, steps);
}

static uint64_t time_in_parts(const pm_gpu_backend *gpu, const pm_product_shape *shape) {
    enum { JOIN = 5000, JOINED_BYTES = 1500 }; /* nanoseconds, and bytes in one */
    uint64_t least = UINT64_MAX / 2;
    for (uint32_t n = 0; n < PM_GEMM_TILINGS; n++)
        least = PM_MIN(least, estimate(gpu, shape, n));
    return shape->parts > 1 ? least + JOIN + pm_gemm_result_bytes(shape) / JOINED_BYTES : least;
}

uint32_t pm_gemm_parts(const pm_gpu_backend *gpu, const pm_product_shape *shape) {
    enum { MOST_PARTS = 32, LEAST_COLUMNS = 256 };
    uint64_t most_sums =
        PM_MAX((uint64_t)PM_PARTS_OF_ANY_PRODUCT * PM_MIN(shape->places, shape->columns), shape->columns);
    uint64_t most = PM_MIN(PM_MIN(MOST_PARTS, shape->columns / LEAST_COLUMNS), most_sums / shape->places);
    uint64_t most_bytes =
        shape->rows > PM_MOST_PARTED_ROWS ? 0 : PM_MIN(PM_MOST_PART_BYTES, gpu->base.largest_array_bytes);
    pm_product_shape tried = *shape;
    uint32_t best = tried.parts = 1;
    uint64_t least = time_in_parts(gpu, &tried);
    for (tried.parts = 2; tried.parts <= most && pm_gemm_result_bytes(&tried) <= most_bytes; tried.parts++) {
        uint64_t time = time_in_parts(gpu, &tried);
        if (time * 17 / 16 < least) {
            best = tried.parts;
            least = time;
        }
    }
    return best;
}

pm_rivals pm_gemm_rivals(const pm_gpu_backend *gpu, const pm_product_shape *shape) {
    uint64_t times[PM_GEMM_TILINGS];
    for (uint32_t n = 0; n < PM_GEMM_TILINGS; n++)
        times[n] = estimate(gpu, shape, n);
    pm_rivals rivals = {{SMALLEST}};
    while (rivals.count < PM_MOST_RIVALS) {
        uint32_t best = 0;
        for (uint32_t n = 1; n < PM_GEMM_TILINGS; n++)
            best = times[n] < times[best] ? n : best;
        if (times[best] == UINT64_MAX)
            break;
        times[best] = UINT64_MAX;
        if (rivals.count == 0 || TILINGS[best].tiling.split == rivals.tilings[0].split)
            rivals.tilings[rivals.count++] = pm_nth_gemm_tiling(gpu, shape, best);
    }
    rivals.count = PM_MAX(rivals.count, 1);
    return rivals;
}

void pm_recipe_gemm_tiling(pm_recipe *recipe, const pm_lanes *lanes, pm_gemm_tiling t) {
    pm_recipe_flag(recipe, "DIRECT", t.direct);
    pm_recipe_number(recipe, "ROW_TILES", t.row_tiles);
    pm_recipe_number(recipe, "TILES", t.tiles);
    pm_recipe_number(recipe, "STAGE_CHUNKS", t.stage_chunks);
    pm_recipe_number(recipe, "DOWN", t.down);
    pm_recipe_number(recipe, "ACROSS", t.across);
    pm_recipe_number(recipe, "SPLIT", t.split);
    pm_string_printf(&recipe->name, " %ux%u/%u", pm_gemm_rows(lanes, t), pm_gemm_places(lanes, t), t.split);
}
