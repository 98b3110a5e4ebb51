#include "backend/gpu/plain_tiling.h"

#include "backend/gpu/formats.h"

const pm_plain_gemm_tiling pm_plain_gemm_tilings[PM_PLAIN_GEMM_TILINGS] = {
    {16, 4, 8, 1, .cost = 50}, {16, 2, 8, 2, .cost = 51}, {8, 2, 4, 4, .cost = 55},
    {8, 1, 4, 4, .cost = 57},  {4, 1, 2, 16, .cost = 72}, {4, 1, 1, 32, .cost = 76},
};

static uint32_t threads_of(pm_plain_gemm_tiling t) {
    return PM_TEAM_THREADS * t.down * t.across * t.split;
}

static uint32_t step_columns(pm_type type) {
    return pm_is_quantised(type) ? PM_UNIT_COLUMNS : 8;
}

static uint32_t steps_of(const pm_product_shape *shape) {
    return PM_DIVIDE_UP(shape->columns, step_columns(shape->type));
}

static uint32_t stage_quads(pm_plain_gemm_tiling t, uint32_t step_quads) {
    return t.split * t.down * ((t.rows * t.depth * step_quads) | 1);
}

/* Fills in the depth and the round, and halves what passes the device's limits. */
static pm_plain_gemm_tiling fitted(const pm_gpu_backend *gpu, const pm_product_shape *shape, bool in_bytes,
                                   pm_plain_gemm_tiling t) {
    enum { MOST_LOADS = 4 }; /* quads of input that a thread fetches ahead */
    uint32_t room = gpu->info->limits.workgroup_bytes / 16;
    uint32_t step_quads = in_bytes ? PM_BYTE_UNIT_QUADS : step_columns(shape->type) / 4;
    uint32_t steps = steps_of(shape);
    uint32_t most_depth = !pm_is_quantised(shape->type) ? 4 : in_bytes && t.across > 1 ? 2 : 1;
    /* Floats gain more from twice the threads than from taller ones. */
    t.rows = in_bytes ? t.rows : PM_MIN(t.rows, 8);
    t.depth = 1;
    while (t.split >= 2 * steps)
        t.split /= 2;
    while (threads_of(t) > pm_threads_up_to(gpu, threads_of(t)) || 2 * stage_quads(t, step_quads) > room)
        *(t.split > 1 ? &t.split : &t.down) /= 2;
    for (pm_plain_gemm_tiling deeper = t; deeper.depth < most_depth; t = deeper) {
        deeper.depth *= 2;
        if (deeper.depth * t.split > steps || 2 * stage_quads(deeper, step_quads) > room ||
            t.rows * deeper.depth * step_quads > MOST_LOADS * PM_TEAM_THREADS * t.across)
            break;
    }
    t.round_rows = PM_MIN(4, t.rows);
    while (t.round_rows * threads_of(t) > room)
        t.round_rows /= 2;
    return t;
}

/* That of the processor with the most workgroups, which is not busy with fewer than `least_threads`. */
static uint64_t gemm_time(const pm_gpu_backend *gpu, const pm_product_shape *shape, pm_plain_gemm_tiling t,
                          uint32_t rows, uint32_t least_threads) {
    enum { IDLE_COLUMNS = 32 }; /* that a thread could take while it starts and ends */
    uint64_t groups = (uint64_t)shape->batches * PM_DIVIDE_UP(rows, t.down * t.rows) *
                      PM_DIVIDE_UP(shape->places, t.across * PM_TEAM_PLACES);
    uint64_t threads = PM_MAX(PM_DIVIDE_UP(groups, pm_processors(gpu)) * threads_of(t), least_threads);
    uint64_t columns = (uint64_t)PM_DIVIDE_UP(steps_of(shape), t.split * t.depth) * t.depth * step_columns(shape->type);
    return threads * t.rows * (columns + IDLE_COLUMNS) * t.cost;
}

/* A launch may have far fewer rows than the most, and then its tiles must not be too tall. */
pm_plain_gemm_tiling pm_choose_plain_gemm(const pm_gpu_backend *gpu, const pm_product_shape *shape, bool in_bytes,
                                          uint32_t wanted) {
    if (wanted > 0)
        return fitted(gpu, shape, in_bytes, pm_plain_gemm_tilings[(wanted - 1) % PM_PLAIN_GEMM_TILINGS]);
    pm_plain_gemm_tiling best = {0};
    uint64_t least = UINT64_MAX;
    uint32_t least_threads = in_bytes ? 256 : 320;
    uint32_t fewest_rows = shape->rows > 16 ? shape->rows / 2 + 1 : 1;
    for (int i = 0; i < PM_PLAIN_GEMM_TILINGS; i++) {
        pm_plain_gemm_tiling t = fitted(gpu, shape, in_bytes, pm_plain_gemm_tilings[i]);
        uint64_t time =
            gemm_time(gpu, shape, t, shape->rows, least_threads) + gemm_time(gpu, shape, t, fewest_rows, least_threads);
        if (t.down * t.rows <= PM_MAX(shape->rows / 4, 4) && time < least) {
            best = t;
            least = time;
        }
    }
    return best;
}

