/* Attention, a page of the cache at a time with a running softmax. A task takes one key head and a block of the queries
 * that share it, so each page is decoded once for all of them. Where the queries fill only one block, as in generating,
 * the pages are split among tasks too. */
#include "backend/cpu/ops.h"
#include "backend/cpu/positions.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { BLOCK_QUERIES = 96, LEAST_SPLIT_PAGES = 8, MOST_SPLITS = 16 };

/* A query is one head of one row. Those of a key head are numbered row by row. */
typedef struct attention {
    const pm_cpu_workspace *workspace;
    const pm_cpu_call *call;
    size_t head_size, value_size, pitch; /* the last is the larger of the others, in whole panels */
    size_t key_heads, queries_per_row;
    size_t batches, queries, blocks; /* the last two count within a batch */
    size_t splits, split_pages;
} attention;

/* Rows of a page. */
typedef struct span {
    size_t first, end;
} span;

/* The softmax of a block's queries over the pages so far. */
typedef struct progress {
    float highest[BLOCK_QUERIES];
    float total[BLOCK_QUERIES];
    float sums[]; /* [BLOCK_QUERIES][pitch] */
} progress;

typedef struct block {
    size_t key_head, first_query, queries;
    progress *state;
    float *scaled_queries; /* [BLOCK_QUERIES][pitch] */
    float *scores;         /* [BLOCK_QUERIES][PM_PAGE_ROWS] */
    float *decoded;        /* [PM_PAGE_ROWS][pitch] */
    float *panel;          /* [pitch][PM_PANEL_ROWS] */
} block;

static attention describe(const pm_cpu_call *call) {
    attention job = {.call = call, .head_size = call->node->attention.head_size};
    job.value_size = pm_cpu_value_size(call);
    job.pitch = PM_ROUND_UP(PM_MAX(job.head_size, job.value_size), PM_PANEL_ROWS);
    job.key_heads = call->inputs[1].columns / job.head_size;
    job.queries_per_row = call->inputs[0].columns / call->inputs[1].columns;
    job.batches = call->node->attention.separate ? call->rows : call->node->attention.batches;
    job.queries = job.queries_per_row * (call->rows / job.batches);
    job.blocks = PM_DIVIDE_UP(job.queries, BLOCK_QUERIES);
    return job;
}

static size_t progress_bytes(const attention *job) {
    return sizeof(progress) + BLOCK_QUERIES * job->pitch * sizeof(float);
}

pm_cpu_scratch_size pm_cpu_attention_scratch(const pm_cpu_call *call) {
    attention job = describe(call);
    size_t floats = (BLOCK_QUERIES + PM_PAGE_ROWS + PM_PANEL_ROWS) * job.pitch + (size_t)BLOCK_QUERIES * PM_PAGE_ROWS;
    return (pm_cpu_scratch_size){job.key_heads * MOST_SPLITS * progress_bytes(&job),
                                 floats * sizeof(float) + progress_bytes(&job)};
}

static progress *split_progress(const attention *job, size_t key_head, size_t split) {
    return (progress *)(job->workspace->shared + (key_head * job->splits + split) * progress_bytes(job));
}

/* A query's place in the op's input or output. */
static float *query_in(const attention *job, const pm_cpu_operand *operand, size_t key_head, size_t query) {
    size_t head = key_head * job->queries_per_row + query % job->queries_per_row;
    return (float *)pm_cpu_row(operand, query / job->queries_per_row) +
           head * (operand == &job->call->output ? job->value_size : job->head_size);
}

static size_t first_page_of(const attention *job, size_t query) {
    return pm_cpu_first_position(job->call, query / job->queries_per_row) / PM_PAGE_ROWS;
}

static size_t end_page_of(const attention *job, size_t query) {
    return pm_cpu_last_position(job->call, query / job->queries_per_row) / PM_PAGE_ROWS + 1;
}

static size_t rows_before(size_t position, size_t page) {
    return position <= page * PM_PAGE_ROWS ? 0 : PM_MIN(PM_PAGE_ROWS, position - page * PM_PAGE_ROWS);
}

static span visible_rows(const attention *job, size_t query, size_t page) {
    size_t row = query / job->queries_per_row;
    return (span){rows_before(pm_cpu_first_position(job->call, row), page),
                  rows_before((size_t)pm_cpu_last_position(job->call, row) + 1, page)};
}

