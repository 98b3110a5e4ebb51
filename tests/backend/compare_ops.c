/* The graphs that every back end's ops are tested with. */
#include "base/half.h"
#include "compare.h"
#include "random_matrix.h"
#include "support/check.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define NAME_TRIAL(t, ...) ((void)snprintf((t)->name, sizeof(t)->name, __VA_ARGS__))

static const char *type_name(pm_type type) {
    return pm_type_get_info(type)->name;
}

static pm_value product(trial *t, pm_value x, pm_type type, uint32_t outputs) {
    pm_host_matrix weights = random_matrix(type, outputs, t->graph.nodes.items[x].columns);
    return pm_graph_matmul(&t->graph, x, trial_tensor(t, weights, PM_LAYOUT_MATRIX));
}

/* The result's values are of order `size`. */
static pm_value norm(trial *t, pm_value x, float size) {
    uint32_t columns = t->graph.nodes.items[x].columns;
    pm_value gain = trial_tensor(t, random_matrix(PM_TYPE_F32, 1, columns), PM_LAYOUT_ARRAY);
    float *gains = trial_data(t, gain);
    for (uint32_t c = 0; c < columns; c++)
        gains[c] *= size;
    return pm_graph_rms_norm(&t->graph, x, gain, 1e-5F);
}

void compare_gather(const comparison *c, pm_type type, uint32_t rows, uint32_t most, uint32_t columns) {
    enum { TABLE_ROWS = 37 };
    trial t = {0};
    NAME_TRIAL(&t, "gather of %u x %u %s", rows, columns, type_name(type));
    pm_value table = trial_tensor(&t, random_matrix(type, TABLE_ROWS, columns), PM_LAYOUT_MATRIX);
    pm_value indices = trial_indices(&t, trial_rows(&t, rows, most), TABLE_ROWS);
    *(uint32_t *)trial_data(&t, indices) = TABLE_ROWS - 1;
    pm_graph_output(&t.graph, pm_graph_gather(&t.graph, table, indices));
    trial_compare(&t, c);
}

void compare_row_ops(const comparison *c, uint32_t rows, uint32_t most, uint32_t columns) {
    trial t = {0};
    NAME_TRIAL(&t, "row ops on %u x %u", rows, columns);
    pm_graph *graph = &t.graph;
    pm_value a = trial_input(&t, trial_rows(&t, rows, most), columns);
    pm_value b = trial_input(&t, trial_rows(&t, rows, most), columns);
    float *values = trial_data(&t, b);
    for (size_t i = 0; i < (size_t)rows * columns; i++)
        values[i] *= i / columns % 2 ? 200 : 6; /* exp(200) is beyond f32 */
    pm_value sum = pm_graph_binary(graph, PM_BINARY_ADD, a, b);
    pm_graph_output(graph, sum);
    pm_graph_output(graph, norm(&t, b, 1));
    pm_graph_output(graph, pm_graph_unary(graph, PM_UNARY_SILU, b));
    pm_graph_output(graph, pm_graph_binary(graph, PM_BINARY_MULTIPLY, a, b));
    pm_graph_output(graph, pm_graph_gather(graph, sum, trial_indices(&t, (pm_rows){3}, rows)));
    trial_compare(&t, c);
}

void compare_rope(const comparison *c, pm_pairing pairing, uint32_t rows, uint32_t most, uint32_t heads,
                  uint32_t head_size) {
    trial t = {0};
    NAME_TRIAL(&t, "rope with pairing %d on %u rows of %u x %u", (int)pairing, rows, heads, head_size);
    pm_value x = trial_input(&t, trial_rows(&t, rows, most), heads * head_size);
    pm_value turns = trial_input(&t, trial_rows(&t, rows, most), head_size);
    pm_graph_output(&t.graph, pm_graph_rope(&t.graph, x, turns, pairing));
    trial_compare(&t, c);
}

