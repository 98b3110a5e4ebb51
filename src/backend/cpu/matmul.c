/* Products with weights. A few tokens stream the weights as they are stored. More tokens unpack them a panel at a time
 * into the first-level cache, where each panel serves a whole block of tokens. */
#include "backend/cpu/ops.h"

#include <string.h>

enum {
    MOST_STREAMED_TOKENS = 3,
    STREAMED_ROWS = 8, /* that stay in the cache from one token to the next */
    TASKS_PER_THREAD = 4,
    BLOCK_TOKENS = 258, /* a multiple of the kernels' tile heights */
    BLOCK_PANELS = 4
};

typedef struct product {
    const pm_cpu_workspace *workspace;
    const pm_cpu_operand *x, *weights, *y;
    const pm_cpu_integer_kernels *integer; /* NULL where the activations stay f32 */
    void (*prepare)(const float *x, size_t count, void *span);
    size_t token_pitch, span_pitch; /* bytes, in the prepared activations */
    size_t task_rows;               /* of the weights */
} product;

typedef struct block_scratch {
    float panel[PM_PANEL_BYTES / sizeof(float)];
    float decoded[PM_PANEL_ROWS][PM_SPAN];
    float sums[BLOCK_PANELS][BLOCK_TOKENS][PM_PANEL_ROWS];
} block_scratch;

pm_cpu_scratch_size pm_cpu_matmul_scratch(const pm_cpu_call *call) {
    uint64_t columns = PM_ROUND_UP((uint64_t)call->inputs[0].columns, PM_SPAN);
    return (pm_cpu_scratch_size){call->rows * columns * sizeof(float), sizeof(block_scratch)};
}

static void *prepared_span(const product *job, size_t token, size_t column) {
    return job->workspace->shared + token * job->token_pitch + column / PM_SPAN * job->span_pitch;
}

static size_t span_depth(const product *job, size_t column) {
    return PM_MIN(PM_SPAN, job->x->columns - column);
}

static void copy_span(const float *x, size_t count, void *span) {
    memcpy(span, x, count * sizeof *x);
}

static void prepare_token(const void *context, size_t token) {
    const product *job = context;
    const float *x = pm_cpu_row(job->x, token);
    for (size_t column = 0; column < job->x->columns; column += PM_SPAN)
        job->prepare(x + column, span_depth(job, column), prepared_span(job, token, column));
}

static void decode_span(const product *job, size_t row, size_t column, float *values) {
    const uint8_t *bytes = pm_cpu_row(job->weights, row);
    pm_cpu_decode(job->workspace->kernels, job->weights->type, bytes + pm_type_bytes(job->weights->type, column),
                  values, span_depth(job, column));
}

static float dot_floats(const product *job, size_t row, const float *x) {
    const pm_cpu_type_kernels *types = job->workspace->kernels->types;
    if (types[job->weights->type].dot)
        return types[job->weights->type].dot(pm_cpu_row(job->weights, row), x, job->x->columns);
    float sum = 0;
    for (size_t column = 0; column < job->x->columns; column += PM_SPAN) {
        float values[PM_SPAN];
        decode_span(job, row, column, values);
        sum += types[PM_TYPE_F32].dot(values, x + column, span_depth(job, column));
    }
    return sum;
}

static void stream_rows(void *context, size_t task, uint32_t thread) {
    (void)thread;
    const product *job = context;
    size_t end = PM_MIN((task + 1) * job->task_rows, job->weights->rows);
    size_t step = job->x->rows == 1 ? job->task_rows : STREAMED_ROWS;
    for (size_t first = task * job->task_rows; first < end; first += step) {
        size_t count = PM_MIN(step, end - first);
        for (size_t token = 0; token < job->x->rows; token++) {
            float *y = pm_cpu_row(job->y, token);
            if (job->integer)
                job->integer->dot_rows(job->weights, first, count, prepared_span(job, token, 0), y);
            else
                for (size_t row = first; row < first + count; row++)
                    y[row] = dot_floats(job, row, prepared_span(job, token, 0));
        }
    }
}

