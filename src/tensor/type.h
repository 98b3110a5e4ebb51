/* Element types, quantised blocks included, laid out as GGUF files store them. */
#pragma once

#include "base/status.h"

typedef enum pm_type {
    PM_TYPE_F32,
    PM_TYPE_F16,
    PM_TYPE_BF16,
    PM_TYPE_Q8_0,
    PM_TYPE_Q4_0,
    PM_TYPE_Q4_K,
    PM_TYPE_Q6_K,
    PM_TYPE_COUNT
} pm_type;

enum { PM_MAX_BLOCK_VALUES = 256, PM_MIN_GROUP_VALUES = 16 };

/* A quantised block in the form that all formats share: value i is scales[g] * codes[i] - offsets[g], in group
 * g = i / group_values. */
typedef struct pm_unpacked_block {
    int8_t codes[PM_MAX_BLOCK_VALUES];
    float scales[PM_MAX_BLOCK_VALUES / PM_MIN_GROUP_VALUES];
    float offsets[PM_MAX_BLOCK_VALUES / PM_MIN_GROUP_VALUES];
} pm_unpacked_block;

typedef struct pm_type_info {
    const char *name; /* lower case, such as "q4_k" */
    uint32_t block_values, block_bytes;
    /* The definition of the type. `count` is a multiple of block_values; `blocks` needs no alignment. */
    void (*decode)(const void *blocks, float *values, size_t count);
    /* Quantised types only, else 0 and NULL. Decoding is built on it. */
    uint32_t group_values;
    void (*unpack)(const uint8_t *block, pm_unpacked_block *unpacked);
} pm_type_info;

const pm_type_info *pm_type_get_info(pm_type type);
/* `count` is a multiple of the type's block_values. */
uint64_t pm_type_bytes(pm_type type, uint64_t count);

/* A row-major matrix in host memory that someone else owns. A vector is one row. */
typedef struct pm_host_matrix {
    const char *name;
    pm_type type;
    uint32_t rows, columns;
    const void *data;
} pm_host_matrix;
