/* Attention, a page of the cache at a time with a running softmax. A task takes one key head and a block of the queries
 * that share it, so each page is decoded once for all of them. Where the queries are few, as in generating,
 * the pages are split among tasks too. */
#include "backend/cpu/ops.h"
#include "backend/cpu/positions.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    MOST_QUERIES = 44 * PM_TILE_ROWS, /* in a block */
    MOST_SPLIT_QUERIES = 96,
    MOST_STREAMED_HEADS = 2, /* that share keys, and are not worth transposing them for */
    LEAST_SPLIT_PAGES = 8,
    MOST_SPLITS = 16
};

/* A query is one head of one row. Those of a key head are numbered row by row. */
typedef struct attention {
    const pm_cpu_workspace *workspace;
    const pm_cpu_call *call;
    size_t head_size, value_size, pitch; /* the last is the larger of the others, in an odd number of panels */
    size_t key_heads, queries_per_row;
    size_t batches, queries, blocks; /* the last two count within a batch */
    size_t block_queries;
    size_t splits, split_pages;
} attention;

/* Positions, or rows of a page. */
typedef struct span {
    size_t first, end;
} span;

/* The softmax of a block's queries over the pages so far. */
typedef struct progress {
    _Alignas(PM_CACHE_LINE) float highest[MOST_QUERIES];
    _Alignas(PM_CACHE_LINE) float total[MOST_QUERIES];
    _Alignas(PM_CACHE_LINE) float sums[]; /* [queries][pitch] */
} progress;

typedef struct block {
    size_t key_head, first_query, queries;
    progress *state;
    float *scaled_queries;   /* [queries][pitch] */
    float *scores;           /* [queries][PM_PAGE_ROWS] */
    float *decoded;          /* [PM_PAGE_ROWS][pitch] */
    float *panels;           /* [PM_PAGE_ROWS / PM_PANEL_ROWS][pitch][PM_PANEL_ROWS] */
    span seen[MOST_QUERIES]; /* positions, which rise with the query */
} block;

static attention describe(const pm_cpu_call *call) {
    attention job = {.call = call, .head_size = call->node->attention.head_size};
    job.value_size = pm_cpu_value_size(call);
    job.pitch = PM_ROUND_UP(PM_MAX(job.head_size, job.value_size), PM_PANEL_ROWS) | PM_PANEL_ROWS;
    job.key_heads = call->inputs[1].columns / job.head_size;
    job.queries_per_row = call->inputs[0].columns / call->inputs[1].columns;
    job.batches = call->node->attention.separate ? call->rows : call->node->attention.batches;
    job.queries = job.queries_per_row * (call->rows / job.batches);
    return job;
}

static size_t progress_bytes(const attention *job, size_t queries) {
    return sizeof(progress) + queries * job->pitch * sizeof(float);
}

pm_cpu_scratch_size pm_cpu_attention_scratch(const pm_cpu_call *call) {
    attention job = describe(call);
    size_t queries = PM_MIN(job.queries, MOST_QUERIES);
    size_t floats = (queries + (size_t)2 * PM_PAGE_ROWS) * job.pitch + queries * PM_PAGE_ROWS;
    return (pm_cpu_scratch_size){job.key_heads * MOST_SPLITS *
                                     progress_bytes(&job, PM_MIN(queries, MOST_SPLIT_QUERIES)),
                                 floats * sizeof(float) + progress_bytes(&job, queries)};
}

static progress *split_progress(const attention *job, size_t key_head, size_t split) {
    return (progress *)(job->workspace->shared + (key_head * job->splits + split) * progress_bytes(job, job->queries));
}

/* A query's place in the op's input or output. */
static float *query_in(const attention *job, const pm_cpu_operand *operand, size_t key_head, size_t query) {
    size_t head = key_head * job->queries_per_row + query % job->queries_per_row;
    return (float *)pm_cpu_row(operand, query / job->queries_per_row) +
           head * (operand == &job->call->output ? job->value_size : job->head_size);
}

static span positions_seen(const attention *job, size_t query) {
    size_t row = query / job->queries_per_row;
    return (span){pm_cpu_first_position(job->call, row), (size_t)pm_cpu_last_position(job->call, row) + 1};
}

/* From the first that one query sees to the last that a later one does. */
static span pages_between(span earlier, span later) {
    return (span){earlier.first / PM_PAGE_ROWS, PM_DIVIDE_UP(later.end, PM_PAGE_ROWS)};
}

static size_t rows_before(size_t position, size_t page) {
    return position <= page * PM_PAGE_ROWS ? 0 : PM_MIN(PM_PAGE_ROWS, position - page * PM_PAGE_ROWS);
}

