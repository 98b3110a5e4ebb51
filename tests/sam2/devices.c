/* What the driver cannot ask: frames and mattes in buffers, a change of device, small devices and failing allocations.
 * test_tracking.py runs this with a miniature model in $PUMICE_TEST_SAM2. */
#include "support/check.h"
#include "support/faults.h"

#include <pumice/sam2.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 37, HEIGHT = 21, PIXELS = WIDTH * HEIGHT, STRIDE = 4 * WIDTH + 12, OFFSET = 8 };

typedef struct scene {
    pumice_device *device;
    pumice_sam2 *model;
    uint8_t pixels[OFFSET + HEIGHT * STRIDE];
    pumice_frame frame;
} scene;

static void open_scene(scene *s, pumice_device_desc desc) {
    desc.struct_size = sizeof desc;
    desc.select = desc.select ? desc.select : getenv("PUMICE_TEST_DEVICE");
    if (pumice_device_open(&desc, &s->device, &test_error) != PUMICE_OK)
        skip_tests(test_error.message);
    CHECK_OK(pumice_sam2_open(s->device, getenv("PUMICE_TEST_SAM2"),
                              PUMICE_DESC(pumice_sam2_desc, .precision = PUMICE_PRECISION_F32), &s->model,
                              &test_error));
    for (size_t i = 0; i < sizeof s->pixels; i++)
        s->pixels[i] = (uint8_t)(i * i / 7);
    s->frame = (pumice_frame){WIDTH, HEIGHT, PUMICE_CHANNELS_RGB, PUMICE_SAMPLE_U8, s->pixels + OFFSET, STRIDE};
}

static void close_scene(const scene *s) {
    pumice_sam2_close(s->model);
    pumice_device_close(s->device);
}

static pumice_status click(pumice_tracker *tracker, const pumice_frame *frame, uint32_t object) {
    const pumice_click point = {(float)object + 4, 9};
    return pumice_tracker_prompt(tracker, 0, frame, object,
                                 PUMICE_DESC(pumice_prompt, .clicks = &point, .click_count = 1), NULL, &test_error);
}

static pumice_tracker *start(const scene *s, const pumice_frame *frame, uint32_t objects) {
    pumice_tracker *tracker = NULL;
    CHECK_OK(pumice_tracker_create(s->model, NULL, &tracker, &test_error));
    for (uint32_t object = 0; object < objects; object++)
        CHECK_OK(click(tracker, object == 0 ? frame : NULL, object));
    return tracker;
}

/* Draws the last object's mask, and returns it. */
static const pumice_mask *track(pumice_tracker *tracker, int64_t number, const pumice_frame *frame, void *logits) {
    pumice_masks masks;
    CHECK_OK(pumice_tracker_track(tracker, number, frame, PUMICE_FORWARDS, &masks, &test_error));
    const pumice_mask *last = &masks.items[masks.count - 1];
    CHECK_OK(pumice_tracker_draw(tracker, last, &(pumice_matte){PUMICE_MATTE_LOGITS, logits}, &test_error));
    return last;
}

static void check_close(const float *logits, const float *expected, float tolerance) {
    float peak = 0, worst = 0;
    for (size_t i = 0; i < PIXELS; i++) {
        CHECK(isfinite(logits[i]));
        peak = fmaxf(peak, fabsf(expected[i]));
        worst = fmaxf(worst, fabsf(logits[i] - expected[i]));
    }
    CHECK_THAT(peak > 1 && worst <= tolerance * peak, "logits of up to %g differ by %g", peak, worst);
}

/* Both start with the frame's bytes, which must stay between the lines. */
static void check_matte_in_buffer(const scene *s, pumice_tracker *tracker, const pumice_mask *mask,
                                  pumice_matte_format format, size_t stride) {
    uint8_t expected[sizeof s->pixels], drawn[sizeof s->pixels];
    memcpy(expected, s->pixels, sizeof expected);
    CHECK_OK(pumice_tracker_draw(tracker, mask, &(pumice_matte){format, expected + OFFSET, stride}, &test_error));
    CHECK(memcmp(expected, s->pixels, sizeof expected) != 0);
    pumice_buffer *buffer = NULL;
    pumice_stream *stream = NULL;
    CHECK_OK(pumice_buffer_create(s->device, PUMICE_DESC(pumice_buffer_desc, .size = sizeof drawn, .data = s->pixels),
                                  &buffer, &test_error));
    CHECK_FAILS(pumice_tracker_draw(tracker, mask, &(pumice_matte){format, .range = {buffer, 0, 100}}, &test_error),
                PUMICE_ERR_ARGUMENT, "its range has 100");
    CHECK_OK(pumice_tracker_draw(tracker, mask, &(pumice_matte){format, NULL, stride, {buffer, OFFSET}}, &test_error));
    CHECK_OK(pumice_stream_create(s->device, &stream, &test_error));
    CHECK_OK(pumice_stream_read(stream, (pumice_range){buffer}, drawn, &test_error));
    CHECK(memcmp(drawn, expected, sizeof drawn) == 0);
    pumice_stream_destroy(stream);
    pumice_buffer_destroy(buffer);
}

