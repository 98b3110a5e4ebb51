/* Plans the fault, opens the device, runs the workload, and checks its status, its results and what it leaves. */
#define _POSIX_C_SOURCE 200809L
#include "faults/run.h"

#include "base/memory.h"
#include "faults/quick_driver.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_RESULTS = 1 << 16, FIRST_OUTCOME_STATUS = 100, HANG_SECONDS = 60 };

const char *const fault_names[FAULT_KINDS] = {"host allocation", "file call", "driver call", "device allocation",
                                              "submit or wait"};

static float expected[MOST_RESULTS];
static size_t expected_count;

static struct run {
    const workload *work;
    setting where;
    fault planned;
    void (*before)(fault call);
    _Atomic uint64_t calls[FAULT_KINDS];
    size_t noted;
    bool is_reference, is_copy, has_tried_again;
} run;

static void end_copy(unsigned outcome) {
    _Exit((int)(FIRST_OUTCOME_STATUS + outcome));
}

static void give_up(void) {
    end_copy(NEEDS_DRIVER);
}

static const char *describe(fault planned) {
    static char text[128];
    snprintf(text, sizeof text, "%s, %s %" PRIu64 " fails %s", run.where.title, fault_names[planned.kind], planned.call,
             planned.lasts ? "from then on" : "once");
    return text;
}

/* What goes wrong after a submit that did nothing proves nothing. */
#define REQUIRE(condition, format, ...)                                                                             \
    CHECK_THAT((condition) || (driver_has_pretended() && (give_up(), false)), "%s: " format, describe(run.planned), \
               __VA_ARGS__)

bool is_faulty_run(void) {
    return run.planned.call > 0;
}

void note_results(const float *values, size_t count) {
    if (run.is_reference) {
        CHECK(count <= MOST_RESULTS - expected_count);
        memcpy(expected + expected_count, values, count * sizeof *values);
        run.noted = expected_count += count;
        return;
    }
    if (driver_has_pretended() && takeover_notices() == 0)
        give_up();
    REQUIRE(count <= expected_count - run.noted, "there are more than %zu results", expected_count);
    const float *right = expected + run.noted;
    float peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmaxf(peak, fabsf(right[i]));
    for (size_t i = 0; i < count; i++)
        REQUIRE(fabsf(values[i] - right[i]) <= run.work->tolerance * peak, "result %zu is %g, not %g", run.noted + i,
                values[i], right[i]);
    run.noted += count;
}

void note_bytes(const char *bytes, size_t size) {
    note_results(&(float){(float)size}, 1);
    for (size_t i = 0; i < size; i++)
        note_results(&(float){bytes[i]}, 1);
}

static bool is_the_hosts(fault_kind kind) {
    return kind == HOST_MEMORY || kind == FILE_CALL;
}

static bool is_on_cpu(void) {
    return strcmp(run.where.select, "cpu") == 0;
}

static void check_failure(pumice_status status) {
    static const struct {
        pumice_status status;
        const char *words;
    } causes[FAULT_KINDS] = {{PUMICE_ERR_MEMORY, "memory"},
                             {PUMICE_ERR_IO, "cannot "},
                             {PUMICE_ERR_DEVICE_MEMORY, "the device is out of memory"},
                             {PUMICE_ERR_DEVICE_MEMORY, "the device is out of memory"},
                             {PUMICE_ERR_DEVICE, "the device was lost"}};
    fault_kind kind = run.planned.kind;
    bool may_fail = run.planned.call && (is_the_hosts(kind) || strcmp(run.where.select, "auto") != 0);
    bool is_apt = status == causes[kind].status || (kind == DRIVER_CALL && status == PUMICE_ERR_NO_DEVICE);
    REQUIRE(may_fail && is_apt && test_error.status == status && strstr(test_error.message, causes[kind].words),
            "status %d, \"%s\"", status, test_error.message);
}

bool may_try_again(pumice_status status) {
    bool is_cheap = !run.work->is_costly || is_on_cpu() || run.where.losing_call;
    if (!is_the_hosts(run.planned.kind) || run.planned.lasts || run.has_tried_again || !is_cheap)
        return false;
    check_failure(status);
    return run.has_tried_again = true;
}

static bool strikes(fault_kind kind) {
    /* Nor may a copy keep anything in the cache that it learnt from such a submit. */
    if (kind == FILE_CALL && driver_has_pretended() && takeover_notices() == 0)
        give_up();
    if (stand_in.queue_calls < run.where.losing_call)
        return false;
    uint64_t call = ++run.calls[kind];
    if (run.before && !run.planned.call)
        run.before((fault){kind, call});
    const fault *planned = &run.planned;
    return planned->call && kind == planned->kind &&
           (call == planned->call || (planned->lasts && call > planned->call));
}