static span visible_rows(const block *b, size_t query, size_t page) {
    return (span){rows_before(b->seen[query].first, page), rows_before(b->seen[query].end, page)};
}

static span whole_panels(span rows) {
    return (span){rows.first - rows.first % PM_PANEL_ROWS, PM_ROUND_UP(rows.end, PM_PANEL_ROWS)};
}

/* Where the block's head starts in the first row of a page of the keys or the values. */
static uint8_t *head_in(const attention *job, const block *b, const pm_cpu_operand *cache, size_t page) {
    size_t row = pm_cpu_key_row(job->call, b->first_query / job->queries_per_row, (uint32_t)(page * PM_PAGE_ROWS));
    return (uint8_t *)pm_cpu_row(cache, row) + b->key_head * (cache->row_bytes / job->key_heads);
}

static pm_cpu_wish wish_for(const attention *job, const block *b, const pm_cpu_operand *cache, size_t page) {
    return (pm_cpu_wish){head_in(job, b, cache, page), 0, cache->row_bytes, PM_PAGE_ROWS,
                         cache->row_bytes / job->key_heads};
}

/* With few queries the work is in reading a page, so that is when the next is fetched, and its wish is dropped. */
static size_t distance_to(const block *b, const uint8_t *head, pm_cpu_wish *next) {
    if (b->queries > 48)
        return 0;
    next->rows = 0;
    return (size_t)((const uint8_t *)next->base - head);
}

/* `count` keys from a row on. The nearest of `rows` stands in for each that is not among them. */
static void find_keys(const attention *job, uint8_t *head, span rows, size_t first, size_t count, pm_cpu_pieces *keys) {
    keys->columns = job->head_size;
    for (size_t i = 0; i < count; i++)
        keys->starts[i] = (pm_row_piece){
            {head + PM_MIN(PM_MAX(first + i, rows.first), rows.end - 1) * job->call->inputs[1].row_bytes}};
}

static void score_streamed_keys(const attention *job, const block *b, uint8_t *head, span rows, size_t ahead) {
    const pm_cpu_operand *cache = &job->call->inputs[1];
    pm_cpu_dots dots = job->workspace->kernels->types[cache->type].dots;
    size_t head_bytes = cache->row_bytes / job->key_heads;
    pm_cpu_pieces keys;
    for (size_t row = rows.first - rows.first % PM_STREAMS; row < rows.end; row += PM_STREAMS) {
        find_keys(job, head, rows, row, PM_STREAMS, &keys);
        for (size_t i = 0; i < PM_STREAMS; i++)
            pm_cpu_prefetch_far(keys.starts[i].planes[0], ahead, head_bytes);
        for (size_t query = 0; query < b->queries; query++)
            dots(&keys, b->scaled_queries + query * job->pitch, b->scores + query * PM_PAGE_ROWS + row);
    }
}

static void score_keys(const attention *job, const block *b, uint8_t *head, span rows, pm_cpu_wish next) {
    size_t ahead = distance_to(b, head, &next);
    const pm_cpu_kernels *kernels = job->workspace->kernels;
    pm_type type = job->call->inputs[1].type;
    bool are_few =
        job->queries_per_row <= MOST_STREAMED_HEADS && job->queries <= PM_MOST_STREAMED_TOKENS * job->queries_per_row;
    if (are_few && kernels->types[type].dots) {
        score_streamed_keys(job, b, head, rows, ahead);
        return;
    }
    span whole = whole_panels(rows);
    for (size_t row = whole.first; row < whole.end; row += PM_PANEL_ROWS) {
        pm_cpu_pieces keys;
        find_keys(job, head, rows, row, PM_PANEL_ROWS, &keys);
        pm_cpu_pack_floats(kernels, type, &keys, ahead, b->decoded, b->panels + row * job->pitch);
    }
    kernels->multiply(&(pm_cpu_tile){.left = b->scaled_queries,
                                     .right = b->panels + whole.first * job->pitch,
                                     .results = b->scores + whole.first,
                                     .left_pitch = job->pitch * sizeof(float),
                                     .right_pitch = PM_PANEL_ROWS * sizeof(float),
                                     .panel_pitch = job->pitch * PM_PANEL_ROWS * sizeof(float),
                                     .results_pitch = PM_PAGE_ROWS * sizeof(float),
                                     .rows = b->queries,
                                     .columns = whole.end - whole.first,
                                     .depth = job->head_size,
                                     .wishes = {next}});
}

