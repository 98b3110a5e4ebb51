/* The attention ops of a graph. */
#pragma once

#include "tensor/value.h"

enum { PM_PAGE_ROWS = 64 }; /* cache rows in one page */

typedef struct pm_attention {
    uint32_t head_size;
    float scale; /* multiplies the scores before the softmax */
    uint32_t batches;
    bool causal;
    /* The rest is for paged attention alone. */
    uint32_t window; /* unless 0, a row sees only this many last positions, its own included */
    float cap;       /* unless 0, a scaled score becomes cap * tanh(score / cap) */
    bool separate;   /* each row belongs to a sequence of its own */
} pm_attention;

/* Causal attention over one sequence: row r of each query head attends to positions 0 to positions[r], which rise with
 * r. Position p is in cache row pages[p / PM_PAGE_ROWS] * PM_PAGE_ROWS + p % PM_PAGE_ROWS. Other cache rows may hold
 * anything, and so may the rows and entries of `pages` for positions before the first row's window or after the last
 * row. Consecutive query heads share a key head.
 *
 * Where the rows are `separate`, their positions are in any order, and `pages` holds one table after the other, all of
 * the same length, for each of the most rows that there may be. */
pm_value pm_graph_attention(pm_graph *graph, pm_value queries, pm_value keys, pm_value values, pm_value positions,
                            pm_value pages, pm_attention attention);
/* The same over keys and values that are values, whose fixed rows fall into equal batches. A query attends to all keys
 * of its batch or, if causal, the last query does and each earlier one to one key fewer. The values' heads may be of
 * another size than the keys', and the result's are of theirs. */
pm_value pm_graph_dense_attention(pm_graph *graph, pm_value queries, pm_value keys, pm_value values,
                                  pm_attention attention);
/* Dense and not causal, where batch b has only its first lengths[b] keys, but at least 1 and at most all. The others
 * may hold anything. */
pm_value pm_graph_padded_attention(pm_graph *graph, pm_value queries, pm_value keys, pm_value values, pm_value lengths,
                                   pm_attention attention);
