/* A trial is a graph with the data for its inputs, tensors and storage, which can run on any back end. As in a graph,
 * the first failure is kept, in graph.error, and later calls do nothing, so a case is written without checks. */
#pragma once

#include "check/random.h"
#include "tensor/backend.h"

#include <pumice/check.h>

typedef struct pm_target {
    pumice_device *device, *owned;
    pm_backend *backend;
    pumice_stream *stream; /* on a GPU */
    pm_program_options options;
} pm_target;

/* The target needs closing also after a failure. */
pumice_status pm_target_open(const pumice_device_desc *desc, pm_target *target, pumice_error *err);
/* The same for a zeroed target and a device that stays the caller's. */
pumice_status pm_target_use(pumice_device *device, pm_target *target, pumice_error *err);
void pm_target_close(pm_target *target);

/* What stands behind a node or, where `value` is PM_NO_VALUE, a storage. */
typedef struct pm_trial_item {
    pm_value value;
    pm_host_matrix matrix; /* without padding; an output has no data */
    pm_tensor stand_in;    /* each run swaps in a tensor of its own back end */
    const void **stack;
    const struct pm_gpu_tensor *lowered_like; /* if set, a GPU's matrix takes the kernels that this one would */
    bool is_read_back;                        /* an array tensor that is compared as outputs are */
    float *result;                            /* of those and of a storage, from the latest run */
} pm_trial_item;

enum { PM_MOST_TRIAL_ITEMS = 64 };

/* One serves a whole series of cases. Zero is empty. */
typedef struct pm_trial {
    pm_graph graph;
    uint32_t extents[PM_MAX_EXTENTS];
    pm_trial_item items[PM_MOST_TRIAL_ITEMS];
    size_t item_count;
    pm_arena arena;
    char name[128];
    /* The rest lasts from case to case. */
    uint64_t random;
    pm_target expected, actual;
    pumice_device_desc device; /* what `actual` was opened with */
    pumice_check_desc desc;
    const char *suite;
    uint32_t cases, failures;
    pumice_error first_failure;
    bool cancelled;
    bool runs_once; /* with the real inputs alone */
} pm_trial;

static inline bool pm_trial_failed(const pm_trial *t) {
    return t->graph.error.status != PUMICE_OK;
}

/* Starts a case, and returns the graph to build it in. */
pm_graph *pm_trial_begin(pm_trial *t, const char *name_format, ...) PM_PRINTF(2);
/* Reports the case, and frees it. */
void pm_trial_end(pm_trial *t);

/* `rows` at run time out of `most`, as extent 1; where `most` is 0, a fixed count. */
pm_rows pm_trial_rows(pm_trial *t, uint32_t rows, uint32_t most);
uint32_t pm_trial_rows_now(const pm_trial *t, pm_rows rows);
uint32_t pm_trial_columns(const pm_trial *t, pm_value value);

/* These start with random values of order 1, or random indices below `limit`. */
pm_value pm_trial_input(pm_trial *t, pm_rows rows, uint32_t columns);
pm_value pm_trial_indices(pm_trial *t, pm_rows rows, uint32_t limit);
pm_value pm_trial_tensor(pm_trial *t, pm_type type, uint32_t rows, uint32_t columns, pm_layout layout);
/* The same for a stack of matrices, which becomes a node when an op takes it. NULL after a failure. */
pm_tensor *pm_trial_stack(pm_trial *t, pm_type type, uint32_t count, uint32_t rows, uint32_t columns);
/* Starts `lead` elements into its memory, which also goes on past its end. All of that memory is compared. */
pm_storage pm_trial_storage(pm_trial *t, uint32_t count, uint32_t lead);
/* Zeros that last for the case, or NULL. */
void *pm_trial_alloc(pm_trial *t, size_t count, size_t size);

/* The item of an input, a tensor or an output. NULL after a failure, as is the data. */
pm_trial_item *pm_trial_item_of(pm_trial *t, pm_value value);
void *pm_trial_data(pm_trial *t, pm_value value);
/* These change f32 data, which is counted in row-major order. */
void pm_trial_set(pm_trial *t, pm_value value, size_t first, size_t count, float number);
void pm_trial_scale(pm_trial *t, pm_value value, size_t first, size_t count, float factor);
/* Sets every bit of a row, which is NaN in each type. */
void pm_trial_poison_row(pm_trial *t, pm_value value, size_t row);

void pm_trial_output(pm_trial *t, pm_value value);

/* Runs with NaN inputs, which poisons the scratch memory, then twice with the real ones into poisoned outputs. Checks
 * that the inputs survive and that both runs give the same bits. */
void pm_trial_run(pm_trial *t, const pm_target *on);
/* Checks an element of an output of the latest run. NaN matches only NaN. */
void pm_trial_expect(pm_trial *t, pm_value output, size_t index, double expected, double bound);
/* Runs on both targets, compares all outputs and storage, and ends the case. An element may differ by `tolerance` times
 * the largest magnitude in the expected row, taken as at least 1. */
void pm_trial_compare(pm_trial *t, float tolerance);
