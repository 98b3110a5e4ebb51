/* The defining loops against values worked out from each op's formula. */
#include "check/trial.h"
#include "support/check.h"

#include <math.h>
#include <string.h>

#define FLOATS(...) (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float)
#define INDICES(...) (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)

static pm_value input(pm_trial *t, uint32_t columns, const float *values, size_t count) {
    pm_value value = pm_trial_input(t, (pm_rows){(uint32_t)count / columns}, columns);
    memcpy(pm_trial_data(t, value), values, count * sizeof *values);
    return value;
}

static pm_value indices(pm_trial *t, const uint32_t *values, size_t count) {
    pm_value value = pm_trial_indices(t, (pm_rows){(uint32_t)count}, 1);
    memcpy(pm_trial_data(t, value), values, count * sizeof *values);
    return value;
}

static pm_value tensor(pm_trial *t, pm_layout layout, uint32_t columns, const float *values, size_t count) {
    pm_value value = pm_trial_tensor(t, PM_TYPE_F32, (uint32_t)count / columns, columns, layout);
    memcpy(pm_trial_data(t, value), values, count * sizeof *values);
    return value;
}

static void expect(pm_trial *t, pm_value y, const float *expected, size_t count) {
    pm_target reference;
    CHECK_OK(pm_target_open(PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = 1), &reference, &test_error));
    reference.options.reference = true;
    pm_trial_output(t, y);
    CHECK(pm_trial_failed(t) || count == (size_t)t->graph.nodes.items[y].rows.most * t->graph.nodes.items[y].columns);
    pm_trial_run(t, &reference);
    for (size_t i = 0; i < count; i++)
        pm_trial_expect(t, y, i, expected[i], 1e-6F * fabsf(expected[i]));
    pm_trial_end(t);
    CHECK_THAT(t->failures == 0, "%s", t->first_failure.message);
    pm_target_close(&reference);
}

static void gathers(void) {
    pm_trial t = {0};
    pm_value table = tensor(&t, PM_LAYOUT_MATRIX, 2, FLOATS(1, 2, 3, 4, 5, 6));
    expect(&t, pm_graph_gather(&t.graph, table, indices(&t, INDICES(2, 0, 3, 2))), FLOATS(5, 6, 1, 2, 0, 0, 5, 6));
}

static void normalises(void) {
    pm_trial t = {0};
    pm_value x = input(&t, 2, FLOATS(1, -7, 1e30F, 7e30F)); /* mean squares of 25 and 25e60 */
    pm_value gain = tensor(&t, PM_LAYOUT_ARRAY, 2, FLOATS(3, 6));
    expect(&t, pm_graph_rms_norm(&t.graph, x, gain, 11), FLOATS(0.5F, -7, 0.6F, 8.4F));
}

static void multiplies(void) {
    pm_trial t = {0};
    pm_value x = input(&t, 3, FLOATS(1, 2, 3, -1, 0, 1));
    pm_value weights = tensor(&t, PM_LAYOUT_MATRIX, 3, FLOATS(1, 10, 100, 4, 5, 6));
    expect(&t, pm_graph_matmul(&t.graph, x, weights), FLOATS(321, 32, 99, 2));
}

static void applies_silu(void) {
    pm_trial t = {0};
    pm_value x = input(&t, 5, FLOATS(0, 1, -1, 200, -200));
    expect(&t, pm_graph_unary(&t.graph, PM_UNARY_SILU, x), FLOATS(0, 0.73105858F, -0.26894142F, 200, 0));
}

static void adds_and_multiplies_elements(void) {
    pm_trial t = {0};
    pm_value a = input(&t, 2, FLOATS(1, 2, 3, 4));
    pm_value sum = pm_graph_binary(&t.graph, PM_BINARY_ADD, a, input(&t, 2, FLOATS(10, 20, 30, 40)));
    expect(&t, pm_graph_binary(&t.graph, PM_BINARY_MULTIPLY, sum, a), FLOATS(11, 44, 99, 176));
}

