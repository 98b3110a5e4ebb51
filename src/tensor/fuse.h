/* Fusion: groups a graph's ops into steps, each of which a back end runs as one kernel. */
#pragma once

#include "tensor/graph.h"

typedef enum pm_step_kind {
    PM_STEP_ALONE,    /* an op that fuses with nothing */
    PM_STEP_PRODUCT,  /* a matmul with what rides on it */
    PM_STEP_NORM,     /* a norm or a softmax that no product takes along */
    PM_STEP_POINTWISE /* an epilogue with no matmul before it */
} pm_step_kind;

/* The patterns are these, and any part in brackets may be absent (PM_NO_VALUE):
 *
 *     [norm] [gather] matmul [scale] [bias] [activation] [residual] [cache_write]
 *     [norm] [gather] matmul [scale] [activation] partner [residual] [cache_write]
 *     [norm] [gather] matmul [bias] rope [cache_write]
 *     norm [activation] [residual]
 *
 * A pointwise step is a product's pattern from the scale on, without the bias. A head norm may start it. */
typedef struct pm_step {
    pm_step_kind kind;
    pm_value node;   /* the first op, a product's norm and gather aside */
    pm_value input;  /* what the step reads; under a norm or a gather, the first one's input */
    pm_value result; /* the last op */
    pm_value norm, gather, scale, activation, rope, cache_write;
    pm_value bias;     /* one row that is added to every row */
    pm_value residual; /* of the result's shape, and added to it */
    /* The second operand of `combine`. In a product it is a factor, and a matmul of the same input that runs here too.
     */
    pm_value partner;
    pm_binary combine;
    bool has_one_reader; /* one op reads the result, which is no output */
} pm_step;

/* A step with none of the parts in brackets. */
pm_step pm_bare_step(pm_step_kind kind, pm_value node, pm_value input);

/* To a value of its own, not to a cache. */
static inline bool pm_stores_through_epilogue(const pm_step *step) {
    return (step->kind == PM_STEP_PRODUCT || step->kind == PM_STEP_POINTWISE) && step->cache_write == PM_NO_VALUE;
}

typedef PM_LIST(pm_step) pm_steps;

/* Whether the back end can run a step of more than one op. */
typedef bool (*pm_step_filter)(const pm_graph *graph, const pm_step *step);

/* Appends the steps in the order to run them. With a NULL filter each op is a step of its own. */
pumice_status pm_fuse(const pm_graph *graph, pm_step_filter accepts, pm_steps *steps, pumice_error *err);
