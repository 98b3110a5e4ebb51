/* The choices and the parts of products without matrix units. */
#pragma once

#include "backend/gpu/plain_tiling.h"
#include "backend/gpu/schedule.h"

/* On any device that has packed dot products. */
bool pm_suits_bytes(pm_type type, uint32_t rows);
/* Whether products with such weights take packed bytes for their operands. */
bool pm_multiplies_bytes(const pm_schedule *s, pm_type type, uint32_t rows);
/* Gives a matmul's input its `narrowed` place in bytes, unless it has it. They are made from the value `source`,
 * through `norm`, which is an RMS norm or PM_NO_VALUE. */
pumice_status pm_lower_bytes(pm_schedule *s, pm_value matmul, pm_value source, pm_value norm, pumice_error *err);
/* Adds what either plain kernel needs of the weights' type. */
void pm_add_plain_format(const pm_gpu_backend *gpu, pm_type type, pm_recipe *recipe);
/* Adds the arithmetic of matvec_plain.wgsl. */
void pm_add_plain_matvec(const pm_schedule *s, pm_type type, pm_recipe *recipe);
/* Adds the rest of gemm_plain.wgsl. */
void pm_add_plain_gemm(pm_plain_gemm_tiling tiling, bool in_bytes, pm_recipe *recipe);
/* Adds the rest of attention_plain.wgsl. */
void pm_add_plain_attention(pm_plain_attention_tiling tiling, pm_recipe *recipe);
