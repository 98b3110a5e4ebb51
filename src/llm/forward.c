/* The inputs of a step, and the layers in their order. */
#include "llm/forward.h"

#include "llm/layer.h"

static pm_rows rows_up_to(uint32_t most, uint32_t extent) {
    return (pm_rows){most, most > 1 ? extent : 0};
}

pm_forward pm_forward_build(pm_graph *graph, const pumice_model *model, pm_tensor *const *caches, pm_step_shape shape,
                            pm_value *named) {
    const pm_architecture *architecture = &model->architecture;
    pm_rows rows = rows_up_to(shape.most_tokens, PM_EXTENT_TOKENS);
    pm_forward step = {shape, .picked = PM_NO_VALUE};
    step.tokens = pm_graph_indices(graph, rows);
    step.positions = pm_graph_indices(graph, rows);
    step.slots = pm_graph_indices(graph, rows);
    for (uint32_t i = 0; i < architecture->rope_count; i++)
        step.turns[i] = pm_graph_input(graph, rows, architecture->rotary_size);
    step.pages = pm_graph_indices(graph, (pm_rows){shape.table_pages * (shape.is_joint ? shape.most_tokens : 1)});
    if (shape.most_logits < shape.most_tokens)
        step.picked = pm_graph_indices(graph, rows_up_to(shape.most_logits, PM_EXTENT_PICKED));

    pm_layers layers = {graph, model, &step};
    layers.named = named;
    pm_value x = pm_layers_embed(&layers);
    for (uint32_t i = 0; i < architecture->layers; i++) {
        bool is_last = i + 1 == architecture->layers;
        x = pm_layers_apply(&layers, i, x, caches + (size_t)2 * i, is_last ? step.picked : PM_NO_VALUE);
    }
    step.logits = pm_layers_score(&layers, x);
    pm_graph_output(graph, step.logits);
    return step;
}
