/* The inputs of a step, and the layers in their order. */
#include "llm/forward.h"

#include "llm/layer.h"

pm_forward pm_forward_build(pm_graph *graph, const pumice_model *model, pm_tensor *const *caches, uint32_t most_tokens,
                            bool all_logits, pm_value *named) {
    const pm_architecture *architecture = &model->architecture;
    pm_rows rows = {most_tokens, most_tokens > 1 ? PM_EXTENT_TOKENS : 0};
    pm_forward step = {most_tokens, .picks_last_row = most_tokens > 1 && !all_logits};
    step.tokens = pm_graph_indices(graph, rows);
    step.positions = pm_graph_indices(graph, rows);
    step.slots = pm_graph_indices(graph, rows);
    for (uint32_t i = 0; i < architecture->rope_count; i++)
        step.turns[i] = pm_graph_input(graph, rows, architecture->rotary_size);
    step.pages = pm_graph_indices(graph, (pm_rows){caches[0]->rows / PM_PAGE_ROWS});
    if (step.picks_last_row)
        step.last_row = pm_graph_indices(graph, (pm_rows){1});

    pm_decoder decoder = {graph, model, &step, named};
    pm_value x = pm_decoder_embed(&decoder);
    for (uint32_t i = 0; i < architecture->layers; i++) {
        bool picks = step.picks_last_row && i + 1 == architecture->layers;
        x = pm_decoder_layer(&decoder, i, x, caches + (size_t)2 * i, picks ? step.last_row : PM_NO_VALUE);
    }
    step.logits = pm_decoder_score(&decoder, x);
    pm_graph_output(graph, step.logits);
    return step;
}
