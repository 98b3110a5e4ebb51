/* Memory attention, and the positions that it gives to cells, memories and pointers. It has one head. */
#include "sam2/layers.h"
#include "sam2/weights.h"

#include <math.h>
#include <string.h>

static const float INPUT_POSITION_GAIN = 0.1F;

typedef struct projections {
    pm_sam2_linear query, key, value_and_output;
} projections;

typedef struct layer {
    pm_sam2_norm norms[3];
    /* One head needs only one projection for its values and its output. Among the cells that comes before the weighted
     * sum, and with the bank after it, so that the sum is of the narrow memories themselves. */
    projections among_cells, to_bank;
    pm_sam2_feed_forward feed_forward;
} layer;

struct pm_sam2_memory_attention {
    layer *layers;
    uint32_t layer_count;
    pm_sam2_norm last_norm;
    pm_tensor *input_positions;
    pm_tensor *turns; /* a row for each cell, and then one that turns nothing */
    pm_storage cells; /* 0, 1, 2 and so on */
    const float *memory_positions, *temporal_positions;
    const float *age_weights, *age_bias; /* NULL before version 2.1 */
};
typedef struct pm_sam2_memory_attention attention;

/* Of the `count` sines or cosines for one coordinate, neighbours share a frequency. */
static double frequency(uint32_t i, uint32_t count) {
    return pow(PM_SAM2_SINE_BASE, -(double)(i - i % 2) / count);
}

typedef float (*axis_code)(uint32_t coordinate, uint32_t grid, uint32_t i, uint32_t count);

static float sine_code(uint32_t coordinate, uint32_t grid, uint32_t i, uint32_t count) {
    double angle = PM_SAM2_TURN * (coordinate + 1) / (grid + 1e-6) * frequency(i, count);
    return (float)(i % 2 == 0 ? sin(angle) : cos(angle));
}

static float input_code(uint32_t coordinate, uint32_t grid, uint32_t i, uint32_t count) {
    return INPUT_POSITION_GAIN * sine_code(coordinate, grid, i, count);
}

static float turn_code(uint32_t coordinate, uint32_t grid, uint32_t i, uint32_t count) {
    (void)grid;
    double angle = coordinate * frequency(i, count);
    return (float)(i % 2 == 0 ? cos(angle) : sin(angle));
}

/* Gives each cell a row of `width`: half for one of its coordinates and half for the other. */
static void write_codes(axis_code code, bool x_first, uint32_t grid, uint32_t width, float *table) {
    uint32_t half = width / 2;
    float *of_x = table + (x_first ? 0 : half);
    float *of_y = table + (x_first ? half : 0);
    for (uint32_t coordinate = 0; coordinate < grid; coordinate++) {
        for (uint32_t i = 0; i < half; i++) {
            float value = code(coordinate, grid, i, half);
            for (size_t other = 0; other < grid; other++) {
                of_x[(other * grid + coordinate) * width + i] = value;
                of_y[(coordinate * grid + other) * width + i] = value;
            }
        }
    }
}

static void make_tables(pm_sam2_loader *load, pm_sam2_sizes sizes, attention *net) {
    pm_sam2_matrix input_table;
    pm_sam2_matrix turn_table;
    float *input_positions = pm_sam2_make(load, sizes.cells, sizes.width, &input_table);
    float *turns = pm_sam2_make(load, sizes.cells + 1, sizes.width, &turn_table);
    float *memory_positions = pm_sam2_keep(load, sizes.cells, sizes.memory_width * sizeof(float));
    uint32_t *cells = pm_sam2_keep(load, sizes.cells, sizeof *cells);
    if (!input_positions || !turns || !memory_positions || !cells)
        return;
    write_codes(input_code, false, sizes.grid, sizes.width, input_positions);
    write_codes(sine_code, false, sizes.grid, sizes.memory_width, memory_positions);
    write_codes(turn_code, true, sizes.grid, sizes.width, turns);
    memcpy(turns + (size_t)sizes.cells * sizes.width, turns, sizes.width * sizeof *turns);
    for (uint32_t cell = 0; cell < sizes.cells; cell++)
        cells[cell] = cell;
    pm_sam2_upload(load, input_table, PM_LAYOUT_ARRAY, &net->input_positions);
    pm_sam2_upload(load, turn_table, PM_LAYOUT_ARRAY, &net->turns);
    net->cells = pm_sam2_upload_indices(load, cells, sizes.cells);
    net->memory_positions = memory_positions;
}

