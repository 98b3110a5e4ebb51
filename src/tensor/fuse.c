/* Each step grows forwards from its first op, for as long as its result has one reader that fits a pattern. It runs
 * where its last op stood, by when all that it reads is ready. */
#include "tensor/fuse.h"

typedef struct usage {
    uint32_t readers, matmul_readers;
    pm_value last_reader;
    bool absorbed; /* by a step that starts at another op */
    bool ends_step;
    pm_step step;
} usage;

typedef struct fuser {
    const pm_graph *graph;
    const pm_node *nodes;
    usage *uses;
    pm_step_filter accepts;
} fuser;

static void count_readers(const fuser *f) {
    for (pm_value value = 0; value < f->graph->nodes.count; value++) {
        const pm_node *node = &f->nodes[value];
        f->uses[value].readers += node->is_output;
        for (uint32_t i = 0; i < node->input_count; i++) {
            usage *use = &f->uses[node->inputs[i]];
            use->readers++;
            use->matmul_readers += node->op == PM_OP_MATMUL;
            use->last_reader = value;
        }
    }
}

static bool has_one_reader(const fuser *f, pm_value value) {
    return f->uses[value].readers == 1 && !f->nodes[value].is_output;
}

static bool is_twin(const fuser *f, pm_value matmul, pm_value other) {
    const pm_node *first = &f->nodes[matmul];
    const pm_node *second = &f->nodes[other];
    return second->op == PM_OP_MATMUL && has_one_reader(f, other) && second->inputs[0] == first->inputs[0] &&
           pm_graph_tensor_of(f->graph, second->inputs[1])->type ==
               pm_graph_tensor_of(f->graph, first->inputs[1])->type;
}

/* Adds an op that reads the step's result, if a pattern has room for it. */
static bool extend(const fuser *f, pm_step *step, pm_value next) {
    const pm_node *node = &f->nodes[next];
    bool past_residual = step->residual != PM_NO_VALUE || step->rope != PM_NO_VALUE;
    bool past_factor = past_residual || step->factor != PM_NO_VALUE;
    bool is_bare = !past_factor && step->activation == PM_NO_VALUE;
    pm_value other = node->inputs[node->inputs[0] == step->result];
    bool fits = false;
    if (node->op == PM_OP_UNARY) {
        fits = is_bare;
        step->activation = next;
    } else if (node->op == PM_OP_BINARY && node->binary == PM_BINARY_MULTIPLY) {
        fits = !past_factor && (step->kind == PM_STEP_POINTWISE || is_twin(f, step->node, other));
        step->factor = other;
    } else if (node->op == PM_OP_BINARY) {
        fits = !past_residual;
        step->residual = other;
    } else if (node->op == PM_OP_ROPE) {
        fits = is_bare && node->inputs[0] == step->result;
        step->rope = next;
    } else if (node->op == PM_OP_CACHE_WRITE) {
        fits = true;
        step->cache_write = next;
    }
    step->result = next;
    return fits;
}

static void grow(const fuser *f, pm_step *step) {
    while (f->accepts && step->cache_write == PM_NO_VALUE && has_one_reader(f, step->result)) {
        pm_value next = f->uses[step->result].last_reader;
        pm_step longer = *step;
        if (f->uses[next].absorbed || !extend(f, &longer, next) || !f->accepts(f->graph, &longer))
            break;
        *step = longer;
        f->uses[next].absorbed = true;
    }
    if (step->kind == PM_STEP_PRODUCT && step->factor != PM_NO_VALUE)
        f->uses[step->factor].absorbed = true;
}

static pm_step step_from(const fuser *f, pm_value value) {
    const pm_node *node = &f->nodes[value];
    pm_value input = node->inputs[node->op == PM_OP_CACHE_WRITE];
    pm_step step = {PM_STEP_ALONE, value,       input,       PM_NO_VALUE, PM_NO_VALUE,
                    PM_NO_VALUE,   PM_NO_VALUE, PM_NO_VALUE, PM_NO_VALUE, value};
    if (node->op == PM_OP_GATHER || node->op == PM_OP_RMS_NORM || node->op == PM_OP_ATTENTION)
        return step;
    if (node->op == PM_OP_MATMUL) {
        step.kind = PM_STEP_PRODUCT;
        if (f->nodes[input].op == PM_OP_RMS_NORM && f->uses[input].absorbed) {
            step.norm = input;
            step.input = f->nodes[input].inputs[0];
        }
    } else {
        step.kind = PM_STEP_POINTWISE;
        step.result = input;
        extend(f, &step, value);
    }
    grow(f, &step);
    return step;
}

pumice_status pm_fuse(const pm_graph *graph, pm_step_filter accepts, pm_steps *steps, pumice_error *err) {
    fuser f = {graph, graph->nodes.items, PM_NEW(usage, graph->nodes.count), accepts};
    if (!f.uses)
        return pm_fail_memory(err);
    count_readers(&f);
    for (pm_value value = 0; value < graph->nodes.count; value++) {
        usage *use = &f.uses[value];
        if (accepts && f.nodes[value].op == PM_OP_RMS_NORM && use->readers == use->matmul_readers)
            use->absorbed = true;
        if (use->absorbed || f.nodes[value].input_count == 0)
            continue;
        pm_step step = step_from(&f, value);
        f.uses[step.result].ends_step = true;
        f.uses[step.result].step = step;
    }
    bool stored = true;
    for (pm_value value = 0; value < graph->nodes.count && stored; value++)
        if (f.uses[value].ends_step && !f.uses[f.uses[value].step.node].absorbed)
            stored = PM_PUSH(steps, f.uses[value].step);
    pm_free(f.uses);
    return stored ? PUMICE_OK : pm_fail_memory(err);
}