/* From a buffer, each frame is encoded beside the making of the last one's memory, which needs the last encoding. */
static void check_changing_frames(const scene *s, pumice_buffer *buffer) {
    float logits[2][PIXELS];
    for (int is_in_buffer = 0; is_in_buffer < 2; is_in_buffer++) {
        pumice_tracker *tracker = start(s, &s->frame, 2);
        for (int64_t number = 1; number <= 3; number++) {
            size_t offset = number % 2 * OFFSET;
            pumice_frame frame = s->frame;
            frame.pixels = is_in_buffer ? NULL : s->pixels + offset;
            frame.range = is_in_buffer ? (pumice_range){buffer, offset} : frame.range;
            track(tracker, number, &frame, logits[is_in_buffer]);
        }
        pumice_tracker_destroy(tracker);
    }
    check_close(logits[1], logits[0], 0);
}

static void frames_and_mattes_may_stay_on_the_gpu(void) {
    scene s;
    open_scene(&s, (pumice_device_desc){0});
    float expected[PIXELS], logits[PIXELS];
    pumice_tracker *tracker = start(&s, &s.frame, 1);
    track(tracker, 1, &s.frame, expected);
    pumice_frame frame = s.frame;
    frame.pixels = NULL;
    CHECK_FAILS(click(tracker, &frame, 0), PUMICE_ERR_ARGUMENT, "needs either pixels or a range, and has neither");
    CHECK_OK(pumice_buffer_create(s.device, PUMICE_DESC(pumice_buffer_desc, .size = sizeof s.pixels, .data = s.pixels),
                                  &frame.range.buffer, &test_error));
    frame.range.offset = 200;
    CHECK_FAILS(click(tracker, &frame, 0), PUMICE_ERR_ARGUMENT, "the frame spans 3311 bytes");
    frame.range.offset = OFFSET;
    CHECK_OK(click(tracker, &frame, 0));
    const pumice_mask *mask = track(tracker, 1, &frame, logits);
    check_close(logits, expected, 0);
    for (size_t stride = 0; stride <= STRIDE; stride += STRIDE) {
        check_matte_in_buffer(&s, tracker, mask, PUMICE_MATTE_U8, stride);
        check_matte_in_buffer(&s, tracker, mask, PUMICE_MATTE_F32, stride);
    }
    check_changing_frames(&s, frame.range.buffer);
    pumice_buffer_destroy(frame.range.buffer);
    pumice_tracker_destroy(tracker);
    close_scene(&s);
}

static void paint(uint8_t *pixels, size_t seed) {
    for (size_t i = 0; i < (size_t)HEIGHT * STRIDE; i++)
        pixels[i] = (uint8_t)(i * i / (7 + seed));
}

/* Frame 2 is named beforehand, and so is frame 3, which comes with another stride. Frame 4 is not the one named, and
 * frame 5 lies where that one did. */
static void track_named_frames(const scene *s, bool names_frames, float logits[][PIXELS]) {
    static const size_t given[] = {0, 1, 0, 1, 2}, named[] = {1, 0, 2, 0, 0};
    uint8_t pixels[3][HEIGHT * STRIDE];
    pumice_tracker *tracker = start(s, &s->frame, 1);
    paint(pixels[0], 1);
    for (size_t i = 0; i < PM_COUNT(given); i++) {
        pumice_frame frame = s->frame;
        frame.pixels = pixels[given[i]];
        frame.stride = i == 2 ? 0 : STRIDE;
        frame.next_pixels = names_frames ? pixels[named[i]] : NULL;
        frame.next_number = (int64_t)i + 2;
        paint(pixels[named[i]], i + 2);
        if (i >= 3)
            paint(pixels[given[i]], i + 10);
        /* The GPU has its copy by now. */
        if (i == 1 && names_frames)
            paint(pixels[given[i]], 20);
        track(tracker, (int64_t)i + 1, &frame, logits[i]);
    }
    pumice_tracker_destroy(tracker);
}

/* The named frame is never given, and another takes its place. */
static void pass_over_named_frame(const scene *s, bool names_frame, float *logits) {
    uint8_t pixels[HEIGHT * STRIDE];
    pumice_frame first = s->frame, later = s->frame;
    first.next_pixels = names_frame ? pixels : NULL;
    first.next_number = 2;
    later.pixels = pixels;
    pumice_tracker *tracker = start(s, &s->frame, 1);
    paint(pixels, 2);
    track(tracker, 1, &first, logits);
    paint(pixels, 3);
    track(tracker, 3, &later, logits);
    pumice_tracker_destroy(tracker);
}