static pumice_status open_device(pumice_device **device) {
    if (is_on_cpu())
        return pumice_device_open(
            PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = PM_MAX(run.work->threads, 1)), device,
            &test_error);
    return open_stand_in(run.where.select, takeover_counter, device);
}

static void check_nothing_is_left(holdings before) {
    holdings now = count_holdings();
    REQUIRE(memcmp(&now, &before, sizeof now) == 0 && stand_in.live_objects == 0,
            "%" PRId64 " allocations, %" PRId64 " mappings, %" PRId64 " files, %" PRId64 " threads and %" PRId64
            " objects are left",
            now.allocations - before.allocations, now.mappings - before.mappings, now.files - before.files,
            now.threads - before.threads, stand_in.live_objects);
}

static unsigned check_ending(pumice_status status) {
    const fault *planned = &run.planned;
    if (status == PUMICE_OK)
        REQUIRE(run.noted == expected_count, "it gave %zu of %zu results", run.noted, expected_count);
    else if (run.has_tried_again)
        REQUIRE(false, "a second attempt gave \"%s\"", test_error.message);
    else
        check_failure(status);
    int notices = is_on_cpu() ? 0 : takeover_notices();
    bool may_move = run.where.losing_call || (planned->call && !is_the_hosts(planned->kind));
    REQUIRE(notices <= (may_move && strcmp(run.where.select, "auto") == 0), "there were %d notices", notices);
    REQUIRE(run.calls[planned->kind] >= planned->call || run.work->threads > 1,
            "the run made only %" PRIu64 " such calls", run.calls[planned->kind]);
    return (status != PUMICE_OK || run.has_tried_again ? ENDED_IN_ERROR : 0U) | (notices ? CPU_TOOK_OVER : 0U) |
           (run.calls[planned->kind] > planned->call ? CALLED_AGAIN : 0U);
}

static unsigned play(void) {
    if (!is_on_cpu()) {
        pose_as_card();
        if (run.work->is_costly)
            (run.before ? replay_run : record_run)();
        stand_in.beneath = run.work->is_costly ? quick_driver : NULL;
        stand_in.memory_cap = run.work->memory_cap;
        /* lavapipe would take minutes to build the matrix kernels. */
        stand_in.disable = PUMICE_FEATURE_MATRIX | run.work->disable;
        stand_in.threads = run.work->threads;
        stand_in.losing_call = run.where.losing_call;
    }
    test_error = (pumice_error){0};
    holdings before = count_holdings();
    inject(strikes);
    pumice_device *device = NULL;
    pumice_status status = open_device(&device);
    if (status == PUMICE_OK)
        status = run.work->run(device);
    pumice_device_close(device);
    inject(NULL);
    check_nothing_is_left(before);
    unsigned outcome = check_ending(status);
    if (run.is_copy)
        end_copy(outcome);
    return outcome;
}

void run_for_reference(const workload *work, setting where) {
    run = (struct run){work, where, .is_reference = true};
    expected_count = 0;
    play();
    CHECK(expected_count > 0);
}

unsigned run_with(const workload *work, setting where, fault planned, void (*before)(fault call)) {
    run = (struct run){work, where, planned, before};
    return play();
}

uint64_t calls_of(fault_kind kind) {
    return run.calls[kind];
}

unsigned fork_with(fault planned) {
    fflush(NULL);
    pid_t copy = fork();
    if (copy == 0) {
        alarm(HANG_SECONDS);
        run.planned = planned;
        run.is_copy = true;
        detach_driver(give_up);
        return IN_COPY;
    }
    int ending = 0;
    CHECK(copy > 0 && waitpid(copy, &ending, 0) == copy);
    /* A sanitizer's lock may have been held by a thread of the driver's. A real hang also stops the run from the start.
     */
    if (WIFSIGNALED(ending) && WTERMSIG(ending) == SIGALRM)
        return NEEDS_DRIVER;
    int outcome = WIFEXITED(ending) ? WEXITSTATUS(ending) - FIRST_OUTCOME_STATUS : -1;
    CHECK_THAT(outcome >= 0 && outcome < OUTCOMES, "%s: the run ended with %s %d", describe(planned),
               WIFEXITED(ending) ? "status" : "signal", WIFEXITED(ending) ? WEXITSTATUS(ending) : WTERMSIG(ending));
    return (unsigned)outcome;
}
