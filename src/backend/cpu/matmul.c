/* Products with weights. A few tokens stream the weights as they are stored. More tokens unpack them a panel at a time
 * into the first-level cache, where each panel serves a whole block of tokens. */
#include "backend/cpu/ops.h"

#include <string.h>

enum {
    MOST_STREAMED_TOKENS = 3,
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
    size_t stored_span_bytes;       /* of the weights */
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

/* Rows first, first + step and so on, from a byte offset on. Row `end` - 1 stands in for those beyond it. */
static void find_pieces(const product *job, size_t first, size_t step, size_t end, size_t count, size_t offset,
                        pm_cpu_pieces *pieces) {
    for (size_t i = 0; i < count; i++)
        pieces->starts[i] = (const uint8_t *)pm_cpu_row(job->weights, PM_MIN(first + i * step, end - 1)) + offset;
    pieces->matrix_end = pm_cpu_row(job->weights, job->weights->rows);
}

static void decode_and_dot(const product *job, const pm_cpu_pieces *rows, const float *x, float y[PM_STREAMS]) {
    const pm_cpu_kernels *kernels = job->workspace->kernels;
    memset(y, 0, PM_STREAMS * sizeof *y);
    for (size_t column = 0; column < rows->columns; column += PM_SPAN) {
        float values[PM_STREAMS][PM_SPAN];
        pm_cpu_pieces decoded = {.columns = span_depth(job, column), .matrix_end = (const uint8_t *)(&values + 1)};
        for (size_t i = 0; i < PM_STREAMS; i++) {
            pm_cpu_decode(kernels, job->weights->type, rows->starts[i] + column / PM_SPAN * job->stored_span_bytes,
                          values[i], decoded.columns);
            decoded.starts[i] = (const uint8_t *)values[i];
        }
        float sums[PM_STREAMS];
        kernels->types[PM_TYPE_F32].dots(&decoded, x + column, sums);
        for (size_t i = 0; i < PM_STREAMS; i++)
            y[i] += sums[i];
    }
}

static void stream_rows(void *context, size_t task, uint32_t thread) {
    (void)thread;
    const product *job = context;
    pm_cpu_dots dots = job->integer ? job->integer->dots : job->workspace->kernels->types[job->weights->type].dots;
    size_t first = task * job->task_rows;
    size_t end = PM_MIN(first + job->task_rows, job->weights->rows);
    size_t step = PM_DIVIDE_UP(end - first, PM_STREAMS);
    pm_cpu_pieces rows = {.columns = job->x->columns};
    for (size_t row = first; row < first + step; row++) {
        find_pieces(job, row, step, end, PM_STREAMS, 0, &rows);
        for (size_t token = 0; token < job->x->rows; token++) {
            float sums[PM_STREAMS];
            if (dots)
                dots(&rows, prepared_span(job, token, 0), sums);
            else
                decode_and_dot(job, &rows, prepared_span(job, token, 0), sums);
            float *y = pm_cpu_row(job->y, token);
            for (size_t i = 0; i < PM_STREAMS && row + i * step < end; i++)
                y[row + i * step] = sums[i];
        }
    }
}

static void multiply_panel(const product *job, block_scratch *scratch, const pm_cpu_pieces *pieces, const void *spans,
                           size_t tokens, float *sums) {
    const pm_cpu_kernels *kernels = job->workspace->kernels;
    for (size_t i = 0; i < PM_PANEL_ROWS; i++)
        pm_cpu_prefetch(pieces->starts[i], job->stored_span_bytes, job->stored_span_bytes);
    if (job->integer) {
        job->integer->pack(pieces, scratch->panel);
        job->integer->multiply(scratch->panel, pieces->columns, spans, tokens, sums);
        return;
    }
    for (size_t i = 0; i < PM_PANEL_ROWS; i++)
        pm_cpu_decode(kernels, job->weights->type, pieces->starts[i], scratch->decoded[i], pieces->columns);
    kernels->transpose(scratch->decoded[0], PM_SPAN, scratch->panel);
    kernels->multiply(
        &(pm_cpu_tile){spans, scratch->panel, sums, PM_SPAN, PM_PANEL_ROWS, PM_PANEL_ROWS, tokens, pieces->columns});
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

    for (size_t row = 0; row < rows; row += PM_PANEL_ROWS)
        memset(scratch->sums[row / PM_PANEL_ROWS], 0, tokens * sizeof scratch->sums[0][0]);
    for (size_t column = 0; column < weights->columns; column += PM_SPAN)
        for (size_t row = 0; row < rows; row += PM_PANEL_ROWS) {
            pm_cpu_pieces pieces = {.columns = span_depth(job, column)};
            find_pieces(job, first_row + row, 1, weights->rows, PM_PANEL_ROWS,
                        column / PM_SPAN * job->stored_span_bytes, &pieces);
            multiply_panel(job, scratch, &pieces, prepared_span(job, first_token, column), tokens,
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
    job.stored_span_bytes = pm_type_bytes(job.weights->type, PM_SPAN);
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
