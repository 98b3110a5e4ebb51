/* The work of a submit is bounded, a lost device is noticed, and long use leaves memory flat. */
#include "support/faults.h"
#include "stand_in.h"

typedef struct scene {
    pumice_device *device;
    pumice_stream *stream;
    pumice_kernel *kernel;
    pumice_buffer *values;
    pumice_recording *recording;
} scene;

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
    uint64_t submits = pumice_stream_get_counts(s->stream).submits, allocations = allocation_count();
    CHECK_OK(pumice_stream_replay(s->stream, s->recording, &test_error));
    CHECK_OK(pumice_stream_wait(s->stream, &test_error));
    CHECK(allocation_count() == allocations);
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

/* A software driver's waits block at once. Vulkan lets one succeed on a device that is lost. */
static void a_wait_proves_nothing_alone(void) {
    static const posed_device software = {"Soft", VK_PHYSICAL_DEVICE_TYPE_CPU};
    pumice_device *device = NULL;
    pose_as(&software, 1);
    CHECK_OK(open_stand_in("Soft", (pumice_logger){0}, &device));
    scene s = {device, make_stream(device), make_kernel(device, increment_source), make_buffer(device, 4, NULL)};
    stand_in.waits_time_out = 3;
    CHECK_OK(DISPATCH(s.stream, s.kernel, 1, 1, {s.values}));
    CHECK(read_word(s.stream, s.values, 0) == 1);

    CHECK_OK(DISPATCH(s.stream, s.kernel, 1, 1, {s.values}));
    CHECK_OK(pumice_stream_flush(s.stream, &test_error));
    stand_in.waits_hide_loss = true;
    stand_in.losing_call = stand_in.queue_calls + 1;
    CHECK_FAILS(pumice_stream_wait(s.stream, &test_error), PUMICE_ERR_DEVICE, "the device was lost");
    pumice_buffer *more = NULL;
    CHECK_FAILS(pumice_buffer_create(device, NULL, &more, &test_error), PUMICE_ERR_DEVICE, "the device was lost");
    tear_down(&s);
    CHECK(stand_in.live_objects == 0);
}

static void allocations_stay_within_their_count(void) {
    static const posed_device card = {"Card", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, .allocation_count = 2};
    const pumice_buffer_desc *desc = PUMICE_DESC(pumice_buffer_desc, .size = 40 << 20, .uninitialized = true);
    pumice_device *device = NULL;
    pumice_buffer *buffers[3];
    pose_as(&card, 1);
    CHECK_OK(open_stand_in("gpu", (pumice_logger){0}, &device));
    for (size_t i = 0; i < 2; i++)
        CHECK_OK(pumice_buffer_create(device, desc, &buffers[i], &test_error));
    CHECK_FAILS(pumice_buffer_create(device, desc, &buffers[2], &test_error), PUMICE_ERR_DEVICE_MEMORY,
                "allows 2 allocations");
    for (size_t i = 0; i < 2; i++)
        pumice_buffer_destroy(buffers[i]);
    pumice_device_close(device);
}

static void long_use_leaves_memory_flat(void) {
    enum { DISPATCHES = 100000, BATCH = 50 };
    scene s = set_up();
    CHECK_OK(pumice_stream_configure(s.stream, PUMICE_DESC(pumice_stream_desc, .batch_commands = BATCH), &test_error));
    int64_t live = live_allocations(), objects = stand_in.live_objects;
    for (uint32_t i = 0; i < DISPATCHES; i++) {
        pumice_buffer *passing = NULL;
        uint32_t words = 1 + random_bits() % 100;
        CHECK_OK(pumice_buffer_create(s.device,
                                      PUMICE_DESC(pumice_buffer_desc, .size = words * 4, .uninitialized = true),
                                      &passing, &test_error));
        CHECK_OK(DISPATCH(s.stream, s.kernel, PM_DIVIDE_UP(words, 64), 1, {i % 100 ? passing : s.values}));
        pumice_buffer_destroy(passing);
        CHECK(live_allocations() <= live + 4 * BATCH && stand_in.live_objects <= objects + 16);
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
        CHECK(cycle == 0 || (live_allocations() == live && stand_in.live_objects == objects));
        live = live_allocations();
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
    return RUN_TESTS(argc, argv, TEST(a_wait_proves_nothing_alone), TEST(allocations_stay_within_their_count),
                     TEST(replays_are_bounded_and_allocate_nothing), TEST(long_use_leaves_memory_flat),
                     TEST(loading_and_freeing_leaves_nothing), TEST(unused_kernels_do_not_pile_up));
}
