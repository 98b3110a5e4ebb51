/* Ops that compute each row on its own. */
#include "backend/cpu/ops.h"

enum { VALUES_PER_TASK = 16384 };

typedef struct row_batches {
    void (*task)(const void *context, size_t row);
    const void *context;
    size_t rows, rows_per_batch;
} row_batches;

static void run_batch(void *context, size_t batch, uint32_t thread) {
    (void)thread;
    const row_batches *batches = context;
    size_t first = batch * batches->rows_per_batch;
    for (size_t row = first; row < PM_MIN(first + batches->rows_per_batch, batches->rows); row++)
        batches->task(batches->context, row);
}

void pm_cpu_for_rows(pm_pool *pool, size_t rows, size_t columns, void (*task)(const void *context, size_t row),
                     const void *context) {
    row_batches batches = {task, context, rows, PM_DIVIDE_UP(VALUES_PER_TASK, columns)};
    if (rows <= batches.rows_per_batch)
        run_batch(&batches, 0, 0);
    else
        pm_pool_run(pool, PM_DIVIDE_UP(rows, batches.rows_per_batch), run_batch, &batches);
}

typedef struct row_job {
    const pm_cpu_kernels *kernels;
    const pm_cpu_call *call;
} row_job;

static void run_row(const void *context, size_t row) {
    const row_job *job = context;
    pm_op op = job->call->node->op;
    if (pm_cpu_is_pointwise(job->kernels, op))
        job->kernels->pointwise(job->call, (pm_cpu_region){row, 1, 0, job->call->output.columns});
    else
        (job->kernels->row_ops[op] ? job->kernels->row_ops[op] : pm_cpu_reference_row)(job->call, (uint32_t)row);
}

void pm_cpu_row_op(const pm_cpu_workspace *workspace, const pm_cpu_call *call) {
    row_job job = {workspace->kernels, call};
    if (call->node->op != PM_OP_CACHE_WRITE) {
        pm_cpu_for_rows(workspace->pool, call->rows, call->output.columns, run_row, &job);
        return;
    }
    /* In order, since two rows may name one slot. */
    for (uint32_t row = 0; row < call->rows; row++)
        run_row(&job, row);
}
