/* The thread pool. A run waits for its tasks, never for a worker, so a worker that is asleep or has lost its core
 * between tasks holds nobody up. */
#include "base/memory.h"
#include "base/primitives.h"
#include "base/system.h"

#include <stdatomic.h>

enum { MOST_THREADS = 1024, SPINS_BETWEEN_YIELDS = 128, CACHE_LINE_PAIR_BYTES = 128 };
static const double spin_seconds = 300e-6;

/* A place to sleep, which costs its waker one load while nobody does. */
typedef struct wakeup {
    pm_mutex *lock;
    pm_condition *rung;
    atomic_bool has_sleepers;
} wakeup;

typedef struct worker {
    pm_pool *pool;
    pm_thread *thread;
    uint32_t number;
} worker;

struct pm_pool {
    uint32_t threads;
    worker *workers; /* the first stands for the caller */
    wakeup work, done;
    atomic_bool stopping;

    /* The run changes only while no task is claimed, so a thread may read it once it holds a claim. */
    char before_run[CACHE_LINE_PAIR_BYTES];
    pm_mutex *turn;
    pm_task task;
    void *context;
    size_t count;
    atomic_ptrdiff_t unclaimed; /* failed claims take it below zero */

    char after_run[CACHE_LINE_PAIR_BYTES];
    atomic_size_t unfinished;
};

static void relax(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static bool has_work(pm_pool *pool) {
    return pool->unclaimed > 0 || pool->stopping;
}

static bool is_done(pm_pool *pool) {
    return pool->unfinished == 0;
}

/* Spins, offering the core to other threads now and then, and at last sleeps. May return before `is_ready` holds. */
static void await(pm_pool *pool, bool (*is_ready)(pm_pool *), wakeup *bell) {
    for (double deadline = 0;; pm_thread_yield()) {
        for (int i = 0; i < SPINS_BETWEEN_YIELDS; i++, relax())
            if (is_ready(pool))
                return;
        if (deadline == 0)
            deadline = pm_seconds() + spin_seconds;
        else if (pm_seconds() > deadline)
            break;
    }
    pm_mutex_lock(bell->lock);
    bell->has_sleepers = true;
    if (!is_ready(pool))
        pm_condition_wait(bell->rung, bell->lock);
    pm_mutex_unlock(bell->lock);
}

static void ring(wakeup *bell) {
    if (!bell->has_sleepers)
        return;
    pm_mutex_lock(bell->lock);
    bell->has_sleepers = false;
    pm_mutex_unlock(bell->lock);
    pm_condition_wake_all(bell->rung);
}

static void run_tasks(pm_pool *pool, uint32_t thread) {
    size_t finished = 0;
    for (ptrdiff_t left; (left = atomic_fetch_sub(&pool->unclaimed, 1)) > 0; finished++)
        pool->task(pool->context, pool->count - (size_t)left, thread);
    if (finished && atomic_fetch_sub(&pool->unfinished, finished) == finished)
        ring(&pool->done);
}

static void *work(void *argument) {
    const worker *self = argument;
    pm_pool *pool = self->pool;
    while (!pool->stopping) {
        await(pool, has_work, &pool->work);
        run_tasks(pool, self->number);
    }
    return NULL;
}

void pm_pool_run(pm_pool *pool, size_t count, pm_task task, void *context) {
    pm_mutex_lock(pool->turn);
    if (count <= 1 || pool->threads == 1) {
        for (size_t i = 0; i < count; i++)
            task(context, i, 0);
    } else {
        pool->task = task;
        pool->context = context;
        pool->count = count;
        atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
        pool->unclaimed = (ptrdiff_t)count;
        ring(&pool->work);
        run_tasks(pool, 0);
        while (!is_done(pool))
            await(pool, is_done, &pool->done);
    }
    pm_mutex_unlock(pool->turn);
}

static bool create_bell(wakeup *bell) {
    bell->lock = pm_mutex_create();
    bell->rung = pm_condition_create();
    return bell->lock && bell->rung;
}

static void destroy_bell(wakeup *bell) {
    pm_condition_destroy(bell->rung);
    pm_mutex_destroy(bell->lock);
}

static pumice_status start(pm_pool *pool, uint32_t threads, pumice_error *err) {
    pool->workers = PM_NEW(worker, threads);
    pool->turn = pm_mutex_create();
    if (!pool->workers || !pool->turn || !create_bell(&pool->work) || !create_bell(&pool->done))
        return pm_fail_memory(err);
    for (pool->threads = 1; pool->threads < threads; pool->threads++) {
        worker *added = &pool->workers[pool->threads];
        *added = (worker){.pool = pool, .number = pool->threads};
        added->thread = pm_thread_start(work, added);
        if (!added->thread)
            return pm_fail(err, PUMICE_ERR_MEMORY, "out of memory or threads after starting %u of %u threads",
                           pool->threads, threads);
    }
    return PUMICE_OK;
}

pumice_status pm_pool_create(uint32_t threads, pm_pool **pool, pumice_error *err) {
    *pool = NULL;
    if (threads > MOST_THREADS)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%u threads were asked for; the most is %d", threads, MOST_THREADS);
    pm_pool *created = PM_NEW(pm_pool, 1);
    if (!created)
        return pm_fail_memory(err);
    pumice_status status = start(created, threads ? threads : pm_cpu_cores(), err);
    if (status == PUMICE_OK)
        *pool = created;
    else
        pm_pool_destroy(created);
    return status;
}

void pm_pool_destroy(pm_pool *pool) {
    if (!pool)
        return;
    pool->stopping = true;
    ring(&pool->work);
    for (uint32_t i = 1; i < pool->threads; i++)
        pm_thread_join(pool->workers[i].thread);
    destroy_bell(&pool->work);
    destroy_bell(&pool->done);
    pm_mutex_destroy(pool->turn);
    pm_free(pool->workers);
    pm_free(pool);
}

uint32_t pm_pool_threads(const pm_pool *pool) {
    return pool->threads;
}