pm_matvec_tiling pm_choose_plain_matvec(const pm_gpu_backend *gpu, const pm_product_shape *shape) {
    enum { WORDS_AHEAD = 6144 }; /* of weights that a workgroup loads at once */
    uint32_t slice_threads = PM_MAX(gpu->info->subgroup_size, PM_TEAM_THREADS);
    uint32_t tiles = pm_matvec_tiles(shape);
    uint32_t sweeps = PM_DIVIDE_UP(shape->columns, slice_threads / PM_TEAM_THREADS * PM_UNIT_COLUMNS);
    uint32_t groups = PM_DIVIDE_UP(shape->abreast, tiles * PM_BAND_ROWS);
    uint32_t threads = groups > 4 * PM_ENOUGH_GROUPS ? 128 : groups > 2 * PM_ENOUGH_GROUPS ? 256 : 512;
    threads = PM_MIN(threads, gpu->info->limits.workgroup_bytes / 64);
    uint32_t most_split = PM_MAX(pm_threads_up_to(gpu, threads) / slice_threads, 1);
    return pm_deal_sweeps(tiles, sweeps, most_split, WORDS_AHEAD / threads / (2 * tiles * pm_unit_words(shape->type)));
}

static bool attention_fits(const pm_gpu_backend *gpu, const pm_attention_shape *shape, pm_plain_attention_tiling t) {
    uint32_t queries = t.threads / t.team * t.rows;
    uint32_t scoring = (queries + t.keys) * (t.depth | 1);
    uint32_t summing = queries * (t.keys / 4 | 1) + t.piece_keys * shape->value_size / 4;
    return PM_MAX(scoring, summing) * 16 + t.threads * sizeof(float) <= gpu->info->limits.workgroup_bytes;
}

static uint32_t choose_parts(const pm_gpu_backend *gpu, const pm_attention_shape *shape, uint32_t queries) {
    enum { LEAST_PART_KEYS = 256 };
    uint64_t heads = (uint64_t)shape->batches * shape->heads;
    uint64_t wanted = 2 * pm_processors(gpu) / (heads * PM_DIVIDE_UP(shape->rows, queries));
    uint64_t fitting = gpu->base.largest_array_bytes / (heads * shape->rows * shape->value_size * sizeof(float));
    return (uint32_t)PM_MAX(PM_MIN(PM_MIN(wanted, fitting), shape->keys / LEAST_PART_KEYS), 1);
}

pm_plain_attention_tiling pm_choose_plain_attention(const pm_gpu_backend *gpu, const pm_attention_shape *shape) {
    enum { MOST_SUMS = 16 }; /* quads that a thread holds */
    uint32_t value_quads = shape->value_size / 4;
    /* Smaller teams leave fewer threads without values to sum. */
    uint32_t team = value_quads <= 24 && PM_ROUND_UP(value_quads, 8) % 16 != 0 ? 8 : 16;
    pm_plain_attention_tiling t = {
        pm_threads_up_to(gpu, 16 * team), team, .rows = 4, .keys = 64, .depth = 8, .piece_keys = 32};
    t.unrolls = gpu->info->kind != PUMICE_DEVICE_SOFTWARE; /* which would take seconds to build it */
    while (t.rows * PM_DIVIDE_UP(value_quads, t.team) > MOST_SUMS)
        t.rows /= 2;
    while (t.piece_keys > 4 && t.piece_keys * value_quads > 4 * t.threads)
        t.piece_keys /= 2;
    while (t.rows > 1 && t.threads / t.team * t.rows >= 2 * shape->rows)
        t.rows /= 2;
    while (!attention_fits(gpu, shape, t) && t.piece_keys > 4)
        t.piece_keys /= 2;
    while (!attention_fits(gpu, shape, t) && t.rows > 1)
        t.rows /= 2;
    t.parts = shape->paged ? 1 : choose_parts(gpu, shape, t.threads / t.team * t.rows);
    return t;
}
