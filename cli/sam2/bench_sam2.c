/* The `bench sam2` command. Frames are noise of the model's own size, and lie on the device beforehand. */
#include "commands.h"
#include "sam2_model.h"
#include "statistics.h"
#include "system.h"

#include <stdlib.h>

enum { FRAMES_TO_FILL_BANK = 24, MAX_FRAMES = 10000, MAX_PICTURES = 1000, CLICKS_PER_PICTURE = 5, PIXEL_BYTES = 4 };

static const cli_option OPTIONS[] = {
    {"objects", 0, CLI_INTEGER, "N", "objects to track (default: 1)", 1, PUMICE_MAX_OBJECTS},
    {"frames", 0, CLI_INTEGER, "N", "frames to time once the memory bank is full; 0 for none (default: 36)", 0,
     MAX_FRAMES},
    {"pictures", 0, CLI_INTEGER, "N", "pictures to encode and click on; 0 for none (default: 9)", 0, MAX_PICTURES},
    {0},
};

typedef struct job {
    cli_sam2 sam2;
    uint32_t objects, frames, pictures;
    uint8_t *pixels;
    pumice_frame frame;
    cli_spread frame_s, encode_s, click_s;
    double first_mask_at;
    pumice_memory_usage memory; /* of the tracker, or of the picture if nothing is tracked */
} job;

static pumice_status make_frame(job *bench, pumice_error *err) {
    uint32_t side = pumice_sam2_get_info(bench->sam2.model)->input_side;
    size_t bytes = (size_t)side * side * PIXEL_BYTES;
    if (!(bench->pixels = malloc(bytes)))
        return cli_memory_error(err);
    uint64_t state = 0;
    for (size_t i = 0; i < bytes; i++)
        bench->pixels[i] = (uint8_t)cli_random(&state);
    bench->frame = (pumice_frame){side, side, PUMICE_CHANNELS_RGBA};
    pumice_device *device = bench->sam2.common.device;
    if (pumice_device_get_info(device)->kind != PUMICE_DEVICE_CPU)
        return pumice_buffer_create(device, PUMICE_DESC(pumice_buffer_desc, .size = bytes, .data = bench->pixels),
                                    &bench->frame.range.buffer, err);
    bench->frame.pixels = bench->pixels;
    return PUMICE_OK;
}

/* One of a row of clicks across the frame. */
static pumice_click click_at(const job *bench, uint32_t index, uint32_t count) {
    return (pumice_click){(float)bench->frame.width * (index + 1) / (count + 1), (float)bench->frame.height / 3};
}

static void note_first_mask(job *bench) {
    if (bench->first_mask_at == 0)
        bench->first_mask_at = cli_seconds();
}

static pumice_status time_tracking(job *bench, pumice_error *err) {
    CLI_TRY(pumice_tracker_create(bench->sam2.model, NULL, &bench->sam2.tracker, err));
    pumice_tracker *tracker = bench->sam2.tracker;
    for (uint32_t i = 0; i < bench->objects; i++) {
        pumice_click click = click_at(bench, i, bench->objects);
        CLI_TRY(pumice_tracker_prompt(tracker, 0, i == 0 ? &bench->frame : NULL, i,
                                      PUMICE_DESC(pumice_prompt, .clicks = &click, .click_count = 1), NULL, err));
        note_first_mask(bench);
    }
    double seconds[FRAMES_TO_FILL_BANK + MAX_FRAMES];
    uint32_t total = FRAMES_TO_FILL_BANK + bench->frames;
    double before = cli_seconds();
    for (uint32_t i = 0; i < total; i++) {
        pumice_masks masks;
        CLI_TRY(pumice_tracker_track(tracker, i, &bench->frame, PUMICE_FORWARDS, &masks, err));
        CLI_TRY(cli_report("tracking", i + 1, total, err));
        seconds[i] = cli_seconds() - before;
        before += seconds[i];
    }
    bench->frame_s = cli_spread_of(seconds + FRAMES_TO_FILL_BANK, bench->frames);
    return PUMICE_OK;
}

static pumice_status time_picture(job *bench, double *encode_s, double click_s[CLICKS_PER_PICTURE], pumice_error *err) {
    double start = cli_seconds();
    CLI_TRY(pumice_picture_encode(bench->sam2.picture, &bench->frame, err));
    *encode_s = cli_seconds() - start;
    pumice_click clicks[CLICKS_PER_PICTURE];
    for (uint32_t i = 0; i < CLICKS_PER_PICTURE; i++) {
        clicks[i] = click_at(bench, i, CLICKS_PER_PICTURE);
        const pumice_prompt *prompt = PUMICE_DESC(pumice_prompt, .clicks = clicks, .click_count = i + 1);
        pumice_masks masks;
        start = cli_seconds();
        CLI_TRY(pumice_picture_segment(bench->sam2.picture, prompt, &masks, err));
        click_s[i] = cli_seconds() - start;
        note_first_mask(bench);
    }
    return PUMICE_OK;
}

static pumice_status time_pictures(job *bench, pumice_error *err) {
    double encode_s[MAX_PICTURES];
    double click_s[MAX_PICTURES * CLICKS_PER_PICTURE];
    CLI_TRY(pumice_picture_create(bench->sam2.model, &bench->sam2.picture, err));
    CLI_TRY(time_picture(bench, encode_s, click_s, err)); /* a warm-up */
    for (uint32_t i = 0; i < bench->pictures; i++) {
        CLI_TRY(time_picture(bench, &encode_s[i], &click_s[i * CLICKS_PER_PICTURE], err));
        CLI_TRY(cli_report("encoding", i + 1, bench->pictures, err));
    }
    bench->encode_s = cli_spread_of(encode_s, bench->pictures);
    bench->click_s = cli_spread_of(click_s, bench->pictures * CLICKS_PER_PICTURE);
    return PUMICE_OK;
}

