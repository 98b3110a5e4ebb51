/* Resizing is a stage apart from the encoder, so that frames of many sizes share the encoder's memory. */
#include "sam2/frame.h"

/* An encoding is four quarters: the features, the coarse skip, and two of the fine skip. */
static pm_storage quarters(const pm_sam2_runner *runner, uint32_t first, uint32_t count) {
    uint32_t quarter = runner->encoding.storage.count / 4;
    return pm_sam2_slice(runner->encoding.storage, first * quarter, count * quarter);
}

uint64_t pm_sam2_encoding_words(const pm_sam2_sizes *sizes) {
    return (uint64_t)4 * sizes->cells * sizes->width;
}

pm_value pm_sam2_load_features(const pm_sam2_runner *runner, pm_graph *graph) {
    return pm_sam2_load(graph, quarters(runner, 0, 1), runner->network->sizes.width);
}

pm_sam2_encoding pm_sam2_load_encoding(const pm_sam2_runner *runner, pm_graph *graph) {
    uint32_t width = runner->network->sizes.width;
    pm_sam2_encoding encoding = {pm_sam2_load_features(runner, graph)};
    encoding.coarse_skip = pm_sam2_load(graph, quarters(runner, 1, 1), width / 4);
    encoding.fine_skip = pm_sam2_load(graph, quarters(runner, 2, 2), width / 2);
    return encoding;
}

/* A GPU pads each pixel to four values, and then needs no copy on either side of the block. */
static pm_view view_of_pixels(const pm_sam2_runner *runner) {
    uint32_t count = runner->network->sizes.image * runner->network->sizes.image;
    return (pm_view){2, 0, {count, 3}, {runner->pixels.storage.count / count, 1}};
}

/* The last frame's memories may be made beside this stage, from the features that it overwrites. So nothing may depend
 * on storing those, which keeps it in the last level. */
static void build_encoder(const pm_sam2_runner *runner, pm_sam2_stage *stage, const void *key) {
    (void)key;
    pm_graph *graph = &stage->graph;
    pm_view pixels = view_of_pixels(runner);
    pm_sam2_encoding encoding =
        pm_sam2_encode_image(graph, runner->network, pm_graph_load(graph, runner->pixels.storage, &pixels));
    pm_sam2_store(graph, encoding.features, quarters(runner, 0, 1));
    pm_sam2_store(graph, encoding.coarse_skip, quarters(runner, 1, 1));
    pm_sam2_store(graph, encoding.fine_skip, quarters(runner, 2, 2));
}

typedef struct resizer_key {
    pm_sam2_extent extent;
    uint32_t stride, sample_bytes, samples, blue_first, from_host;
} resizer_key;

enum { SOURCE, UPLOAD };

static void build_resizer(const pm_sam2_runner *runner, pm_sam2_stage *stage, const void *key_bytes) {
    const resizer_key *key = key_bytes;
    uint64_t words = PM_DIVIDE_UP((uint64_t)key->extent.height * key->stride, sizeof(float));
    pm_storage source = pm_sam2_add_block(runner, stage, SOURCE, words, PUMICE_MEMORY_DEVICE);
    if (key->from_host && runner->stream)
        pm_sam2_add_block(runner, stage, UPLOAD, words, PUMICE_MEMORY_UPLOAD);
    pm_picture picture = {key->extent.height,           key->extent.width, key->stride,
                          (pm_sample)key->sample_bytes, key->samples,      key->blue_first};
    uint32_t side = runner->network->sizes.image;
    pm_view pixels = view_of_pixels(runner);
    pm_graph_store(&stage->graph, pm_graph_load_picture(&stage->graph, source, picture, side, side),
                   runner->pixels.storage, &pixels);
}

static const pm_sam2_stage_kind encoder_kind = {0, 1, build_encoder};
static const pm_sam2_stage_kind resizer_kind = {sizeof(resizer_key), 3, build_resizer};

