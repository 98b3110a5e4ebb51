/* A mixture of experts, as ops of a graph. */
#pragma once

#include "tensor/graph.h"

typedef struct pm_experts {
    pm_tensor *gate, *up, *down; /* stacks, with a matrix for each expert */
    uint32_t chosen;             /* experts for each token */
    bool normalised;             /* their shares add up to 1, instead of those of all experts */
    pm_unary activation;
} pm_experts;

/* y[r] = residual[r] + the sum over the experts e with the highest scores[r], the first of equals, of
 * softmax(scores[r])[e] * down[e] (activation(gate[e] x[r]) * up[e] x[r]). */
pm_value pm_graph_experts(pm_graph *graph, pm_value x, pm_value scores, pm_value residual, const pm_experts *experts);

/* Rows of the values between the products, for graphs of that many tokens. */
uint64_t pm_experts_rows(uint32_t most_tokens, uint32_t experts, uint32_t chosen);
