/* The defining loops against values worked out from each op's formula. */
#include "cpu_target.h"
#include "random_matrix.h"

#include <math.h>
#include <string.h>

#define FLOATS(...) (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float)
#define INDICES(...) (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)

static pm_value input(trial *t, uint32_t columns, const float *values, size_t count) {
    pm_value value = trial_input(t, (pm_rows){(uint32_t)count / columns}, columns);
    memcpy(trial_data(t, value), values, count * sizeof *values);
    return value;
}

static pm_value indices(trial *t, const uint32_t *values, size_t count) {
    pm_value value = trial_indices(t, (pm_rows){(uint32_t)count}, 1);
    memcpy(trial_data(t, value), values, count * sizeof *values);
    return value;
}

static pm_value tensor(trial *t, pm_layout layout, uint32_t columns, const float *values, size_t count) {
    pm_value value = trial_tensor(t, random_matrix(PM_TYPE_F32, (uint32_t)count / columns, columns), layout);
    memcpy(trial_data(t, value), values, count * sizeof *values);
    return value;
}

static void expect(trial *t, pm_value y, const float *expected, size_t count) {
    target reference = open_cpu(1, 0, (pm_program_options){.reference = true});
    pm_graph_output(&t->graph, y);
    trial_run(t, &reference);
    CHECK(count == (size_t)t->graph.nodes.items[y].rows.most * t->graph.nodes.items[y].columns);
    for (size_t i = 0; i < count; i++) {
        float actual = trial_result(t, y)[i];
        CHECK_THAT(isnan(expected[i]) ? isnan(actual) : fabsf(actual - expected[i]) <= 1e-6F * fabsf(expected[i]),
                   "element %zu is %.9g, not %.9g", i, actual, expected[i]);
    }
    trial_free(t);
    pumice_device_close(reference.device);
}

static void gathers(void) {
    trial t = {0};
    pm_value table = tensor(&t, PM_LAYOUT_MATRIX, 2, FLOATS(1, 2, 3, 4, 5, 6));
    expect(&t, pm_graph_gather(&t.graph, table, indices(&t, INDICES(2, 0, 2))), FLOATS(5, 6, 1, 2, 5, 6));
}

static void normalises(void) {
    trial t = {0};
    pm_value x = input(&t, 2, FLOATS(1, -7, 1e30F, 7e30F)); /* mean squares of 25 and 25e60 */
    pm_value gain = tensor(&t, PM_LAYOUT_ARRAY, 2, FLOATS(3, 6));
    expect(&t, pm_graph_rms_norm(&t.graph, x, gain, 11), FLOATS(0.5F, -7, 0.6F, 8.4F));
}

static void multiplies(void) {
    trial t = {0};
    pm_value x = input(&t, 3, FLOATS(1, 2, 3, -1, 0, 1));
    pm_value weights = tensor(&t, PM_LAYOUT_MATRIX, 3, FLOATS(1, 10, 100, 4, 5, 6));
    expect(&t, pm_graph_matmul(&t.graph, x, weights), FLOATS(321, 32, 99, 2));
}

static void applies_silu(void) {
    trial t = {0};
    pm_value x = input(&t, 5, FLOATS(0, 1, -1, 200, -200));
    expect(&t, pm_graph_unary(&t.graph, PM_UNARY_SILU, x), FLOATS(0, 0.73105858F, -0.26894142F, 200, 0));
}

static void adds_and_multiplies_elements(void) {
    trial t = {0};
    pm_value a = input(&t, 2, FLOATS(1, 2, 3, 4));
    pm_value sum = pm_graph_binary(&t.graph, PM_BINARY_ADD, a, input(&t, 2, FLOATS(10, 20, 30, 40)));
    expect(&t, pm_graph_binary(&t.graph, PM_BINARY_MULTIPLY, sum, a), FLOATS(11, 44, 99, 176));
}

/* Two heads of four. The first pair makes a quarter turn, and the second a half. */
static pm_value turn(trial *t, pm_pairing pairing) {
    pm_value x = input(t, 8, FLOATS(1, 2, 3, 4, 5, 6, 7, 8));
    return pm_graph_rope(&t->graph, x, input(t, 4, FLOATS(0, 1, -1, 0)), pairing);
}

static void turns_pairs(void) {
    trial t = {0};
    expect(&t, turn(&t, PM_PAIR_ADJACENT), FLOATS(-2, 1, -3, -4, -6, 5, -7, -8));
    expect(&t, turn(&t, PM_PAIR_HALVES), FLOATS(-3, -2, 1, -4, -7, -6, 5, -8));
}

static void rounds_into_an_f16_cache(void) {
    trial t = {0};
    pm_value slots = indices(&t, INDICES(0));
    pm_value keys = trial_tensor(&t, random_matrix(PM_TYPE_F16, PM_PAGE_ROWS, 4), PM_LAYOUT_ARRAY);
    pm_value cache = trial_tensor(&t, random_matrix(PM_TYPE_F16, PM_PAGE_ROWS, 4), PM_LAYOUT_ARRAY);
    cache = pm_graph_cache_write(&t.graph, cache, input(&t, 4, FLOATS(2049, 2051, 65519, -65520)), slots);
    pm_value only_value =
        pm_graph_attention(&t.graph, input(&t, 4, FLOATS(0, 0, 0, 0)), keys, cache, slots, slots, 4, 1);
    expect(&t, only_value, FLOATS(2048, 2052, 65504, NAN));
}

/* Four heads of one column on two key heads. The sequence lives in the cache's second page. */
static void attends(void) {
    trial t = {0};
    pm_value slots = indices(&t, INDICES(64, 65));
    pm_value keys = trial_tensor(&t, random_matrix(PM_TYPE_F32, 128, 2), PM_LAYOUT_ARRAY);
    pm_value values = trial_tensor(&t, random_matrix(PM_TYPE_F32, 128, 2), PM_LAYOUT_ARRAY);
    keys = pm_graph_cache_write(&t.graph, keys, input(&t, 2, FLOATS(0, 1, 1, 0)), slots);
    values = pm_graph_cache_write(&t.graph, values, input(&t, 2, FLOATS(4, 100, 8, 200)), slots);
    pm_value queries = input(&t, 4, FLOATS(5, 6, 7, 8, 1, 0, 1, 2));
    pm_value positions = indices(&t, INDICES(0, 1));
    pm_value y = pm_graph_attention(&t.graph, queries, keys, values, positions, indices(&t, INDICES(1)), 1, logf(3));
    /* The second row's weights are 1:3, 1:1, 3:1 and 9:1. */
    expect(&t, y, FLOATS(4, 4, 100, 100, 7, 6, 125, 110));
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(gathers), TEST(normalises), TEST(multiplies), TEST(applies_silu),
                     TEST(adds_and_multiplies_elements), TEST(turns_pairs), TEST(rounds_into_an_f16_cache),
                     TEST(attends));
}
