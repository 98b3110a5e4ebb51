/* Ops that a back end fuses stand next to each other, so each is a statement of its own. A part that the model lacks
 * passes its input on. */
#include "llm/layer.h"

#include "llm/names.h"
#include "tensor/experts.h"

typedef struct layer {
    pm_graph *graph;
    const pm_architecture *architecture;
    const pm_layers *layers;
    uint32_t index;
} layer;

static layer layer_at(const pm_layers *layers, uint32_t index) {
    return (layer){layers->graph, &layers->model->architecture, layers, index};
}

static pm_value name(const layer *at, pm_layer_value which, pm_value value) {
    uint32_t first = 1 + at->index * pm_named_offset(at->architecture, PM_LAYER_VALUES);
    return at->layers->named[first + pm_named_offset(at->architecture, which)] = value;
}

static bool has(const layer *at, pm_part part) {
    return pm_parts_have(at->architecture->parts, part);
}

static pm_part_weights weights_of(const layer *at, pm_part part) {
    return pm_weights_of(&at->layers->model->weights, at->index, part);
}

static pm_value add(const layer *at, pm_value a, pm_value b) {
    return pm_graph_binary(at->graph, PM_BINARY_ADD, a, b);
}

static pm_value pick(const layer *at, pm_value x, pm_value picked) {
    return picked == PM_NO_VALUE ? x : pm_graph_gather(at->graph, x, picked);
}

static pm_value normalize(const layer *at, pm_value x, pm_part part) {
    if (!has(at, part))
        return x;
    pm_part_weights norm = weights_of(at, part);
    pm_value gain = pm_graph_tensor(at->graph, norm.weight);
    float epsilon = at->architecture->norm_epsilon;
    if (part == PM_QUERY_NORM || part == PM_KEY_NORM)
        return pm_graph_head_norm(at->graph, x, gain, epsilon);
    if (at->architecture->centres)
        return pm_graph_layer_norm(at->graph, x, gain, pm_graph_tensor(at->graph, norm.bias), epsilon);
    return pm_graph_rms_norm(at->graph, x, gain, epsilon);
}

static pm_value project(const layer *at, pm_value x, pm_part part) {
    pm_part_weights projection = weights_of(at, part);
    x = pm_graph_matmul(at->graph, x, pm_graph_tensor(at->graph, projection.weight));
    return projection.bias ? add(at, x, pm_graph_tensor(at->graph, projection.bias)) : x;
}

static pm_value rotate(const layer *at, pm_value x) {
    const pm_architecture *model = at->architecture;
    bool is_local = model->rope_count > 1 && pm_layer_window(model, at->index) > 0;
    return pm_graph_partial_rope(at->graph, x, at->layers->inputs->turns[is_local], model->head_size, model->pairing);
}

static pm_value remember(const layer *at, pm_tensor *cache, pm_value x) {
    return pm_graph_cache_write(at->graph, pm_graph_tensor(at->graph, cache), x, at->layers->inputs->slots);
}

/* The queries, and the caches with the step's keys and values. */
typedef struct attention_inputs {
    pm_value queries, keys, values;
} attention_inputs;

/* The three products come first, so that a GPU runs them side by side also where a head norm follows. */
static attention_inputs prepare_attention(const layer *at, pm_value normalized, pm_tensor *const *caches) {
    pm_value queries = name(at, PM_NAMED_QUERY_PROJECTION, project(at, normalized, PM_QUERY));
    pm_value keys = name(at, PM_NAMED_KEY_PROJECTION, project(at, normalized, PM_KEY));
    pm_value values = name(at, PM_NAMED_VALUES, project(at, normalized, PM_VALUE));
    values = remember(at, caches[1], values);
    queries = name(at, PM_NAMED_QUERIES, rotate(at, normalize(at, queries, PM_QUERY_NORM)));
    keys = name(at, PM_NAMED_KEYS, rotate(at, normalize(at, keys, PM_KEY_NORM)));
    return (attention_inputs){queries, remember(at, caches[0], keys), values};
}

static pm_value attend(const layer *at, attention_inputs from) {
    const pm_architecture *model = at->architecture;
    const pm_forward *inputs = at->layers->inputs;
    pm_attention attention = {model->head_size, model->attention_scale, .window = pm_layer_window(model, at->index),
                              .cap = model->attention_cap, .separate = inputs->shape.is_joint};
    return name(at, PM_NAMED_ATTENTION,
                pm_graph_attention(at->graph, from.queries, from.keys, from.values, inputs->positions, inputs->pages,
                                   attention));
}

