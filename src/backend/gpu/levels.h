/* Sorts a schedule's launches into as few levels as their dependences allow. A level needs one barrier. */
#pragma once

#include "backend/gpu/schedule.h"

/* Call it once the kernels are built, and before blocks get their offsets. The schedule has no callbacks, and its
 * different buffers share no memory. */
pumice_status pm_sort_into_levels(pm_schedule *s, pumice_error *err);
