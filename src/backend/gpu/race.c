#include "backend/gpu/race.h"

#include "backend/gpu/formats.h"
#include "base/system.h"
#include "gpu/cache.h"

#include <math.h>
#include <string.h>

enum { ROUNDS = 5, MOST_LAUNCHES = 8, SAMPLE_WORDS = 1 << 16 };
/* A lap is several launches, up to about this many multiply-adds. They take turns with copies of the weights, up to
 * this many bytes, since a model's weights do not stay in the device's cache either. */
static const uint64_t LAP_WORK = 1ULL << 35, LAP_WEIGHT_BYTES = 96 << 20;

typedef struct race {
    const pm_gpu_backend *gpu;
    const pm_untiled *product;
    const pm_rivals *rivals;
    uint64_t matrix_bytes;
    uint32_t launches, matrices;
    uint32_t *sample; /* SAMPLE_WORDS, and at least a word for each row */
    pumice_stream *stream;
    pumice_buffer *buffers[PM_SLOT_COUNT];
    pm_cookbook book;
    pumice_recording *laps[PM_MOST_RIVALS];
} race;

/* Repeats the sample all through the buffer. */
static pumice_status fill(race *r, pumice_buffer *buffer, pumice_error *err) {
    uint64_t size = pumice_buffer_size(buffer);
    uint64_t filled = PM_MIN(size, SAMPLE_WORDS * sizeof *r->sample);
    PM_TRY(pumice_stream_write(r->stream, (pumice_range){buffer, 0, filled}, r->sample, err));
    for (; filled < size; filled *= 2) {
        uint64_t more = PM_MIN(filled, size - filled);
        PM_TRY(
            pumice_stream_copy(r->stream, (pumice_range){buffer, filled, more}, (pumice_range){buffer, 0, more}, err));
    }
    return PUMICE_OK;
}

/* Each buffer is large enough for whatever the kernel may take its slot to be. */
static pumice_status make_up_data(race *r, pumice_error *err) {
    const pm_product_shape *shape = &r->product->shape;
    uint64_t rows = shape->batches * PM_ROUND_UP((uint64_t)shape->rows, r->gpu->lanes.tile);
    uint64_t row_bytes = (uint64_t)r->product->immediates.pitch * 16;
    uint64_t columns = PM_ROUND_UP((uint64_t)shape->columns, pm_sweep_columns(&r->gpu->lanes));
    const uint64_t sizes[PM_SLOT_COUNT] = {[PM_SLOT_FIRST] = r->matrices * r->matrix_bytes,
                                           [PM_SLOT_SECOND] = shape->gated ? r->matrices * r->matrix_bytes : row_bytes,
                                           [PM_SLOT_INPUT] = rows * columns * sizeof(uint16_t),
                                           [PM_SLOT_SIDE] = rows * sizeof(float),
                                           [PM_SLOT_OUTPUT] = pm_product_parts(shape) * rows * row_bytes,
                                           [PM_SLOT_EXTRA] = rows * row_bytes,
                                           [PM_SLOT_INDICES] = rows * sizeof(uint32_t),
                                           [PM_SLOT_EXTENTS] = PM_MAX_EXTENTS * sizeof(uint32_t)};
    r->sample = PM_NEW(uint32_t, PM_MAX(rows, SAMPLE_WORDS));
    if (!r->sample)
        return pm_fail_memory(err);
    /* Moderate numbers, whether they are read as f16, bf16 or f32. */
    for (uint32_t i = 0; i < SAMPLE_WORDS; i++)
        r->sample[i] = ((uint32_t)((uint64_t)i * i * 0x9e3779b9 >> 16) & 0x87ff87ff) | 0x38003800;
    for (int slot = 0; slot < PM_SLOT_COUNT; slot++) {
        pumice_buffer_desc desc = *PUMICE_DESC(pumice_buffer_desc, .size = sizes[slot], .uninitialized = true);
        PM_TRY(pumice_buffer_create(r->gpu->device, &desc, &r->buffers[slot], err));
        PM_TRY(fill(r, r->buffers[slot], err));
    }
    for (uint32_t row = 0; row < rows; row++)
        r->sample[row] = row;
    return pumice_stream_write(r->stream, (pumice_range){r->buffers[PM_SLOT_INDICES]}, r->sample, err);
}

static pumice_status build_kernels(race *r, pumice_error *err) {
    const pm_recipe *untiled = &r->product->recipe;
    for (size_t i = 0; i < r->rivals->count; i++) {
        pm_recipe recipe = pm_recipe_copy(untiled);
        pm_recipe_gemm_tiling(&recipe, &r->gpu->lanes, r->rivals->tilings[i]);
        size_t index;
        PM_TRY(pm_cookbook_add(&r->book, &recipe, &index, err));
    }
    return pm_cookbook_build(&r->book, r->gpu->device, err);
}

