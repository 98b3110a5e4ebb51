/* A product with weights, as its two ways of running see it. */
#pragma once

#include "backend/cpu/ops.h"

typedef struct pm_cpu_product {
    const pm_cpu_workspace *workspace;
    const pm_cpu_chain *chain;
    const pm_cpu_integer_kernels *integer; /* NULL where the activations stay f32 */
    pm_cpu_narrowing narrowing;
    /* The activations, where they were made or as they were prepared, and the bytes to the next token and span. */
    const uint8_t *x;
    size_t token_pitch, span_pitch;
    /* How far a row and a span move a piece of the weights in each plane. */
    size_t stored_row_bytes[PM_MAX_PLANES], stored_span_bytes[PM_MAX_PLANES];
    size_t task_tokens, task_outputs; /* the most that a task takes */
    size_t batch_tasks;
} pm_cpu_product;

/* What one task computes, all within one batch. */
typedef struct pm_cpu_share {
    pm_cpu_region region; /* of the result; it may have no rows */
    pm_cpu_operand weights;
    pm_row_piece origin; /* of the weights */
} pm_cpu_share;

pm_cpu_share pm_cpu_share_of(const pm_cpu_product *product, size_t task);
/* Runs the ops that follow the product on a part of its result. */
void pm_cpu_finish(const pm_cpu_product *product, pm_cpu_region region);

/* Each sets the size of the tasks for batches of at most `tokens`, and returns the function that runs one. */
pm_task pm_cpu_plan_streams(pm_cpu_product *product, size_t tokens);
pm_task pm_cpu_plan_panels(pm_cpu_product *product, size_t tokens);
size_t pm_cpu_panel_scratch_bytes(void);

static inline const void *pm_cpu_span_of(const pm_cpu_product *product, size_t token, size_t column) {
    return product->x + token * product->token_pitch + column / PM_SPAN * product->span_pitch;
}

static inline pm_row_piece pm_cpu_moved(pm_row_piece piece, const size_t pitches[PM_MAX_PLANES], size_t steps) {
    for (size_t plane = 0; plane < PM_MAX_PLANES; plane++)
        piece.planes[plane] += steps * pitches[plane];
    return piece;
}

/* `count` rows of weights, `step` apart, from a column on. The share's last row stands in for those beyond it. */
static inline void pm_cpu_find_pieces(const pm_cpu_product *product, const pm_cpu_share *share, size_t first,
                                      size_t step, size_t count, size_t column, pm_cpu_pieces *pieces) {
    size_t last = share->region.first_column + share->region.columns - 1;
    pm_row_piece top = pm_cpu_moved(share->origin, product->stored_span_bytes, column / PM_SPAN);
    for (size_t i = 0; i < count; i++)
        pieces->starts[i] = pm_cpu_moved(top, product->stored_row_bytes, PM_MIN(first + i * step, last));
    pieces->matrix_end = pm_cpu_row(&share->weights, share->weights.rows);
}
