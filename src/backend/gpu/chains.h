/* A product whose result only one other product reads can narrow it on the way out. Its rows' scales then come from a
 * bound, as no workgroup sees a whole row; f16 has about 18 binades to spare for that. */
#pragma once

#include "backend/gpu/schedule.h"

/* The matmul for which the step can narrow its result, or PM_NO_VALUE. */
pm_value pm_find_taker(const pm_schedule *s, const pm_step *step);
/* The matmul that alone reads the step's result, narrowed and with no padding in its rows, or PM_NO_VALUE. */
pm_value pm_find_only_product(const pm_schedule *s, const pm_step *step);
/* Gives the result its places, and the launch what gemm_results.wgsl needs under NARROWS. */
pumice_status pm_narrow_result(pm_schedule *s, const pm_step *step, pm_value taker, pm_launch *launch,
                               pumice_error *err);
/* The max pool that the product can do as it stores its result, or PM_NO_VALUE. */
pm_value pm_find_pool(const pm_schedule *s, const pm_step *step);
