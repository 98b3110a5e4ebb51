/* A computation as a list of ops over matrices, free of any device. Each op is defined by its loop in
 * backend/cpu/reference.c. */
#pragma once

#include "base/memory.h"
#include "tensor/type.h"

/* What every back end's tensors begin with: a matrix that stays on the device and outlives the graphs that use it. */
typedef struct pm_tensor {
    pm_type type;
    uint32_t rows, columns;
} pm_tensor;

enum {
    PM_PAGE_ROWS = 64, /* cache rows in one page */
    PM_MAX_INPUTS = 5,
    PM_MAX_EXTENTS = 4
};

/* A node's result, as its index in the graph. */
typedef uint32_t pm_value;

/* A number of rows. Where `extent` is not 0, the number is given with each run, from 1 to `most`. */
typedef struct pm_rows {
    uint32_t most;
    uint32_t extent; /* below PM_MAX_EXTENTS */
} pm_rows;

typedef enum pm_op {
    PM_OP_INDICES, /* u32 values from the host, one a row */
    PM_OP_INPUT,   /* f32 values from the host */
    PM_OP_TENSOR,
    PM_OP_GATHER,
    PM_OP_RMS_NORM,
    PM_OP_MATMUL,
    PM_OP_UNARY,
    PM_OP_BINARY,
    PM_OP_ROPE,
    PM_OP_CACHE_WRITE,
    PM_OP_ATTENTION
} pm_op;

typedef enum pm_unary { PM_UNARY_SILU } pm_unary;
typedef enum pm_binary { PM_BINARY_ADD, PM_BINARY_MULTIPLY } pm_binary;
/* Which columns of a head turn together: 2i with 2i + 1, or i with i + head_size / 2. */
typedef enum pm_pairing { PM_PAIR_ADJACENT, PM_PAIR_HALVES } pm_pairing;

typedef struct pm_node {
    pm_op op;
    pm_rows rows;
    uint32_t columns;
    pm_value inputs[PM_MAX_INPUTS]; /* in the order of the building call's arguments */
    uint32_t input_count;
    bool is_output;
    union {
        pm_tensor *tensor;
        float epsilon;
        pm_unary unary;
        pm_binary binary;
        struct {
            uint32_t head_size;
            pm_pairing pairing;
        } rope;
        struct {
            uint32_t head_size;
            float scale;
        } attention;
    };
} pm_node;

/* Zero is empty. Nodes run in order. The first building call that fails is kept in `error` and later calls do nothing,
 * so a model is written without checks; compiling reports it. */
typedef struct pm_graph {
    PM_LIST(pm_node) nodes;
    pumice_error error;
} pm_graph;

void pm_graph_free(pm_graph *graph);

pm_value pm_graph_indices(pm_graph *graph, pm_rows rows);
pm_value pm_graph_input(pm_graph *graph, pm_rows rows, uint32_t columns);
pm_value pm_graph_tensor(pm_graph *graph, pm_tensor *tensor);
/* Makes an op's result readable by the host after each run. */
void pm_graph_output(pm_graph *graph, pm_value value);

/* y[r] = table[indices[r]]. The table is a matrix tensor or computed values. */
pm_value pm_graph_gather(pm_graph *graph, pm_value table, pm_value indices);
/* y[r, c] = x[r, c] / sqrt(mean of x[r]^2 + epsilon) * gain[c]. The gain is a one-row f32 array tensor. */
pm_value pm_graph_rms_norm(pm_graph *graph, pm_value x, pm_value gain, float epsilon);
/* y[r, n] = sum over c of x[r, c] * weights[n, c]. The weights are a matrix tensor. */
pm_value pm_graph_matmul(pm_graph *graph, pm_value x, pm_value weights);
pm_value pm_graph_unary(pm_graph *graph, pm_unary unary, pm_value x);
/* Element by element, on equal shapes. */
pm_value pm_graph_binary(pm_graph *graph, pm_binary binary, pm_value a, pm_value b);
/* Turns pair i of every head: (a, b) becomes (a cos - b sin, a sin + b cos), with cos = turns[r, 2i] and
 * sin = turns[r, 2i + 1]. `turns` is as wide as a head. The host makes it, as devices' sines are poor far from 0. */
pm_value pm_graph_rope(pm_graph *graph, pm_value x, pm_value turns, pm_pairing pairing);
/* cache[slots[r]] = x[r]. The cache is an f16 or f32 array tensor; the result stands for it after the write. A value
 * beyond f16's range is stored as NaN, so that it shows in every result that depends on it. */
pm_value pm_graph_cache_write(pm_graph *graph, pm_value cache, pm_value x, pm_value slots);
/* Causal attention over one sequence: row r of each query head attends to positions 0 to positions[r], which rise with
 * r. Position p is in cache row pages[p / PM_PAGE_ROWS] * PM_PAGE_ROWS + p % PM_PAGE_ROWS; other rows may hold
 * anything. Consecutive query heads share a key head. Scores are multiplied by `scale` before the softmax. */
pm_value pm_graph_attention(pm_graph *graph, pm_value queries, pm_value keys, pm_value values, pm_value positions,
                            pm_value pages, uint32_t head_size, float scale);

/* The tensor that a PM_OP_TENSOR or PM_OP_CACHE_WRITE value stands for, else NULL. */
pm_tensor *pm_graph_tensor_of(const pm_graph *graph, pm_value value);
