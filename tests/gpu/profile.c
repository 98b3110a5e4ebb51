/* Profiles and timed waits, with the device's timestamps and with the host's clock. */
#include "gpu/profile.h"
#include "stand_in.h"

#include <string.h>

static void check_count(pumice_device *device, pumice_profile_detail detail, const char *name, uint64_t expected) {
    pumice_profile_entry *entries = NULL;
    size_t count = 0;
    uint64_t found = 0;
    CHECK_OK(pumice_profile_summarize(device, detail, &entries, &count, &test_error));
    for (const pumice_profile_entry *entry = entries; entry < entries + count; entry++) {
        CHECK(entry == entries || entry->seconds <= entry[-1].seconds);
        CHECK(entry->shortest >= 0 && entry->shortest <= entry->longest && entry->longest <= entry->seconds);
        if (strcmp(entry->name, name) == 0) {
            CHECK(found == 0 && (entry->seconds > 0 || entry->count < 10));
            found = entry->count;
        }
    }
    CHECK_THAT(found == expected, "%s ran %d times", name, (int)found);
    pumice_free(entries);
}

static pumice_kernel *make_step(pumice_device *device, double step) {
    pumice_kernel *kernel = NULL;
    const char *source =
        "override STEP: u32;\n"
        "@group(0) @binding(0) var<storage, read_write> values: array<u32>;\n"
        "@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) { values[id.x] += STEP; }";
    CHECK_OK(pumice_kernels_create(device,
                                   PUMICE_DESC(pumice_kernel_desc, .source = source, .name = "step",
                                               .constants = &(pumice_constant){"STEP", step}, .constant_count = 1),
                                   1, &kernel, &test_error));
    return kernel;
}

static void check_profile(pumice_device *device, uint64_t recorded) {
    pumice_stream *stream = make_stream(device);
    pumice_kernel *one = make_step(device, 1), *two = make_step(device, 2);
    pumice_buffer *values = make_buffer(device, 64, NULL);
    pumice_recording *recording = NULL;
    CHECK_OK(DISPATCH(stream, one, 1, 0, {values}));
    pumice_device_set_profiling(device, true);
    CHECK_OK(DISPATCH(stream, one, 1, 0, {values}));
    CHECK_OK(DISPATCH(stream, one, 16, 0, {values}));
    CHECK_OK(pumice_stream_fill(stream, (pumice_range){values}, 0, &test_error));
    CHECK_OK(pumice_stream_begin_recording(stream, &test_error));
    for (uint64_t i = 0; i < recorded; i++)
        CHECK_OK(DISPATCH(stream, two, 2, 0, {values}));
    CHECK_OK(pumice_stream_end_recording(stream, &recording, &test_error));
    for (int i = 0; i < 3; i++) {
        pumice_device_set_profiling(device, i < 2);
        CHECK_OK(pumice_stream_replay(stream, recording, &test_error));
    }
    CHECK(read_word(stream, values, 1) == 6 * recorded);
    pumice_recording_destroy(recording);
    pumice_kernel_destroy(one);
    pumice_kernel_destroy(two);
    pumice_device_trim(device);

    check_count(device, PUMICE_PROFILE_BY_NAME, "step", 2 + 2 * recorded);
    check_count(device, PUMICE_PROFILE_BY_NAME, "(fill)", 1);
    check_count(device, PUMICE_PROFILE_BY_NAME, "(copy)", 0);
    check_count(device, PUMICE_PROFILE_BY_CONSTANTS, "step(STEP=1)", 2);
    check_count(device, PUMICE_PROFILE_BY_GRID, "step(STEP=1) 16x1x1", 1);
    check_count(device, PUMICE_PROFILE_BY_GRID, "step(STEP=2) 2x1x1", 2 * recorded);
    pumice_profile_reset(device);
    check_count(device, PUMICE_PROFILE_BY_NAME, "step", 0);
    pumice_buffer_destroy(values);
    pumice_stream_destroy(stream);
}

static void check_timed_waits(pumice_device *device) {
    pumice_stream *stream = make_stream(device);
    pumice_kernel *kernel = make_step(device, 1);
    pumice_buffer *values = make_buffer(device, 4096, NULL);
    pumice_recording *recording = NULL;
    double seconds = 0;
    CHECK_FAILS(pumice_stream_wait_timed(stream, &seconds, &test_error), PUMICE_ERR_ARGUMENT, "configured as timed");
    CHECK_OK(pumice_stream_configure(stream, PUMICE_DESC(pumice_stream_desc, .timed = true), &test_error));
    CHECK_OK(DISPATCH(stream, kernel, 1024, 0, {values}));
    CHECK_OK(pumice_stream_wait_timed(stream, &seconds, &test_error));
    CHECK(seconds > 0);
    CHECK_OK(pumice_stream_begin_recording(stream, &test_error));
    CHECK_OK(DISPATCH(stream, kernel, 1024, 0, {values}));
    CHECK_OK(pumice_stream_end_recording(stream, &recording, &test_error));
    CHECK_OK(pumice_stream_wait_timed(stream, &seconds, &test_error));
    CHECK(seconds == 0);
    CHECK_OK(pumice_stream_replay(stream, recording, &test_error));
    CHECK_OK(pumice_stream_wait_timed(stream, &seconds, &test_error));
    CHECK(seconds > 0);
    pumice_recording_destroy(recording);
    pumice_buffer_destroy(values);
    pumice_kernel_destroy(kernel);
    pumice_stream_destroy(stream);
}

static void times_with_timestamps(void) {
    pumice_device *device = open_test_device(NULL);
    check_profile(device, 1100);
    check_timed_waits(device);
    pumice_device_close(device);
}

static void times_with_the_host_clock(void) {
    static const posed_device card = {"Card", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, .lacks_timestamps = true};
    pumice_device *device = NULL;
    pose_as(&card, 1);
    CHECK_OK(open_stand_in("gpu", (pumice_logger){0}, &device));
    check_profile(device, 10);
    check_timed_waits(device);
    pumice_device_close(device);
}

static void timestamps_may_wrap(void) {
    const uint64_t mask = ((uint64_t)1 << 36) - 1;
    pm_profile profile = {0};
    CHECK_OK(pm_profile_init(&profile, &test_error));
    CHECK(pm_profile_unwrap(&profile, mask - 4, mask) == 0);
    CHECK(pm_profile_unwrap(&profile, 5, mask) == 10);
    CHECK(pm_profile_unwrap(&profile, mask, mask) == 4); /* another thread's, reported late */
    CHECK(pm_profile_unwrap(&profile, mask / 2, mask) == (int64_t)(mask / 2) + 5);
    pm_profile_release(&profile);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(times_with_timestamps), TEST(times_with_the_host_clock),
                     TEST(timestamps_may_wrap));
}
