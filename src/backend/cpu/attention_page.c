/* A block of queries meets the keys and values a page at a time: scores, a running softmax, and weighted sums. */
#include "backend/cpu/attention.h"
#include "backend/cpu/positions.h"

#include <math.h>
#include <string.h>

enum {
    MOST_STREAMED_HEADS = 2, /* that share keys, and are not worth transposing them for */
    FEW_QUERIES = 48
};

static size_t rows_before(size_t position, size_t page) {
    return position <= page * PM_PAGE_ROWS ? 0 : PM_MIN(PM_PAGE_ROWS, position - page * PM_PAGE_ROWS);
}

static pm_cpu_interval visible_rows(const pm_cpu_query_block *b, size_t query, size_t page) {
    return (pm_cpu_interval){rows_before(b->seen[query].first, page), rows_before(b->seen[query].end, page)};
}

static pm_cpu_interval whole_panels(pm_cpu_interval rows) {
    return (pm_cpu_interval){rows.first - rows.first % PM_PANEL_ROWS, PM_ROUND_UP(rows.end, PM_PANEL_ROWS)};
}

/* Where the block's head starts in the first row of a page of the keys or the values. */
static const uint8_t *head_in(const pm_cpu_attending *job, const pm_cpu_query_block *b, const pm_cpu_operand *cache,
                              size_t page) {
    size_t row = pm_cpu_key_row(job->call, b->first_query / job->queries_per_row, (uint32_t)(page * PM_PAGE_ROWS));
    return (const uint8_t *)pm_cpu_row(cache, row) + b->key_head * (cache->row_bytes / job->key_heads);
}

static pm_cpu_wish wish_for(const pm_cpu_attending *job, const pm_cpu_query_block *b, const pm_cpu_operand *cache,
                            size_t page) {
    return (pm_cpu_wish){head_in(job, b, cache, page), 0, cache->row_bytes, PM_PAGE_ROWS,
                         cache->row_bytes / job->key_heads};
}

/* With few queries the work is in reading a page, so that is when the next is fetched, and its wish is dropped. */
static size_t distance_to(const pm_cpu_query_block *b, const uint8_t *head, pm_cpu_wish *next) {
    if (b->queries > FEW_QUERIES)
        return 0;
    next->rows = 0;
    return (size_t)((const uint8_t *)next->base - head);
}

/* `count` keys from a row on. The nearest of `rows` stands in for each that is not among them. */
static void find_keys(const pm_cpu_attending *job, const uint8_t *head, pm_cpu_interval rows, size_t first,
                      size_t count, pm_cpu_pieces *keys) {
    keys->columns = job->head_size;
    for (size_t i = 0; i < count; i++)
        keys->starts[i] = (pm_row_piece){
            {(uint8_t *)head + PM_MIN(PM_MAX(first + i, rows.first), rows.end - 1) * job->call->inputs[1].row_bytes}};
}

static void score_streamed_keys(const pm_cpu_attending *job, const pm_cpu_query_block *b, const uint8_t *head,
                                pm_cpu_interval rows, size_t ahead) {
    const pm_cpu_operand *cache = &job->call->inputs[1];
    pm_cpu_dots dots = job->workspace->kernels->types[cache->type].dots;
    size_t head_bytes = cache->row_bytes / job->key_heads;
    pm_cpu_pieces keys;
    for (size_t row = rows.first - rows.first % PM_STREAMS; row < rows.end; row += PM_STREAMS) {
        find_keys(job, head, rows, row, PM_STREAMS, &keys);
        for (size_t i = 0; i < PM_STREAMS; i++)
            pm_cpu_prefetch_far(keys.starts[i].planes[0], ahead, head_bytes);
        for (size_t query = 0; query < b->queries; query++)
            dots(&keys, (pm_cpu_tokens){b->scaled_queries + query * job->pitch, .count = 1},
                 b->scores + query * PM_PAGE_ROWS + row);
    }
}

