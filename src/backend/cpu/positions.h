/* Which keys a row of attention sees, and where they lie. */
#pragma once

#include "backend/cpu/call.h"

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

static inline uint32_t pm_cpu_first_position(const pm_cpu_call *call, size_t row) {
    uint32_t window = call->node->attention.window;
    uint32_t last = pm_cpu_last_position(call, row);
    return window > 0 && last >= window ? last - window + 1 : 0;
}

/* The entries of one sequence's page table. */
static inline uint32_t pm_cpu_table_length(const pm_cpu_call *call) {
    return call->inputs[4].rows / (call->node->attention.separate ? call->node->rows.most : 1);
}

static inline uint32_t pm_cpu_value_size(const pm_cpu_call *call) {
    return call->inputs[2].columns / (call->inputs[1].columns / call->node->attention.head_size);
}

/* Where it finds a position among its keys and values. */
static inline size_t pm_cpu_key_row(const pm_cpu_call *call, size_t row, uint32_t position) {
    if (call->node->op == PM_OP_ATTENTION) {
        size_t table = call->node->attention.separate ? row * pm_cpu_table_length(call) : 0;
        size_t page = pm_cpu_index(&call->inputs[4], table + position / PM_PAGE_ROWS);
        return page * PM_PAGE_ROWS + position % PM_PAGE_ROWS;
    }
    uint32_t batches = call->node->attention.batches;
    return row / (call->rows / batches) * (call->inputs[1].rows / batches) + position;
}

/* Refuses positions and pages of a paged attention that lie outside its cache. */
pumice_status pm_cpu_check_positions(const pm_cpu_call *call, pumice_error *err);
