/* Tensors in device memory. */
#pragma once

#include "backend/gpu/context.h"

typedef struct pm_gpu_tensor {
    pm_tensor base;
    /* The largest weight is well inside f16's range, at both ends, so the matrix units may take the matrix. */
    bool suits_f16;
    float largest; /* magnitude in a matrix, or in one row of f32 that was made from data; else infinity */
    /* A matrix larger than a binding is cut into parts of this many rows. A stack is cut between its matrices,
     * each of which starts a band. An array is one part. */
    uint32_t part_rows, part_matrices, part_count;
    pumice_buffer **parts;
} pm_gpu_tensor;

/* Arrays and computed values pad their rows to whole quads of four elements. */
static inline uint32_t pm_quads(uint32_t columns) {
    return columns / 4 + (columns % 4 != 0);
}

static inline uint32_t pm_part_rows(const pm_gpu_tensor *tensor, uint32_t part) {
    return tensor->base.stacked ? tensor->base.rows
                                : PM_MIN(tensor->part_rows, tensor->base.rows - part * tensor->part_rows);
}

pumice_status pm_gpu_tensors_create(pm_backend *backend, const pm_tensor_desc *descs, size_t count,
                                    const pumice_progress *progress, pm_tensor **tensors, pumice_error *err);
void pm_gpu_tensor_destroy(pm_tensor *tensor);
