/* Times the tilings of one product against each other, on made-up data in memory of its own. */
#pragma once

#include "backend/gpu/gemm_tiling.h"

/* A product on the matrix units, less its tiling and its memory. */
typedef struct pm_untiled {
    pm_recipe recipe;
    pm_product_shape shape;
    pm_immediates immediates;
} pm_untiled;

/* Gives each rival's time in seconds, or infinity if its results differ in any bit from the first one's. */
pumice_status pm_race(const pm_gpu_backend *gpu, const pm_untiled *product, const pm_rivals *rivals,
                      double seconds[PM_MOST_RIVALS], pumice_error *err);
