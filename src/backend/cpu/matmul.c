/* Products with weights. A few tokens stream the weights as they are stored. More tokens unpack them a panel at a time
 * into the first-level cache, where each panel serves a whole block of tokens. */
#include "backend/cpu/batches.h"
#include "backend/cpu/ops.h"

#include <string.h>

enum {
    MOST_STREAMED_TOKENS = 5,
    TASKS_PER_THREAD = 4,
    BLOCK_TOKENS = 43 * PM_TILE_ROWS,
    BLOCK_PANELS = 8,
    TOKENS_AHEAD = 8 /* between the results that are fetched and those that are stored */
};

typedef struct product {
    const pm_cpu_workspace *workspace;
    const pm_cpu_call *call;
    pm_cpu_operand weights, y;
    uint8_t *prepared;
    size_t tokens, batch_tasks;            /* of each batch */
    const pm_cpu_integer_kernels *integer; /* NULL where the activations stay f32 */
    void (*prepare)(const float *x, size_t count, void *span);
    size_t token_pitch, span_pitch; /* bytes, in the prepared activations */
    size_t task_rows;               /* of the weights */
    /* The weights' first piece, and how far a row and a span move it in each plane. */
    pm_row_piece origin;
    size_t stored_row_bytes[PM_MAX_PLANES], stored_span_bytes[PM_MAX_PLANES];
} product;

/* The part of a product that one task computes from panels. */
typedef struct block {
    size_t first_row, rows; /* of the weights */
    size_t first_token, tokens;
} block;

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
    return job->prepared + token * job->token_pitch + column / PM_SPAN * job->span_pitch;
}

static size_t span_depth(const product *job, size_t column) {
    return PM_MIN(PM_SPAN, job->weights.columns - column);
}

static void copy_span(const float *x, size_t count, void *span) {
    memcpy(span, x, count * sizeof *x);
}

static void prepare_token(const void *context, size_t token) {
    const product *job = context;
    if (token % job->tokens >= pm_cpu_batch_of(job->call, token / job->tokens).rows)
        return;
    const float *x = pm_cpu_product_input(job->call, token);
    for (size_t column = 0; column < job->weights.columns; column += PM_SPAN)
        job->prepare(x + column, span_depth(job, column), prepared_span(job, token, column));
}

static pm_row_piece moved(pm_row_piece piece, const size_t pitches[PM_MAX_PLANES], size_t steps) {
    for (size_t plane = 0; plane < PM_MAX_PLANES; plane++)
        piece.planes[plane] += steps * pitches[plane];
    return piece;
}

/* The batch that a task belongs to, as a product of its own. Renumbers the task within that. */
static product batch_of(const product *whole, size_t *task) {
    size_t first_token = *task / whole->batch_tasks * whole->tokens;
    pm_cpu_batch batch = pm_cpu_batch_of(whole->call, *task / whole->batch_tasks);
    *task %= whole->batch_tasks;
    product part = *whole;
    part.weights = batch.weights;
    part.tokens = batch.rows;
    part.y.bytes = pm_cpu_row(&whole->y, first_token);
    part.origin = pm_cpu_piece(&batch.weights, 0, 0);
    part.prepared = prepared_span(whole, first_token, 0);
    return part;
}

/* Rows first, first + step and so on, from a column on. Row `end` - 1 stands in for those beyond it. */
static void find_pieces(const product *job, size_t first, size_t step, size_t end, size_t count, size_t column,
                        pm_cpu_pieces *pieces) {
    pm_row_piece top = moved(job->origin, job->stored_span_bytes, column / PM_SPAN);
    for (size_t i = 0; i < count; i++)
        pieces->starts[i] = moved(top, job->stored_row_bytes, PM_MIN(first + i * step, end - 1));
    pieces->matrix_end = pm_cpu_row(&job->weights, job->weights.rows);
}

static void decode_and_dot(const product *job, const pm_cpu_pieces *rows, const float *x, float y[PM_STREAMS]) {
    const pm_cpu_kernels *kernels = job->workspace->kernels;
    memset(y, 0, PM_STREAMS * sizeof *y);
    float values[PM_STREAMS][PM_SPAN];
    pm_cpu_pieces decoded;
    decoded.matrix_end = (const uint8_t *)(&values + 1);
    for (size_t column = 0; column < rows->columns; column += PM_SPAN) {
        decoded.columns = span_depth(job, column);
        for (size_t i = 0; i < PM_STREAMS; i++) {
            pm_row_piece span = moved(rows->starts[i], job->stored_span_bytes, column / PM_SPAN);
            pm_cpu_decode(kernels, job->weights.type, &span, values[i], decoded.columns);
            decoded.starts[i].planes[0] = (uint8_t *)values[i];
        }
        float sums[PM_STREAMS];
        kernels->types[PM_TYPE_F32].dots(&decoded, x + column, sums);
        for (size_t i = 0; i < PM_STREAMS; i++)
            y[i] += sums[i];
    }
}

