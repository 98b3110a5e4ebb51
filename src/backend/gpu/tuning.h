/* Chooses the tilings of products on the matrix units by timing them on the device.
 *
 * A product starts with the tiling that an estimate favours. When its back end closes, the products that it spent most
 * on race other tilings that give the same bits, and the winners are noted for later back ends. So no result waits. */
#pragma once

#include "backend/gpu/race.h"
#include "backend/gpu/schedule.h"

/* NULL when out of memory. Any thread may use it. */
pm_tuner *pm_tuner_create(void);
void pm_tuner_destroy(pm_tuner *tuner);

/* Gives a product its tiling, and sets `tally` in its launch. */
pumice_status pm_tuner_choose(const pm_schedule *s, const pm_recipe *untiled, const pm_product_shape *shape,
                              pm_launch *launch, pm_gemm_tiling *tiling, pumice_error *err);
/* Tells it that a schedule has run so many times. */
void pm_tuner_count(const pm_schedule *s, uint64_t runs);

typedef struct pm_tuning_terms {
    uint64_t least_launches, least_work; /* that a product must have had */
    double seconds;                      /* after which no race starts */
    pumice_status (*race)(const pm_gpu_backend *gpu, const pm_untiled *product, const pm_rivals *rivals,
                          double seconds[PM_MOST_RIVALS], pumice_error *err);
} pm_tuning_terms;

/* Those for a back end that closes now. */
pm_tuning_terms pm_usual_tuning_terms(const pm_tuner *tuner);
/* Needs the back end to be out of use. A race that fails, as for want of memory, is left to a later one. */
void pm_tune(const pm_gpu_backend *gpu, pm_tuning_terms terms);