pumice_status pm_sam2_check_frame(const pm_sam2_runner *runner, const pumice_frame *given, pm_sam2_frame *frame,
                                  pumice_error *err) {
    static const uint32_t sample_bytes[] = {
        [PUMICE_SAMPLE_U8] = PM_SAMPLE_U8, [PUMICE_SAMPLE_U16] = PM_SAMPLE_U16, [PUMICE_SAMPLE_F32] = PM_SAMPLE_F32};
    if (!given)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the frame is NULL");
    if (PM_MIN(given->width, given->height) == 0 || PM_MAX(given->width, given->height) > PUMICE_MAX_FRAME_SIDE)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the frame is %u x %u, and a side has from 1 to %d pixels",
                       given->width, given->height, PUMICE_MAX_FRAME_SIDE);
    if ((unsigned)given->channels > PUMICE_CHANNELS_BGRA || (unsigned)given->sample >= PM_COUNT(sample_bytes))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the frame has an unknown format: channels %d, sample %d",
                       (int)given->channels, (int)given->sample);
    *frame = (pm_sam2_frame){{given->width, given->height},
                             sample_bytes[given->sample],
                             given->channels == PUMICE_CHANNELS_RGB ? 3 : 4,
                             given->channels == PUMICE_CHANNELS_BGRA};
    frame->lines = (pm_sam2_lines){given->pixels, given->range, given->stride,
                                   (size_t)given->width * frame->samples * frame->sample_bytes, given->height};
    frame->next_pixels = given->next_pixels;
    frame->next_number = given->next_number;
    PM_TRY(pm_sam2_check_lines(runner, &frame->lines, "the frame", err));
    if (frame->lines.stride % frame->sample_bytes != 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the frame's stride of %zu bytes splits its samples of %u",
                       frame->lines.stride, frame->sample_bytes);
    return PUMICE_OK;
}

/* The address alone would not tell, as the caller may have put another frame in the place of the one that it named. */
static bool holds(const pm_sam2_upload *upload, const pm_sam2_stage *resizer, const pm_sam2_frame *frame) {
    return upload->resizer == resizer && upload->number == frame->number && upload->pixels == frame->lines.pixels &&
           upload->stride == frame->lines.stride;
}

static pumice_status bring_in(pm_sam2_runner *runner, const pm_sam2_stage *resizer, const pm_sam2_frame *frame,
                              const pm_sam2_upload *earlier, pumice_error *err) {
    const pm_sam2_lines *lines = &frame->lines;
    const pm_sam2_block *source = &resizer->blocks[SOURCE], *upload = &resizer->blocks[UPLOAD];
    if (!lines->pixels)
        return pumice_stream_copy(runner->stream, pm_sam2_range(source->storage), lines->range, err);
    if (!holds(earlier, resizer, frame)) {
        PM_TRY(pm_sam2_run_postponed(runner, err)); /* a GPU would be idle during the copy */
        pm_sam2_copy_lines(runner, lines, upload->host ? upload->host : source->host, lines->line_bytes, lines->pixels,
                           lines->stride);
    }
    PM_TRY(pm_sam2_copy(runner, source->storage, upload->storage, err));
    if (!upload->host || !frame->next_pixels)
        return PUMICE_OK;
    runner->upload.resizer = resizer;
    return pumice_stream_signal(runner->stream, &runner->upload.fetched, err);
}

pumice_status pm_sam2_encode_frame(pm_sam2_runner *runner, const pm_sam2_frame *frame, pumice_error *err) {
    const pm_sam2_lines *lines = &frame->lines;
    resizer_key key = {frame->extent,       (uint32_t)(lines->pixels ? lines->line_bytes : lines->stride),
                       frame->sample_bytes, frame->samples,
                       frame->blue_first,   lines->pixels != NULL};
    pm_sam2_upload earlier = runner->upload;
    runner->upload = (pm_sam2_upload){0};
    pm_sam2_stage *resizer, *encoder;
    PM_TRY(pm_sam2_find_stage(runner, &resizer_kind, &key, &resizer, err));
    PM_TRY(pm_sam2_find_stage(runner, &encoder_kind, &key, &encoder, err));
    PM_TRY(bring_in(runner, resizer, frame, &earlier, err));
    PM_TRY(pm_sam2_run(runner, resizer, err));
    return pm_sam2_run_encoder(runner, encoder, err);
}

pumice_status pm_sam2_upload_next(pm_sam2_runner *runner, const pm_sam2_frame *frame, pumice_error *err) {
    pm_sam2_upload *upload = &runner->upload;
    if (!frame->next_pixels || !upload->resizer || upload->pixels)
        return PUMICE_OK;
    const pm_sam2_lines *lines = &frame->lines;
    PM_TRY(pumice_event_wait(upload->fetched, err));
    pm_sam2_copy_lines(runner, lines, upload->resizer->blocks[UPLOAD].host, lines->line_bytes, frame->next_pixels,
                       lines->stride);
    upload->pixels = frame->next_pixels;
    upload->stride = lines->stride;
    upload->number = frame->next_number;
    return PUMICE_OK;
}
