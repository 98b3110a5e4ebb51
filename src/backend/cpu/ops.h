/* The threaded ops. No result depends on how work is shared out, and so none on the number of threads. */
#pragma once

#include "backend/cpu/kernels.h"
#include "base/thread.h"

/* Bytes that all threads share, and bytes for each thread. */
typedef struct pm_cpu_scratch_size {
    uint64_t shared, per_thread;
} pm_cpu_scratch_size;

/* The activations that the shared scratch holds, so that products with one input prepare it once. Zero is none. */
typedef struct pm_cpu_prepared {
    void (*with)(const float *x, size_t count, void *span);
    pm_value value, routes;
    bool streamed;
} pm_cpu_prepared;

/* What the ops of one program run with. */
typedef struct pm_cpu_workspace {
    const pm_cpu_kernels *kernels;
    pm_pool *pool;
    bool may_narrow;
    uint8_t *shared, *per_thread;
    size_t per_thread_bytes;
    pm_cpu_prepared prepared;
} pm_cpu_workspace;

static inline void *pm_cpu_thread_scratch(const pm_cpu_workspace *workspace, uint32_t thread) {
    return workspace->per_thread + thread * workspace->per_thread_bytes;
}

/* The sizes are for a call bound to the most rows, and serve every smaller one. */
pm_cpu_scratch_size pm_cpu_matmul_scratch(const pm_cpu_call *call);
void pm_cpu_matmul(pm_cpu_workspace *workspace, const pm_cpu_call *call);
pm_cpu_scratch_size pm_cpu_attention_scratch(const pm_cpu_call *call);
void pm_cpu_attention(pm_cpu_workspace *workspace, const pm_cpu_call *call);
/* Any other op. */
void pm_cpu_row_op(const pm_cpu_workspace *workspace, const pm_cpu_call *call);

/* Runs a task for each of `rows` rows of `columns` values, on threads only where that is enough work to pay. */
void pm_cpu_for_rows(pm_pool *pool, size_t rows, size_t columns, void (*task)(const void *context, size_t row),
                     const void *context);
