/* The decoder's arithmetic. Ops that a back end fuses stand next to each other, so each is a statement of its own. */
#include "llm/forward.h"

#include "llm/names.h"

typedef struct builder {
    pm_graph *graph;
    const pm_architecture *architecture;
    const pm_forward *inputs;
    pm_value *named; /* of the layer at hand */
} builder;

static pm_value name(const builder *build, pm_layer_value which, pm_value value) {
    return build->named[which] = value;
}

static pm_value normalize(const builder *build, pm_value x, pm_tensor *gain) {
    return pm_graph_rms_norm(build->graph, x, pm_graph_tensor(build->graph, gain), build->architecture->norm_epsilon);
}

static pm_value project(const builder *build, pm_value x, pm_tensor *weights) {
    return pm_graph_matmul(build->graph, x, pm_graph_tensor(build->graph, weights));
}

static pm_value rotate(const builder *build, pm_value x) {
    return pm_graph_rope(build->graph, x, build->inputs->turns, build->architecture->pairing);
}

static pm_value remember(const builder *build, pm_tensor *cache, pm_value x) {
    return pm_graph_cache_write(build->graph, pm_graph_tensor(build->graph, cache), x, build->inputs->slots);
}

static pm_value attend(const builder *build, pm_value x, pm_tensor *const *layer, pm_tensor *const *caches) {
    pm_value normalized = name(build, PM_NAMED_ATTENTION_NORM, normalize(build, x, layer[PM_ATTENTION_NORM]));
    pm_value queries = name(build, PM_NAMED_QUERY_PROJECTION, project(build, normalized, layer[PM_QUERY]));
    queries = name(build, PM_NAMED_QUERIES, rotate(build, queries));
    pm_value keys = name(build, PM_NAMED_KEY_PROJECTION, project(build, normalized, layer[PM_KEY]));
    keys = remember(build, caches[0], name(build, PM_NAMED_KEYS, rotate(build, keys)));
    pm_value values = name(build, PM_NAMED_VALUES, project(build, normalized, layer[PM_VALUE]));
    values = remember(build, caches[1], values);
    return pm_graph_attention(build->graph, queries, keys, values, build->inputs->positions, build->inputs->pages,
                              (pm_attention){build->architecture->head_size, build->architecture->attention_scale});
}

static pm_value feed_forward(const builder *build, pm_value x, pm_tensor *const *layer) {
    pm_value normalized = name(build, PM_NAMED_FEED_FORWARD_NORM, normalize(build, x, layer[PM_FEED_FORWARD_NORM]));
    pm_value gate = name(build, PM_NAMED_GATE_PROJECTION, project(build, normalized, layer[PM_GATE]));
    gate = name(build, PM_NAMED_GATE, pm_graph_unary(build->graph, PM_UNARY_SILU, gate));
    pm_value up = name(build, PM_NAMED_UP, project(build, normalized, layer[PM_UP]));
    pm_value gated = name(build, PM_NAMED_GATED, pm_graph_binary(build->graph, PM_BINARY_MULTIPLY, gate, up));
    return name(build, PM_NAMED_DOWN, project(build, gated, layer[PM_DOWN]));
}

pm_forward pm_forward_build(pm_graph *graph, const pumice_model *model, pm_tensor *const *caches, uint32_t most_tokens,
                            bool all_logits, pm_value *named) {
    const pm_architecture *architecture = &model->architecture;
    pm_rows rows = {most_tokens, most_tokens > 1 ? PM_EXTENT_TOKENS : 0};
    pm_forward step = {most_tokens, .picks_last_row = most_tokens > 1 && !all_logits};
    step.tokens = pm_graph_indices(graph, rows);
    step.positions = pm_graph_indices(graph, rows);
    step.slots = pm_graph_indices(graph, rows);
    step.turns = pm_graph_input(graph, rows, architecture->head_size);
    step.pages = pm_graph_indices(graph, (pm_rows){caches[0]->rows / PM_PAGE_ROWS});
    if (step.picks_last_row)
        step.last_row = pm_graph_indices(graph, (pm_rows){1});

    builder build = {graph, architecture, &step, named + 1};
    pm_value x = named[0] = pm_graph_gather(graph, pm_graph_tensor(graph, model->weights.embedding), step.tokens);
    for (uint32_t i = 0; i < architecture->layers; i++, build.named += PM_LAYER_VALUES) {
        pm_tensor *const *layer = pm_weights_of_layer(&model->weights, i);
        pm_value attended = name(&build, PM_NAMED_ATTENTION, attend(&build, x, layer, caches + (size_t)2 * i));
        if (step.picks_last_row && i + 1 == architecture->layers) {
            attended = pm_graph_gather(graph, attended, step.last_row);
            x = pm_graph_gather(graph, x, step.last_row);
        }
        attended = name(&build, PM_NAMED_ATTENTION_OUTPUT, project(&build, attended, layer[PM_ATTENTION_OUTPUT]));
        x = name(&build, PM_NAMED_ATTENTION_SUM, pm_graph_binary(graph, PM_BINARY_ADD, attended, x));
        x = name(&build, PM_NAMED_OUTPUT, pm_graph_binary(graph, PM_BINARY_ADD, feed_forward(&build, x, layer), x));
    }
    x = build.named[0] = normalize(&build, x, model->weights.output_norm);
    step.logits = build.named[1] = project(&build, x, model->weights.output);
    pm_graph_output(graph, step.logits);
    return step;
}