static size_t head_offset(const attention *job, const block *b, const pm_cpu_operand *cache, size_t page) {
    size_t row = pm_cpu_key_row(job->call, b->first_query / job->queries_per_row, (uint32_t)(page * PM_PAGE_ROWS));
    return row * cache->row_bytes + b->key_head * (cache->row_bytes / job->key_heads);
}

/* Decodes the block's head from rows of a page, while the same part of `next_page` comes in from `next`. */
static void decode_page(const attention *job, const block *b, const pm_cpu_operand *cache, size_t page, span rows,
                        const pm_cpu_operand *next, size_t next_page) {
    uint8_t *bytes = cache->bytes + head_offset(job, b, cache, page);
    size_t next_offset = head_offset(job, b, next, next_page);
    size_t head_bytes = cache->row_bytes / job->key_heads;
    for (size_t row = rows.first; row < rows.end; row++) {
        pm_cpu_prefetch(next->bytes, next_offset + row * next->row_bytes, head_bytes);
        pm_cpu_decode(job->workspace->kernels, cache->type, &(pm_row_piece){{bytes + row * cache->row_bytes}},
                      b->decoded + row * job->pitch, cache->columns / job->key_heads);
    }
}

static void score_keys(const attention *job, const block *b, span rows) {
    const pm_cpu_kernels *kernels = job->workspace->kernels;
    memset(b->scores, 0, b->queries * PM_PAGE_ROWS * sizeof(float));
    for (size_t row = rows.first - rows.first % PM_PANEL_ROWS; row < rows.end; row += PM_PANEL_ROWS) {
        kernels->transpose(b->decoded + row * job->pitch, job->pitch, b->panel);
        kernels->multiply(&(pm_cpu_tile){b->scaled_queries, b->panel, b->scores + row, job->pitch, PM_PANEL_ROWS,
                                         PM_PAGE_ROWS, b->queries, job->head_size});
    }
}

/* Turns a query's scores into weights, and brings its earlier sums to their scale. */
static void weigh_scores(const attention *job, const block *b, size_t query, span visible) {
    float *scores = b->scores + query * PM_PAGE_ROWS;
    float cap = job->call->node->attention.cap;
    for (size_t row = 0; row < visible.first; row++)
        scores[row] = -INFINITY;
    for (size_t row = visible.first; cap > 0 && row < visible.end; row++)
        scores[row] = cap - 2 * cap / (expf(scores[row] * (2 / cap)) + 1); /* several times faster than tanhf */
    for (size_t row = visible.end; row < PM_PAGE_ROWS; row++)
        scores[row] = -INFINITY;
    progress *state = b->state;
    float earlier = state->highest[query];
    float total = job->workspace->kernels->exponentiate(scores, &state->highest[query]);
    if (state->highest[query] > earlier && state->total[query] > 0) {
        float factor = expf(earlier - state->highest[query]);
        state->total[query] *= factor;
        for (size_t i = 0; i < job->pitch; i++)
            state->sums[query * job->pitch + i] *= factor;
    }
    state->total[query] += total;
}

static bool same_span(span a, span b) {
    return a.first == b.first && a.end == b.end;
}

/* Takes runs of queries that see the same rows. A hidden row is never read, as even a weight of 0 would let NaN in. */
static void add_values(const attention *job, const block *b, size_t page) {
    for (size_t first = 0, end = 0; first < b->queries; first = end) {
        span visible = visible_rows(job, b->first_query + first, page);
        for (; end < b->queries && same_span(visible_rows(job, b->first_query + end, page), visible); end++)
            weigh_scores(job, b, end, visible);
        for (size_t column = 0; column < job->value_size; column += PM_PANEL_ROWS)
            job->workspace->kernels->multiply(&(pm_cpu_tile){
                b->scores + first * PM_PAGE_ROWS + visible.first, b->decoded + visible.first * job->pitch + column,
                b->state->sums + first * job->pitch + column, PM_PAGE_ROWS, job->pitch, job->pitch, end - first,
                visible.end - visible.first});
    }
}

