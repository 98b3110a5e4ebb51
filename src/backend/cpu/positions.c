#include "backend/cpu/positions.h"

pumice_status pm_cpu_check_positions(const pm_cpu_call *call, pumice_error *err) {
    const pm_cpu_operand *positions = &call->inputs[3];
    const pm_cpu_operand *pages = &call->inputs[4];
    PM_TRY(pm_cpu_check_below(positions, call->rows, (uint64_t)pages->rows * PM_PAGE_ROWS, "attention: position", err));
    for (uint32_t row = 1; row < call->rows; row++)
        if (pm_cpu_index(positions, row) < pm_cpu_index(positions, row - 1))
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "attention: position %u follows position %u",
                           pm_cpu_index(positions, row), pm_cpu_index(positions, row - 1));
    uint32_t last = pm_cpu_index(positions, call->rows - 1);
    for (uint32_t page = 0; page <= last / PM_PAGE_ROWS; page++)
        if (pm_cpu_key_row(call, 0, PM_MIN(last, page * PM_PAGE_ROWS + PM_PAGE_ROWS - 1)) >= call->inputs[1].rows)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "attention: page %u lies outside a cache of %u rows",
                           pm_cpu_index(pages, page), call->inputs[1].rows);
    return PUMICE_OK;
}
