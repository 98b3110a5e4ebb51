/* Copying a matrix's rows on all cores, and encoding those that are stored as another type. */
#include "base/file.h"
#include "base/memory.h"
#include "tensor/blocks.h"

#include <stdatomic.h>
#include <string.h>

/* Of the source. A task is worth its request for pages, and leaves work for the other threads. */
enum { LEAST_TASK_BYTES = 32 << 10, MOST_TASK_BYTES = 512 << 10 };

typedef struct copying {
    pm_host_matrix source, target;
    size_t first, task_rows;
    /* For each thread, a row of floats and an encoded one. The target may be memory that is slow to read. */
    float *scratch;
    atomic_size_t first_misfit;
} copying;

static void copy_rows(pm_row_piece from, const pm_host_matrix *target, size_t first, size_t count) {
    pm_row_piece to = pm_matrix_piece(target, first, 0);
    for (uint32_t plane = 0; plane < PM_MAX_PLANES; plane++)
        memcpy(to.planes[plane], from.planes[plane], count * pm_plane_row_bytes(target->type, plane, target->columns));
}

static void encode_row(copying *job, size_t row, uint32_t thread) {
    uint32_t columns = job->target.columns;
    float *values = job->scratch + (size_t)thread * 2 * columns;
    pm_row_piece encoded =
        pm_matrix_piece(&(pm_host_matrix){NULL, job->target.type, 1, columns, values + columns}, 0, 0);
    pm_matrix_decode_row(&job->source, job->first + row, values);
    if (pm_type_get_info(job->target.type)->encode(values, columns, &encoded)) {
        copy_rows(encoded, &job->target, row, 1);
        return;
    }
    size_t first = atomic_load(&job->first_misfit);
    while (row < first && !atomic_compare_exchange_weak(&job->first_misfit, &first, row)) {
    }
}

static void copy_task(void *context, size_t task, uint32_t thread) {
    copying *job = context;
    size_t first = task * job->task_rows;
    size_t count = PM_MIN(job->task_rows, job->target.rows - first);
    pm_row_piece from = pm_matrix_piece(&job->source, job->first + first, 0);
    pm_mapping_prefetch(from.planes[0], count * pm_type_bytes(job->source.type, job->source.columns));
    if (!job->scratch)
        copy_rows(from, &job->target, first, count);
    for (size_t row = first; job->scratch && row < first + count; row++)
        encode_row(job, row, thread);
}

static pumice_status refuse_misfit(const copying *job, pumice_status status, pumice_error *err) {
    size_t row = job->first + job->first_misfit;
    pm_matrix_decode_row(&job->source, row, job->scratch);
    pm_error_set(err, status, "row %zu holds %g, which does not fit %s", row,
                 pm_extreme_value(job->scratch, job->target.columns), pm_type_get_info(job->target.type)->name);
    if (job->source.name)
        pm_error_prefix(err, "%s", job->source.name);
    return status;
}

static pumice_status copy(pm_pool *pool, const pm_host_matrix *matrix, uint32_t first, uint32_t count, void *data,
                          pumice_status for_a_misfit, pumice_error *err) {
    size_t threads = pool ? pm_pool_threads(pool) : 1;
    copying job = {*matrix, {NULL, matrix->type, count, matrix->columns, data}, first, .first_misfit = count};
    if (matrix->awaits_encoding) {
        job.source.type = matrix->data_type;
        job.scratch = PM_NEW(float, threads * 2 * matrix->columns);
        if (!job.scratch)
            return pm_fail_memory(err);
    }
    memcpy(pm_matrix_piece(&job.target, 0, 0).planes[PM_COLUMN_SCALES],
           pm_matrix_piece(&job.source, 0, 0).planes[PM_COLUMN_SCALES],
           pm_matrix_bytes(matrix->type, 0, matrix->columns));
    size_t row_bytes = pm_type_bytes(job.source.type, matrix->columns);
    size_t task_bytes = PM_MIN(PM_MAX(count * row_bytes / threads, LEAST_TASK_BYTES), MOST_TASK_BYTES);
    job.task_rows = PM_DIVIDE_UP(task_bytes, row_bytes);
    size_t tasks = PM_DIVIDE_UP(count, job.task_rows);
    if (pool)
        pm_pool_run(pool, tasks, copy_task, &job);
    for (size_t task = 0; task < tasks && !pool; task++)
        copy_task(&job, task, 0);
    pumice_status status = job.first_misfit < count ? refuse_misfit(&job, for_a_misfit, err) : PUMICE_OK;
    pm_free(job.scratch);
    return status;
}

pumice_status pm_matrix_copy_rows(pm_pool *pool, const pm_host_matrix *matrix, uint32_t first, uint32_t count,
                                  void *data, pumice_error *err) {
    return copy(pool, matrix, first, count, data, PUMICE_ERR_FORMAT, err);
}

pumice_status pm_matrix_encode(pm_pool *pool, pm_type type, uint32_t rows, uint32_t columns, const float *values,
                               void *data, pumice_error *err) {
    const pm_type_info *info = pm_type_get_info(type);
    if (!info->encode)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "there is no encoder for %s", info->name);
    if (columns % info->block_values != 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s needs a multiple of %u columns, not %u", info->name,
                       info->block_values, columns);
    pm_host_matrix matrix = {NULL, type, rows, columns, values, .awaits_encoding = true, .data_type = PM_TYPE_F32};
    return copy(pool, &matrix, 0, rows, data, PUMICE_ERR_ARGUMENT, err);
}
