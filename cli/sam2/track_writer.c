/* Frames' masks and cut-outs are compressed side by side. The JSON and the overlay video then take them in order. */
#include "track_writer.h"

#include "paths.h"
#include "sam2_model.h"
#include "threads.h"

#include <inttypes.h>
#include <stdlib.h>

struct cli_track_writer {
    cli_track_outputs outputs;
    const cli_source_info *source;
    uint32_t threads;
    size_t frame_bytes;
    cli_workers *workers;
    cli_encoder *encoder;
    bool json_is_open, json_has_masks;
};

void cli_found_destroy(void *item) {
    cli_found *found = item;
    for (uint32_t i = 0; i < found->count; i++)
        free(found->objects[i].matte.pixels);
    cli_frame_destroy(found->frame);
    free(found->overlay.pixels);
    cli_video_frame_destroy(found->converted_overlay);
    free(found);
}

/* Numbers are padded, so that names sort in order and editors take them as one sequence. */
static pumice_status path_in(const char *folder, const cli_found_object *object, const cli_frame *frame, cli_path *path,
                             pumice_error *err) {
    return cli_path_format(path, err, "%s/%u/%06" PRId64 ".%s", folder, object->mask.object, frame->number,
                           CLI_HAS_CODECS ? "png" : "npy");
}

static pumice_status write_object(const cli_track_outputs *outputs, const cli_frame *frame, cli_found_object *object,
                                  pumice_error *err) {
    if (!outputs->soft)
        cli_matte_harden(&object->matte);
    cli_path path;
    if (outputs->cutouts) {
        CLI_TRY(path_in(outputs->cutouts, object, frame, &path, err));
        CLI_TRY(cli_write_cutout(path.text, &frame->image, &object->matte, err));
    }
    if (outputs->json)
        object->extent = cli_matte_extent(&object->matte);
    CLI_TRY(path_in(outputs->masks, object, frame, &path, err));
    return cli_image_write(path.text, &object->matte, err);
}

static pumice_status tint_from_file(const char *folder, cli_found *found, const cli_found_object *object,
                                    pumice_error *err) {
    cli_path path;
    CLI_TRY(path_in(folder, object, found->frame, &path, err));
    cli_image matte = {0};
    pumice_status status = cli_matte_read(path.text, found->overlay.width, found->overlay.height, &matte, err);
    if (status == PUMICE_OK)
        cli_overlay_tint(&found->overlay, &matte, object->colour);
    free(matte.pixels);
    return status;
}

static pumice_status write_pictures(void *context, void *item, pumice_error *err) {
    const cli_track_writer *writer = context;
    const cli_track_outputs *outputs = &writer->outputs;
    cli_found *found = item;
    if (found->joins_overlay)
        CLI_TRY(cli_overlay_create(&found->frame->image, &found->overlay, err));
    for (cli_found_object *object = found->objects; object < found->objects + found->count; object++) {
        CLI_TRY(object->matte.pixels ? write_object(outputs, found->frame, object, err)
                                     : tint_from_file(outputs->masks, found, object, err));
        if (object->matte.pixels && found->joins_overlay)
            cli_overlay_tint(&found->overlay, &object->matte, object->colour);
    }
    return found->joins_overlay ? cli_encoder_convert(writer->encoder, &found->overlay, &found->converted_overlay, err)
                                : PUMICE_OK;
}

/* The list may be endless, so it is printed a mask at a time. */
static pumice_status print_mask(cli_track_writer *writer, const cli_frame *frame, const cli_found_object *object,
                                pumice_error *err) {
    json_t *measures = cli_mask_as_json(&object->mask, object->extent);
    if (!measures)
        return cli_memory_error(err);
    cli_clear_progress();
    printf("%s\n  {\"frame\": %" PRId64 ", ", writer->json_has_masks ? "," : "", frame->number);
    cli_ratio tick = writer->source->clip.timing.tick;
    if (writer->source->sequence.count == 0)
        printf("\"time\": %.6f, ", (double)frame->time * tick.above / tick.below);
    printf("\"object\": %u, \"hidden\": %s, ", object->mask.object, object->mask.hidden ? "true" : "false");
    json_dumpf(measures, stdout, JSON_EMBED | JSON_REAL_PRECISION(6));
    putchar('}');
    json_decref(measures);
    writer->json_has_masks = true;
    return cli_flush_output(err);
}

static pumice_status write_in_order(void *context, void *item, pumice_error *err) {
    cli_track_writer *writer = context;
    const cli_found *found = item;
    for (uint32_t i = 0; writer->outputs.json && i < found->count; i++)
        if (found->objects[i].matte.pixels)
            CLI_TRY(print_mask(writer, found->frame, &found->objects[i], err));
    return found->joins_overlay ? cli_encoder_add(writer->encoder, found->converted_overlay, found->frame->time, err)
                                : PUMICE_OK;
}

static void open_json(cli_track_writer *writer) {
    const cli_source_info *source = writer->source;
    printf("{\"width\": %u, \"height\": %u, ", source->width, source->height);
    if (source->sequence.count == 0)
        printf("\"frame_rate\": \"%d/%d\", ", source->clip.timing.rate.above, source->clip.timing.rate.below);
    fputs("\"masks\": [", stdout);
    writer->json_is_open = true;
}

static pumice_status start_workers(cli_track_writer *writer, pumice_error *err) {
    return cli_workers_start((cli_work){writer, write_pictures, write_in_order, cli_found_destroy}, writer->threads,
                             writer->frame_bytes, &writer->workers, err);
}

static pumice_status finish_workers(cli_track_writer *writer, pumice_status status, pumice_error *err) {
    status = cli_workers_finish(writer->workers, status, err);
    writer->workers = NULL;
    return status;
}

pumice_status cli_track_writer_start(cli_track_outputs outputs, const cli_source_info *source, uint32_t objects,
                                     uint32_t threads, cli_track_writer **writer, pumice_error *err) {
    cli_track_writer *made = *writer = malloc(sizeof *made);
    if (!made)
        return cli_memory_error(err);
    *made = (cli_track_writer){outputs, source, threads, (size_t)source->width * source->height * (CLI_RGBA + objects)};
    if (outputs.overlay)
        CLI_TRY(cli_encoder_open(outputs.overlay, source->width, source->height, source->clip.timing, threads,
                                 &made->encoder, err));
    if (outputs.json)
        open_json(made);
    return start_workers(made, err);
}

pumice_status cli_track_writer_add(cli_track_writer *writer, cli_found *found, pumice_error *err) {
    return cli_workers_submit(writer->workers, found, err);
}

pumice_status cli_track_writer_wait(cli_track_writer *writer, pumice_error *err) {
    CLI_TRY(finish_workers(writer, PUMICE_OK, err));
    return start_workers(writer, err);
}

pumice_status cli_track_writer_finish(cli_track_writer *writer, pumice_status status, pumice_error *err) {
    if (!writer)
        return status;
    status = finish_workers(writer, status, err);
    if (writer->json_is_open)
        puts("\n]}");
    if (status == PUMICE_OK && writer->encoder)
        status = cli_encoder_finish(writer->encoder, err);
    cli_encoder_close(writer->encoder);
    free(writer);
    return status;
}