static pumice_status launch_lap(race *r, size_t rival, pumice_error *err) {
    const pm_product_shape *shape = &r->product->shape;
    pm_immediates immediates = r->product->immediates;
    immediates.most_rows = shape->rows;
    immediates.extent = 0;
    immediates.count = shape->places >> shape->gated;
    immediates.view[0][0] = pm_gemm_row_axis(shape);
    pumice_binding bindings[PM_SLOT_COUNT];
    pumice_dispatch_desc desc = *PUMICE_DESC(
        pumice_dispatch_desc, .kernel = r->book.kernels[rival], .bindings = bindings, .binding_count = PM_SLOT_COUNT,
        .immediates = &immediates, .immediate_size = sizeof immediates, .work = pm_product_work(shape));
    pm_gemm_grid(&r->gpu->lanes, shape, r->rivals->tilings[rival], desc.groups);
    for (uint32_t launch = 0; launch < r->launches; launch++) {
        for (uint32_t slot = 0; slot < PM_SLOT_COUNT; slot++) {
            bindings[slot] = (pumice_binding){0, slot, {r->buffers[slot]}};
            if (slot == PM_SLOT_FIRST || (slot == PM_SLOT_SECOND && shape->gated))
                bindings[slot].range =
                    (pumice_range){r->buffers[slot], launch % r->matrices * r->matrix_bytes, r->matrix_bytes};
        }
        PM_TRY(pumice_stream_dispatch(r->stream, &desc, err));
    }
    return PUMICE_OK;
}

/* Records a lap, and digests the first results of a run of it. */
static pumice_status try_out(race *r, size_t rival, pm_digest *results, pumice_error *err) {
    PM_TRY(pumice_stream_begin_recording(r->stream, err));
    pumice_status status = launch_lap(r, rival, err);
    pumice_status ended = pumice_stream_end_recording(r->stream, &r->laps[rival], status == PUMICE_OK ? err : NULL);
    PM_TRY(status == PUMICE_OK ? ended : status);
    pumice_buffer *output = r->buffers[PM_SLOT_OUTPUT];
    pumice_range first = {output, 0, PM_MIN(pumice_buffer_size(output), SAMPLE_WORDS * sizeof *r->sample)};
    PM_TRY(pumice_stream_fill(r->stream, first, 0, err));
    PM_TRY(pumice_stream_replay(r->stream, r->laps[rival], err));
    PM_TRY(pumice_stream_read(r->stream, first, r->sample, err));
    pm_digest_add(results, r->sample, (size_t)first.size);
    return PUMICE_OK;
}

static pumice_status run(race *r, double *seconds, pumice_error *err) {
    PM_TRY(pumice_stream_create(r->gpu->device, &r->stream, err));
    PM_TRY(make_up_data(r, err));
    PM_TRY(build_kernels(r, err));
    pm_digest results[PM_MOST_RIVALS] = {0};
    for (size_t i = 0; i < r->rivals->count; i++) {
        PM_TRY(try_out(r, i, &results[i], err));
        seconds[i] = INFINITY;
    }
    /* Rivals take turns, so that a change of the device's clock meets them all. */
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < r->rivals->count; i++) {
            if (!pm_digest_equal(results[i], results[0]))
                continue;
            double start = pm_seconds();
            PM_TRY(pumice_stream_replay(r->stream, r->laps[i], err));
            PM_TRY(pumice_stream_wait(r->stream, err));
            seconds[i] = fmin(seconds[i], (pm_seconds() - start) / r->launches);
        }
    }
    return PUMICE_OK;
}

pumice_status pm_race(const pm_gpu_backend *gpu, const pm_untiled *product, const pm_rivals *rivals,
                      double seconds[PM_MOST_RIVALS], pumice_error *err) {
    const pm_product_shape *shape = &product->shape;
    uint64_t bands = (uint64_t)shape->batches * PM_DIVIDE_UP(shape->places >> shape->gated, PM_BAND_ROWS);
    race r = {gpu, product, rivals,
              PM_ROUND_UP(bands * pm_band_bytes(shape->type, shape->columns), gpu->info->limits.binding_alignment)};
    r.launches = (uint32_t)PM_MIN(PM_DIVIDE_UP(LAP_WORK, pm_product_work(shape)), MOST_LAUNCHES);
    r.matrices = (uint32_t)PM_MIN(PM_DIVIDE_UP(LAP_WEIGHT_BYTES, r.matrix_bytes << shape->gated), r.launches);
    pumice_status status = run(&r, seconds, err);
    for (size_t i = 0; i < rivals->count; i++)
        pumice_recording_destroy(r.laps[i]);
    pumice_stream_destroy(r.stream);
    for (int slot = 0; slot < PM_SLOT_COUNT; slot++)
        pumice_buffer_destroy(r.buffers[slot]);
    pm_cookbook_free(&r.book);
    pm_free(r.sample);
    return status;
}
