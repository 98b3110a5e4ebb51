#include "backend/cpu/positions.h"

/* The rows belong to one sequence. */
static pumice_status check_sequence(const pm_cpu_call *call, uint32_t first_row, uint32_t last_row, pumice_error *err) {
    const pm_cpu_operand *positions = &call->inputs[3];
    for (uint32_t row = first_row + 1; row <= last_row; row++)
        if (pm_cpu_index(positions, row) < pm_cpu_index(positions, row - 1))
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "attention: position %u follows position %u",
                           pm_cpu_index(positions, row), pm_cpu_index(positions, row - 1));
    uint32_t last = pm_cpu_index(positions, last_row);
    for (uint32_t page = pm_cpu_first_position(call, first_row) / PM_PAGE_ROWS; page <= last / PM_PAGE_ROWS; page++) {
        size_t key_row = pm_cpu_key_row(call, first_row, PM_MIN(last, page * PM_PAGE_ROWS + PM_PAGE_ROWS - 1));
        if (key_row >= call->inputs[1].rows)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "attention: page %zu lies outside a cache of %u rows",
                           key_row / PM_PAGE_ROWS, call->inputs[1].rows);
    }
    return PUMICE_OK;
}

pumice_status pm_cpu_check_positions(const pm_cpu_call *call, pumice_error *err) {
    uint64_t limit = (uint64_t)pm_cpu_table_length(call) * PM_PAGE_ROWS;
    PM_TRY(pm_cpu_check_below(&call->inputs[3], call->rows, limit, "attention: position", err));
    uint32_t sequence_rows = call->node->attention.separate ? 1 : call->rows;
    for (uint32_t row = 0; row < call->rows; row += sequence_rows)
        PM_TRY(check_sequence(call, row, row + sequence_rows - 1, err));
    return PUMICE_OK;
}
