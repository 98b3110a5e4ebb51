/* Whole matrices in host memory: where their planes lie, and encoding them. */
#include "tensor/q4tp.h"

#include <stdatomic.h>

uint64_t pm_plane_offset(pm_type type, uint32_t plane, uint32_t column) {
    if (plane == 0)
        return pm_type_bytes(type, column);
    return type == PM_TYPE_Q4TP && plane == PM_Q4TP_RUNGS ? pm_q4tp_rung_bytes(column) : 0;
}

uint64_t pm_plane_row_bytes(pm_type type, uint32_t plane, uint32_t columns) {
    return type == PM_TYPE_Q4TP && plane == PM_Q4TP_LADDERS ? PM_Q4TP_LADDER_BYTES
                                                            : pm_plane_offset(type, plane, columns);
}

uint64_t pm_matrix_bytes(pm_type type, uint64_t rows, uint32_t columns) {
    uint64_t row_bytes = 0;
    for (uint32_t plane = 0; plane < PM_MAX_PLANES; plane++)
        row_bytes += pm_plane_row_bytes(type, plane, columns);
    return rows * row_bytes;
}

pm_row_piece pm_matrix_piece(const pm_host_matrix *matrix, size_t row, uint32_t column) {
    pm_row_piece piece;
    uint8_t *start = (uint8_t *)matrix->data;
    for (uint32_t plane = 0; plane < PM_MAX_PLANES; plane++) {
        uint64_t row_bytes = pm_plane_row_bytes(matrix->type, plane, matrix->columns);
        piece.planes[plane] = start + row * row_bytes + pm_plane_offset(matrix->type, plane, column);
        start += matrix->rows * row_bytes;
    }
    return piece;
}

void pm_matrix_decode_row(const pm_host_matrix *matrix, size_t row, float *values) {
    pm_row_piece piece = pm_matrix_piece(matrix, row, 0);
    pm_type_get_info(matrix->type)->decode(&piece, values, matrix->columns);
}

typedef struct encoding {
    const float *values;
    pm_host_matrix matrix;
    atomic_size_t first_misfit;
} encoding;

static void encode_row(void *context, size_t row, uint32_t thread) {
    (void)thread;
    encoding *job = context;
    pm_row_piece piece = pm_matrix_piece(&job->matrix, row, 0);
    size_t columns = job->matrix.columns;
    if (pm_type_get_info(job->matrix.type)->encode(job->values + row * columns, columns, &piece))
        return;
    size_t first = atomic_load(&job->first_misfit);
    while (row < first && !atomic_compare_exchange_weak(&job->first_misfit, &first, row)) {
    }
}

pumice_status pm_matrix_encode(pm_pool *pool, pm_type type, uint32_t rows, uint32_t columns, const float *values,
                               void *data, pumice_error *err) {
    const pm_type_info *info = pm_type_get_info(type);
    if (!info->encode)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "there is no encoder for %s", info->name);
    if (columns % info->block_values != 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s needs a multiple of %u columns, not %u", info->name,
                       info->block_values, columns);
    encoding job = {values, {NULL, type, rows, columns, data}, rows};
    if (pool)
        pm_pool_run(pool, rows, encode_row, &job);
    for (size_t row = 0; row < rows && !pool; row++)
        encode_row(&job, row, 0);
    size_t misfit = job.first_misfit;
    if (misfit < rows)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "row %zu holds %g, which does not fit %s", misfit,
                       pm_extreme_value(values + misfit * columns, columns), info->name);
    return PUMICE_OK;
}
