/* What attention's tasks (attention.c) and its work on a page (attention_page.c) share. */
#pragma once

#include "backend/cpu/ops.h"

enum { PM_MOST_QUERIES = 44 * PM_TILE_ROWS }; /* in a block */

/* A query is one head of one row. Those of a key head are numbered row by row. */
typedef struct pm_cpu_attending {
    const pm_cpu_workspace *workspace;
    const pm_cpu_call *call;
    size_t head_size, value_size, pitch; /* the last is the larger of the others, in an odd number of panels */
    size_t key_heads, queries_per_row;
    size_t batches, queries, blocks; /* the last two count within a batch */
    size_t block_queries;
    size_t splits, split_pages;
} pm_cpu_attending;

/* Positions, or rows of a page. */
typedef struct pm_cpu_interval {
    size_t first, end;
} pm_cpu_interval;

/* The softmax of a block's queries over the pages so far. */
typedef struct pm_cpu_progress {
    _Alignas(PM_CACHE_LINE) float highest[PM_MOST_QUERIES];
    _Alignas(PM_CACHE_LINE) float total[PM_MOST_QUERIES];
    _Alignas(PM_CACHE_LINE) float sums[]; /* [queries][pitch] */
} pm_cpu_progress;

typedef struct pm_cpu_query_block {
    size_t key_head, first_query, queries;
    pm_cpu_progress *state;
    float *scaled_queries;                 /* [queries][pitch] */
    float *scores;                         /* [queries][PM_PAGE_ROWS] */
    float *decoded;                        /* [PM_PAGE_ROWS][pitch] */
    float *panels;                         /* [PM_PAGE_ROWS / PM_PANEL_ROWS][pitch][PM_PANEL_ROWS] */
    pm_cpu_interval seen[PM_MOST_QUERIES]; /* positions, which rise with the query */
} pm_cpu_query_block;

/* Adds pages to the block's softmax. */
void pm_cpu_attend_pages(const pm_cpu_attending *job, const pm_cpu_query_block *b, pm_cpu_interval pages);