void compare_matmul(const comparison *c, matmul_case shape) {
    trial t = {0};
    NAME_TRIAL(&t, "product of %u (at most %u) x %u with %u rows of %s, outlier %g", shape.rows, shape.most,
               shape.columns, shape.outputs, type_name(shape.type), shape.outlier);
    pm_value x = trial_input(&t, trial_rows(&t, shape.rows, shape.most), shape.columns);
    for (size_t row = 0; row < shape.rows && shape.outlier != 0; row += 2)
        ((float *)trial_data(&t, x))[row * shape.columns + random_bits() % shape.columns] = shape.outlier;
    pm_graph_output(&t.graph, product(&t, x, shape.type, shape.outputs));
    trial_compare(&t, c);
}

static uint32_t cache_row(const uint32_t *pages, uint32_t position) {
    return pages[position / PM_PAGE_ROWS] * PM_PAGE_ROWS + position % PM_PAGE_ROWS;
}

static pm_value used_cache(trial *t, attention_case shape, const uint32_t *pages, uint32_t page_count) {
    pm_host_matrix cache =
        random_matrix(shape.cache_type, page_count * PM_PAGE_ROWS, shape.key_heads * shape.head_size);
    size_t row_bytes = pm_type_bytes(cache.type, cache.columns);
    for (uint32_t position = shape.past; position < cache.rows; position++)
        memset((char *)cache.data + cache_row(pages, position) * row_bytes, 0xff, row_bytes);
    return trial_tensor(t, cache, PM_LAYOUT_ARRAY);
}

pm_value trial_attention(trial *t, attention_case shape, pm_value queries, pm_value keys, pm_value values) {
    uint32_t page_count = PM_DIVIDE_UP(shape.past + PM_MAX(shape.rows, shape.most), PM_PAGE_ROWS) + 2;
    pm_value table = trial_indices(t, (pm_rows){page_count}, 1);
    uint32_t *pages = trial_data(t, table);
    for (uint32_t i = 0; i < page_count; i++) {
        uint32_t other = random_bits() % (i + 1);
        pages[i] = pages[other];
        pages[other] = i;
    }
    pm_value positions = trial_indices(t, trial_rows(t, shape.rows, shape.most), 1);
    pm_value slots = trial_indices(t, trial_rows(t, shape.rows, shape.most), 1);
    for (uint32_t row = 0; row < shape.rows; row++) {
        ((uint32_t *)trial_data(t, positions))[row] = shape.past + row;
        ((uint32_t *)trial_data(t, slots))[row] = cache_row(pages, shape.past + row);
    }
    keys = pm_graph_cache_write(&t->graph, used_cache(t, shape, pages, page_count), keys, slots);
    values = pm_graph_cache_write(&t->graph, used_cache(t, shape, pages, page_count), values, slots);
    /* Sharper than a model's scale, so that each position's weight matters. */
    float scale = 4 / sqrtf((float)shape.head_size);
    return pm_graph_attention(&t->graph, queries, keys, values, positions, table, shape.head_size, scale);
}

static void name_attention(trial *t, const char *what, attention_case shape) {
    NAME_TRIAL(t, "%s: %u (at most %u) rows after %u, %u heads of %u on %u of %s", what, shape.rows, shape.most,
               shape.past, shape.heads, shape.head_size, shape.key_heads, type_name(shape.cache_type));
}

void compare_attention(const comparison *c, attention_case shape) {
    trial t = {0};
    name_attention(&t, "attention", shape);
    pm_rows rows = trial_rows(&t, shape.rows, shape.most);
    pm_value queries = trial_input(&t, rows, shape.heads * shape.head_size);
    pm_value keys = trial_input(&t, rows, shape.key_heads * shape.head_size);
    pm_value values = trial_input(&t, rows, shape.key_heads * shape.head_size);
    pm_graph_output(&t.graph, trial_attention(&t, shape, queries, keys, values));
    trial_compare(&t, c);
}

