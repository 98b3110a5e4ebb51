/* Makes the calls of pumice/sam2.h that its input asks for:  test_sam2_driver MODEL DEVICE f32|default
 *
 * A request is a line with a word and numbers, and a reply a line that starts with a status. Pixels follow the line
 * that announces them. session.py is the other end. */
#include "support/check.h"
#include "support/faults.h"

#include <pumice/sam2.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct driver {
    pumice_device *device;
    pumice_sam2 *model;
    pumice_picture *picture;
    pumice_tracker *tracker;
    bool is_video; /* the masks are the tracker's */
    pumice_masks masks;
    /* The arguments of the next call. */
    pumice_frame frame;
    pumice_prompt prompt;
    pumice_click clicks[2 * PUMICE_MAX_CLICKS];
    pumice_box box;
    double numbers[6];
} driver;

static void *receive(size_t size) {
    void *bytes = malloc(size + 1);
    CHECK(bytes && fread(bytes, 1, size, stdin) == size);
    return bytes;
}

static bool take_argument(driver *d, const char *word) {
    const double *n = d->numbers;
    if (strcmp(word, "frame") == 0) {
        d->frame = (pumice_frame){(uint32_t)n[0],      (uint32_t)n[1],        (pumice_channels)n[2],
                                  (pumice_sample)n[3], receive((size_t)n[5]), (size_t)n[4]};
    } else if (strcmp(word, "click") == 0) {
        CHECK(d->prompt.click_count < PM_COUNT(d->clicks));
        d->clicks[d->prompt.click_count++] = (pumice_click){(float)n[0], (float)n[1], n[2] == 0};
    } else if (strcmp(word, "box") == 0) {
        d->box = (pumice_box){(float)n[0], (float)n[1], (float)n[2], (float)n[3]};
        d->prompt.box = &d->box;
    } else if (strcmp(word, "painted") == 0) {
        d->prompt.painted_stride = (size_t)n[0];
        d->prompt.painted = receive((size_t)n[1]);
    } else if (strcmp(word, "earlier") == 0) {
        d->prompt.earlier = &d->masks.items[(size_t)n[0]];
    } else {
        return false;
    }
    return true;
}

static void clear_arguments(driver *d) {
    free((void *)d->frame.pixels);
    free((void *)d->prompt.painted);
    d->frame = (pumice_frame){0};
    d->prompt = *PUMICE_DESC(pumice_prompt, .clicks = d->clicks);
}

static pumice_status replace_tracker(driver *d) {
    const double *n = d->numbers;
    pumice_tracker *tracker;
    PM_TRY(pumice_tracker_create(d->model,
                                 PUMICE_DESC(pumice_tracker_desc, .cache_bytes = (uint64_t)n[0],
                                             .prompt_bytes = (uint64_t)n[1], .prompts_from = n[2] ? d->tracker : NULL),
                                 &tracker, &test_error));
    pumice_tracker_destroy(d->tracker);
    d->tracker = tracker;
    d->masks.count = 0;
    return PUMICE_OK;
}

static pumice_status call(driver *d, const char *word) {
    int64_t number = (int64_t)d->numbers[0];
    uint32_t second = (uint32_t)d->numbers[1];
    const pumice_frame *frame = d->frame.pixels ? &d->frame : NULL;
    pumice_error *err = &test_error;
    d->is_video = strcmp(word, "encode") != 0 && strcmp(word, "segment") != 0;
    if (!d->is_video && !d->picture)
        PM_TRY(pumice_picture_create(d->model, &d->picture, err));
    if (strcmp(word, "encode") == 0)
        return pumice_picture_encode(d->picture, frame, err);
    if (strcmp(word, "segment") == 0)
        return pumice_picture_segment(d->picture, &d->prompt, &d->masks, err);
    if (strcmp(word, "tracker") == 0)
        return replace_tracker(d);
    if (strcmp(word, "track") == 0)
        return pumice_tracker_track(d->tracker, number, frame, (pumice_direction)second, &d->masks, err);
    if (strcmp(word, "remove_prompt") == 0)
        return pumice_tracker_remove_prompt(d->tracker, number, second, err);
    if (strcmp(word, "remove_object") == 0)
        return pumice_tracker_remove_object(d->tracker, (uint32_t)number, err);
    CHECK_THAT(strcmp(word, "prompt") == 0 || strcmp(word, "preview") == 0, "unknown request %s", word);
    PM_TRY((strcmp(word, "prompt") == 0 ? pumice_tracker_prompt : pumice_tracker_preview)(
        d->tracker, number, frame, second, &d->prompt, &d->masks.items, err));
    d->masks.count = 1;
    return PUMICE_OK;
}

static void draw(const driver *d) {
    const pumice_mask *mask = &d->masks.items[(size_t)d->numbers[0]];
    size_t size = (size_t)d->numbers[2];
    pumice_matte matte = {(pumice_matte_format)d->numbers[1], malloc(size)};
    CHECK_OK(d->is_video ? pumice_tracker_draw(d->tracker, mask, &matte, &test_error)
                         : pumice_picture_draw(d->picture, mask, &matte, &test_error));
    CHECK(fwrite(matte.pixels, 1, size, stdout) == size);
    free(matte.pixels);
}

static void reply(const driver *d, pumice_status status) {
    printf("%d %s", (int)status, status == PUMICE_OK ? "" : test_error.message);
    for (uint32_t i = 0; i < d->masks.count && status == PUMICE_OK; i++) {
        pumice_mask mask = d->masks.items[i];
        printf(" %u,%.9g,%.9g,%d", mask.object, mask.score, mask.confidence, mask.hidden);
    }
    printf("\n");
}

static void serve(driver *d, char *line) {
    char *rest = line + strcspn(line, " \n");
    *rest++ = '\0';
    for (size_t i = 0; i < PM_COUNT(d->numbers); i++)
        d->numbers[i] = strtod(rest, &rest);
    if (take_argument(d, line))
        return;
    if (strcmp(line, "draw") == 0)
        draw(d);
    else if (strcmp(line, "has_frame") == 0)
        printf("0 %d\n", pumice_tracker_has_frame(d->tracker, (int64_t)d->numbers[0]));
    else if (strcmp(line, "usage") == 0)
        printf("0 %zu %" PRIu64 "\n", allocation_count(), pumice_device_get_memory_usage(d->device).device.peak);
    else
        reply(d, call(d, line));
    CHECK(fflush(stdout) == 0);
    clear_arguments(d);
}

int main(int argc, char **argv) {
    CHECK(argc == 4);
    static driver d;
    pumice_precision precision = strcmp(argv[3], "f32") == 0 ? PUMICE_PRECISION_F32 : PUMICE_PRECISION_DEFAULT;
    pumice_status status =
        pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = argv[2]), &d.device, &test_error);
    if (status == PUMICE_OK)
        status = pumice_sam2_open(d.device, argv[1], PUMICE_DESC(pumice_sam2_desc, .precision = precision), &d.model,
                                  &test_error);
    reply(&d, status);
    CHECK(fflush(stdout) == 0);
    clear_arguments(&d);
    for (char line[256]; fgets(line, sizeof line, stdin);)
        serve(&d, line);
    pumice_tracker_destroy(d.tracker);
    pumice_picture_destroy(d.picture);
    pumice_sam2_close(d.model);
    pumice_device_close(d.device);
    return 0;
}
