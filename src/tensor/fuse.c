/* Each step grows forwards from its first op, for as long as its result has one reader that fits a pattern. It runs
 * where its last op stood, by when all that it reads is ready. */
#include "tensor/fuse.h"

typedef struct usage {
    uint32_t readers, matmul_readers, routed_readers;
    pm_value last_reader;
    bool absorbed;          /* by a step that starts at another op */
    bool precedes_products; /* a norm or a gather that each of its products takes along */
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
            use->matmul_readers += node->op == PM_OP_MATMUL && i == 0;
            use->routed_readers += pm_is_routed(node);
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
    if (second->op != PM_OP_MATMUL || !has_one_reader(f, other) || second->inputs[0] != first->inputs[0])
        return false;
    const pm_tensor *a = pm_graph_tensor_of(f->graph, first->inputs[1]);
    const pm_tensor *b = pm_graph_tensor_of(f->graph, second->inputs[1]);
    bool same_routes = pm_is_routed(first) == pm_is_routed(second) && first->inputs[2] == second->inputs[2];
    return same_routes && a && b && a->layout == PM_LAYOUT_MATRIX && b->layout == PM_LAYOUT_MATRIX &&
           a->type == b->type;
}

/* The parts of a pattern, in their order. */
typedef enum stage { BARE, SCALED, BIASED, ACTIVATED, COMBINED, SUMMED } stage;

static stage stage_of(const pm_step *step) {
    if (step->residual != PM_NO_VALUE || step->rope != PM_NO_VALUE)
        return SUMMED;
    if (step->partner != PM_NO_VALUE)
        return COMBINED;
    if (step->activation != PM_NO_VALUE)
        return ACTIVATED;
    if (step->bias != PM_NO_VALUE)
        return BIASED;
    return step->scale != PM_NO_VALUE ? SCALED : BARE;
}

static bool extend_by_binary(const fuser *f, pm_step *step, const pm_node *node) {
    bool comes_first = node->inputs[0] == step->result;
    pm_value other = node->inputs[comes_first];
    bool is_whole = pm_same_shape(&f->nodes[node->inputs[0]], &f->nodes[node->inputs[1]]);
    stage reached = stage_of(step);
    if (!comes_first && (!is_whole || node->binary == PM_BINARY_DIVIDE))
        return false;
    if (node->binary == PM_BINARY_ADD && step->kind == PM_STEP_PRODUCT && !is_whole) {
        step->bias = other;
        return reached < BIASED && f->nodes[other].rows.most == 1 && f->nodes[other].columns == node->columns;
    }
    /* A later operand's own step can take the sum along, where the norm would have to wait for it. */
    if (step->kind == PM_STEP_NORM && other > step->node && pm_node_runs(&f->nodes[other]))
        return false;
    if (node->binary == PM_BINARY_ADD && is_whole) {
        step->residual = other;
        return reached < SUMMED;
    }
    step->partner = other;
    step->combine = node->binary;
    return reached < COMBINED && step->kind != PM_STEP_NORM &&
           (step->kind == PM_STEP_POINTWISE || (node->binary == PM_BINARY_MULTIPLY && is_whole &&
                                                step->bias == PM_NO_VALUE && is_twin(f, step->node, other)));
}

/* In a product of one row a bias has the result's shape, so it passes for a residual until another op follows it. */
static void take_residual_as_bias(const fuser *f, pm_step *step) {
    pm_step earlier = *step;
    earlier.residual = PM_NO_VALUE;
    if (step->kind == PM_STEP_PRODUCT && step->residual != PM_NO_VALUE && f->nodes[step->node].rows.most == 1 &&
        stage_of(&earlier) < BIASED) {
        step->bias = step->residual;
        step->residual = PM_NO_VALUE;
    }
}

