/* Builds the attention ops. */
#include "tensor/builder.h"

#include <math.h>

static pm_value append_attention(pm_graph *graph, pm_node node) {
    const pm_node *queries = pm_node_at(graph, node.inputs[0]);
    const pm_node *keys = pm_node_at(graph, node.inputs[1]);
    const pm_node *values = pm_node_at(graph, node.inputs[2]);
    uint32_t head_size = node.attention.head_size;
    if (head_size == 0 || keys->columns % head_size != 0 || queries->columns % keys->columns != 0)
        return PM_REFUSE(graph, "attention: %u query columns and %u key columns do not divide into heads of %u",
                         queries->columns, keys->columns, head_size);
    uint32_t key_heads = keys->columns / head_size;
    uint64_t columns = (uint64_t)queries->columns / head_size * (values->columns / key_heads);
    if (!pm_same_rows(keys, values) || values->columns % key_heads != 0 || columns > UINT32_MAX)
        return PM_REFUSE(graph, "attention: the keys are %u x %u and the values %u x %u", keys->rows.most,
                         keys->columns, values->rows.most, values->columns);
    return pm_append_node(graph, node, queries->rows, (uint32_t)columns);
}

pm_value pm_graph_attention(pm_graph *graph, pm_value queries, pm_value keys, pm_value values, pm_value positions,
                            pm_value pages, pm_attention attention) {
    attention.batches = 1;
    attention.causal = true;
    pm_node node = {.op = PM_OP_ATTENTION, .attention = attention};
    if (!PM_TAKE_INPUTS(graph, "attention", &node, {queries, PM_ROLE_VALUES}, {keys, PM_ROLE_CACHE},
                        {values, PM_ROLE_CACHE}, {positions, PM_ROLE_INDICES}, {pages, PM_ROLE_INDICES}))
        return 0;
    if (pm_graph_tensor_of(graph, keys)->type != pm_graph_tensor_of(graph, values)->type)
        return PM_REFUSE(graph, "attention: the key and value caches differ in type");
    if (!pm_same_rows(pm_node_at(graph, queries), pm_node_at(graph, positions)))
        return PM_REFUSE(graph, "attention: %u queries have %u positions", pm_node_at(graph, queries)->rows.most,
                         pm_node_at(graph, positions)->rows.most);
    if (attention.separate && !pm_falls_into(pm_node_at(graph, pages), pm_node_at(graph, queries)->rows.most))
        return PM_REFUSE(graph, "attention: %u pages do not fall into tables for %u sequences",
                         pm_node_at(graph, pages)->rows.most, pm_node_at(graph, queries)->rows.most);
    if (!(attention.cap >= 0 && isfinite(attention.cap)))
        return PM_REFUSE(graph, "attention: the cap on scores must be finite and not negative");
    return append_attention(graph, node);
}

pm_value pm_graph_padded_attention(pm_graph *graph, pm_value queries, pm_value keys, pm_value values, pm_value lengths,
                                   pm_attention attention) {
    pm_node node = {.op = PM_OP_DENSE_ATTENTION, .attention = attention};
    if (!PM_TAKE_INPUTS(graph, "attention", &node, {queries, PM_ROLE_VALUES}, {keys, PM_ROLE_VALUES},
                        {values, PM_ROLE_VALUES}, {lengths, PM_ROLE_INDICES | PM_ROLE_OPTIONAL}))
        return 0;
    if (attention.window > 0 || attention.cap != 0 || attention.separate)
        return PM_REFUSE(graph, "attention: a window, a cap and separate rows need a paged cache");
    uint32_t query_rows = pm_node_at(graph, queries)->rows.most;
    uint32_t key_rows = pm_node_at(graph, keys)->rows.most;
    if (!pm_falls_into(pm_node_at(graph, queries), attention.batches) ||
        !pm_falls_into(pm_node_at(graph, keys), attention.batches))
        return PM_REFUSE(graph, "attention: %u queries and %u keys do not fall into %u batches", query_rows, key_rows,
                         attention.batches);
    if (lengths != PM_NO_VALUE && (attention.causal || !pm_has_shape(pm_node_at(graph, lengths), attention.batches, 1)))
        return PM_REFUSE(graph, "attention: lengths are one for each of the %u batches, and never causal",
                         attention.batches);
    if (attention.causal && query_rows > key_rows)
        return PM_REFUSE(graph, "attention: %u causal queries need as many keys, not %u",
                         query_rows / attention.batches, key_rows / attention.batches);
    return append_attention(graph, node);
}

pm_value pm_graph_dense_attention(pm_graph *graph, pm_value queries, pm_value keys, pm_value values,
                                  pm_attention attention) {
    return pm_graph_padded_attention(graph, queries, keys, values, PM_NO_VALUE, attention);
}