static json_t *rate_or_null(double seconds) {
    return seconds > 0 ? json_real(1 / seconds) : json_null();
}

static json_t *milliseconds_or_null(double seconds) {
    return seconds > 0 ? json_real(1e3 * seconds) : json_null();
}

static pumice_status print_json(const job *bench, pumice_error *err) {
    const cli_sam2 *sam2 = &bench->sam2;
    const pumice_sam2_info *model = pumice_sam2_get_info(sam2->model);
    json_t *parts = json_pack("{s:f, s:f, s:f, s:f}", "process", sam2->located_at, "device",
                              sam2->device_at - sam2->located_at, "weights", sam2->weights_at - sam2->device_at,
                              "first_frame", bench->first_mask_at - sam2->weights_at);
    json_t *memory =
        json_pack("{s:I, s:I, s:I, s:I}", "weights", (json_int_t)model->weight_bytes, "device",
                  (json_int_t)bench->memory.device.reserved, "device_peak", (json_int_t)bench->memory.device.peak,
                  "host_visible", (json_int_t)bench->memory.host.reserved);
    return cli_print_json(json_pack("{s:s, s:s, s:i, s:i, s:o, s:o, s:o, s:o, s:o, s:f, s:o, s:o}", "device",
                                    pumice_device_get_info(sam2->common.device)->name, "variant", model->variant,
                                    "objects", (int)bench->objects, "frames", (int)bench->frames, "frames_per_s",
                                    rate_or_null(bench->frame_s.median), "slowest", rate_or_null(bench->frame_s.most),
                                    "fastest", rate_or_null(bench->frame_s.least), "encode_ms",
                                    milliseconds_or_null(bench->encode_s.median), "click_ms",
                                    milliseconds_or_null(bench->click_s.median), "first_mask_s", bench->first_mask_at,
                                    "first_mask_parts_s", parts, "memory_bytes", memory),
                          err);
}

static void print_milliseconds(const char *work, cli_spread seconds) {
    printf("%-8s %10.2f ms (%.2f to %.2f)\n", work, 1e3 * seconds.median, 1e3 * seconds.least, 1e3 * seconds.most);
}

static void print_table(const job *bench) {
    const cli_sam2 *sam2 = &bench->sam2;
    const pumice_device_info *device = pumice_device_get_info(sam2->common.device);
    const pumice_sam2_info *model = pumice_sam2_get_info(sam2->model);
    printf("%s; SAM 2.1 %s; medians\n", device->name, model->variant);
    if (bench->frames)
        printf("%-8s %10.2f frames/s (%.2f to %.2f), objects: %u\n", "track", 1 / bench->frame_s.median,
               1 / bench->frame_s.most, 1 / bench->frame_s.least, bench->objects);
    if (bench->pictures) {
        print_milliseconds("encode", bench->encode_s);
        print_milliseconds("click", bench->click_s);
    }
    printf("first mask after %.3f s: process %.3f, device %.3f, weights %.3f, first frame %.3f\n", bench->first_mask_at,
           sam2->located_at, sam2->device_at - sam2->located_at, sam2->weights_at - sam2->device_at,
           bench->first_mask_at - sam2->weights_at);
    printf("memory in MB: weights %.1f", (double)model->weight_bytes / 1e6);
    if (device->kind != PUMICE_DEVICE_CPU)
        printf("; device %.1f (peak %.1f), host-visible %.1f", (double)bench->memory.device.reserved / 1e6,
               (double)bench->memory.device.peak / 1e6, (double)bench->memory.host.reserved / 1e6);
    putchar('\n');
}

static pumice_status measure(job *bench, const cli_arguments *arguments, pumice_error *err) {
    if (!bench->frames && !bench->pictures)
        return cli_usage_error(err, "--frames 0 and --pictures 0 leave nothing to time");
    CLI_TRY(cli_sam2_start(&bench->sam2, arguments, err));
    CLI_TRY(cli_sam2_load_weights(&bench->sam2, err));
    CLI_TRY(make_frame(bench, err));
    CLI_TRY(bench->frames ? time_tracking(bench, err) : time_pictures(bench, err));
    bench->memory = pumice_device_get_memory_usage(bench->sam2.common.device);
    pumice_tracker_destroy(bench->sam2.tracker);
    bench->sam2.tracker = NULL;
    if (bench->frames && bench->pictures)
        CLI_TRY(time_pictures(bench, err));
    if (cli_flag(arguments, "json"))
        return print_json(bench, err);
    print_table(bench);
    return PUMICE_OK;
}

static pumice_status bench_sam2(const cli_arguments *arguments, pumice_error *err) {
    job bench = {.objects = (uint32_t)cli_integer(arguments, "objects", 1),
                 .frames = (uint32_t)cli_integer(arguments, "frames", 36),
                 .pictures = (uint32_t)cli_integer(arguments, "pictures", 9)};
    pumice_status status = measure(&bench, arguments, err);
    pumice_buffer_destroy(bench.frame.range.buffer);
    cli_sam2_close(&bench.sam2);
    free(bench.pixels);
    return status;
}

const cli_command CLI_BENCH_SAM2 = {
    .name = "bench sam2",
    .usage = "MODEL [--objects N] [--frames N] [OPTIONS]",
    .summary = "Time SAM 2.1 as it starts, tracks, encodes a picture and answers a click.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {OPTIONS, CLI_JSON_OPTION, CLI_SAM2_OPTIONS, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = bench_sam2,
    .examples = {"facebook/sam2.1-hiera-tiny --objects 4"},
};
