/* When a GPU that `auto` chose is lost or out of memory, the CPU carries on with its work. */
#pragma once

#include <pumice/device.h>

/* The CPU device that stands by for a GPU, and lasts as long. NULL unless `auto` chose a GPU. */
pumice_device *pm_device_standby(const pumice_device *device);
/* Whether the standby is to carry on after work on the device has ended with this status. */
bool pm_cpu_takes_over(const pumice_device *device, pumice_status status);
/* Tells the user so. `work` is such as "the model". */
void pm_report_takeover(const pumice_device *device, const char *work, const pumice_error *failure);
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
