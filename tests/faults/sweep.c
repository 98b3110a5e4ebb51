/* The sweep, and the comparison of its runs with one on the CPU. */
#include "faults/sweep.h"

#include "base/memory.h"
#include "base/system.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static const posed_device card = {"Card", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, .memory_gib = 4};

static atomic_int notices;
static PM_LIST(float) expected;
static size_t compared;
static float tolerance; /* 0 while the CPU's results are being collected */
static char this_run[64];

static void count_notice(void *user, pumice_log_level level, const char *message) {
    (void)user;
    notices += level == PUMICE_LOG_NOTICE && strstr(message, "carries on on the CPU: ");
}

static const pumice_logger counter = {count_notice};

int takeover_notices(void) {
    return notices;
}

pumice_device *open_card(const char *select) {
    pumice_device *device = NULL;
    pose_as(&card, 1);
    notices = 0;
    CHECK_OK(open_stand_in(select, counter, &device));
    return device;
}

void lose(pumice_device *device) {
    pumice_stream *stream = make_stream(device);
    pumice_buffer *buffer = make_buffer(device, 4, NULL);
    stand_in.losing_call = stand_in.queue_calls + 1;
    CHECK_FAILS(pumice_stream_read(stream, (pumice_range){buffer}, &(uint32_t){0}, &test_error), PUMICE_ERR_DEVICE,
                "lost");
    pumice_buffer_destroy(buffer);
    pumice_stream_destroy(stream);
}

void close_card(pumice_device *device) {
    pumice_device_close(device);
    CHECK_THAT(stand_in.live_objects == 0, "%s: %" PRId64 " objects are left", this_run, stand_in.live_objects);
}

void note_results(const float *values, size_t count) {
    if (tolerance == 0) {
        for (size_t i = 0; i < count; i++)
            CHECK(PM_PUSH(&expected, values[i]));
        return;
    }
    CHECK_THAT(count <= expected.count - compared, "%s: there are too many results", this_run);
    const float *right = expected.items + compared;
    float peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmaxf(peak, fabsf(right[i]));
    for (size_t i = 0; i < count; i++)
        CHECK_THAT(fabsf(values[i] - right[i]) <= tolerance * peak, "%s: result %zu is %g, not %g", this_run,
                   compared + i, values[i], right[i]);
    compared += count;
}

/* Fails call `n`, or none if that is 0. */
static pumice_status run_failing(const workload *work, const char *select, fault_kind kind, uint64_t n) {
    snprintf(this_run, sizeof this_run, "%s, fault %d at call %" PRIu64, select, (int)kind, n);
    pose_as(&card, 1);
    stand_in.memory_cap = work->memory_cap;
    stand_in.keeps_failing = kind == ALL_CALLS_FAIL;
    uint64_t *const failing[FAULT_KINDS] = {&stand_in.losing_call, &stand_in.exhausting_allocation,
                                            &stand_in.failing_call, &stand_in.failing_call};
    *failing[kind] = n;
    notices = 0;
    compared = 0;
    test_error = (pumice_error){0};
    pumice_device *device = NULL;
    pumice_status status = open_stand_in(select, counter, &device);
    if (status == PUMICE_OK)
        status = work->run(device);
    close_card(device);
    CHECK_THAT(status != PUMICE_OK || tolerance == 0 || compared == expected.count, "%s: results are missing",
               this_run);
    return status;
}

/* Returns whether the CPU took over. */
static bool run_to_the_end(const workload *work, const char *select, fault_kind kind, uint64_t n) {
    CHECK_THAT(run_failing(work, select, kind, n) == PUMICE_OK, "%s: %s", this_run, test_error.message);
    CHECK_THAT(notices <= (n > 0), "%s: there were %d notices", this_run, notices);
    return notices > 0;
}

/* Returns whether it failed. */
static bool run_named(const workload *work, fault_kind kind, uint64_t n) {
    pumice_status status = run_failing(work, card.name, kind, n);
    CHECK(notices == 0);
    if (status == PUMICE_OK)
        return false;
    CHECK_FAILS(status, kind == DEVICE_LOST ? PUMICE_ERR_DEVICE : PUMICE_ERR_DEVICE_MEMORY,
                kind == DEVICE_LOST ? "the device was lost" : "the device is out of memory");
    return true;
}

/* Returns whether any fault both moved the work under `auto` and ended it on the named device. */
static bool sweep_kind(const workload *work, fault_kind kind, uint64_t calls) {
    const char *whole = pm_environment("PUMICE_TEST_SWEEP");
    if (whole ? !strchr(whole, '0' + (int)kind) : work->samples[kind] == 0)
        return false;
    uint64_t stride = whole ? 1 : PM_DIVIDE_UP(calls, work->samples[kind]), runs = 0, takeovers = 0, errors = 0;
    for (uint64_t n = 1 + random_bits() % stride; n <= calls; n += stride, runs++) {
        takeovers += run_to_the_end(work, "auto", kind, n);
        errors += run_named(work, kind, n);
    }
    printf("fault %d at %" PRIu64 " of %" PRIu64 " calls: %" PRIu64 " takeovers, %" PRIu64 " errors when named\n",
           (int)kind, runs, calls, takeovers, errors);
    return takeovers > 0 && errors > 0;
}

void sweep(const workload *work) {
    tolerance = 0;
    run_to_the_end(work, "cpu", DEVICE_LOST, 0);
    CHECK(expected.count > 0);
    tolerance = work->tolerance;
    run_to_the_end(work, "auto", DEVICE_LOST, 0);
    const uint64_t calls[FAULT_KINDS] = {stand_in.queue_calls, stand_in.allocations, stand_in.calls, stand_in.calls};
    bool mattered = false;
    for (fault_kind kind = 0; kind < FAULT_KINDS; kind++)
        mattered |= sweep_kind(work, kind, calls[kind]);
    CHECK(mattered);
    pm_free(expected.items);
    memset(&expected, 0, sizeof expected);
}
