/* Attention, a page of the cache at a time with a running softmax. A task takes one key head and a block of the queries
 * that share it, so each page is decoded once for all of them. Where the queries are few, as in generating,
 * the pages are split among tasks too. */
#include "backend/cpu/attention.h"
#include "backend/cpu/positions.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { MOST_SPLIT_QUERIES = 96, LEAST_SPLIT_PAGES = 8, MOST_SPLITS = 16 };

static pm_cpu_attending describe(const pm_cpu_call *call) {
    pm_cpu_attending job = {.call = call, .head_size = call->node->attention.head_size};
    job.value_size = pm_cpu_value_size(call);
    job.pitch = PM_ROUND_UP(PM_MAX(job.head_size, job.value_size), PM_PANEL_ROWS) | PM_PANEL_ROWS;
    job.key_heads = call->inputs[1].columns / job.head_size;
    job.queries_per_row = call->inputs[0].columns / call->inputs[1].columns;
    job.batches = call->node->attention.separate ? call->rows : call->node->attention.batches;
    job.queries = job.queries_per_row * (call->rows / job.batches);
    return job;
}

static size_t progress_bytes(const pm_cpu_attending *job, size_t queries) {
    return sizeof(pm_cpu_progress) + queries * job->pitch * sizeof(float);
}

pm_cpu_scratch_size pm_cpu_attention_scratch(const pm_cpu_call *call) {
    pm_cpu_attending job = describe(call);
    size_t queries = PM_MIN(job.queries, PM_MOST_QUERIES);
    size_t floats = (queries + (size_t)2 * PM_PAGE_ROWS) * job.pitch + queries * PM_PAGE_ROWS;
    return (pm_cpu_scratch_size){job.key_heads * MOST_SPLITS *
                                     progress_bytes(&job, PM_MIN(queries, MOST_SPLIT_QUERIES)),
                                 floats * sizeof(float) + progress_bytes(&job, queries)};
}

static pm_cpu_progress *split_progress(const pm_cpu_attending *job, size_t key_head, size_t split) {
    return (pm_cpu_progress *)(job->workspace->shared +
                               (key_head * job->splits + split) * progress_bytes(job, job->queries));
}

/* A query's place in the op's input or output. */
static float *query_in(const pm_cpu_attending *job, const pm_cpu_operand *operand, size_t key_head, size_t query) {
    size_t head = key_head * job->queries_per_row + query % job->queries_per_row;
    return (float *)pm_cpu_row(operand, query / job->queries_per_row) +
           head * (operand == &job->call->output ? job->value_size : job->head_size);
}

static pm_cpu_interval positions_seen(const pm_cpu_attending *job, size_t query) {
    size_t row = query / job->queries_per_row;
    return (pm_cpu_interval){pm_cpu_first_position(job->call, row), (size_t)pm_cpu_last_position(job->call, row) + 1};
}

/* From the first that one query sees to the last that a later one does. */
static pm_cpu_interval pages_between(pm_cpu_interval earlier, pm_cpu_interval later) {
    return (pm_cpu_interval){earlier.first / PM_PAGE_ROWS, PM_DIVIDE_UP(later.end, PM_PAGE_ROWS)};
}

static void start_block(const pm_cpu_attending *job, pm_cpu_query_block *b) {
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

static void write_results(const pm_cpu_attending *job, const pm_cpu_progress *state, size_t key_head,
                          pm_cpu_interval queries) {
    for (size_t query = 0; query < queries.end - queries.first; query++) {
        float *y = query_in(job, &job->call->output, key_head, queries.first + query);
        pm_cpu_prefetch(y, 4 * job->call->output.row_bytes, job->value_size * sizeof *y);
        float factor = 1 / state->total[query];
        for (size_t i = 0; i < job->value_size; i++)
            y[i] = state->sums[query * job->pitch + i] * factor;
    }
}

static void attend_block(void *context, size_t task, uint32_t thread) {
    const pm_cpu_attending *job = context;
    size_t split = task / job->key_heads % job->splits;
    size_t batch = task / job->key_heads / job->splits % job->batches;
    /* The last blocks see the most pages, so they start first. */
    size_t skipped = (job->blocks - 1 - task / job->key_heads / job->splits / job->batches) * job->block_queries;
    pm_cpu_query_block b;
    b.key_head = task % job->key_heads;
    b.first_query = batch * job->queries + skipped;
    b.queries = PM_MIN(job->block_queries, job->queries - skipped);
    b.scaled_queries = pm_cpu_thread_scratch(job->workspace, thread);
    b.scores = b.scaled_queries + b.queries * job->pitch;
    b.decoded = b.scores + b.queries * PM_PAGE_ROWS;
    b.panels = b.decoded + PM_PAGE_ROWS * job->pitch;
    b.state = job->splits > 1 ? split_progress(job, b.key_head, split)
                              : (pm_cpu_progress *)(b.panels + PM_PAGE_ROWS * job->pitch);
    start_block(job, &b);

    pm_cpu_interval pages =
        pages_between(positions_seen(job, b.first_query), positions_seen(job, b.first_query + b.queries - 1));
    pages.first += split * job->split_pages;
    if (split + 1 < job->splits)
        pages.end = pages.first + job->split_pages;
    pm_cpu_attend_pages(job, &b, pages);
    if (job->splits == 1)
        write_results(job, b.state, b.key_head, (pm_cpu_interval){b.first_query, b.first_query + b.queries});
}

static void merge_splits(const void *context, size_t key_head) {
    const pm_cpu_attending *job = context;
    pm_cpu_progress *merged = split_progress(job, key_head, 0);
    for (size_t split = 1; split < job->splits; split++) {
        const pm_cpu_progress *other = split_progress(job, key_head, split);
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
    write_results(job, merged, key_head, (pm_cpu_interval){0, job->queries});
}

/* The largest blocks whose number keeps all threads busy to the end. */
static size_t choose_block_queries(const pm_cpu_attending *job) {
    size_t threads = pm_pool_threads(job->workspace->pool);
    size_t others = job->batches * job->key_heads;
    size_t tasks = PM_ROUND_UP(PM_DIVIDE_UP(job->queries, PM_MOST_QUERIES) * others, threads);
    size_t blocks = tasks >= 8 * threads ? tasks / others : PM_DIVIDE_UP(tasks, others);
    return PM_ROUND_UP(PM_DIVIDE_UP(job->queries, blocks), PM_TILE_ROWS);
}

void pm_cpu_attention(pm_cpu_workspace *workspace, const pm_cpu_call *call) {
    pm_cpu_attending job = describe(call);
    job.workspace = workspace;
    job.splits = 1;
    bool are_few = job.batches == 1 && job.queries <= MOST_SPLIT_QUERIES;
    job.block_queries = are_few ? job.queries : choose_block_queries(&job);
    job.blocks = PM_DIVIDE_UP(job.queries, job.block_queries);
    if (are_few) {
        pm_cpu_interval seen = pages_between(positions_seen(&job, 0), positions_seen(&job, job.queries - 1));
        size_t pages = seen.end - seen.first;
        job.split_pages = PM_MAX(LEAST_SPLIT_PAGES, PM_DIVIDE_UP(pages, MOST_SPLITS));
        job.splits = PM_DIVIDE_UP(pages, job.split_pages);
    }
    workspace->prepared = (pm_cpu_prepared){0};
    pm_pool_run(workspace->pool, job.batches * job.blocks * job.splits * job.key_heads, attend_block, &job);
    if (job.splits > 1)
        pm_cpu_for_rows(workspace->pool, job.key_heads, job.splits * job.queries * job.pitch, merge_splits, &job);
}
