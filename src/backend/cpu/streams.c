/* Products of a few tokens, which memory bounds: the weights are read once, as they are stored. */
#include "backend/cpu/product.h"

#include <string.h>

enum { TASKS_PER_THREAD = 4 };

static void decode_and_dot(const pm_cpu_product *product, pm_type type, const pm_cpu_pieces *rows, pm_cpu_tokens x,
                           float *y) {
    const pm_cpu_kernels *kernels = product->workspace->kernels;
    size_t results = x.count * PM_STREAMS;
    memset(y, 0, results * sizeof *y);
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
        float sums[PM_JOINT_TOKENS * PM_STREAMS];
        kernels->types[PM_TYPE_F32].dots(&decoded, (pm_cpu_tokens){(const float *)x.first + column, x.pitch, x.count},
                                         sums);
        for (size_t i = 0; i < results; i++)
            y[i] += sums[i];
    }
}

static void multiply_rows(const pm_cpu_product *product, pm_type type, const pm_cpu_pieces *rows, pm_cpu_tokens x,
                          float *y) {
    pm_cpu_dots dots = product->integer ? product->integer->dots : product->workspace->kernels->types[type].dots;
    if (dots)
        dots(rows, x, y);
    else
        decode_and_dot(product, type, rows, x, y);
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
            pm_cpu_tokens x = {pm_cpu_span_of(product, token, 0), product->token_pitch,
                               PM_MIN(PM_JOINT_TOKENS, end_token - token)};
            float sums[PM_JOINT_TOKENS * PM_STREAMS];
            multiply_rows(product, share.weights.type, &rows, x, sums);
            for (size_t done = 0; done < x.count; done++, token++) {
                float *y = pm_cpu_row(&product->chain->calls->output, token);
                for (size_t i = 0; i < PM_STREAMS && row + i * step < end; i++)
                    y[row + i * step] = sums[done * PM_STREAMS + i];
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
