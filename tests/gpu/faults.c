/* Makes every failure path run, and checks that long use leaves memory flat. The host's allocator is wrapped. */
#include "stand_in.h"

#include <stdlib.h>

static struct {
    uint64_t calls, failing_call;
    int64_t live;
} heap;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void __real_free(void *memory);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);
void __wrap_free(void *memory);

void *__wrap_calloc(size_t count, size_t size) {
    if (++heap.calls == heap.failing_call)
        return NULL;
    heap.live++;
    return __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size) {
    if (++heap.calls == heap.failing_call)
        return NULL;
    heap.live += !memory;
    return __real_realloc(memory, size);
}

void __wrap_free(void *memory) {
    heap.live -= memory != NULL;
    __real_free(memory);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static const posed_device card = {"Card", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU};

typedef struct scene {
    pumice_device *device;
    pumice_stream *stream;
    pumice_kernel *kernel;
    pumice_buffer *values;
    pumice_recording *recording;
} scene;

static pumice_status play(scene *s) {
    pumice_error *err = &test_error;
    uint32_t value = 5;
    PM_TRY(open_stand_in("gpu", (pumice_logger){0}, &s->device));
    PM_TRY(pumice_stream_create(s->device, &s->stream, err));
    PM_TRY(
        pumice_stream_configure(s->stream, PUMICE_DESC(pumice_stream_desc, .batch_seconds = 1e9, .timed = true), err));
    PM_TRY(pumice_kernels_create(s->device, PUMICE_DESC(pumice_kernel_desc, .source = increment_source), 1, &s->kernel,
                                 err));
    PM_TRY(
        pumice_buffer_create(s->device, PUMICE_DESC(pumice_buffer_desc, .size = 4, .data = &value), &s->values, err));
    PM_TRY(DISPATCH(s->stream, s->kernel, 1, 10, {s->values}));
    PM_TRY(pumice_stream_begin_recording(s->stream, err));
    PM_TRY(DISPATCH(s->stream, s->kernel, 1, 100, {s->values}));
    PM_TRY(pumice_stream_end_recording(s->stream, &s->recording, err));
    pumice_device_set_profiling(s->device, true);
    PM_TRY(pumice_stream_replay(s->stream, s->recording, err));
    PM_TRY(pumice_stream_read(s->stream, (pumice_range){s->values}, &value, err));
    CHECK(value == 115);
    return PUMICE_OK;
}

/* A failure may be harmless, such as one in the cache, but then the result is right. Nothing may leak. */
static pumice_status play_and_clean_up(void) {
    scene s = {0};
    int64_t live = heap.live;
    pumice_status status = play(&s);
    if (status == PUMICE_ERR_DEVICE && s.stream && stand_in.losing_call) {
        pumice_buffer *more = NULL;
        CHECK_FAILS(pumice_buffer_create(s.device, NULL, &more, &test_error), PUMICE_ERR_DEVICE, "the device was lost");
    }
    pumice_recording_destroy(s.recording);
    pumice_buffer_destroy(s.values);
    pumice_kernel_destroy(s.kernel);
    pumice_stream_destroy(s.stream);
    pumice_device_close(s.device);
    CHECK(stand_in.live_objects == 0 && heap.live == live);
    return status;
}

/* Fails call 1, 2, ... of `calls`, until a run ends before that call. */
static void sweep(uint64_t *calls, uint64_t *failing_call, pumice_status expected) {
    uint64_t failures = 0;
    for (uint64_t n = 1;; n++) {
        pose_as(&card, 1);
        *calls = 0;
        *failing_call = n;
        pumice_status status = play_and_clean_up();
        *failing_call = 0;
        if (*calls < n) {
            CHECK_OK(status);
            break;
        }
        CHECK_THAT(status == expected || status == PUMICE_OK, "call %d: %s", (int)n, test_error.message);
        failures += status == expected;
    }
    CHECK(failures >= 5);
}

static void each_host_allocation_may_fail(void) {
    sweep(&heap.calls, &heap.failing_call, PUMICE_ERR_MEMORY);
}

static void each_driver_call_may_fail(void) {
    sweep(&stand_in.calls, &stand_in.failing_call, PUMICE_ERR_DEVICE_MEMORY);
}

static void the_device_may_be_lost_at_any_point(void) {
    sweep(&stand_in.queue_calls, &stand_in.losing_call, PUMICE_ERR_DEVICE);
}

static void record_step(scene *s, uint64_t dispatches, uint64_t work) {
    CHECK_OK(pumice_stream_begin_recording(s->stream, &test_error));
    for (uint64_t i = 0; i < dispatches; i++)
        CHECK_OK(pumice_stream_dispatch(s->stream,
                                        PUMICE_DESC(pumice_dispatch_desc, .kernel = s->kernel, .groups = {1},
                                                    .bindings = &(pumice_binding){.range = {s->values}},
                                                    .binding_count = 1, .immediates = &(uint32_t){1},
                                                    .immediate_size = 4, .work = work / dispatches),
                                        &test_error));
    CHECK_OK(pumice_stream_end_recording(s->stream, &s->recording, &test_error));
}

static scene set_up(void) {
    pumice_device *device = open_plain_stand_in();
    return (scene){device, make_stream(device), make_kernel(device, increment_source), make_buffer(device, 4, NULL)};
}

static void tear_down(const scene *s) {
    pumice_buffer_destroy(s->values);
    pumice_kernel_destroy(s->kernel);
    pumice_stream_destroy(s->stream);
    pumice_device_close(s->device);
}

static uint64_t submits_of_step(scene *s, uint64_t work) {
    record_step(s, 160, work);
    uint64_t submits = pumice_stream_get_counts(s->stream).submits, allocations = heap.calls;
    CHECK_OK(pumice_stream_replay(s->stream, s->recording, &test_error));
    CHECK_OK(pumice_stream_wait(s->stream, &test_error));
    CHECK(heap.calls == allocations);
    pumice_recording_destroy(s->recording);
    return pumice_stream_get_counts(s->stream).submits - submits;
}

static void replays_are_bounded_and_allocate_nothing(void) {
    scene s = set_up();
    bool has_matrices = pumice_device_get_info(s.device)->features & PUMICE_FEATURE_MATRIX;
    CHECK(submits_of_step(&s, 7000000000) == 1);
    CHECK(submits_of_step(&s, 3000000000000) == (has_matrices ? 4 : 16));
    CHECK(read_word(s.stream, s.values, 0) == 320);
    tear_down(&s);
}

static void long_use_leaves_memory_flat(void) {
    enum { DISPATCHES = 100000, BATCH = 50 };
    scene s = set_up();
    CHECK_OK(pumice_stream_configure(s.stream, PUMICE_DESC(pumice_stream_desc, .batch_commands = BATCH), &test_error));
    int64_t live = heap.live, objects = stand_in.live_objects;
    for (uint32_t i = 0; i < DISPATCHES; i++) {
        pumice_buffer *passing = NULL;
        uint32_t words = 1 + random_bits() % 100;
        CHECK_OK(pumice_buffer_create(s.device,
                                      PUMICE_DESC(pumice_buffer_desc, .size = words * 4, .uninitialized = true),
                                      &passing, &test_error));
        CHECK_OK(DISPATCH(s.stream, s.kernel, PM_DIVIDE_UP(words, 64), 1, {i % 100 ? passing : s.values}));
        pumice_buffer_destroy(passing);
        CHECK(heap.live <= live + 4 * BATCH && stand_in.live_objects <= objects + 16);
    }
    CHECK(read_word(s.stream, s.values, 0) == DISPATCHES / 100);
    CHECK(pumice_device_get_memory_usage(s.device).device.blocks == 1);
    tear_down(&s);
}

static void loading_and_freeing_leaves_nothing(void) {
    int64_t live = 0, objects = 0;
    for (int cycle = 0; cycle < 100; cycle++) {
        scene s = set_up();
        CHECK_OK(DISPATCH(s.stream, s.kernel, 1, 1, {s.values}));
        CHECK(read_word(s.stream, s.values, 0) == 1);
        tear_down(&s);
        CHECK(cycle == 0 || (heap.live == live && stand_in.live_objects == objects));
        live = heap.live;
        objects = stand_in.live_objects;
    }
}

static void unused_kernels_do_not_pile_up(void) {
    pumice_device *device = open_plain_stand_in();
    const char *source = "override N: u32; var<private> p: u32; @compute @workgroup_size(1) fn main() { p = N; }";
    int64_t at_start = stand_in.live_objects, level = 0;
    for (int n = 0; n < 320; n++) {
        pumice_kernel *kernel = NULL;
        pumice_kernel_desc *desc = PUMICE_DESC(pumice_kernel_desc, .source = source,
                                               .constants = &(pumice_constant){"N", n}, .constant_count = 1);
        CHECK_OK(pumice_kernels_create(device, desc, 1, &kernel, &test_error));
        pumice_kernel_destroy(kernel);
        if (n == 280)
            level = stand_in.live_objects;
    }
    CHECK(stand_in.live_objects == level);
    pumice_device_trim(device);
    CHECK(stand_in.live_objects == at_start);
    pumice_device_close(device);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(each_host_allocation_may_fail), TEST(each_driver_call_may_fail),
                     TEST(the_device_may_be_lost_at_any_point), TEST(replays_are_bounded_and_allocate_nothing),
                     TEST(long_use_leaves_memory_flat), TEST(loading_and_freeing_leaves_nothing),
                     TEST(unused_kernels_do_not_pile_up));
}
