/* The thread pool, with more threads than cores, sleeping workers and several callers. */
#include "base/system.h"
#include "base/thread.h"
#include "support/check.h"
#include "support/faults.h"

#include <stdatomic.h>
#include <time.h>

enum { MOST_TASKS = 70, MOST_THREADS = 33 };

typedef struct tally {
    uint32_t threads;
    int runs[MOST_TASKS];
    atomic_bool is_busy[MOST_THREADS];
} tally;

static void count_run(void *context, size_t index, uint32_t thread) {
    tally *counts = context;
    CHECK(thread < counts->threads && !atomic_exchange(&counts->is_busy[thread], true));
    counts->runs[index]++;
    counts->is_busy[thread] = false;
}

static void check_run(void *pool, size_t index, uint32_t thread) {
    (void)thread;
    size_t count = index % MOST_TASKS;
    tally counts = {pm_pool_threads(pool)};
    pm_pool_run(pool, count, count_run, &counts);
    for (size_t i = 0; i < MOST_TASKS; i++)
        CHECK(counts.runs[i] == (i < count));
}

static void each_task_runs_once_without_allocating(void) {
    static const uint32_t sizes[] = {1, 2, 3, MOST_THREADS};
    for (size_t i = 0; i < PM_COUNT(sizes); i++) {
        pm_pool *pool;
        CHECK_OK(pm_pool_create(sizes[i], &pool, &test_error));
        size_t allocations = allocation_count();
        for (size_t run = 0; run < 5000; run++)
            check_run(pool, run, 0);
        CHECK(allocation_count() == allocations && pm_pool_threads(pool) == sizes[i]);
        pm_pool_destroy(pool);
    }
}

static void callers_take_turns(void) {
    pm_pool *callers, *shared;
    CHECK_OK(pm_pool_create(4, &callers, &test_error));
    CHECK_OK(pm_pool_create(3, &shared, &test_error));
    pm_pool_run(callers, 5000, check_run, shared);
    pm_pool_destroy(callers);
    pm_pool_destroy(shared);
}

static void nap(void) {
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
}

/* Ends only if four threads are here at once. The workers then linger, so that the caller falls asleep. */
static void meet(void *context, size_t index, uint32_t thread) {
    (void)index;
    atomic_int *arrived = context;
    double deadline = pm_seconds() + 60;
    for (++*arrived; *arrived < 4; nap())
        CHECK_THAT(pm_seconds() < deadline, "a worker never woke");
    if (thread != 0)
        nap();
}

static void sleepers_wake(void) {
    pm_pool *pool;
    CHECK_OK(pm_pool_create(4, &pool, &test_error));
    for (int round = 0; round < 30; round++) {
        nap();
        atomic_int arrived = 0;
        pm_pool_run(pool, 4, meet, &arrived);
    }
    nap();
    pm_pool_destroy(pool);
}

static void creation_fails_cleanly(void) {
    pm_pool *pool;
    CHECK_FAILS(pm_pool_create(100000, &pool, &test_error), PUMICE_ERR_ARGUMENT, "100000 threads");
    for (size_t allowed = 0; !pool; allowed++) {
        fail_allocation_after(allowed, true);
        pumice_status status = pm_pool_create(3, &pool, &test_error);
        CHECK(status == (stop_failing_allocations() ? PUMICE_ERR_MEMORY : PUMICE_OK));
    }
    pm_pool_destroy(pool);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(each_task_runs_once_without_allocating), TEST(callers_take_turns),
                     TEST(sleepers_wake), TEST(creation_fails_cleanly));
}
