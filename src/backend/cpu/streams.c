/* Products of a few tokens, which memory bounds: the weights are read once, as they are stored. */
#include "backend/cpu/product.h"

#include <string.h>

enum { TASKS_PER_THREAD = 4 };

static void decode_and_dot(const pm_cpu_product *product, pm_type type, const pm_cpu_pieces *rows, const float *x,
                           float y[PM_STREAMS]) {
    const pm_cpu_kernels *kernels = product->workspace->kernels;
    memset(y, 0, PM_STREAMS * sizeof *y);
    float values[PM_STREAMS][PM_SPAN];
    pm_cpu_pieces decoded;
    decoded.matrix_end = (const uint8_t *)(&values + 1);
    for (size_t column = 0; column < rows->columns; column += PM_SPAN) {
        decoded.columns = PM_MIN(PM_SPAN, rows->columns - column);
        for (size_t i = 0; i < PM_STREAMS; i++) {
            pm_row_piece span = pm_cpu_moved(rows->starts[i], product->stored_span_bytes, column / PM_SPAN);
            pm_cpu_decode(kernels, type, &span, values[i], decoded.columns);
            decoded.starts[i].planes[0] = (uint8_t *)values[i];
        }
        float sums[PM_STREAMS];
        kernels->types[PM_TYPE_F32].dots(&decoded, x + column, sums);
        for (size_t i = 0; i < PM_STREAMS; i++)
            y[i] += sums[i];
    }
}

/* Multiplies the rows with some tokens from `token` on, and returns how many. */
static size_t multiply_rows(const pm_cpu_product *product, pm_type type, const pm_cpu_pieces *rows, size_t token,
                            size_t end, float y[PM_JOINT_TOKENS][PM_STREAMS]) {
    const pm_cpu_type_kernels *kernels = &product->workspace->kernels->types[type];
    pm_cpu_dots dots = product->integer ? product->integer->dots : kernels->dots;
    if (kernels->joint_dots && end - token > 1) {
        const float *x[PM_JOINT_TOKENS];
        for (size_t i = 0; i < PM_JOINT_TOKENS; i++)
            x[i] = pm_cpu_span_of(product, PM_MIN(token + i, end - 1), 0);
        kernels->joint_dots(rows, x, y);
        return PM_MIN(PM_JOINT_TOKENS, end - token);
    }
    if (dots)
        dots(rows, pm_cpu_span_of(product, token, 0), y[0]);
    else
        decode_and_dot(product, type, rows, pm_cpu_span_of(product, token, 0), y[0]);
    return 1;
}

static void stream_rows(void *context, size_t task, uint32_t thread) {
    (void)thread;
    const pm_cpu_product *product = context;
    const pm_cpu_share share = pm_cpu_share_of(product, task);
    const pm_cpu_region region = share.region;
    size_t end = region.first_column + region.columns;
    size_t end_token = region.first_row + region.rows;
    size_t step = PM_DIVIDE_UP(region.columns, PM_STREAMS);
    pm_cpu_pieces rows;
    rows.columns = share.weights.columns;
    for (size_t row = region.first_column; row < region.first_column + step && region.rows > 0; row++) {
        pm_cpu_find_pieces(product, &share, row, step, PM_STREAMS, 0, &rows);
        for (size_t token = region.first_row; token < end_token;) {
            float sums[PM_JOINT_TOKENS][PM_STREAMS];
            size_t count = multiply_rows(product, share.weights.type, &rows, token, end_token, sums);
            for (size_t done = 0; done < count; done++, token++) {
                float *y = pm_cpu_row(&product->chain->calls->output, token);
                for (size_t i = 0; i < PM_STREAMS && row + i * step < end; i++)
                    y[row + i * step] = sums[done][i];
            }
        }
    }
    pm_cpu_finish(product, region);
}

pm_task pm_cpu_plan_streams(pm_cpu_product *product, size_t tokens) {
    const pm_cpu_call *call = product->chain->calls;
    size_t threads = pm_pool_threads(product->workspace->pool);
    size_t tasks = PM_DIVIDE_UP(threads * TASKS_PER_THREAD, call->node->batches);
    product->task_tokens = tokens;
    product->task_outputs = PM_ROUND_UP(PM_DIVIDE_UP(call->output.columns, tasks), PM_PANEL_ROWS);
    return stream_rows;
}