static void score_keys(const pm_cpu_attending *job, const pm_cpu_query_block *b, const uint8_t *head,
                       pm_cpu_interval rows, pm_cpu_wish next) {
    size_t ahead = distance_to(b, head, &next);
    const pm_cpu_kernels *kernels = job->workspace->kernels;
    pm_type type = job->call->inputs[1].type;
    bool are_few =
        job->queries_per_row <= MOST_STREAMED_HEADS && job->queries <= PM_MOST_STREAMED_TOKENS * job->queries_per_row;
    if (are_few && kernels->types[type].dots) {
        score_streamed_keys(job, b, head, rows, ahead);
        return;
    }
    pm_cpu_interval whole = whole_panels(rows);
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

static void decode_values(const pm_cpu_attending *job, const pm_cpu_query_block *b, const uint8_t *head,
                          pm_cpu_interval rows, size_t ahead) {
    const pm_cpu_operand *cache = &job->call->inputs[2];
    size_t head_bytes = cache->row_bytes / job->key_heads;
    for (size_t row = rows.first; row < rows.end; row++) {
        pm_row_piece piece = {{(uint8_t *)head + row * cache->row_bytes}};
        pm_cpu_prefetch_far(piece.planes[0], ahead, head_bytes);
        pm_cpu_decode(job->workspace->kernels, cache->type, &piece, b->decoded + row * job->pitch, job->value_size);
    }
}

static void cap_and_mask(const pm_cpu_attending *job, float *scores, pm_cpu_interval visible) {
    float cap = job->call->node->attention.cap;
    for (size_t row = whole_panels(visible).first; row < visible.first; row++)
        scores[row] = -INFINITY;
    for (size_t row = visible.first; cap > 0 && row < visible.end; row++)
        scores[row] = cap - 2 * cap / (expf(scores[row] * (2 / cap)) + 1); /* several times faster than tanhf */
    for (size_t row = visible.end; row < whole_panels(visible).end; row++)
        scores[row] = -INFINITY;
}

/* Turns the scores of queries that see the same rows into weights, and brings their earlier sums to that scale. */
static void weigh_scores(const pm_cpu_attending *job, const pm_cpu_query_block *b, pm_cpu_interval queries,
                         pm_cpu_interval visible) {
    pm_cpu_interval whole = whole_panels(visible);
    size_t count = queries.end - queries.first;
    float *scores = b->scores + queries.first * PM_PAGE_ROWS;
    for (size_t i = 0; i < count; i++)
        cap_and_mask(job, scores + i * PM_PAGE_ROWS, visible);
    pm_cpu_progress *state = b->state;
    float earlier[PM_MOST_QUERIES];
    float totals[PM_MOST_QUERIES];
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

static bool same_interval(pm_cpu_interval a, pm_cpu_interval b) {
    return a.first == b.first && a.end == b.end;
}

/* Takes runs of queries that see the same rows. A hidden row is never read, as even a weight of 0 would let NaN in. */
static void add_values(const pm_cpu_attending *job, const pm_cpu_query_block *b, size_t page, pm_cpu_wish next) {
    size_t pitch = job->pitch * sizeof(float);
    for (size_t first = 0, end = 0; first < b->queries; first = end) {
        pm_cpu_interval visible = visible_rows(b, first, page);
        end = same_interval(visible_rows(b, b->queries - 1, page), visible) ? b->queries : first + 1;
        while (end < b->queries && same_interval(visible_rows(b, end, page), visible))
            end++;
        if (visible.first == visible.end)
            continue;
        weigh_scores(job, b, (pm_cpu_interval){first, end}, visible);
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

void pm_cpu_attend_pages(const pm_cpu_attending *job, const pm_cpu_query_block *b, pm_cpu_interval pages) {
    for (size_t page = pages.first; page < pages.end; page++) {
        pm_cpu_interval rows = {visible_rows(b, 0, page).first, visible_rows(b, b->queries - 1, page).end};
        size_t next = PM_MIN(page + 1, pages.end - 1);
        const uint8_t *keys = head_in(job, b, &job->call->inputs[1], page);
        const uint8_t *values = head_in(job, b, &job->call->inputs[2], page);
        score_keys(job, b, keys, rows, wish_for(job, b, &job->call->inputs[1], next));
        pm_cpu_wish next_values = wish_for(job, b, &job->call->inputs[2], next);
        decode_values(job, b, values, rows, distance_to(b, values, &next_values));
        add_values(job, b, page, next_values);
    }
}
