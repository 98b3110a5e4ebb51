/* A stage's operands follow it at once, which gives every view of a load the memory as it was at that point. */
#include "ops/lower.h"

#include "ops/moving.h"

typedef struct lowered_operand {
    bool is_read;
    pm_value value;
} lowered_operand;

typedef struct lowering {
    const pumice_graph *graph;
    pm_graph *out;
    lowered_operand *operands;
} lowering;

static bool is_needed(const lowering *l, const pm_stage *stage) {
    for (uint32_t i = stage->first_operand; i != PM_NO_VALUE; i = l->graph->operands.items[i].next)
        if (l->operands[i].is_read)
            return true;
    return stage->node.op == PM_OP_STORE || stage->node.op == PM_OP_CALLBACK;
}

/* PM_NO_VALUE for loads, whose operands read the memory themselves, and for stages with no result. */
static pm_value lower_stage(const lowering *l, const pm_node *node) {
    pm_graph *out = l->out;
    pm_value in[3] = {PM_NO_VALUE, PM_NO_VALUE, PM_NO_VALUE};
    for (uint32_t i = 0; i < node->input_count; i++)
        in[i] = l->operands[node->inputs[i]].value;
    switch (node->op) {
    case PM_OP_TENSOR:
        return pm_graph_tensor(out, node->tensor);
    case PM_OP_VIEW:
        return in[0];
    case PM_OP_CONCATENATE:
        return pm_graph_concatenate(out, in[0], in[1]);
    case PM_OP_GATHER:
        return pm_graph_gather(out, in[0], in[1]);
    case PM_OP_RMS_NORM:
        return pm_graph_rms_norm(out, in[0], in[1], node->epsilon);
    case PM_OP_LAYER_NORM:
        return pm_graph_layer_norm(out, in[0], in[1], in[2], node->epsilon);
    case PM_OP_SOFTMAX:
        return pm_graph_softmax(out, in[0]);
    case PM_OP_MATMUL:
        return pm_graph_tensor_of(out, in[1]) ? pm_graph_matmul(out, in[0], in[1])
                                              : pm_graph_batched_matmul(out, in[0], in[1], node->batches);
    case PM_OP_SCALE:
        return pm_graph_scale(out, in[0], node->factor);
    case PM_OP_UNARY:
        return pm_graph_unary(out, node->unary, in[0]);
    case PM_OP_BINARY:
        return pm_graph_binary(out, node->binary, in[0], in[1]);
    case PM_OP_ROPE:
        return pm_graph_rope(out, in[0], in[1], node->rope.pairing);
    case PM_OP_DENSE_ATTENTION:
        return pm_graph_dense_attention(out, in[0], in[1], in[2], node->attention);
    case PM_OP_STORE:
        pm_graph_store(out, in[0], node->storage, &node->view);
        return PM_NO_VALUE;
    case PM_OP_CALLBACK:
        pm_graph_callback(out, node->callback);
        return PM_NO_VALUE;
    default:
        return PM_NO_VALUE;
    }
}

/* Splits the last dimension so that rows have these columns, if they divide it. */
static pm_view cut_into_rows(pm_view view, uint32_t columns) {
    uint32_t last = view.rank - 1;
    if (columns == PM_ANY_ROWS || view.shape[last] == columns || view.shape[last] % columns != 0 ||
        view.rank == PM_MAX_RANK)
        return view;
    view.shape[view.rank] = columns;
    view.strides[view.rank++] = view.strides[last];
    view.shape[last] /= columns;
    view.strides[last] *= columns;
    return view;
}

static bool is_whole(const pm_view *view, const pm_node *node) {
    return pm_view_is_contiguous(view) && pm_view_count(view) == (uint64_t)node->rows.most * node->columns;
}

static pm_value lower_operand(const lowering *l, const pm_operand *operand, const pm_node *stage, pm_value source) {
    pm_graph *out = l->out;
    uint32_t columns = operand->columns;
    pm_view view = cut_into_rows(operand->view, columns);
    if (stage->op == PM_OP_LOAD_INDICES)
        return pm_graph_load_indices(out, stage->storage, &view);
    if (stage->op == PM_OP_LOAD)
        source = pm_graph_load(out, stage->storage, &view);
    else if (!is_whole(&view, &out->nodes.items[source]))
        source = pm_graph_view(out, source, &view);
    if (out->error.status != PUMICE_OK || columns == PM_ANY_ROWS || out->nodes.items[source].columns == columns)
        return source;
    return pm_graph_view(out, source,
                         &(pm_view){2, 0, {(uint32_t)pm_view_count(&view) / columns, columns}, {columns, 1}});
}

void pm_lower_graph(const pumice_graph *graph, pm_graph *lowered) {
    lowering l = {graph, lowered, PM_NEW(lowered_operand, graph->operands.count)};
    if (!l.operands) {
        (void)pm_fail_memory(&lowered->error);
        return;
    }
    for (size_t s = graph->stages.count; s-- > 0;) {
        const pm_stage *stage = &graph->stages.items[s];
        for (uint32_t i = 0; i < stage->node.input_count && is_needed(&l, stage); i++)
            l.operands[stage->node.inputs[i]].is_read = true;
    }
    for (size_t s = 0; s < graph->stages.count && lowered->error.status == PUMICE_OK; s++) {
        const pm_stage *stage = &graph->stages.items[s];
        if (!is_needed(&l, stage))
            continue;
        pm_node node = graph->has_moved ? pm_moved_node(stage) : stage->node;
        pm_value result = lower_stage(&l, &node);
        for (uint32_t i = stage->first_operand; i != PM_NO_VALUE && lowered->error.status == PUMICE_OK;
             i = graph->operands.items[i].next)
            if (l.operands[i].is_read)
                l.operands[i].value = lower_operand(&l, &graph->operands.items[i], &node, result);
    }
    pm_free(l.operands);
}
