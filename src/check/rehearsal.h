/* Runs an excerpt on random data, on a GPU and on the CPU. */
#pragma once

#include "check/excerpt.h"

/* PUMICE_ERR_NUMERIC if the results differ by more than `tolerance` times a row's largest. Any thread may call it. */
pumice_status pm_rehearse(const pm_excerpt *excerpt, const pm_gpu_backend *gpu, pm_program_options options,
                          float tolerance, pumice_error *err);
