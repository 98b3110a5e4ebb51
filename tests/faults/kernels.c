/* Faults strike a user's kernels: their builds, buffers, a recording, an indirect dispatch and the profile. */
#include "faults/sweep.h"

#include <pumice/profile.h>

#include <stdio.h>

typedef struct parts {
    pumice_device *device;
    pumice_stream *stream;
    pumice_kernel *kernels[2], *precompiled;
    pumice_buffer *values, *sums, *groups;
    pumice_recording *recording;
    pumice_profile_entry *entries;
} parts;

static char trace[] = "/tmp/pumice-trace-XXXXXX";

static pumice_status create_buffer(const parts *p, const uint32_t words[3], pumice_buffer **buffer) {
    return pumice_buffer_create(p->device, PUMICE_DESC(pumice_buffer_desc, .size = 12, .data = words), buffer,
                                &test_error);
}

static pumice_status create_parts(parts *p) {
    pumice_error *err = &test_error;
    ATTEMPT(pumice_stream_create(p->device, &p->stream, err));
    ATTEMPT(pumice_stream_configure(p->stream, PUMICE_DESC(pumice_stream_desc, .timed = true), err));
    const pumice_kernel_desc descs[] = {*PUMICE_DESC(pumice_kernel_desc, .source = increment_source),
                                        *PUMICE_DESC(pumice_kernel_desc, .source = add_source)};
    ATTEMPT(pumice_kernels_create(p->device, descs, 2, p->kernels, err));
    const pumice_kernel_info *add = pumice_kernel_get_info(p->kernels[1]);
    ATTEMPT(pumice_kernels_create(
        p->device,
        PUMICE_DESC(pumice_kernel_desc, .spirv = add->spirv, .spirv_bytes = add->spirv_bytes, .unchecked = true), 1,
        &p->precompiled, err));
    ATTEMPT(create_buffer(p, (uint32_t[]){5, 6, 7}, &p->values));
    ATTEMPT(create_buffer(p, (uint32_t[]){1, 1, 1}, &p->groups));
    ATTEMPT(create_buffer(p, NULL, &p->sums));
    return PUMICE_OK;
}

static pumice_status dispatch_all(parts *p) {
    pumice_error *err = &test_error;
    ATTEMPT(DISPATCH(p->stream, p->kernels[0], 1, 10, {p->values}));
    ATTEMPT(pumice_stream_begin_recording(p->stream, err));
    ATTEMPT(DISPATCH(p->stream, p->kernels[0], 1, 100, {p->values}));
    PM_TRY(pumice_stream_end_recording(p->stream, &p->recording, err));
    pumice_device_set_profiling(p->device, true);
    ATTEMPT(pumice_stream_replay(p->stream, p->recording, err));
    const pumice_dispatch_desc *indirect =
        PUMICE_DESC(pumice_dispatch_desc, .kernel = p->kernels[0], .indirect = {p->groups},
                    .bindings = &(pumice_binding){.range = {p->values}}, .binding_count = 1,
                    .immediates = &(uint32_t){1000}, .immediate_size = 4);
    ATTEMPT(pumice_stream_dispatch(p->stream, indirect, err));
    ATTEMPT(DISPATCH(p->stream, p->precompiled, 1, 10000, {p->sums}, {p->values}));
    return PUMICE_OK;
}

static pumice_status use_kernels(parts *p) {
    pumice_error *err = &test_error;
    PM_TRY(create_parts(p));
    PM_TRY(dispatch_all(p));
    uint32_t sums[3];
    ATTEMPT(pumice_stream_read(p->stream, (pumice_range){p->sums}, sums, err));
    CHECK(sums[0] == 11115 && sums[1] == 11116 && sums[2] == 11117);
    size_t count;
    PM_TRY(pumice_profile_summarize(p->device, PUMICE_PROFILE_BY_NAME, &p->entries, &count, err));
    uint64_t dispatches = 0;
    for (size_t i = 0; i < count; i++)
        dispatches += p->entries[i].name[0] != '(' ? p->entries[i].count : 0;
    note_results(&(float){(float)dispatches}, 1);
    ATTEMPT(pumice_profile_write_trace(p->device, trace, err));
    return PUMICE_OK;
}

static pumice_status run_kernels(pumice_device *device) {
    parts p = {device};
    pumice_status status = use_kernels(&p);
    pumice_free(p.entries);
    pumice_recording_destroy(p.recording);
    pumice_buffer_destroy(p.values);
    pumice_buffer_destroy(p.sums);
    pumice_buffer_destroy(p.groups);
    pumice_kernel_destroy(p.kernels[0]);
    pumice_kernel_destroy(p.kernels[1]);
    pumice_kernel_destroy(p.precompiled);
    pumice_stream_destroy(p.stream);
    return status;
}

static void kernels_survive(void) {
    sweep(&(workload){run_kernels, .samples = 6, .devices = ONLY_GPU});
}

static void kernels_survive_on_threads_with_a_cold_cache(void) {
    sweep(&(workload){run_kernels, .samples = 4, .devices = ONLY_GPU, .cache = COLD_CACHE,
                      .disable = PUMICE_FEATURE_PUSH_DESCRIPTORS, .threads = 2});
}

int main(int argc, char **argv) {
    make_scratch_file(trace);
    int status = RUN_TESTS(argc, argv, TEST(kernels_survive), TEST(kernels_survive_on_threads_with_a_cold_cache));
    remove(trace);
    return status;
}
