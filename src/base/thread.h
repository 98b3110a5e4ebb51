/* Locks and a pool of worker threads. */
#pragma once

#include "base/status.h"

typedef struct pm_mutex pm_mutex;
/* NULL when out of memory. */
pm_mutex *pm_mutex_create(void);
void pm_mutex_destroy(pm_mutex *mutex);
void pm_mutex_lock(pm_mutex *mutex);
void pm_mutex_unlock(pm_mutex *mutex);

typedef struct pm_pool pm_pool;
/* `threads` counts the caller of pm_pool_run; 0 gives one a core. Workers spin briefly between runs, then sleep. */
pumice_status pm_pool_create(uint32_t threads, pm_pool **pool, pumice_error *err);
void pm_pool_destroy(pm_pool *pool);
uint32_t pm_pool_threads(const pm_pool *pool);

/* `thread` is below pm_pool_threads, and no two tasks of one run have the same at once. */
typedef void (*pm_task)(void *context, size_t index, uint32_t thread);
/* Runs the task for each index below `count` and returns when all are done. Allocates nothing. Runs from several
 * threads take turns, so a task must not start one. */
void pm_pool_run(pm_pool *pool, size_t count, pm_task task, void *context);