/* Two heads of four. The first pair makes a quarter turn, and the second a half. */
static pm_value turn(pm_trial *t, pm_pairing pairing) {
    pm_value x = input(t, 8, FLOATS(1, 2, 3, 4, 5, 6, 7, 8));
    return pm_graph_rope(&t->graph, x, input(t, 4, FLOATS(0, 1, -1, 0)), pairing);
}

static void turns_pairs(void) {
    pm_trial t = {0};
    expect(&t, turn(&t, PM_PAIR_ADJACENT), FLOATS(-2, 1, -3, -4, -6, 5, -7, -8));
    expect(&t, turn(&t, PM_PAIR_HALVES), FLOATS(-3, -2, 1, -4, -7, -6, 5, -8));
}

static void rounds_into_an_f16_cache(void) {
    pm_trial t = {0};
    pm_value slots = indices(&t, INDICES(0));
    pm_value keys = pm_trial_tensor(&t, PM_TYPE_F16, PM_PAGE_ROWS, 4, PM_LAYOUT_ARRAY);
    pm_value cache = pm_trial_tensor(&t, PM_TYPE_F16, PM_PAGE_ROWS, 4, PM_LAYOUT_ARRAY);
    cache = pm_graph_cache_write(&t.graph, cache, input(&t, 4, FLOATS(2049, 2051, 65519, -65520)), slots);
    pm_value only_value =
        pm_graph_attention(&t.graph, input(&t, 4, FLOATS(0, 0, 0, 0)), keys, cache, slots, slots, (pm_attention){4, 1});
    expect(&t, only_value, FLOATS(2048, 2052, 65504, NAN));
}

/* Four heads of one column on two key heads. The sequence lives in the cache's second page. */
static void attends(void) {
    pm_trial t = {0};
    pm_value slots = indices(&t, INDICES(64, 65));
    pm_value keys = pm_trial_tensor(&t, PM_TYPE_F32, 128, 2, PM_LAYOUT_ARRAY);
    pm_value values = pm_trial_tensor(&t, PM_TYPE_F32, 128, 2, PM_LAYOUT_ARRAY);
    keys = pm_graph_cache_write(&t.graph, keys, input(&t, 2, FLOATS(0, 1, 1, 0)), slots);
    values = pm_graph_cache_write(&t.graph, values, input(&t, 2, FLOATS(4, 100, 8, 200)), slots);
    pm_value queries = input(&t, 4, FLOATS(5, 6, 7, 8, 1, 0, 1, 2));
    pm_value positions = indices(&t, INDICES(0, 1));
    pm_value y = pm_graph_attention(&t.graph, queries, keys, values, positions, indices(&t, INDICES(1)),
                                    (pm_attention){1, logf(3)});
    /* The second row's weights are 1:3, 1:1, 3:1 and 9:1. */
    expect(&t, y, FLOATS(4, 4, 100, 100, 7, 6, 125, 110));
}

static void normalises_about_the_mean(void) {
    pm_trial t = {0};
    pm_value x = input(&t, 2, FLOATS(13, 7)); /* a variance of 9 */
    pm_value gain = input(&t, 2, FLOATS(5, 10));
    expect(&t, pm_graph_layer_norm(&t.graph, x, gain, input(&t, 2, FLOATS(100, 200)), 16), FLOATS(103, 194));
    expect(&t, pm_graph_layer_norm(&t.graph, input(&t, 2, FLOATS(13, 7)), PM_NO_VALUE, PM_NO_VALUE, 0), FLOATS(1, -1));
}

static void takes_the_softmax(void) {
    pm_trial t = {0};
    pm_value x = input(&t, 3, FLOATS(0, logf(3), -INFINITY, 1e30F, 0, 1e30F, -INFINITY, -INFINITY, -INFINITY));
    expect(&t, pm_graph_softmax(&t.graph, x), FLOATS(0.25F, 0.75F, 0, 0.5F, 0, 0.5F, 0, 0, 0));
}

