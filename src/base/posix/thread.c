/* Locks and threads on POSIX. */
#include "base/memory.h"
#include "base/primitives.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

struct pm_mutex {
    pthread_mutex_t handle;
};

struct pm_condition {
    pthread_cond_t handle;
};

struct pm_thread {
    pthread_t handle;
};

pm_mutex *pm_mutex_create(void) {
    pm_mutex *mutex = PM_NEW(pm_mutex, 1);
    if (mutex && pthread_mutex_init(&mutex->handle, NULL) == 0)
        return mutex;
    pm_free(mutex);
    return NULL;
}

void pm_mutex_destroy(pm_mutex *mutex) {
    if (mutex)
        pthread_mutex_destroy(&mutex->handle);
    pm_free(mutex);
}

void pm_mutex_lock(pm_mutex *mutex) {
    pthread_mutex_lock(&mutex->handle);
}

void pm_mutex_unlock(pm_mutex *mutex) {
    pthread_mutex_unlock(&mutex->handle);
}

pm_condition *pm_condition_create(void) {
    pm_condition *condition = PM_NEW(pm_condition, 1);
    if (condition && pthread_cond_init(&condition->handle, NULL) == 0)
        return condition;
    pm_free(condition);
    return NULL;
}

void pm_condition_destroy(pm_condition *condition) {
    if (condition)
        pthread_cond_destroy(&condition->handle);
    pm_free(condition);
}

void pm_condition_wait(pm_condition *condition, pm_mutex *locked) {
    pthread_cond_wait(&condition->handle, &locked->handle);
}

void pm_condition_wake_all(pm_condition *condition) {
    pthread_cond_broadcast(&condition->handle);
}

static bool create_thread(pthread_t *handle, void *(*run)(void *argument), void *argument) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    bool created = pthread_attr_setstacksize(&attributes, PM_THREAD_STACK_BYTES) == 0 &&
                   pthread_create(handle, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    return created;
}

pm_thread *pm_thread_start(void *(*run)(void *argument), void *argument) {
    pm_thread *thread = PM_NEW(pm_thread, 1);
    if (!thread)
        return NULL;
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < PM_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    bool started = create_thread(&thread->handle, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (started)
        return thread;
    pm_free(thread);
    return NULL;
}

void pm_thread_join(pm_thread *thread) {
    pthread_join(thread->handle, NULL);
    pm_free(thread);
}

void pm_thread_yield(void) {
    sched_yield();
}
