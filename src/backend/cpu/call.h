/* One op of a graph, bound to host memory and to the row counts of one run. */
#pragma once

#include "tensor/graph.h"

/* Row-major without padding. Indices are one column of 4-byte values. */
typedef struct pm_cpu_operand {
    uint8_t *bytes;
    size_t row_bytes; /* in the first plane */
    pm_type type;
    uint32_t rows, columns;
    const void *const *stack; /* in place of `bytes`, for a stack of matrices */
} pm_cpu_operand;

typedef struct pm_cpu_call {
    const pm_node *node;
    pm_cpu_operand inputs[PM_MAX_INPUTS];
    pm_cpu_operand output;
    uint32_t rows; /* that the op computes or, for a cache write, stores */
} pm_cpu_call;

static inline void *pm_cpu_row(const pm_cpu_operand *operand, size_t row) {
    return operand->bytes + row * operand->row_bytes;
}

static inline pm_row_piece pm_cpu_piece(const pm_cpu_operand *operand, size_t row, size_t column) {
    pm_host_matrix matrix = {NULL, operand->type, operand->rows, operand->columns, operand->bytes};
    return pm_matrix_piece(&matrix, row, (uint32_t)column);
}

static inline uint32_t pm_cpu_index(const pm_cpu_operand *indices, size_t row) {
    return *(const uint32_t *)pm_cpu_row(indices, row);
}

/* The row of a binary op's second operand that meets this row of the first. */
static inline const float *pm_cpu_repeated_row(const pm_cpu_call *call, uint32_t row) {
    return pm_cpu_row(&call->inputs[1], row % call->inputs[1].rows);
}

/* A norm's gain or bias, or NULL. */
static inline const float *pm_cpu_optional_row(const pm_cpu_call *call, uint32_t input) {
    return input < call->node->input_count ? pm_cpu_row(&call->inputs[input], 0) : NULL;
}

/* Refuses the first of `count` indices that is not below the limit. */
pumice_status pm_cpu_check_below(const pm_cpu_operand *indices, uint32_t count, uint64_t limit, const char *what,
                                 pumice_error *err);

/* Computes one row of a call by the loop that defines its op. */
void pm_cpu_reference_row(const pm_cpu_call *call, uint32_t row);
/* Its parts for the image ops and for attention. */
void pm_cpu_reference_image_row(const pm_cpu_call *call, uint32_t row);
void pm_cpu_reference_attention_row(const pm_cpu_call *call, uint32_t row);

enum { PM_CHUNK = PM_MAX_BLOCK_VALUES };
/* Decodes up to PM_CHUNK of the `count` values that start at a column, and returns how many. */
size_t pm_cpu_read_chunk(const pm_cpu_operand *matrix, size_t row, size_t column, size_t count, float values[PM_CHUNK]);
/* The product of x with `count` values of a row, from a column on. */
double pm_cpu_reference_dot(const float *x, const pm_cpu_operand *matrix, size_t row, size_t column, size_t count);
