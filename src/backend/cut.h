/* Cutting a graph into pieces, where its tensors change sides between a GPU and the CPU. */
#pragma once

#include "tensor/graph.h"

typedef enum pm_side { PM_SIDE_GPU, PM_SIDE_CPU, PM_SIDES } pm_side;

/* A tensor of the whole graph, which stands for one of a side's own back end. */
typedef struct pm_sided_tensor {
    pm_tensor base;
    pm_side side;
    pm_tensor *own;
} pm_sided_tensor;

/* A value that a piece takes from the host or gives to it. */
typedef struct pm_crossing {
    pm_value whole, own; /* in the whole graph, and in the piece's */
    bool leaves;
} pm_crossing;

typedef struct pm_piece {
    pm_side side;
    size_t graph; /* among its side's */
    PM_LIST(pm_crossing) crossings;
} pm_piece;

/* Zero is empty. */
typedef struct pm_cut {
    PM_LIST(pm_graph) graphs[PM_SIDES];
    PM_LIST(pm_piece) pieces;
} pm_cut;

/* Appends the pieces that, run in order, do the graph's work. An op runs where its tensors are, and one that has none
 * where the op before it ran. Ops that load, store or call back are refused. */
pumice_status pm_cut_graph(pm_cut *cut, const pm_graph *graph, pumice_error *err);
void pm_cut_free(pm_cut *cut);
