#include "backend/cut.h"

typedef struct cut_value {
    pm_side side;
    pm_value last_use;
    pm_value own;
    size_t known_to; /* how many pieces there were when `own` was set */
} cut_value;

typedef struct cutter {
    pm_cut *cut;
    const pm_graph *whole;
    cut_value *values;
} cutter;

static const pm_sided_tensor *tensor_of(const cutter *c, pm_value value) {
    return (const pm_sided_tensor *)pm_graph_tensor_of(c->whole, value);
}

/* Leaves `side` as it is for an op that has no tensors. */
static pumice_status find_side(const cutter *c, const pm_node *node, pm_side *side, pumice_error *err) {
    if (node->storage.count > 0 || node->op == PM_OP_CALLBACK)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "a graph that uses outside memory cannot be split with the CPU");
    bool found = false;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const pm_sided_tensor *tensor = tensor_of(c, node->inputs[i]);
        if (!tensor)
            continue;
        if (found && tensor->side != *side)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "an op has tensors on both the GPU and the CPU");
        *side = tensor->side;
        found = true;
    }
    return PUMICE_OK;
}

static pumice_status survey(const cutter *c, pumice_error *err) {
    pm_side side = PM_SIDE_GPU;
    for (pm_value value = 0; value < c->whole->nodes.count; value++) {
        const pm_node *node = &c->whole->nodes.items[value];
        PM_TRY(find_side(c, node, &side, err));
        c->values[value].side = side;
        for (uint32_t i = 0; i < node->input_count; i++)
            c->values[node->inputs[i]].last_use = value;
        /* Back ends read a routing table's shape from its op, so that goes with the experts. */
        if (pm_is_routed(node))
            c->values[node->inputs[2]].side = side;
    }
    return PUMICE_OK;
}

static pm_piece *last_piece(const cutter *c) {
    return &c->cut->pieces.items[c->cut->pieces.count - 1];
}

/* Has `node` stand for a value in the last piece. */
static pumice_status append(const cutter *c, pm_value value, pm_node node, pumice_error *err) {
    pm_piece *piece = last_piece(c);
    pm_graph *graph = &c->cut->graphs[piece->side].items[piece->graph];
    pm_crossing crossing = {value, (pm_value)graph->nodes.count, node.is_output};
    c->values[value].own = crossing.own;
    c->values[value].known_to = c->cut->pieces.count;
    bool crosses = node.is_output || node.op == PM_OP_INPUT || node.op == PM_OP_INDICES;
    if (!PM_PUSH(&graph->nodes, node) || (crosses && !PM_PUSH(&piece->crossings, crossing)))
        return pm_fail_memory(err);
    return PUMICE_OK;
}

/* Brings in what an op reads and the piece, which starts at `first`, does not compute. */
static pumice_status bring_inputs(const cutter *c, const pm_node *reader, pm_value first, pumice_error *err) {
    for (uint32_t i = 0; i < reader->input_count; i++) {
        pm_value value = reader->inputs[i];
        const pm_node *node = &c->whole->nodes.items[value];
        if (c->values[value].known_to == c->cut->pieces.count || (value >= first && pm_node_runs(node)))
            continue;
        pm_node source = {node->op == PM_OP_INDICES ? PM_OP_INDICES : PM_OP_INPUT, node->rows, node->columns};
        if (tensor_of(c, value)) {
            source.op = PM_OP_TENSOR;
            source.tensor = tensor_of(c, value)->own;
        }
        PM_TRY(append(c, value, source, err));
    }
    return PUMICE_OK;
}

static pumice_status add_piece(const cutter *c, pm_value first, pm_value end, pumice_error *err) {
    pm_side side = c->values[first].side;
    if (!PM_PUSH(&c->cut->pieces, (pm_piece){side, c->cut->graphs[side].count}) ||
        !PM_PUSH(&c->cut->graphs[side], (pm_graph){0}))
        return pm_fail_memory(err);
    for (pm_value value = first; value < end; value++)
        PM_TRY(bring_inputs(c, &c->whole->nodes.items[value], first, err));
    for (pm_value value = first; value < end; value++) {
        pm_node node = c->whole->nodes.items[value];
        if (!pm_node_runs(&node))
            continue;
        for (uint32_t i = 0; i < node.input_count; i++)
            node.inputs[i] = c->values[node.inputs[i]].own;
        node.is_output |= c->values[value].last_use >= end && !tensor_of(c, value);
        PM_TRY(append(c, value, node, err));
    }
    return PUMICE_OK;
}

static pumice_status add_pieces(const cutter *c, pumice_error *err) {
    PM_TRY(survey(c, err));
    const pm_node *nodes = c->whole->nodes.items;
    for (pm_value first = 0, end = 0; first < c->whole->nodes.count; first = end) {
        end = first + 1;
        if (!pm_node_runs(&nodes[first]))
            continue;
        while (end < c->whole->nodes.count &&
               (!pm_node_runs(&nodes[end]) || c->values[end].side == c->values[first].side))
            end++;
        PM_TRY(add_piece(c, first, end, err));
    }
    return PUMICE_OK;
}

pumice_status pm_cut_graph(pm_cut *cut, const pm_graph *graph, pumice_error *err) {
    if (graph->error.status != PUMICE_OK)
        return pm_fail(err, graph->error.status, "%s", graph->error.message);
    cutter c = {cut, graph, PM_NEW(cut_value, graph->nodes.count)};
    pumice_status status = c.values ? add_pieces(&c, err) : pm_fail_memory(err);
    pm_free(c.values);
    return status;
}

void pm_cut_free(pm_cut *cut) {
    for (pm_side side = 0; side < PM_SIDES; side++) {
        for (size_t i = 0; i < cut->graphs[side].count; i++)
            pm_graph_free(&cut->graphs[side].items[i]);
        pm_free(cut->graphs[side].items);
    }
    for (size_t i = 0; i < cut->pieces.count; i++)
        pm_free(cut->pieces.items[i].crossings.items);
    pm_free(cut->pieces.items);
}