static void the_next_frame_is_copied_beforehand(void) {
    scene s;
    open_scene(&s, (pumice_device_desc){0});
    float expected[5][PIXELS], logits[5][PIXELS];
    track_named_frames(&s, false, expected);
    track_named_frames(&s, true, logits);
    for (size_t i = 0; i < PM_COUNT(logits); i++)
        check_close(logits[i], expected[i], 0);
    pass_over_named_frame(&s, false, expected[0]);
    pass_over_named_frame(&s, true, logits[0]);
    check_close(logits[0], expected[0], 0);
    close_scene(&s);
}

static void prompts_move_to_another_device(void) {
    scene first, second;
    open_scene(&first, (pumice_device_desc){0});
    open_scene(&second, (pumice_device_desc){.select = "cpu"});
    pumice_tracker *original = start(&first, &first.frame, 2), *moved = NULL;
    CHECK_OK(pumice_tracker_create(second.model, PUMICE_DESC(pumice_tracker_desc, .prompts_from = original), &moved,
                                   &test_error));
    float expected[2][PIXELS], logits[PIXELS];
    for (int number = 0; number < 2; number++)
        track(original, number, &first.frame, expected[number]);
    pumice_tracker_destroy(original);
    close_scene(&first);
    for (int number = 0; number < 2; number++) {
        CHECK(track(moved, number, &second.frame, logits)->object == 1);
        check_close(logits, expected[number], 1e-3F);
    }
    pumice_tracker_destroy(moved);
    close_scene(&second);
}

static void objects_run_in_batches_that_a_small_device_binds(void) {
    float logits[2][PIXELS];
    for (size_t is_small = 0; is_small < 2; is_small++) {
        scene s;
        open_scene(&s, (pumice_device_desc){.limits.binding_bytes = is_small * (2 << 20)});
        pumice_tracker *tracker = start(&s, &s.frame, 11);
        track(tracker, 1, &s.frame, logits[is_small]);
        pumice_tracker_destroy(tracker);
        close_scene(&s);
    }
    check_close(logits[1], logits[0], 1e-3F);
}

static void batches_shrink_to_fit_the_memory(void) {
    float logits[2][PIXELS];
    uint64_t cap = 0;
    for (size_t is_capped = 0; is_capped < 2; is_capped++) {
        scene s;
        open_scene(&s, (pumice_device_desc){.memory_cap = cap});
        pumice_tracker *tracker = start(&s, &s.frame, 16);
        uint64_t before = pumice_device_get_memory_usage(s.device).device.in_use;
        track(tracker, 1, &s.frame, logits[is_capped]);
        cap = before + (pumice_device_get_memory_usage(s.device).device.in_use - before) * 3 / 4;
        pumice_tracker_destroy(tracker);
        close_scene(&s);
    }
    check_close(logits[1], logits[0], 1e-3F);
}

/* A call that ran out of memory is made again, and must then give what it would have given at first. */
#define RETRY(call)                                                                         \
    do {                                                                                    \
        pumice_status first_try = (call);                                                   \
        CHECK_THAT(!first_try || first_try == PUMICE_ERR_MEMORY, "%s", test_error.message); \
        if (first_try != PUMICE_OK)                                                         \
            CHECK_OK(call);                                                                 \
    } while (0)

static void edit_and_track(const scene *s, void *logits) {
    pumice_tracker *tracker = NULL;
    pumice_masks masks;
    RETRY(pumice_tracker_create(s->model, NULL, &tracker, &test_error));
    RETRY(click(tracker, &s->frame, 0));
    RETRY(pumice_tracker_track(tracker, 1, &s->frame, PUMICE_FORWARDS, &masks, &test_error));
    RETRY(pumice_tracker_draw(tracker, masks.items, &(pumice_matte){PUMICE_MATTE_LOGITS, logits}, &test_error));
    pumice_tracker_destroy(tracker);
}

static void any_allocation_may_fail(void) {
    scene s;
    open_scene(&s, (pumice_device_desc){.select = "cpu", .threads = 1});
    float expected[PIXELS], logits[PIXELS];
    size_t before = allocation_count();
    edit_and_track(&s, expected);
    size_t count = allocation_count() - before;
    for (size_t failing = 0; failing < count; failing++) {
        fail_allocation_after(failing, false);
        edit_and_track(&s, logits);
        stop_failing_allocations();
        check_close(logits, expected, 0);
    }
    close_scene(&s);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(frames_and_mattes_may_stay_on_the_gpu), TEST(the_next_frame_is_copied_beforehand),
                     TEST(prompts_move_to_another_device), TEST(objects_run_in_batches_that_a_small_device_binds),
                     TEST(batches_shrink_to_fit_the_memory), TEST(any_allocation_may_fail));
}