static void load_projections(pm_sam2_loader *load, const char *module, uint32_t width, uint32_t source_width,
                             projections *loaded) {
    pm_sam2_load_linear(load, PM_SAM2_NAME("%s.q_proj", module), width, width, &loaded->query);
    pm_sam2_load_linear(load, PM_SAM2_NAME("%s.k_proj", module), source_width, width, &loaded->key);
    pm_sam2_affine value = pm_sam2_take_linear(load, PM_SAM2_NAME("%s.v_proj", module), source_width, width);
    pm_sam2_affine output = pm_sam2_take_linear(load, PM_SAM2_NAME("%s.o_proj", module), width, width);
    pm_sam2_upload_linear(load, pm_sam2_compose(load, value, output), &loaded->value_and_output);
}

static void load_layer(pm_sam2_loader *load, pm_sam2_sizes sizes, layer *loaded) {
    uint32_t width = sizes.width;
    for (uint32_t i = 0; i < PM_COUNT(loaded->norms); i++)
        pm_sam2_load_norm(load, PM_SAM2_NAME("layer_norm%u", i + 1), width, PM_SAM2_TOKEN_EPSILON, &loaded->norms[i]);
    load_projections(load, "self_attn", width, width, &loaded->among_cells);
    load_projections(load, "cross_attn_image", width, sizes.memory_width, &loaded->to_bank);
    pm_sam2_load_feed_forward(load, "linear1", "linear2", width, &loaded->feed_forward);
}

attention *pm_sam2_load_memory_attention(pm_sam2_loader *load, const pm_sam2_architecture *model) {
    attention *net = pm_sam2_keep(load, 1, sizeof *net);
    if (!net)
        return NULL;
    pm_sam2_sizes sizes = model->sizes;
    pm_sam2_enter(load, "");
    make_tables(load, sizes, net);
    net->temporal_positions = pm_sam2_keep_values(
        load, pm_sam2_take(load, "memory_temporal_positional_encoding", sizes.memory_frames, sizes.memory_width));
    if (model->is_2_1) {
        pm_sam2_affine age =
            pm_sam2_take_linear(load, "temporal_positional_encoding_projection_layer", sizes.width, sizes.memory_width);
        net->age_weights = pm_sam2_keep_values(load, age.weights);
        net->age_bias = pm_sam2_keep_values(load, age.bias);
    }
    pm_sam2_load_norm(load, "memory_attention.layer_norm", sizes.width, PM_SAM2_TOKEN_EPSILON, &net->last_norm);
    net->layer_count = PM_MAX(pm_sam2_count(load, "memory_attention.layers", "linear1.weight"), 1);
    net->layers = pm_sam2_keep(load, net->layer_count, sizeof *net->layers);
    for (uint32_t i = 0; net->layers && i < net->layer_count; i++) {
        pm_sam2_enter(load, PM_SAM2_NAME("memory_attention.layers.%u.", i));
        load_layer(load, sizes, &net->layers[i]);
    }
    return net;
}

void pm_sam2_write_memory_positions(const pm_sam2_network *network, uint32_t row, float *positions) {
    const attention *net = network->weights->memory_attention;
    size_t width = network->sizes.memory_width;
    for (size_t cell = 0; cell < network->sizes.cells; cell++)
        for (size_t c = 0; c < width; c++)
            positions[cell * width + c] =
                net->memory_positions[cell * width + c] + net->temporal_positions[row * width + c];
}

