/* The device's one queue, which all its streams share. All calls are safe from any thread.
 *
 * Each submit takes the next ticket, and one timeline semaphore counts the tickets that are done. */
#pragma once

#include "base/thread.h"
#include "gpu/batch.h"

/* Lets an application that shares the queue keep its own submits apart from ours. */
typedef struct pm_queue_guard {
    void (*lock)(void *user), (*unlock)(void *user);
    void *user;
} pm_queue_guard;

typedef struct pm_queue {
    VkQueue handle;
    pm_queue_guard guard;
    VkSemaphore timeline;
    pm_batch *barrier; /* orders everything, between two submits */
    _Atomic uint64_t batches_begun;
    _Atomic uint64_t submitted, retired; /* tickets */
    atomic_bool failed;                  /* publishes `failure` */
    pumice_error failure;

    pm_mutex *lock;            /* guards `handle` and the lists */
    pm_batch *oldest, *newest; /* submitted and not yet retired */
    pm_batch *spare;
} pm_queue;

typedef struct pm_semaphore_value {
    VkSemaphore semaphore;
    uint64_t value;
} pm_semaphore_value;

/* Every field is optional. */
typedef struct pm_submission {
    pm_batch *batch;
    bool replayed; /* otherwise the queue takes the batch over, also when it fails */
    bool barrier_first;
    pm_semaphore_value wait, signal;
} pm_submission;

pumice_status pm_queue_init(pumice_device *device, pumice_error *err);
void pm_queue_release(pumice_device *device);

/* A spare batch, or a new one. */
pumice_status pm_queue_take_batch(pumice_device *device, pm_batch **batch, pumice_error *err);
/* Destroys the spare batches. */
void pm_queue_trim(pumice_device *device);

pumice_status pm_queue_submit(pumice_device *device, const pm_submission *submission, uint64_t *ticket,
                              pumice_error *err);

/* These three retire the batches that are done: they deliver reads, report times and release resources. */
pumice_status pm_queue_poll(pumice_device *device, pumice_error *err);
pumice_status pm_queue_wait(pumice_device *device, uint64_t ticket, pumice_error *err);
/* Waits for all that has been submitted. */
pumice_status pm_queue_drain(pumice_device *device, pumice_error *err);

/* For a failure that loses accepted work. Stops the queue, and this and every later call fail with `cause`. */
pumice_status pm_queue_fail(pumice_device *device, const pumice_error *cause, pumice_error *err);