static void scales_and_activates(void) {
    pm_trial t = {0};
    pm_value x = pm_graph_scale(&t.graph, input(&t, 3, FLOATS(1, -2, NAN)), -3);
    expect(&t, pm_graph_unary(&t.graph, PM_UNARY_RELU, x), FLOATS(0, 6, NAN));
    x = input(&t, 5, FLOATS(0, 1, -1, -3, 20));
    expect(&t, pm_graph_unary(&t.graph, PM_UNARY_GELU, x), FLOATS(0, 0.84134475F, -0.15865525F, -0.004049694F, 20));
}

static void broadcasts(void) {
    pm_trial t = {0};
    pm_value a = input(&t, 2, FLOATS(2, 4, 6, 8, 10, 12, 14, 16));
    pm_value quotient = pm_graph_binary(&t.graph, PM_BINARY_DIVIDE, a, input(&t, 1, FLOATS(1, 2)));
    expect(&t, pm_graph_binary(&t.graph, PM_BINARY_ADD, quotient, input(&t, 2, FLOATS(0, 100))),
           FLOATS(2, 104, 3, 104, 10, 112, 7, 108));
}

static void multiplies_in_batches(void) {
    pm_trial t = {0};
    pm_value x = input(&t, 2, FLOATS(1, 2, 3, 4));
    pm_value weights = input(&t, 2, FLOATS(1, 10, 1, 0, 0, 1, 100, 1));
    expect(&t, pm_graph_batched_matmul(&t.graph, x, weights, 2), FLOATS(21, 1, 4, 304));
}

/* Two batches of two queries and three keys. The weights are 1:1:2 in the first and all equal in the second. */
static pm_value attend_densely(pm_trial *t, bool causal) {
    pm_value queries = input(t, 1, FLOATS(1, 1, 0, 0));
    pm_value keys = input(t, 1, FLOATS(0, 0, 1, 5, 6, 7));
    pm_value values = input(t, 1, FLOATS(2, 4, 7, 10, 20, 60));
    return pm_graph_dense_attention(&t->graph, queries, keys, values, (pm_attention){1, logf(2), 2, causal});
}

static void attends_without_a_cache(void) {
    pm_trial t = {0};
    expect(&t, attend_densely(&t, false), FLOATS(5, 5, 30, 30));
    expect(&t, attend_densely(&t, true), FLOATS(3, 5, 15, 30));
}

static void moves_elements(void) {
    pm_trial t = {0};
    pm_value left = input(&t, 2, FLOATS(1, 2, 4, 5));
    pm_value joined = pm_graph_concatenate(&t.graph, left, input(&t, 1, FLOATS(3, 6)));
    expect(&t, pm_graph_view(&t.graph, joined, &(pm_view){2, 1, {2, 2}, {1, 3}}), FLOATS(2, 5, 3, 6));

    pm_storage storage = pm_trial_storage(&t, 5, 1);
    memcpy(storage.host, (float[]){1, 2, 3, 4, 5}, 5 * sizeof(float));
    pm_view whole = {1, 0, {5}, {1}};
    pm_value before = pm_graph_load(&t.graph, storage, &whole);
    pm_graph_store(&t.graph, input(&t, 1, FLOATS(8, 9)), storage, &(pm_view){1, 1, {2}, {3}});
    expect(&t, pm_graph_concatenate(&t.graph, before, pm_graph_load(&t.graph, storage, &whole)),
           FLOATS(1, 2, 3, 4, 5, 1, 8, 3, 4, 9));
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(gathers), TEST(normalises), TEST(multiplies), TEST(applies_silu),
                     TEST(adds_and_multiplies_elements), TEST(turns_pairs), TEST(rounds_into_an_f16_cache),
                     TEST(attends), TEST(normalises_about_the_mean), TEST(takes_the_softmax),
                     TEST(scales_and_activates), TEST(broadcasts), TEST(multiplies_in_batches),
                     TEST(attends_without_a_cache), TEST(moves_elements));
}