static void stream_rows(void *context, size_t task, uint32_t thread) {
    (void)thread;
    const product batch = batch_of(context, &task);
    const product *job = &batch;
    pm_cpu_dots dots = job->integer ? job->integer->dots : job->workspace->kernels->types[job->weights.type].dots;
    size_t first = task * job->task_rows;
    size_t end = PM_MIN(first + job->task_rows, job->weights.rows);
    size_t step = PM_DIVIDE_UP(end - first, PM_STREAMS);
    pm_cpu_pieces rows = {.columns = job->weights.columns};
    for (size_t row = first; row < first + step && job->tokens > 0; row++) {
        find_pieces(job, row, step, end, PM_STREAMS, 0, &rows);
        for (size_t token = 0; token < job->tokens; token++) {
            float sums[PM_STREAMS];
            if (dots)
                dots(&rows, prepared_span(job, token, 0), sums);
            else
                decode_and_dot(job, &rows, prepared_span(job, token, 0), sums);
            float *y = pm_cpu_row(&job->y, token);
            for (size_t i = 0; i < PM_STREAMS && row + i * step < end; i++)
                y[row + i * step] = sums[i];
        }
    }
}

static void pack_panel(const product *job, const pm_cpu_pieces *pieces, block_scratch *scratch) {
    if (job->integer) {
        job->integer->pack(pieces, scratch->panel);
        return;
    }
    const pm_cpu_kernels *kernels = job->workspace->kernels;
    for (size_t i = 0; i < PM_PANEL_ROWS; i++)
        pm_cpu_decode(kernels, job->weights.type, &pieces->starts[i], scratch->decoded[i], pieces->columns);
    kernels->transpose((float *)scratch->decoded, PM_SPAN, scratch->panel);
}

/* Meanwhile fetches the pieces that are packed next, a few at a time, as a burst of fetches would stall the core. */
static void multiply_panel(const product *job, const float *panel, size_t depth, const uint8_t *spans, size_t tokens,
                           float *sums, const pm_cpu_pieces *next) {
    size_t step = PM_ROUND_UP(PM_DIVIDE_UP(tokens, PM_PANEL_ROWS), PM_TILE_ROWS);
    for (size_t token = 0, fetched = 0; token < tokens; token += step) {
        size_t count = PM_MIN(step, tokens - token);
        for (; fetched * tokens < PM_PANEL_ROWS * (token + count); fetched++)
            pm_cpu_prefetch(next->starts[fetched].planes[0], 0, job->stored_span_bytes[0] + PM_CACHE_LINE - 1);
        const void *x = spans + token * job->token_pitch;
        float *y = sums + token * PM_PANEL_ROWS;
        if (job->integer)
            job->integer->multiply(panel, depth, x, count, y);
        else
            job->workspace->kernels->multiply(
                &(pm_cpu_tile){x, panel, y, PM_SPAN, PM_PANEL_ROWS, PM_PANEL_ROWS, count, depth});
    }
}

static void find_panel(const product *job, size_t first_row, size_t column, pm_cpu_pieces *pieces) {
    pieces->columns = span_depth(job, column);
    find_pieces(job, first_row, 1, job->weights.rows, PM_PANEL_ROWS, column, pieces);
}

static void store_sums(const product *job, const block_scratch *scratch, block part) {
    size_t whole_panels = part.rows / PM_PANEL_ROWS;
    size_t last_rows = part.rows % PM_PANEL_ROWS;
    for (size_t token = 0; token < part.tokens; token++) {
        float *y = (float *)pm_cpu_row(&job->y, part.first_token + token) + part.first_row;
        pm_cpu_prefetch(y, TOKENS_AHEAD * job->y.row_bytes, part.rows * sizeof *y);
        for (size_t panel = 0; panel < whole_panels; panel++, y += PM_PANEL_ROWS)
            memcpy(y, scratch->sums[panel][token], PM_PANEL_ROWS * sizeof *y);
        if (last_rows > 0)
            memcpy(y, scratch->sums[whole_panels][token], last_rows * sizeof *y);
    }
}