static void decode_values(const attention *job, const block *b, uint8_t *head, span rows, size_t ahead) {
    const pm_cpu_operand *cache = &job->call->inputs[2];
    size_t head_bytes = cache->row_bytes / job->key_heads;
    for (size_t row = rows.first; row < rows.end; row++) {
        pm_row_piece piece = {{head + row * cache->row_bytes}};
        pm_cpu_prefetch_far(piece.planes[0], ahead, head_bytes);
        pm_cpu_decode(job->workspace->kernels, cache->type, &piece, b->decoded + row * job->pitch, job->value_size);
    }
}

static void cap_and_mask(const attention *job, float *scores, span visible) {
    float cap = job->call->node->attention.cap;
    for (size_t row = whole_panels(visible).first; row < visible.first; row++)
        scores[row] = -INFINITY;
    for (size_t row = visible.first; cap > 0 && row < visible.end; row++)
        scores[row] = cap - 2 * cap / (expf(scores[row] * (2 / cap)) + 1); /* several times faster than tanhf */
    for (size_t row = visible.end; row < whole_panels(visible).end; row++)
        scores[row] = -INFINITY;
}

/* Turns the scores of queries that see the same rows into weights, and brings their earlier sums to that scale. */
static void weigh_scores(const attention *job, const block *b, span queries, span visible) {
    span whole = whole_panels(visible);
    size_t count = queries.end - queries.first;
    float *scores = b->scores + queries.first * PM_PAGE_ROWS;
    for (size_t i = 0; i < count; i++)
        cap_and_mask(job, scores + i * PM_PAGE_ROWS, visible);
    progress *state = b->state;
    float earlier[MOST_QUERIES];
    float totals[MOST_QUERIES];
    memcpy(earlier, state->highest + queries.first, count * sizeof *earlier);
    job->workspace->kernels->exponentiate(scores + whole.first, count, whole.end - whole.first,
                                          state->highest + queries.first, totals);
    for (size_t i = 0, query = queries.first; i < count; i++, query++) {
        if (state->highest[query] > earlier[i] && state->total[query] > 0) {
            float factor = expf(earlier[i] - state->highest[query]);
            state->total[query] *= factor;
            for (size_t c = 0; c < job->value_size; c++)
                state->sums[query * job->pitch + c] *= factor;
        }
        state->total[query] += totals[i];
    }
}

static bool same_span(span a, span b) {
    return a.first == b.first && a.end == b.end;
}

/* Takes runs of queries that see the same rows. A hidden row is never read, as even a weight of 0 would let NaN in. */
static void add_values(const attention *job, const block *b, size_t page, pm_cpu_wish next) {
    size_t pitch = job->pitch * sizeof(float);
    for (size_t first = 0, end = 0; first < b->queries; first = end) {
        span visible = visible_rows(b, first, page);
        end = same_span(visible_rows(b, b->queries - 1, page), visible) ? b->queries : first + 1;
        while (end < b->queries && same_span(visible_rows(b, end, page), visible))
            end++;
        if (visible.first == visible.end)
            continue;
        weigh_scores(job, b, (span){first, end}, visible);
        float *sums = b->state->sums + first * job->pitch;
        job->workspace->kernels->multiply(&(pm_cpu_tile){.left = b->scores + first * PM_PAGE_ROWS + visible.first,
                                                         .right = b->decoded + visible.first * job->pitch,
                                                         .starts = sums,
                                                         .results = sums,
                                                         .left_pitch = PM_PAGE_ROWS * sizeof(float),
                                                         .right_pitch = pitch,
                                                         .panel_pitch = PM_PANEL_ROWS * sizeof(float),
                                                         .starts_pitch = pitch,
                                                         .results_pitch = pitch,
                                                         .rows = end - first,
                                                         .columns = PM_ROUND_UP(job->value_size, PM_PANEL_ROWS),
                                                         .depth = visible.end - visible.first,
                                                         .wishes = {next}});
        next.rows = 0;
    }
}

static void start_block(const attention *job, block *b) {
    float scale = job->call->node->attention.scale;
    for (size_t query = 0; query < b->queries; query++) {
        const float *values = query_in(job, &job->call->inputs[0], b->key_head, b->first_query + query);
        pm_cpu_prefetch(values, 4 * job->call->inputs[0].row_bytes, job->head_size * sizeof *values);
        for (size_t i = 0; i < job->head_size; i++)
            b->scaled_queries[query * job->pitch + i] = values[i] * scale;
        b->seen[query] = positions_seen(job, b->first_query + query);
        b->state->highest[query] = -FLT_MAX;
        b->state->total[query] = 0;
    }
    memset(b->state->sums, 0, b->queries * job->pitch * sizeof(float));
}

