/* The kernels that floats.c gathers into an instruction set's table. */
#pragma once

#include "backend/cpu/simd/vectors.h"
#include "tensor/blocks.h"

#define DECLARE_BLOCK_KERNELS(type, name, ...)                                             \
    void SIMD_NAME(decode_##name)(const pm_row_piece *piece, float *values, size_t count); \
    extern const pm_cpu_integer_kernels SIMD_NAME(integer_##name);
PM_BLOCK_TYPES(DECLARE_BLOCK_KERNELS)

void SIMD_NAME(multiply_floats)(const pm_cpu_tile *tile);

void SIMD_NAME(pointwise)(const pm_cpu_call *call, pm_cpu_region region);

void SIMD_NAME(exponentiate)(float *scores, size_t rows, size_t columns, float *highest, float *totals);
void SIMD_NAME(norm)(const pm_cpu_call *call, uint32_t row);
void SIMD_NAME(softmax)(const pm_cpu_call *call, uint32_t row);
void SIMD_NAME(cache_write)(const pm_cpu_call *call, uint32_t row);
