/* One step of a lowered graph, cut out as a small graph of its own. Kernels are specialised on widths, which stay. What
 * they learn only at a launch shrinks: rows, batches, keys, and the rows of weights. */
#pragma once

#include "backend/gpu/schedule.h"

/* The most rows and keys that a batch keeps. */
typedef struct pm_excerpt_size {
    uint32_t rows, keys;
} pm_excerpt_size;

enum { PM_MOST_EXCERPT_TENSORS = 16 };

/* The graph's last node is the result, and it points into the excerpt. Its tensors have no contents, so it can be
 * lowered but not run. A matrix keeps the `part_rows` of its original, by which its tiles are chosen. */
typedef struct pm_excerpt {
    pm_graph graph;
    pm_gpu_tensor tensors[PM_MOST_EXCERPT_TENSORS];
    size_t tensor_count;
} pm_excerpt;

/* Products, norms and attention. */
bool pm_can_excerpt(const pm_schedule *s, const pm_step *step);
/* A failure is kept in the graph. Free that with pm_graph_free. */
void pm_excerpt_cut(pm_excerpt *excerpt, const pm_schedule *s, const pm_step *step, pm_excerpt_size size);
