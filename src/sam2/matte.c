#include "sam2/matte.h"

typedef struct painter_key {
    pm_sam2_extent extent;
    uint32_t format, to_host;
} painter_key;

enum { LOGITS, MATTE };

static uint32_t line_words(const painter_key *key) {
    return key->format == PUMICE_MATTE_U8 ? PM_DIVIDE_UP(key->extent.width, 4) : key->extent.width;
}

static void build_painter(const pm_sam2_runner *runner, pm_sam2_stage *stage, const void *key_bytes) {
    const painter_key *key = key_bytes;
    pm_graph *graph = &stage->graph;
    uint32_t side = runner->network->sizes.mask;
    pm_storage logits = pm_sam2_add_block(runner, stage, LOGITS, (uint64_t)side * side, PUMICE_MEMORY_DEVICE);
    pm_storage matte = pm_sam2_add_block(runner, stage, MATTE, (uint64_t)key->extent.height * line_words(key),
                                         key->to_host ? PUMICE_MEMORY_READBACK : PUMICE_MEMORY_DEVICE);
    pm_value x = pm_graph_resize(graph, pm_sam2_load(graph, logits, side), (pm_images){1, side, side, 1},
                                 key->extent.height, key->extent.width, false);
    if (key->format != PUMICE_MATTE_LOGITS)
        x = pm_graph_unary(graph, PM_UNARY_SIGMOID, x);
    if (key->format == PUMICE_MATTE_U8)
        x = pm_graph_pack_bytes(graph, x);
    pm_sam2_store(graph, x, matte);
}

static const pm_sam2_stage_kind painter_kind = {sizeof(painter_key), 3, build_painter};

pumice_status pm_sam2_find_mask(const pm_sam2_latest *latest, const pumice_mask *mask, uint32_t *index,
                                pumice_error *err) {
    for (*index = 0; *index < latest->count; ++*index)
        if (mask == &latest->masks[*index])
            return PUMICE_OK;
    return pm_fail(err, PUMICE_ERR_ARGUMENT, "the pointer is not to one of the %u latest masks", latest->count);
}

/* What lies between the caller's lines is left alone. */
static pumice_status copy_to_range(pm_sam2_runner *runner, const pm_sam2_lines *lines, pumice_buffer *drawn,
                                   size_t drawn_stride, pumice_error *err) {
    bool has_gaps = lines->stride != lines->line_bytes || drawn_stride != lines->line_bytes;
    uint64_t size = has_gaps ? lines->line_bytes : lines->range.size;
    for (uint64_t line = 0; line < (has_gaps ? lines->count : 1); line++)
        PM_TRY(pumice_stream_copy(runner->stream,
                                  (pumice_range){lines->range.buffer, lines->range.offset + line * lines->stride, size},
                                  (pumice_range){drawn, line * drawn_stride, size}, err));
    return PUMICE_OK;
}

/* After a frame's last matte, a GPU has the postponed stage to do while the host copies that and the next frame. */
static pumice_status wait_for_matte(pm_sam2_runner *runner, bool is_last, pumice_error *err) {
    if (!is_last || !runner->stream)
        return pm_sam2_wait(runner, err);
    pumice_event drawn;
    PM_TRY(pumice_stream_signal(runner->stream, &drawn, err));
    PM_TRY(pm_sam2_run_postponed(runner, err));
    return pumice_event_wait(drawn, err);
}

static pumice_status draw(pm_sam2_runner *runner, const painter_key *key, uint32_t index, bool is_last,
                          const pm_sam2_lines *lines, void *pixels, pumice_error *err) {
    pm_sam2_stage *painter;
    PM_TRY(pm_sam2_find_stage(runner, &painter_kind, key, &painter, err));
    PM_TRY(pm_sam2_copy(runner, painter->blocks[LOGITS].storage, pm_sam2_logits_at(runner, index), err));
    PM_TRY(pm_sam2_run(runner, painter, err));
    const pm_sam2_block *drawn = &painter->blocks[MATTE];
    size_t drawn_stride = line_words(key) * sizeof(float);
    if (!pixels)
        PM_TRY(copy_to_range(runner, lines, drawn->storage.range.buffer, drawn_stride, err));
    PM_TRY(wait_for_matte(runner, pixels && is_last, err));
    if (pixels)
        pm_sam2_copy_lines(runner, lines, pixels, lines->stride, drawn->host, drawn_stride);
    return PUMICE_OK;
}

pumice_status pm_sam2_draw(pm_sam2_runner *runner, const pm_sam2_latest *latest, const pumice_mask *mask,
                           const pumice_matte *matte, pumice_error *err) {
    uint32_t index;
    PM_TRY(pm_sam2_find_mask(latest, mask, &index, err));
    if (!matte)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the matte is NULL");
    if ((unsigned)matte->format > PUMICE_MATTE_COARSE_LOGITS)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the matte has the unknown format %d", (int)matte->format);
    size_t value_bytes = matte->format == PUMICE_MATTE_U8 ? 1 : sizeof(float);
    bool is_coarse = matte->format == PUMICE_MATTE_COARSE_LOGITS;
    uint32_t side = runner->network->sizes.mask;
    pm_sam2_extent extent = is_coarse ? (pm_sam2_extent){side, side} : latest->extent;
    pm_sam2_lines lines = {matte->pixels, matte->range, matte->stride, extent.width * value_bytes, extent.height};
    PM_TRY(pm_sam2_check_lines(runner, &lines, "the matte", err));
    painter_key key = {extent, is_coarse ? PUMICE_MATTE_LOGITS : matte->format, matte->pixels != NULL};
    return pm_sam2_end_call(runner, draw(runner, &key, index, index + 1 == latest->count, &lines, matte->pixels, err),
                            err);
}