/* Adds an op that reads the step's result. False if no pattern has room for it, and the step is then spoilt. */
static bool extend(const fuser *f, pm_step *step, pm_value next) {
    const pm_node *node = &f->nodes[next];
    if (step->kind == PM_STEP_NORM && node->op != PM_OP_BINARY && node->op != PM_OP_UNARY)
        return false;
    if (node->op == PM_OP_UNARY || node->op == PM_OP_BINARY || node->op == PM_OP_ROPE)
        take_residual_as_bias(f, step);
    stage reached = stage_of(step);
    bool fits = false;
    if (node->op == PM_OP_SCALE) {
        fits = reached < SCALED;
        step->scale = next;
    } else if (node->op == PM_OP_UNARY) {
        fits = reached < ACTIVATED;
        step->activation = next;
    } else if (node->op == PM_OP_BINARY) {
        fits = extend_by_binary(f, step, node);
    } else if (node->op == PM_OP_ROPE) {
        fits = reached <= BIASED && step->scale == PM_NO_VALUE && node->inputs[0] == step->result;
        step->rope = next;
    } else if (node->op == PM_OP_CACHE_WRITE) {
        fits = step->rope == PM_NO_VALUE || f->nodes[step->rope].input_count == 2; /* a kernel has one set of indices */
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
    if (step->kind == PM_STEP_PRODUCT && step->partner != PM_NO_VALUE)
        f->uses[step->partner].absorbed = true;
}

pm_step pm_bare_step(pm_step_kind kind, pm_value node, pm_value input) {
    pm_step step = {kind, node, input, node};
    step.norm = step.gather = step.scale = step.activation = step.rope = step.cache_write = PM_NO_VALUE;
    step.bias = step.residual = step.partner = PM_NO_VALUE;
    return step;
}

static bool is_pointwise(pm_op op) {
    return op == PM_OP_SCALE || op == PM_OP_UNARY || op == PM_OP_BINARY || op == PM_OP_ROPE || op == PM_OP_CACHE_WRITE;
}

static pm_step step_from(const fuser *f, pm_value value) {
    const pm_node *node = &f->nodes[value];
    pm_value input = node->input_count > 0 ? node->inputs[node->op == PM_OP_CACHE_WRITE] : PM_NO_VALUE;
    pm_step step = pm_bare_step(PM_STEP_ALONE, value, input);
    if (node->op == PM_OP_RMS_NORM || node->op == PM_OP_LAYER_NORM || node->op == PM_OP_SOFTMAX) {
        step.kind = PM_STEP_NORM;
        step.norm = value;
    } else if (node->op == PM_OP_HEAD_NORM) {
        step.kind = PM_STEP_POINTWISE;
        step.norm = value;
    } else if (node->op == PM_OP_MATMUL) {
        step.kind = PM_STEP_PRODUCT;
        while (f->uses[step.input].precedes_products) {
            *(f->nodes[step.input].op == PM_OP_GATHER ? &step.gather : &step.norm) = step.input;
            step.input = f->nodes[step.input].inputs[0];
        }
    } else if (is_pointwise(node->op)) {
        step.kind = PM_STEP_POINTWISE;
        step.result = input;
        extend(f, &step, value);
    } else {
        return step;
    }
    grow(f, &step);
    return step;
}

static bool precedes_products(const fuser *f, pm_value value) {
    const pm_node *node = &f->nodes[value];
    const usage *use = &f->uses[value];
    bool only_products = use->readers == use->matmul_readers;
    if (node->op == PM_OP_GATHER) {
        const pm_tensor *table = pm_graph_tensor_of(f->graph, node->inputs[0]);
        return only_products && use->routed_readers == 0 && (!table || table->layout == PM_LAYOUT_ARRAY);
    }
    if (node->op != PM_OP_RMS_NORM && node->op != PM_OP_LAYER_NORM)
        return false;
    return only_products || (has_one_reader(f, value) && f->nodes[use->last_reader].op == PM_OP_GATHER &&
                             f->uses[use->last_reader].precedes_products);
}

pumice_status pm_fuse(const pm_graph *graph, pm_step_filter accepts, pm_steps *steps, pumice_error *err) {
    fuser f = {graph, graph->nodes.items, PM_NEW(usage, graph->nodes.count), accepts};
    if (!f.uses)
        return pm_fail_memory(err);
    count_readers(&f);
    for (pm_value value = (pm_value)graph->nodes.count; accepts && value-- > 0;)
        f.uses[value].absorbed = f.uses[value].precedes_products = precedes_products(&f, value);
    for (pm_value value = 0; value < graph->nodes.count; value++) {
        if (f.uses[value].absorbed || !pm_node_runs(&f.nodes[value]))
            continue;
        pm_step step = step_from(&f, value);
        step.has_one_reader = has_one_reader(&f, step.result);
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