static pm_value activate(const layer *at, pm_value x) {
    return pm_graph_unary(at->graph, at->architecture->activation, x);
}

/* The first half of the feed-forward. */
static pm_value expand(const layer *at, pm_value normalized) {
    if (!has(at, PM_GATE))
        return name(at, PM_NAMED_GATED, activate(at, name(at, PM_NAMED_UP, project(at, normalized, PM_UP))));
    pm_value gate = name(at, PM_NAMED_GATE_PROJECTION, project(at, normalized, PM_GATE));
    gate = name(at, PM_NAMED_GATE, activate(at, gate));
    pm_value up = name(at, PM_NAMED_UP, project(at, normalized, PM_UP));
    return name(at, PM_NAMED_GATED, pm_graph_binary(at->graph, PM_BINARY_MULTIPLY, gate, up));
}

static pm_value add_feed_forward(const layer *at, pm_value expanded, pm_value x) {
    pm_value down = name(at, PM_NAMED_DOWN, project(at, expanded, PM_DOWN));
    return add(at, normalize(at, down, PM_DOWN_NORM), x);
}

static pm_value add_attention(const layer *at, pm_value attended, pm_value x, pm_value picked) {
    attended = pick(at, attended, picked);
    x = pick(at, x, picked);
    attended = name(at, PM_NAMED_ATTENTION_OUTPUT, project(at, attended, PM_ATTENTION_OUTPUT));
    return add(at, normalize(at, attended, PM_ATTENTION_OUTPUT_NORM), x);
}

static pm_value add_experts(const layer *at, pm_value normalized, pm_value x) {
    const pm_architecture *model = at->architecture;
    pm_value scores = name(at, PM_NAMED_ROUTER, project(at, normalized, PM_ROUTER));
    pm_experts experts = {weights_of(at, PM_EXPERT_GATE).weight,
                          weights_of(at, PM_EXPERT_UP).weight,
                          weights_of(at, PM_EXPERT_DOWN).weight,
                          model->chosen_experts,
                          model->normalises_choice,
                          model->activation};
    return pm_graph_experts(at->graph, normalized, scores, x, &experts);
}

pm_value pm_layers_apply(const pm_layers *layers, uint32_t index, pm_value x, pm_tensor *const *caches,
                         pm_value picked) {
    const layer here = layer_at(layers, index);
    const layer *at = &here;
    pm_value normalized = name(at, PM_NAMED_ATTENTION_NORM, normalize(at, x, PM_ATTENTION_NORM));
    attention_inputs prepared = prepare_attention(at, normalized, caches);
    if (!has(at, PM_FEED_FORWARD_NORM)) {
        /* Each half of the feed-forward runs beside a stage of the attention. */
        pm_value expanded = expand(at, normalized);
        pm_value attended = attend(at, prepared);
        return name(at, PM_NAMED_OUTPUT, add_attention(at, attended, add_feed_forward(at, expanded, x), picked));
    }
    x = name(at, PM_NAMED_ATTENTION_SUM, add_attention(at, attend(at, prepared), x, picked));
    normalized = name(at, PM_NAMED_FEED_FORWARD_NORM, normalize(at, x, PM_FEED_FORWARD_NORM));
    x = has(at, PM_ROUTER) ? add_experts(at, normalized, x) : add_feed_forward(at, expand(at, normalized), x);
    return name(at, PM_NAMED_OUTPUT, x);
}

pm_value pm_layers_embed(const pm_layers *layers) {
    const layer at = layer_at(layers, 0);
    pm_value table = pm_graph_tensor(at.graph, weights_of(&at, PM_EMBEDDING).weight);
    pm_value x = pm_graph_gather(at.graph, table, layers->inputs->tokens);
    float scale = at.architecture->embedding_scale;
    return layers->named[0] = scale == 1 ? x : pm_graph_scale(at.graph, x, scale);
}

pm_value pm_layers_score(const pm_layers *layers, pm_value x) {
    const layer at = layer_at(layers, 0);
    pm_value *named = layers->named + pm_named_count(layers->model) - 2;
    x = named[0] = normalize(&at, x, PM_OUTPUT_NORM);
    x = project(&at, x, PM_OUTPUT);
    float cap = at.architecture->logit_cap;
    if (cap > 0) {
        x = pm_graph_scale(at.graph, x, 1 / cap);
        x = pm_graph_unary(at.graph, PM_UNARY_TANH, x);
        x = pm_graph_scale(at.graph, x, cap);
    }
    return named[1] = x;
}