static void start_block(const attention *job, const block *b) {
    for (size_t query = 0; query < b->queries; query++) {
        const float *values = query_in(job, &job->call->inputs[0], b->key_head, b->first_query + query);
        for (size_t i = 0; i < job->head_size; i++)
            b->scaled_queries[query * job->pitch + i] = values[i] * job->call->node->attention.scale;
        b->state->highest[query] = -FLT_MAX;
        b->state->total[query] = 0;
    }
    memset(b->state->sums, 0, b->queries * job->pitch * sizeof(float));
}

static void write_results(const attention *job, const block *b) {
    for (size_t query = 0; query < b->queries; query++) {
        float *y = query_in(job, &job->call->output, b->key_head, b->first_query + query);
        float total = b->state->total[query];
        for (size_t i = 0; i < job->value_size; i++)
            y[i] = b->state->sums[query * job->pitch + i] / total;
    }
}

static void attend_block(void *context, size_t task, uint32_t thread) {
    const attention *job = context;
    size_t split = task / job->key_heads % job->splits;
    size_t batch = task / job->key_heads / job->splits % job->batches;
    /* The last blocks see the most pages, so they start first. */
    size_t skipped = (job->blocks - 1 - task / job->key_heads / job->splits / job->batches) * BLOCK_QUERIES;
    block b = {task % job->key_heads, batch * job->queries + skipped, PM_MIN(BLOCK_QUERIES, job->queries - skipped)};
    b.scaled_queries = pm_cpu_thread_scratch(job->workspace, thread);
    b.scores = b.scaled_queries + BLOCK_QUERIES * job->pitch;
    b.decoded = b.scores + (size_t)BLOCK_QUERIES * PM_PAGE_ROWS;
    b.panel = b.decoded + PM_PAGE_ROWS * job->pitch;
    b.state =
        job->splits > 1 ? split_progress(job, b.key_head, split) : (progress *)(b.panel + job->pitch * PM_PANEL_ROWS);
    start_block(job, &b);

    const pm_cpu_operand *keys = &job->call->inputs[1];
    const pm_cpu_operand *values = &job->call->inputs[2];
    size_t last_query = b.first_query + b.queries - 1;
    size_t first = first_page_of(job, b.first_query) + split * job->split_pages;
    size_t end = split + 1 < job->splits ? first + job->split_pages : end_page_of(job, last_query);
    for (size_t page = first; page < end; page++) {
        span rows = {visible_rows(job, b.first_query, page).first, visible_rows(job, last_query, page).end};
        decode_page(job, &b, keys, page, rows, values, page);
        score_keys(job, &b, rows);
        decode_page(job, &b, values, page, rows, keys, PM_MIN(page + 1, end - 1));
        add_values(job, &b, page);
    }
    if (job->splits == 1)
        write_results(job, &b);
}

static void merge_splits(const void *context, size_t key_head) {
    const attention *job = context;
    progress *merged = split_progress(job, key_head, 0);
    for (size_t split = 1; split < job->splits; split++) {
        const progress *other = split_progress(job, key_head, split);
        for (size_t query = 0; query < job->queries; query++) {
            float highest = fmaxf(merged->highest[query], other->highest[query]);
            float ours = expf(merged->highest[query] - highest);
            float theirs = expf(other->highest[query] - highest);
            merged->highest[query] = highest;
            merged->total[query] = ours * merged->total[query] + theirs * other->total[query];
            for (size_t i = query * job->pitch; i < (query + 1) * job->pitch; i++)
                merged->sums[i] = ours * merged->sums[i] + theirs * other->sums[i];
        }
    }
    write_results(job, &(block){key_head, 0, job->queries, merged});
}

void pm_cpu_attention(pm_cpu_workspace *workspace, const pm_cpu_call *call) {
    attention job = describe(call);
    job.workspace = workspace;
    job.splits = 1;
    if (job.batches * job.blocks == 1) {
        size_t pages = end_page_of(&job, job.queries - 1) - first_page_of(&job, 0);
        job.split_pages = PM_MAX(LEAST_SPLIT_PAGES, PM_DIVIDE_UP(pages, MOST_SPLITS));
        job.splits = PM_DIVIDE_UP(pages, job.split_pages);
    }
    workspace->prepared = (pm_cpu_prepared){0};
    pm_pool_run(workspace->pool, job.batches * job.blocks * job.splits * job.key_heads, attend_block, &job);
    if (job.splits > 1)
        pm_cpu_for_rows(workspace->pool, job.key_heads, job.splits * job.queries * job.pitch, merge_splits, &job);
}
