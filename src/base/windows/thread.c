/* Locks and threads on Windows. */
#include "base/memory.h"
#include "base/primitives.h"
#include "base/windows/wide.h"

#include <process.h>

/* Zeroed locks and conditions are ready for use, and need no teardown. */
struct pm_mutex {
    SRWLOCK handle;
};

struct pm_condition {
    CONDITION_VARIABLE handle;
};

struct pm_thread {
    HANDLE handle;
    void *(*run)(void *argument);
    void *argument;
};

pm_mutex *pm_mutex_create(void) {
    return PM_NEW(pm_mutex, 1);
}

void pm_mutex_destroy(pm_mutex *mutex) {
    pm_free(mutex);
}

void pm_mutex_lock(pm_mutex *mutex) {
    AcquireSRWLockExclusive(&mutex->handle);
}

void pm_mutex_unlock(pm_mutex *mutex) {
    ReleaseSRWLockExclusive(&mutex->handle);
}

pm_condition *pm_condition_create(void) {
    return PM_NEW(pm_condition, 1);
}

void pm_condition_destroy(pm_condition *condition) {
    pm_free(condition);
}

void pm_condition_wait(pm_condition *condition, pm_mutex *locked) {
    SleepConditionVariableSRW(&condition->handle, &locked->handle, INFINITE, 0);
}

void pm_condition_wake_all(pm_condition *condition) {
    WakeAllConditionVariable(&condition->handle);
}

static unsigned __stdcall enter(void *argument) {
    const pm_thread *thread = argument;
    thread->run(thread->argument);
    return 0;
}

pm_thread *pm_thread_start(void *(*run)(void *argument), void *argument) {
    pm_thread *thread = PM_NEW(pm_thread, 1);
    if (!thread)
        return NULL;
    *thread = (pm_thread){.run = run, .argument = argument};
    thread->handle =
        (HANDLE)_beginthreadex(NULL, PM_THREAD_STACK_BYTES, enter, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (thread->handle)
        return thread;
    pm_free(thread);
    return NULL;
}

void pm_thread_join(pm_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
    pm_free(thread);
}

void pm_thread_yield(void) {
    SwitchToThread();
}
