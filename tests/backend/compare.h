/* Runs one graph on two back ends and compares the outputs. */
#pragma once

#include "tensor/backend.h"

#include <pumice/device.h>

typedef struct target {
    pumice_device *device;
    pm_program_options options;
} target;

/* An output may differ by `tolerance` times the largest magnitude in the expected row, taken as at least 1.
 * NaN matches only NaN. */
typedef struct comparison {
    target expected, actual;
    float tolerance;
} comparison;

/* A graph together with the data for its tensors and inputs. Zero is empty. Add ops with pm_graph_* on `graph`. */
typedef struct trial {
    pm_graph graph;
    uint32_t extents[PM_MAX_EXTENTS];
    struct trial_data {
        pm_value value;
        pm_tensor_desc desc;
        pm_tensor *stand_in; /* NULL for an input */
        float *result;       /* of an output, after trial_run */
    } data[64];
    size_t data_count;
    char name[128]; /* for failure messages */
} trial;

/* `rows` at run time out of `most`, as extent 1; where `most` is 0, a fixed count. */
pm_rows trial_rows(trial *t, uint32_t rows, uint32_t most);
/* Takes over the matrix's data. */
pm_value trial_tensor(trial *t, pm_host_matrix matrix, pm_layout layout);
/* Random values in [-1, 1). */
pm_value trial_input(trial *t, pm_rows rows, uint32_t columns);
/* Random, and below `limit`. */
pm_value trial_indices(trial *t, pm_rows rows, uint32_t limit);
/* The data of a tensor or an input, without padding, to be changed before a run. */
void *trial_data(trial *t, pm_value value);

/* Runs with NaN inputs, which poisons the scratch memory, then twice with the real ones into poisoned outputs. Checks
 * that the inputs survive and that both runs give the same bits. */
void trial_run(trial *t, const target *on);
/* An output of the latest trial_run, without padding. */
const float *trial_result(trial *t, pm_value value);
void trial_free(trial *t);
/* Runs on both targets, compares every output, and frees the trial. */
void trial_compare(trial *t, const comparison *c);

/* In the cases below, `rows` and `most` are as for trial_rows. */
void compare_gather(const comparison *c, pm_type type, uint32_t rows, uint32_t most, uint32_t columns);
/* The norm, the unary and binary ops, and a gather of computed rows. */
void compare_row_ops(const comparison *c, uint32_t rows, uint32_t most, uint32_t columns);
void compare_rope(const comparison *c, pm_pairing pairing, uint32_t rows, uint32_t most, uint32_t heads,
                  uint32_t head_size);

typedef struct matmul_case {
    pm_type type;
    uint32_t rows, most, outputs, columns;
    float outlier; /* if not 0, replaces one activation in every other row */
} matmul_case;
void compare_matmul(const comparison *c, matmul_case shape);

/* `rows` new positions after `past` cached ones. The page table is shuffled and every unused cache row is NaN. */
typedef struct attention_case {
    pm_type cache_type;
    uint32_t rows, most, past, heads, key_heads, head_size;
} attention_case;
/* Writes the new keys and values to the caches, and attends. */
pm_value trial_attention(trial *t, attention_case shape, pm_value queries, pm_value keys, pm_value values);
void compare_attention(const comparison *c, attention_case shape);
/* A whole Llama layer, heads * head_size wide, with every pattern that a back end may fuse. */
void compare_layer(const comparison *c, pm_type type, attention_case shape, pm_pairing pairing, uint32_t hidden);

/* Sums of 4096 products of 8 with 8 are 262144, which f16 cannot hold, and stay right with one activation of 1e5. */
void check_large_sums(const target *on, pm_type type, uint32_t rows);
