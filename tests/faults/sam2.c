/* Faults strike SAM 2 while it loads, segments, takes edits and tracks. sam2/test_faults.py runs this with a
 * tiny model in $PUMICE_TEST_SAM2. */
#include "faults/sweep.h"

#include <pumice/sam2.h>

#include <stdlib.h>

enum { WIDTH = 37, HEIGHT = 21, PIXELS = WIDTH * HEIGHT, STRIDE = 3 * WIDTH + 5 };

/* Memories are rounded to bf16, which turns the least difference into one of 1 in 256 here and there. */
static const float TOLERANCE = 5e-3F;
static const pumice_click CLICKS[] = {{9, 9}, {25, 12}};

typedef struct parts {
    pumice_sam2 *model;
    pumice_picture *picture;
    pumice_tracker *tracker;
} parts;

static const uint8_t *make_pixels(size_t number) {
    static uint8_t places[2][HEIGHT * STRIDE];
    uint8_t *pixels = places[number % 2];
    for (size_t i = 0; i < sizeof *places; i++)
        pixels[i] = (uint8_t)(i * i / (7 + number));
    return pixels;
}

/* It and the next take the places of all others, so no frame is of use to the library after its call. */
static const pumice_frame *make_frame(size_t number) {
    static pumice_frame frame = {WIDTH, HEIGHT, PUMICE_CHANNELS_RGB, PUMICE_SAMPLE_U8, .stride = STRIDE};
    frame.pixels = make_pixels(number);
    frame.next_pixels = make_pixels(number + 1);
    frame.next_number = (int64_t)number + 1;
    return &frame;
}

static pumice_status open_model(pumice_device *device, parts *p) {
    return pumice_sam2_open(device, getenv("PUMICE_TEST_SAM2"),
                            PUMICE_DESC(pumice_sam2_desc, .precision = PUMICE_PRECISION_F32), &p->model, &test_error);
}

static void close_parts(const parts *p) {
    pumice_picture_destroy(p->picture);
    pumice_tracker_destroy(p->tracker);
    pumice_sam2_close(p->model);
}

static pumice_status draw(const parts *p, const pumice_mask *mask) {
    float logits[PIXELS];
    const pumice_matte matte = {PUMICE_MATTE_LOGITS, logits};
    ATTEMPT(!p->tracker ? pumice_picture_draw(p->picture, mask, &matte, &test_error)
                        : pumice_tracker_draw(p->tracker, mask, &matte, &test_error));
    note_results(logits, PIXELS);
    note_results(&mask->score, 1);
    return PUMICE_OK;
}

#define PROMPT(first, count, ...) \
    PUMICE_DESC(pumice_prompt, .clicks = CLICKS + (first), .click_count = (count), __VA_ARGS__)

/* A call that fails ends the life of the latest masks, so one that refines them is not made again. */
static pumice_status use_picture(parts *p) {
    ATTEMPT(pumice_picture_create(p->model, &p->picture, &test_error));
    ATTEMPT(pumice_picture_encode(p->picture, make_frame(0), &test_error));
    make_frame(1);
    pumice_masks masks;
    ATTEMPT(pumice_picture_segment(p->picture, PROMPT(0, 1, ), &masks, &test_error));
    PM_TRY(draw(p, &masks.items[1]));
    for (int refinement = 0; refinement < 2; refinement++)
        PM_TRY(pumice_picture_segment(p->picture, PROMPT(0, 2, .earlier = &masks.items[1]), &masks, &test_error));
    return draw(p, &masks.items[0]);
}

static const pumice_frame *frame_if_needed(const parts *p, int64_t number) {
    return pumice_tracker_has_frame(p->tracker, number) ? NULL : make_frame((size_t)number);
}

static pumice_status track(const parts *p, int64_t number, const pumice_mask **last) {
    pumice_masks masks;
    ATTEMPT(pumice_tracker_track(p->tracker, number, frame_if_needed(p, number), PUMICE_FORWARDS, &masks, &test_error));
    CHECK(masks.count == 2);
    PM_TRY(draw(p, &masks.items[0]));
    *last = &masks.items[1];
    return draw(p, *last);
}

static pumice_status create_tracker(parts *p, uint64_t cached_frames) {
    enum { FEATURES = 64 };
    uint64_t grid = pumice_sam2_get_info(p->model)->input_side / 16;
    uint64_t cache_bytes = cached_frames * 4 * grid * grid * FEATURES * sizeof(float);
    return pumice_tracker_create(p->model, PUMICE_DESC(pumice_tracker_desc, .cache_bytes = cache_bytes), &p->tracker,
                                 &test_error);
}

/* The second object's prompt is on frame 1, and the cache holds two frames, so frame 2 outlasts it as a memory. */
static pumice_status use_tracker(parts *p) {
    ATTEMPT(create_tracker(p, 2));
    const pumice_mask *mask;
    ATTEMPT(pumice_tracker_prompt(p->tracker, 0, make_frame(0), 0, PROMPT(0, 1, ), NULL, &test_error));
    ATTEMPT(pumice_tracker_preview(p->tracker, 1, make_frame(1), 1, PROMPT(1, 1, ), &mask, &test_error));
    PM_TRY(pumice_tracker_prompt(p->tracker, 1, NULL, 1, PROMPT(1, 1, .earlier = mask), &mask, &test_error));
    PM_TRY(draw(p, mask));
    for (int64_t number = 1; number <= 4; number++)
        PM_TRY(track(p, number, &mask));
    /* A cache that is refused memory stays smaller. */
    CHECK(pumice_tracker_has_frame(p->tracker, 3) || is_faulty_run());
    CHECK(!pumice_tracker_has_frame(p->tracker, 2));
    PM_TRY(pumice_tracker_prompt(p->tracker, 4, NULL, 1, PROMPT(1, 1, .earlier = mask), NULL, &test_error));
    return track(p, 3, &mask);
}

static pumice_status run(pumice_device *device, pumice_status (*use)(parts *p)) {
    parts p = {0};
    pumice_status status = open_model(device, &p);
    if (status == PUMICE_OK)
        status = use(&p);
    close_parts(&p);
    return status;
}

static pumice_status run_picture(pumice_device *device) {
    return run(device, use_picture);
}

static pumice_status run_tracker(pumice_device *device) {
    return run(device, use_tracker);
}

static void a_picture_survives(void) {
    sweep(&(workload){run_picture, TOLERANCE, 16 << 20, .samples = 4, .is_costly = true, .cache = NO_CACHE,
                      .disable = PLAIN_KERNELS});
}

static void a_tracker_survives(void) {
    sweep(&(workload){run_tracker, TOLERANCE, 16 << 20, .samples = 3, .is_costly = true, .cache = NO_CACHE,
                      .disable = PLAIN_KERNELS});
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(a_picture_survives), TEST(a_tracker_survives));
}