void pm_sam2_write_pointer_position(const pm_sam2_network *network, float age, float *position) {
    const attention *net = network->weights->memory_attention;
    uint32_t width = network->sizes.width;
    uint32_t half = width / 2;
    for (uint32_t c = 0; c < network->sizes.memory_width; c++)
        position[c] = net->age_bias ? net->age_bias[c] : 0;
    for (uint32_t i = 0; net->age_weights && i < half; i += 2) {
        float angle = age * (float)frequency(i, half);
        float sine = sinf(angle);
        float cosine = cosf(angle);
        for (uint32_t c = 0; c < network->sizes.memory_width; c++) {
            const float *weights = net->age_weights + c * width + i;
            position[c] += sine * (weights[0] + weights[1]) + cosine * (weights[half] + weights[half + 1]);
        }
    }
}

typedef struct attending {
    pm_graph *graph;
    pm_value turns;
    pm_value cells;     /* of the queries */
    pm_attention heads; /* with a batch for each object */
} attending;

static attending start(pm_graph *graph, const pm_sam2_network *network, uint32_t objects) {
    const attention *net = network->weights->memory_attention;
    pm_value turns = pm_graph_tensor(graph, net->turns);
    pm_value cells =
        pm_graph_load_indices(graph, net->cells, &(pm_view){2, 0, {objects, network->sizes.cells}, {0, 1}});
    return (attending){graph, turns, cells, pm_sam2_heads(network->sizes.width, objects)};
}

static pm_value project_and_turn(const attending *run, const pm_sam2_linear *linear, pm_value x, pm_value cells) {
    return pm_graph_chosen_rope(run->graph, pm_sam2_project(run->graph, linear, x), run->turns, cells,
                                PM_PAIR_ADJACENT);
}

static pm_value attend_cells(const attending *run, const layer *weights, pm_value x) {
    pm_graph *graph = run->graph;
    pm_value normalised = pm_sam2_normalise(graph, &weights->norms[0], x);
    pm_value queries = project_and_turn(run, &weights->among_cells.query, normalised, run->cells);
    pm_value keys = project_and_turn(run, &weights->among_cells.key, normalised, run->cells);
    pm_value values = pm_sam2_project(graph, &weights->among_cells.value_and_output, normalised);
    return pm_sam2_add(graph, pm_graph_dense_attention(graph, queries, keys, values, run->heads), x);
}

static pm_value attend_bank(const attending *run, const layer *weights, pm_value x, const pm_sam2_bank *bank,
                            pm_value placed) {
    pm_graph *graph = run->graph;
    pm_value queries =
        project_and_turn(run, &weights->to_bank.query, pm_sam2_normalise(graph, &weights->norms[1], x), run->cells);
    pm_value keys = project_and_turn(run, &weights->to_bank.key, placed, bank->cells);
    pm_value mixed = pm_graph_padded_attention(graph, queries, keys, bank->memories, bank->counts, run->heads);
    return pm_sam2_add(graph, pm_sam2_project(graph, &weights->to_bank.value_and_output, mixed), x);
}

pm_value pm_sam2_attend_memory(pm_graph *graph, const pm_sam2_network *network, pm_value features,
                               const pm_sam2_bank *bank) {
    if (!pm_sam2_may_track(graph, network))
        return 0;
    const attention *net = network->weights->memory_attention;
    /* The objects have everything in common until they first meet their banks. */
    attending common = start(graph, network, 1);
    attending each = bank->objects == 1 ? common : start(graph, network, bank->objects);
    pm_value x = attend_cells(&common, &net->layers[0], pm_sam2_add_tensor(graph, features, net->input_positions));
    x = pm_sam2_repeat(graph, x, network->sizes.cells, network->sizes.width, bank->objects);
    pm_value placed = pm_sam2_add(graph, bank->memories, bank->positions);
    for (const layer *weights = net->layers; weights < net->layers + net->layer_count; weights++) {
        if (weights != net->layers)
            x = attend_cells(&each, weights, x);
        x = attend_bank(&each, weights, x, bank, placed);
        x = pm_sam2_feed(graph, &weights->feed_forward, PM_UNARY_RELU, pm_sam2_normalise(graph, &weights->norms[2], x),
                         x);
    }
    return pm_sam2_normalise(graph, &net->last_norm, x);
}