static void write_results(const attention *job, const progress *state, size_t key_head, span queries) {
    for (size_t query = 0; query < queries.end - queries.first; query++) {
        float *y = query_in(job, &job->call->output, key_head, queries.first + query);
        pm_cpu_prefetch(y, 4 * job->call->output.row_bytes, job->value_size * sizeof *y);
        float factor = 1 / state->total[query];
        for (size_t i = 0; i < job->value_size; i++)
            y[i] = state->sums[query * job->pitch + i] * factor;
    }
}

static void attend_pages(const attention *job, const block *b, span pages) {
    for (size_t page = pages.first; page < pages.end; page++) {
        span rows = {visible_rows(b, 0, page).first, visible_rows(b, b->queries - 1, page).end};
        size_t next = PM_MIN(page + 1, pages.end - 1);
        uint8_t *keys = head_in(job, b, &job->call->inputs[1], page);
        uint8_t *values = head_in(job, b, &job->call->inputs[2], page);
        score_keys(job, b, keys, rows, wish_for(job, b, &job->call->inputs[1], next));
        pm_cpu_wish next_values = wish_for(job, b, &job->call->inputs[2], next);
        decode_values(job, b, values, rows, distance_to(b, values, &next_values));
        add_values(job, b, page, next_values);
    }
}

static void attend_block(void *context, size_t task, uint32_t thread) {
    const attention *job = context;
    size_t split = task / job->key_heads % job->splits;
    size_t batch = task / job->key_heads / job->splits % job->batches;
    /* The last blocks see the most pages, so they start first. */
    size_t skipped = (job->blocks - 1 - task / job->key_heads / job->splits / job->batches) * job->block_queries;
    block b;
    b.key_head = task % job->key_heads;
    b.first_query = batch * job->queries + skipped;
    b.queries = PM_MIN(job->block_queries, job->queries - skipped);
    b.scaled_queries = pm_cpu_thread_scratch(job->workspace, thread);
    b.scores = b.scaled_queries + b.queries * job->pitch;
    b.decoded = b.scores + b.queries * PM_PAGE_ROWS;
    b.panels = b.decoded + PM_PAGE_ROWS * job->pitch;
    b.state =
        job->splits > 1 ? split_progress(job, b.key_head, split) : (progress *)(b.panels + PM_PAGE_ROWS * job->pitch);
    start_block(job, &b);

    span pages = pages_between(positions_seen(job, b.first_query), positions_seen(job, b.first_query + b.queries - 1));
    pages.first += split * job->split_pages;
    if (split + 1 < job->splits)
        pages.end = pages.first + job->split_pages;
    attend_pages(job, &b, pages);
    if (job->splits == 1)
        write_results(job, b.state, b.key_head, (span){b.first_query, b.first_query + b.queries});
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
    write_results(job, merged, key_head, (span){0, job->queries});
}

/* The largest blocks whose number keeps all threads busy to the end. */
static size_t choose_block_queries(const attention *job) {
    size_t threads = pm_pool_threads(job->workspace->pool);
    size_t others = job->batches * job->key_heads;
    size_t tasks = PM_ROUND_UP(PM_DIVIDE_UP(job->queries, MOST_QUERIES) * others, threads);
    size_t blocks = tasks >= 8 * threads ? tasks / others : PM_DIVIDE_UP(tasks, others);
    return PM_ROUND_UP(PM_DIVIDE_UP(job->queries, blocks), PM_TILE_ROWS);
}

void pm_cpu_attention(pm_cpu_workspace *workspace, const pm_cpu_call *call) {
    attention job = describe(call);
    job.workspace = workspace;
    job.splits = 1;
    bool are_few = job.batches == 1 && job.queries <= MOST_SPLIT_QUERIES;
    job.block_queries = are_few ? job.queries : choose_block_queries(&job);
    job.blocks = PM_DIVIDE_UP(job.queries, job.block_queries);
    if (are_few) {
        span seen = pages_between(positions_seen(&job, 0), positions_seen(&job, job.queries - 1));
        size_t pages = seen.end - seen.first;
        job.split_pages = PM_MAX(LEAST_SPLIT_PAGES, PM_DIVIDE_UP(pages, MOST_SPLITS));
        job.splits = PM_DIVIDE_UP(pages, job.split_pages);
    }
    workspace->prepared = (pm_cpu_prepared){0};
    pm_pool_run(workspace->pool, job.batches * job.blocks * job.splits * job.key_heads, attend_block, &job);
    if (job.splits > 1)
        pm_cpu_for_rows(workspace->pool, job.key_heads, job.splits * job.queries * job.pitch, merge_splits, &job);
}
