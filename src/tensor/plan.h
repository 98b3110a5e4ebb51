/* The memory plan: blocks that are never alive at the same time share bytes. */
#pragma once

#include "base/status.h"

typedef struct pm_block {
    uint64_t size;
    uint32_t first, last; /* the steps during which it is alive, both included */
    uint64_t offset;      /* the result */
} pm_block;

/* Gives each block an offset that is a multiple of `alignment`, and `total` the bytes that they need together. */
pumice_status pm_plan_blocks(pm_block *blocks, size_t count, uint64_t alignment, uint64_t *total, pumice_error *err);