static void multiply_panel(const product *job, block_scratch *scratch, size_t first_row, size_t column,
                           const void *spans, size_t tokens, float *sums) {
    if (job->integer) {
        job->integer->pack(job->weights, first_row, column, scratch->panel);
        job->integer->multiply(scratch->panel, span_depth(job, column), spans, tokens, sums);
        return;
    }
    for (size_t i = 0; i < PM_PANEL_ROWS; i++)
        decode_span(job, PM_MIN(first_row + i, job->weights->rows - 1), column, scratch->decoded[i]);
    job->workspace->kernels->transpose(scratch->decoded[0], PM_SPAN, scratch->panel);
    job->workspace->kernels->multiply(&(pm_cpu_tile){spans, scratch->panel, sums, PM_SPAN, PM_PANEL_ROWS, PM_PANEL_ROWS,
                                                     tokens, span_depth(job, column)});
}

static void multiply_block(void *context, size_t task, uint32_t thread) {
    const product *job = context;
    const pm_cpu_operand *weights = job->weights;
    block_scratch *scratch = pm_cpu_thread_scratch(job->workspace, thread);
    size_t row_blocks = PM_DIVIDE_UP(weights->rows, job->task_rows);
    size_t first_row = task % row_blocks * job->task_rows;
    size_t first_token = task / row_blocks * BLOCK_TOKENS;
    size_t rows = PM_MIN(job->task_rows, weights->rows - first_row);
    size_t tokens = PM_MIN(BLOCK_TOKENS, job->x->rows - first_token);
    size_t span_bytes = pm_type_bytes(weights->type, PM_SPAN);

    for (size_t row = 0; row < rows; row += PM_PANEL_ROWS)
        memset(scratch->sums[row / PM_PANEL_ROWS], 0, tokens * sizeof scratch->sums[0][0]);
    for (size_t column = 0; column < weights->columns; column += PM_SPAN)
        for (size_t row = 0; row < rows; row += PM_PANEL_ROWS) {
            size_t next_span = (column / PM_SPAN + 1) * span_bytes;
            for (size_t i = first_row + row; i < first_row + row + PM_PANEL_ROWS; i++)
                pm_cpu_prefetch(weights->bytes, i * weights->row_bytes + next_span, span_bytes);
            multiply_panel(job, scratch, first_row + row, column, prepared_span(job, first_token, column), tokens,
                           scratch->sums[row / PM_PANEL_ROWS][0]);
        }
    for (size_t token = 0; token < tokens; token++) {
        float *y = (float *)pm_cpu_row(job->y, first_token + token) + first_row;
        for (size_t row = 0; row < rows; row += PM_PANEL_ROWS)
            memcpy(y + row, scratch->sums[row / PM_PANEL_ROWS][token], PM_MIN(PM_PANEL_ROWS, rows - row) * sizeof *y);
    }
}

void pm_cpu_matmul(pm_cpu_workspace *workspace, const pm_cpu_call *call) {
    product job = {workspace, &call->inputs[0], &call->inputs[1], &call->output};
    job.integer = workspace->may_narrow ? workspace->kernels->types[job.weights->type].integer : NULL;
    job.prepare = job.integer ? job.integer->narrow : copy_span;

    /* What a kernel reads next lies next in memory: a token's spans when streaming, else a span's tokens. */
    bool streamed = call->rows <= MOST_STREAMED_TOKENS;
    size_t span_bytes = job.integer ? job.integer->span_bytes : PM_SPAN * sizeof(float);
    job.token_pitch = span_bytes * (streamed ? PM_DIVIDE_UP(job.x->columns, PM_SPAN) : 1);
    job.span_pitch = span_bytes * (streamed ? 1 : call->rows);
    pm_value input = call->node->inputs[0];
    if (workspace->prepared.with != job.prepare || workspace->prepared.value != input)
        pm_cpu_for_rows(workspace->pool, call->rows, job.x->columns, prepare_token, &job);
    workspace->prepared = (pm_cpu_prepared){job.prepare, input};

    size_t tasks = (size_t)pm_pool_threads(workspace->pool) * TASKS_PER_THREAD;
    job.task_rows = PM_ROUND_UP(PM_DIVIDE_UP(job.weights->rows, tasks), PM_PANEL_ROWS);
    if (!streamed)
        job.task_rows = PM_MIN(job.task_rows, (size_t)BLOCK_PANELS * PM_PANEL_ROWS);
    tasks = PM_DIVIDE_UP(job.weights->rows, job.task_rows) * PM_DIVIDE_UP(call->rows, BLOCK_TOKENS);
    pm_pool_run(workspace->pool, tasks, streamed ? stream_rows : multiply_block, &job);
}
