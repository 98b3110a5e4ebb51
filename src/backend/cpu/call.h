/* One op of a graph, bound to host memory and to the row counts of one run. */
#pragma once

#include "tensor/graph.h"

/* Row-major without padding. Indices are one column of 4-byte values. */
typedef struct pm_cpu_operand {
    uint8_t *bytes;
    size_t row_bytes;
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

static inline uint32_t pm_cpu_index(const pm_cpu_operand *indices, size_t row) {
    return *(const uint32_t *)pm_cpu_row(indices, row);
}

/* Where attention finds a position in its caches. */
static inline size_t pm_cpu_cache_row(const pm_cpu_operand *pages, uint32_t position) {
    return (size_t)pm_cpu_index(pages, position / PM_PAGE_ROWS) * PM_PAGE_ROWS + position % PM_PAGE_ROWS;
}

/* Computes one row of a call by the loop that defines its op. */
void pm_cpu_reference_row(const pm_cpu_call *call, uint32_t row);
