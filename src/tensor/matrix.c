/* Whole matrices in host memory: where their planes lie, and views of them. */
#include "tensor/blocks.h"
#include "tensor/q4tp.h"

static bool has_column_scales(pm_type type) {
    return pm_block_formats[type].scaling == PM_SCALING_ROW_COLUMN;
}

uint64_t pm_plane_offset(pm_type type, uint32_t plane, uint32_t column) {
    if (plane == 0)
        return pm_type_bytes(type, column);
    if (plane == PM_COLUMN_SCALES && has_column_scales(type))
        return (uint64_t)column * sizeof(uint16_t);
    return type == PM_TYPE_Q4TP && plane == PM_Q4TP_RUNGS ? pm_q4tp_rung_bytes(column) : 0;
}

uint64_t pm_plane_row_bytes(pm_type type, uint32_t plane, uint32_t columns) {
    if (plane == PM_ROW_SCALES && type == PM_TYPE_Q4TP)
        return PM_Q4TP_LADDER_BYTES;
    if (plane == PM_ROW_SCALES)
        return pm_block_formats[type].values == 1 ? sizeof(uint16_t) : 0;
    return plane == PM_COLUMN_SCALES && has_column_scales(type) ? 0 : pm_plane_offset(type, plane, columns);
}

uint64_t pm_matrix_bytes(pm_type type, uint64_t rows, uint32_t columns) {
    uint64_t bytes = has_column_scales(type) ? pm_plane_offset(type, PM_COLUMN_SCALES, columns) : 0;
    for (uint32_t plane = 0; plane < PM_MAX_PLANES; plane++)
        bytes += rows * pm_plane_row_bytes(type, plane, columns);
    return bytes;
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

pumice_status pm_matrix_take_rows(pm_host_matrix *matrix, uint32_t first, uint32_t count, pumice_error *err) {
    if (pm_plane_row_bytes(matrix->type, PM_ROW_SCALES, matrix->columns) > 0)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "tensor %s joins several matrices, which %s does not allow",
                       matrix->name, pm_type_get_info(matrix->type)->name);
    matrix->data = pm_matrix_piece(matrix, first, 0).planes[0];
    matrix->rows = count;
    return PUMICE_OK;
}

void pm_matrix_quantise(pm_host_matrix *matrix, pm_type type) {
    if (matrix->columns % pm_type_get_info(type)->block_values != 0 ||
        pm_matrix_bytes(type, matrix->rows, matrix->columns) >=
            pm_matrix_bytes(matrix->type, matrix->rows, matrix->columns))
        return;
    matrix->awaits_encoding = true;
    matrix->data_type = matrix->type;
    matrix->type = type;
}
