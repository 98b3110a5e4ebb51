/* A stand-in driver that records the work of each submit and executes nothing, so it can pose as any GPU at any size.
 * Weights count as uploaded and kernels as right. */
#pragma once

#include "base/memory.h"

#include <pumice/device.h>

typedef struct idle_pose {
    pumice_device_kind kind;
    uint32_t subgroup_size; /* 0 for no optional feature */
    bool has_matrices;      /* of 16 x 16, with subgroups of 16 to 128 */
    bool has_least_limits;
    bool uploads; /* weights are really read and staged */
} idle_pose;

pumice_device *open_idle_device(idle_pose pose);

/* Ends the test if a submit since the last call takes too long on a GPU a hundred times slower than one that does all
 * of them in `seconds`, where each takes its share of the work. */
void check_watchdog(const char *what, double seconds);
/* Of what ran while something was being set up. */
void forget_submits(void);