void compare_layer(const comparison *c, pm_type type, attention_case shape, pm_pairing pairing, uint32_t hidden) {
    trial t = {0};
    name_attention(&t, type_name(type), shape);
    pm_graph *graph = &t.graph;
    uint32_t width = shape.heads * shape.head_size;
    uint32_t key_width = shape.key_heads * shape.head_size;
    float size = 2 / sqrtf((float)width);
    pm_rows rows = trial_rows(&t, shape.rows, shape.most);
    pm_value x = trial_input(&t, rows, width);
    pm_value turns = trial_input(&t, rows, shape.head_size);

    pm_value normed = norm(&t, x, size);
    pm_value queries = pm_graph_rope(graph, product(&t, normed, type, width), turns, pairing);
    pm_value keys = pm_graph_rope(graph, product(&t, normed, type, key_width), turns, pairing);
    pm_value values = product(&t, normed, type, key_width);
    pm_value attended = trial_attention(&t, shape, queries, keys, values);
    x = pm_graph_binary(graph, PM_BINARY_ADD, x, product(&t, attended, type, width));

    normed = norm(&t, x, size);
    pm_value gate = pm_graph_unary(graph, PM_UNARY_SILU, product(&t, normed, type, hidden));
    pm_value gated = pm_graph_binary(graph, PM_BINARY_MULTIPLY, gate, product(&t, normed, type, hidden));
    pm_graph_output(graph, pm_graph_binary(graph, PM_BINARY_ADD, x, product(&t, gated, type, width)));
    trial_compare(&t, c);
}

/* A block whose values are all 8. */
static void fill_with_eights(pm_type type, uint8_t *block) {
    float eight = 8;
    uint16_t unit = pm_f32_to_f16(eight);
    size_t unit_byte = 0;
    switch (type) {
    case PM_TYPE_F32:
        memcpy(block, &eight, sizeof eight);
        return;
    case PM_TYPE_BF16:
        unit = pm_f32_to_bf16(eight);
        break;
    case PM_TYPE_Q8_0:
        memset(block + 2, 1, 32);
        break;
    case PM_TYPE_Q4_0:
        memset(block + 2, 0x99, 16);
        break;
    case PM_TYPE_Q4_K:
        memset(block + 2, 0, 2);
        memset(block + 4, 1, 12);
        memset(block + 16, 0x11, 128);
        break;
    case PM_TYPE_Q6_K:
        memset(block, 0x11, 128);
        memset(block + 128, 0xaa, 64);
        memset(block + 192, 1, 16);
        unit_byte = 208;
        break;
    default:
        CHECK(type == PM_TYPE_F16);
    }
    memcpy(block + unit_byte, &unit, sizeof unit);
}

void check_large_sums(const target *on, pm_type type, uint32_t rows) {
    enum { COLUMNS = 4096, OUTPUTS = 19 };
    trial t = {0};
    NAME_TRIAL(&t, "large sums of %u rows with %s", rows, type_name(type));
    pm_value x = trial_input(&t, trial_rows(&t, rows, rows), COLUMNS);
    pm_value weights = trial_tensor(&t, random_matrix(type, OUTPUTS, COLUMNS), PM_LAYOUT_MATRIX);
    pm_value y = pm_graph_matmul(&t.graph, x, weights);
    pm_graph_output(&t.graph, y);
    size_t size = pm_type_bytes(type, (uint64_t)OUTPUTS * COLUMNS);
    for (size_t offset = 0; offset < size; offset += pm_type_get_info(type)->block_bytes)
        fill_with_eights(type, (uint8_t *)trial_data(&t, weights) + offset);
    float *activations = trial_data(&t, x);
    for (size_t i = 0; i < (size_t)rows * COLUMNS; i++)
        activations[i] = 8;

    for (int round = 0; round < 2; round++) {
        float first = round == 0 ? 8 : 1e5F;
        activations[0] = first;
        trial_run(&t, on);
        for (size_t i = 0; i < (size_t)rows * OUTPUTS; i++) {
            float expected = 262144 + (i < OUTPUTS ? 8 * (first - 8) : 0);
            float actual = trial_result(&t, y)[i];
            /* Narrowing to int8 may lose the 31 neighbours of the outlier. */
            float lost = first > 8 && i < OUTPUTS && on->options.precision != PUMICE_PRECISION_F32 ? 31 * 64 : 0;
            CHECK_THAT(fabsf(actual - expected) <= 1e-3F * expected + lost, "%s: result %zu is %g, not %g", t.name, i,
                       actual, expected);
        }
    }
    trial_free(&t);
}
