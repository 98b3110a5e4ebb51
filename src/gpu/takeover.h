/* When a GPU that `auto` chose is lost or out of memory, the CPU carries on with its work. */
#pragma once

#include "base/thread.h"

#include <pumice/compute.h>

#include <stdatomic.h>

/* The CPU device that stands by for a GPU, and lasts as long. NULL unless `auto` chose a GPU. */
pumice_device *pm_device_standby(const pumice_device *device);
/* Whether the standby is to carry on after work on the device has ended with this status. */
bool pm_cpu_takes_over(const pumice_device *device, pumice_status status);
/* Tells the user so. `work` is such as "the model". */
void pm_report_takeover(const pumice_device *device, const char *work, const pumice_error *failure);
/* Names both the GPU's failure and what keeps the CPU from taking over. */
pumice_status pm_fail_takeover(const pumice_error *failure, const pumice_error *hindrance, pumice_error *err);
/* For work that starts afresh: passes the failure on or, if the CPU takes over, reports that and changes `*device`. */
pumice_status pm_hand_over(pumice_device **device, const char *work, const pumice_error *failure, pumice_error *err);

/* Something that threads share on a GPU, such as a model, can be made again on the CPU as its twin. */
typedef struct pm_twin_kind {
    const char *work;
    pumice_status (*make)(void *original, pumice_device *cpu, void **twin, pumice_error *err);
} pm_twin_kind;

/* Passes the failure on, unless the CPU takes over. Then the first caller makes `*twin` and gives the notice. Read
 * `*twin` only after this has succeeded, or where no other thread can call it. */
pumice_status pm_take_over(pumice_device *device, const pumice_error *failure, const pm_twin_kind *kind, void *original,
                           void **twin, pumice_error *err);

/* Of a GPU with a standby. */
typedef struct pm_takeover {
    pm_mutex *lock;                /* held while a twin is made or tensors move */
    _Atomic uint64_t copied_bytes; /* of tensors and weights, on the host */
    atomic_bool has_moved_tensors;
} pm_takeover;
pm_takeover *pm_device_takeover(pumice_device *device);

/* How many commands that may write to the buffer have been queued. */
uint64_t pm_buffer_writes(const pumice_buffer *buffer);
/* Whether it can be used with no command being queued: it is in a recording, or the application has its VkBuffer. */
bool pm_buffer_is_pinned(const pumice_buffer *buffer);
/* Its contents now live elsewhere, so that every later use of it is an error. */
void pm_buffer_abandon(pumice_buffer *buffer);
bool pm_stream_is_recording(const pumice_stream *stream);
