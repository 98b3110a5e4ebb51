/* The threaded ops. No result depends on how work is shared out, and so none on the number of threads. */
#pragma once

#include "backend/cpu/kernels.h"
#include "base/thread.h"

/* Up to this many tokens meet keys, and short rows of weights, as those are stored. */
enum { PM_MOST_STREAMED_TOKENS = 5 };

/* Bytes that all threads share, and bytes for each thread. */
typedef struct pm_cpu_scratch_size {
    uint64_t shared, per_thread;
} pm_cpu_scratch_size;

/* The activations that the shared scratch holds, so that products with one input prepare it once. Zero is none. */
typedef struct pm_cpu_prepared {
    pm_cpu_narrowing narrowing;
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

/* A call, and after a product the pointwise ones that work on its result in place: a scale, a bias, an activation, a
 * gate and a residual. */
enum { PM_LONGEST_CHAIN = 6 };
typedef struct pm_cpu_chain {
    pm_cpu_call calls[PM_LONGEST_CHAIN];
    size_t count;
} pm_cpu_chain;

static inline bool pm_cpu_is_pointwise(const pm_cpu_kernels *kernels, pm_op op) {
    return kernels->pointwise && (op == PM_OP_SCALE || op == PM_OP_UNARY || op == PM_OP_BINARY);
}

/* The sizes are for a call bound to the most rows, and serve every smaller one. */
pm_cpu_scratch_size pm_cpu_matmul_scratch(const pm_cpu_call *call);
void pm_cpu_matmul(pm_cpu_workspace *workspace, const pm_cpu_chain *chain);
pm_cpu_scratch_size pm_cpu_attention_scratch(const pm_cpu_call *call);
void pm_cpu_attention(pm_cpu_workspace *workspace, const pm_cpu_call *call);
/* Of images or of a picture. */
pm_cpu_scratch_size pm_cpu_resize_scratch(const pm_cpu_call *call);
void pm_cpu_resize(pm_cpu_workspace *workspace, const pm_cpu_call *call);
/* Any other op. */
void pm_cpu_row_op(const pm_cpu_workspace *workspace, const pm_cpu_call *call);

/* Makes a panel of floats from pieces of any type, which it spoils, and fetches those that lie `ahead` bytes on.
 * `decoded` is scratch of the panel's size. */
void pm_cpu_pack_floats(const pm_cpu_kernels *kernels, pm_type type, pm_cpu_pieces *pieces, size_t ahead,
                        float *decoded, float *panel);

/* Runs a task for each of `rows` rows of `columns` values, on threads only where that is enough work to pay. */
void pm_cpu_for_rows(pm_pool *pool, size_t rows, size_t columns, void (*task)(const void *context, size_t row),
                     const void *context);
