/* What the pool needs of the operating system, beside the mutex. */
#pragma once

#include "base/thread.h"

typedef struct pm_condition pm_condition;
/* NULL when out of memory. */
pm_condition *pm_condition_create(void);
void pm_condition_destroy(pm_condition *condition);
/* May return without cause. */
void pm_condition_wait(pm_condition *condition, pm_mutex *locked);
void pm_condition_wake_all(pm_condition *condition);

/* Drivers compile kernels on our threads, and the default on macOS and Windows is too small for that. */
enum { PM_THREAD_STACK_BYTES = 8 << 20 };

typedef struct pm_thread pm_thread;
/* The thread takes none of the host program's asynchronous signals. NULL if it cannot start. */
pm_thread *pm_thread_start(void *(*run)(void *argument), void *argument);
/* Waits for the thread's end, and frees it. */
void pm_thread_join(pm_thread *thread);
void pm_thread_yield(void);
