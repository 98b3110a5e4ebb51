/* Fusion: groups a graph's ops into steps, each of which a back end runs as one kernel. */
#pragma once

#include "tensor/graph.h"

#define PM_NO_VALUE UINT32_MAX

typedef enum pm_step_kind {
    PM_STEP_ALONE,    /* a gather, a norm or attention */
    PM_STEP_PRODUCT,  /* a matmul with what rides on it */
    PM_STEP_POINTWISE /* an epilogue with no matmul before it */
} pm_step_kind;

/* The patterns are these, and any part in brackets may be absent (PM_NO_VALUE):
 *
 *     [norm] matmul [activation] [factor] [residual] [cache_write]
 *     [norm] matmul rope [cache_write] */
typedef struct pm_step {
    pm_step_kind kind;
    pm_value node;  /* the first op, a norm aside */
    pm_value input; /* what the step reads; under a norm, the norm's input */
    pm_value norm, activation, rope, cache_write;
    pm_value factor;   /* multiplies the result. In a product it is a second matmul of the same input, run here too */
    pm_value residual; /* is added to the result */
    pm_value result;   /* the last op */
} pm_step;

typedef PM_LIST(pm_step) pm_steps;

/* Whether the back end can run a step of more than one op. */
typedef bool (*pm_step_filter)(const pm_graph *graph, const pm_step *step);

/* Appends the steps in the order to run them. With a NULL filter each op is a step of its own. */
pumice_status pm_fuse(const pm_graph *graph, pm_step_filter accepts, pm_steps *steps, pumice_error *err);
