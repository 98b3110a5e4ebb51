/* Ops that compute each row on its own. */
#include "backend/cpu/ops.h"

enum { VALUES_PER_TASK = 16384, SLOTS_PER_TURN = 16 };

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
    size_t writers; /* of a cache */
} row_job;

static void run_row(const void *context, size_t row) {
    const row_job *job = context;
    pm_op op = job->call->node->op;
    if (pm_cpu_is_pointwise(job->kernels, op))
        job->kernels->pointwise(job->call, (pm_cpu_region){row, 1, 0, job->call->output.columns});
    else
        (job->kernels->row_ops[op] ? job->kernels->row_ops[op] : pm_cpu_reference_row)(job->call, (uint32_t)row);
}

/* Two rows may name one slot, so it is the slots that are dealt out, and each writer takes its rows in order. */
static void write_slots(void *context, size_t writer, uint32_t thread) {
    (void)thread;
    const row_job *job = context;
    for (size_t row = 0; row < job->call->rows; row++)
        if (pm_cpu_index(&job->call->inputs[2], row) / SLOTS_PER_TURN % job->writers == writer)
            run_row(job, row);
}

void pm_cpu_row_op(const pm_cpu_workspace *workspace, const pm_cpu_call *call) {
    size_t tasks = PM_DIVIDE_UP((size_t)call->rows * call->output.columns, VALUES_PER_TASK);
    row_job job = {workspace->kernels, call, PM_MIN(tasks, pm_pool_threads(workspace->pool))};
    if (call->node->op == PM_OP_CACHE_WRITE)
        pm_pool_run(workspace->pool, job.writers, write_slots, &job);
    else
        pm_cpu_for_rows(workspace->pool, call->rows, call->output.columns, run_row, &job);
}
