/* With the `auto` device, the CPU works while the stages compile, and carries on where the GPU fails. */
#include "circuits.h"
#include "stand_in.h"

#include <string.h>

enum { RECORDS = 500 };

static const posed_device card = {"Card", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU};

static void count_notice(void *count, pumice_log_level level, const char *message) {
    *(int *)count += level == PUMICE_LOG_NOTICE && strstr(message, "on the CPU");
}

/* Fails the driver's call `n` of those that `calls` counts, once the device is open. Sets `has_failed` if it came. */
static pumice_status run_failing(const char *select, pumice_circuit_engine engine, const _Atomic uint64_t *calls,
                                 uint64_t *failing_call, uint64_t n, pumice_circuit_counts *counts, bool *has_failed) {
    pumice_wire a = integer_source(make_builder(), 0, 1000), square = pumice_wire_multiply(a, a),
                sum = pumice_wire_add(square, a);
    pumice_circuit *circuit = finish_circuit(&sum, 1, 1);
    float records[RECORDS], results[RECORDS] = {0};
    for (size_t i = 0; i < RECORDS; i++)
        records[i] = (float)i;
    int notices = 0;
    pumice_device *device = NULL;
    pose_as(&card, 1);
    CHECK_OK(open_stand_in(select, (pumice_logger){count_notice, &notices}, &device));
    *failing_call = *calls + n;
    pumice_status status =
        run_once(device, circuit, (pumice_circuit_runner_desc){.engine = engine, .dispatch_records = 100},
                 (pumice_circuit_run_desc){0, records, sizeof records, results, sizeof results}, counts);
    *has_failed = *calls >= *failing_call;
    for (size_t i = 0; i < RECORDS && status == PUMICE_OK; i++)
        CHECK(results[i] == (float)(i * i + i));
    CHECK(notices == (status == PUMICE_OK && counts->cpu_records > 0 && engine != PUMICE_ENGINE_DEFAULT));
    pumice_device_close(device);
    pumice_circuit_destroy(circuit);
    CHECK(stand_in.live_objects == 0);
    return status;
}

static void sweep(pumice_circuit_engine engine, const _Atomic uint64_t *calls, uint64_t *failing_call, uint64_t step) {
    bool has_failed = true, has_failed_midway = false;
    for (uint64_t n = 1; has_failed; n += step) {
        pumice_circuit_counts counts = {0};
        CHECK_OK(run_failing("auto", engine, calls, failing_call, n, &counts, &has_failed));
        CHECK(counts.cpu_records + counts.interpreted_records + counts.staged_records == RECORDS);
        has_failed_midway |= counts.cpu_records > 0 && counts.cpu_records < RECORDS;
    }
    CHECK(has_failed_midway);
}

static void the_cpu_carries_on_after_a_lost_device(void) {
    sweep(PUMICE_ENGINE_STAGES, &stand_in.queue_calls, &stand_in.losing_call, 2);
}

static void the_cpu_carries_on_without_device_memory(void) {
    sweep(PUMICE_ENGINE_INTERPRETER, &stand_in.calls, &stand_in.failing_call, 3);
}

static void a_named_device_that_is_lost_is_an_error(void) {
    pumice_circuit_counts counts = {0};
    bool has_failed;
    CHECK_FAILS(run_failing("Card", PUMICE_ENGINE_STAGES, &stand_in.queue_calls, &stand_in.losing_call, 6, &counts,
                            &has_failed),
                PUMICE_ERR_DEVICE, "lost");
    CHECK(counts.cpu_records == 0);
}

static void a_short_batch_waits_for_no_kernel(void) {
    pumice_circuit_counts counts = {0};
    bool has_failed;
    CHECK_OK(run_failing("auto", PUMICE_ENGINE_DEFAULT, &stand_in.calls, &stand_in.failing_call, 1000, &counts,
                         &has_failed));
    CHECK(counts.cpu_records == RECORDS && counts.dispatches == 0);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(the_cpu_carries_on_after_a_lost_device),
                     TEST(the_cpu_carries_on_without_device_memory), TEST(a_named_device_that_is_lost_is_an_error),
                     TEST(a_short_batch_waits_for_no_kernel));
}
