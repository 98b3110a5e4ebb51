/* One op of a graph, bound to host memory and to the row counts of one run. */
#pragma once

#include "tensor/graph.h"

/* Row-major without padding. Indices are one column of 4-byte values. */
typedef struct pm_cpu_operand {
    uint8_t *bytes;
    size_t row_bytes; /* in the first plane */
    pm_type type;
    uint32_t rows, columns;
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

/* The last position that a row of either kind of attention sees. */
static inline uint32_t pm_cpu_last_position(const pm_cpu_call *call, size_t row) {
    if (call->node->op == PM_OP_ATTENTION)
        return pm_cpu_index(&call->inputs[3], row);
    uint32_t queries = call->rows / call->node->attention.batches;
    uint32_t keys = call->inputs[1].rows / call->node->attention.batches;
    if (call->node->input_count > 3)
        return PM_MIN(PM_MAX(pm_cpu_index(&call->inputs[3], row / queries), 1), keys) - 1;
    return call->node->attention.causal ? keys - queries + (uint32_t)row % queries : keys - 1;
}

static inline uint32_t pm_cpu_value_size(const pm_cpu_call *call) {
    return call->inputs[2].columns / (call->inputs[1].columns / call->node->attention.head_size);
}

/* Where it finds a position among its keys and values. */
static inline size_t pm_cpu_key_row(const pm_cpu_call *call, size_t row, uint32_t position) {
    if (call->node->op == PM_OP_ATTENTION)
        return (size_t)pm_cpu_index(&call->inputs[4], position / PM_PAGE_ROWS) * PM_PAGE_ROWS + position % PM_PAGE_ROWS;
    uint32_t batches = call->node->attention.batches;
    return row / (call->rows / batches) * (call->inputs[1].rows / batches) + position;
}

/* A norm's gain or bias, or NULL. */
static inline const float *pm_cpu_optional_row(const pm_cpu_call *call, uint32_t input) {
    return input < call->node->input_count ? pm_cpu_row(&call->inputs[input], 0) : NULL;
}

/* Computes one row of a call by the loop that defines its op. */
void pm_cpu_reference_row(const pm_cpu_call *call, uint32_t row);
/* Its part for the image ops. */
void pm_cpu_reference_image_row(const pm_cpu_call *call, uint32_t row);