/* All of the block's panels take one span before any takes the next, which keeps its activations in the cache. */
static void multiply_block(void *context, size_t task, uint32_t thread) {
    const product batch = batch_of(context, &task);
    const product *job = &batch;
    block_scratch *scratch = pm_cpu_thread_scratch(job->workspace, thread);
    size_t row_blocks = PM_DIVIDE_UP(job->weights.rows, job->task_rows);
    block part = {.first_row = task % row_blocks * job->task_rows, .first_token = task / row_blocks * BLOCK_TOKENS};
    if (part.first_token >= job->tokens)
        return;
    part.rows = PM_MIN(job->task_rows, job->weights.rows - part.first_row);
    part.tokens = PM_MIN(BLOCK_TOKENS, job->tokens - part.first_token);
    size_t panels = PM_DIVIDE_UP(part.rows, PM_PANEL_ROWS);
    size_t steps = panels * PM_DIVIDE_UP(job->weights.columns, PM_SPAN);
    for (size_t panel = 0; panel < panels; panel++)
        memset(scratch->sums[panel], 0, part.tokens * sizeof scratch->sums[0][0]);

    pm_cpu_pieces pieces;
    find_panel(job, part.first_row, 0, &pieces);
    for (size_t step = 0; step < steps; step++) {
        size_t column = step / panels * PM_SPAN;
        size_t next = PM_MIN(step + 1, steps - 1);
        pack_panel(job, &pieces, scratch);
        find_panel(job, part.first_row + next % panels * PM_PANEL_ROWS, next / panels * PM_SPAN, &pieces);
        multiply_panel(job, scratch->panel, span_depth(job, column), prepared_span(job, part.first_token, column),
                       part.tokens, (float *)scratch->sums[step % panels], &pieces);
    }
    store_sums(job, scratch, part);
}

static void measure_weights(product *job) {
    for (uint32_t plane = 0; plane < PM_MAX_PLANES; plane++) {
        job->stored_row_bytes[plane] = pm_plane_row_bytes(job->weights.type, plane, job->weights.columns);
        job->stored_span_bytes[plane] = pm_plane_offset(job->weights.type, plane, PM_SPAN);
    }
}

void pm_cpu_matmul(pm_cpu_workspace *workspace, const pm_cpu_call *call) {
    size_t batches = call->node->batches;
    product job = {workspace, call, call->inputs[1], call->output, workspace->shared, call->rows / batches};
    job.integer = workspace->may_narrow ? workspace->kernels->types[job.weights.type].integer : NULL;
    measure_weights(&job);
    job.prepare = job.integer ? job.integer->narrow : copy_span;

    /* What a kernel reads next lies next in memory: a token's spans when streaming, else a span's tokens. */
    bool streamed = job.tokens <= MOST_STREAMED_TOKENS;
    size_t span_bytes = job.integer ? job.integer->span_bytes : PM_SPAN * sizeof(float);
    job.token_pitch = span_bytes * (streamed ? PM_DIVIDE_UP(job.weights.columns, PM_SPAN) : 1);
    job.span_pitch = span_bytes * (streamed ? 1 : call->rows);
    pm_cpu_prepared needed = {job.prepare, call->node->inputs[0],
                              pm_is_routed(call->node) ? call->node->inputs[2] : PM_NO_VALUE, streamed};
    const pm_cpu_prepared *held = &workspace->prepared;
    if (held->with != needed.with || held->value != needed.value || held->routes != needed.routes ||
        held->streamed != streamed)
        pm_cpu_for_rows(workspace->pool, call->rows, job.weights.columns, prepare_token, &job);
    workspace->prepared = needed;

    size_t tasks = PM_DIVIDE_UP((size_t)pm_pool_threads(workspace->pool) * TASKS_PER_THREAD, batches);
    job.task_rows = PM_ROUND_UP(PM_DIVIDE_UP(job.y.columns, tasks), PM_PANEL_ROWS);
    if (!streamed)
        job.task_rows = PM_MIN(job.task_rows, (size_t)BLOCK_PANELS * PM_PANEL_ROWS);
    job.batch_tasks = PM_DIVIDE_UP(job.y.columns, job.task_rows) * PM_DIVIDE_UP(job.tokens, BLOCK_TOKENS);
    pm_pool_run(workspace->pool, batches * job.batch_tasks, streamed ? stream_rows : multiply_block, &job);
}
