/* Cases that have gone wrong on GPUs alone: large means, sizes that fit no tile, and values that are not finite. */
#include "check/suites.h"

#include <math.h>

/* The sum of 256 x 256 twos is beyond f16's range. */
static void large_means(pm_trial *t) {
    enum { SIDE = 256, COUNT = SIDE * SIDE };
    pm_graph *graph = pm_trial_begin(t, "the mean of a map, by resizing");
    pm_value map = pm_trial_input(t, (pm_rows){SIDE}, SIDE);
    pm_trial_set(t, map, 0, COUNT, 2);
    pm_value mean = pm_graph_resize(graph, map, (pm_images){1, SIDE, SIDE, 1}, 2, 2, true);
    mean = pm_graph_resize(graph, mean, (pm_images){1, 2, 2, 1}, 1, 1, true);
    pm_trial_output(t, mean);
    pm_trial_run(t, &t->actual);
    pm_trial_expect(t, mean, 0, 2, 1e-3);
    pm_trial_end(t);
    PM_EACH(maps, 1, 2) {
        graph = pm_trial_begin(t, "the means of %u maps, by a product", *maps);
        map = pm_trial_input(t, (pm_rows){*maps}, COUNT);
        pm_value ones = pm_trial_tensor(t, PM_TYPE_F32, 1, COUNT, PM_LAYOUT_MATRIX);
        pm_trial_set(t, map, 0, (size_t)*maps * COUNT, 2);
        pm_trial_set(t, ones, 0, COUNT, 1);
        mean = pm_graph_scale(graph, pm_graph_matmul(graph, map, ones), 1.0F / COUNT);
        pm_trial_output(t, mean);
        pm_trial_run(t, &t->actual);
        pm_trial_expect(t, mean, *maps - 1, 2, 1e-3);
        pm_trial_end(t);
    }
}

static void odd_sizes(pm_trial *t) {
    enum { ROWS = 33, OUTPUTS = 65, COLUMNS = 129, REPEATS = 10 };
    pm_graph *graph = pm_trial_begin(t, "a product, a norm and a softmax of %d x %d x %d", ROWS, OUTPUTS, COLUMNS);
    pm_value x = pm_trial_input(t, (pm_rows){ROWS}, COLUMNS);
    pm_value outputs[] = {pm_trial_product(t, x, PM_TYPE_F32, OUTPUTS), 0, 0};
    outputs[1] = pm_graph_layer_norm(graph, x, PM_NO_VALUE, PM_NO_VALUE, 1e-5F);
    outputs[2] = pm_graph_softmax(graph, x);
    const float *first[PM_COUNT(outputs)] = {0};
    for (size_t i = 0; i < PM_COUNT(outputs); i++)
        pm_trial_output(t, outputs[i]);
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        pm_trial_run(t, &t->actual);
        for (size_t i = 0; i < PM_COUNT(outputs) && !pm_trial_failed(t); i++) {
            const pm_trial_item *item = pm_trial_item_of(t, outputs[i]);
            first[i] = repeat == 0 ? item->result : first[i];
            for (size_t at = 0; at < (size_t)ROWS * item->matrix.columns; at++)
                pm_trial_expect(t, outputs[i], at, first[i][at], 0);
        }
    }
    pm_trial_compare(t, pm_product_tolerance(t));
}

/* Ends a case whose result must have no finite value in its first row. */
static void expect_spoilt(pm_trial *t, pm_value result) {
    pm_trial_output(t, result);
    pm_trial_run(t, &t->actual);
    const pm_trial_item *item = pm_trial_item_of(t, result);
    for (size_t column = 0; item && column < item->matrix.columns; column++)
        if (isfinite(item->result[column]))
            pm_trial_expect(t, result, column, NAN, 0);
    pm_trial_end(t);
}

static pm_value spoilt_input(pm_trial *t, uint32_t rows, uint32_t columns, float spoiler) {
    pm_value x = pm_trial_input(t, (pm_rows){rows}, columns);
    pm_trial_set(t, x, 5, 1, spoiler);
    return x;
}

static void check_spoilt_queries(pm_trial *t, uint32_t rows, uint32_t key_rows, bool causal, float spoiler) {
    pm_graph *graph =
        pm_trial_begin(t, "%g in %u queries on %u keys%s", spoiler, rows, key_rows, causal ? ", causal" : "");
    pm_value keys = pm_trial_input(t, (pm_rows){key_rows}, 32);
    expect_spoilt(t, pm_graph_dense_attention(graph, spoilt_input(t, rows, 32, spoiler), keys, keys,
                                              (pm_attention){32, 1, 1, causal}));
}

/* The checks on logits and masks count on no kernel making a finite value of one that is not. */
static void not_finite(pm_trial *t) {
    static const float spoilers[] = {NAN, INFINITY};
    t->actual.options.precision = PUMICE_PRECISION_DEFAULT;
    t->actual.options.only_f16 = false;
    for (const float *spoiler = spoilers; spoiler < spoilers + PM_COUNT(spoilers); spoiler++) {
        PM_EACH(rows, 1, 33) {
            PM_EACH(type, PM_TYPE_F16, PM_TYPE_Q4_K) {
                pm_trial_begin(t, "%g in %u rows times %s", *spoiler, *rows, pm_type_name((pm_type)*type));
                pm_value x = spoilt_input(t, *rows, pm_awkward_columns((pm_type)*type), *spoiler);
                expect_spoilt(t, pm_trial_product(t, x, (pm_type)*type, 65));
            }
            check_spoilt_queries(t, *rows, 70, false, *spoiler);
        }
        PM_EACH(causal, false, true) /* so many keys are dealt into parts */
            check_spoilt_queries(t, 33, 2000, *causal, *spoiler);
        pm_graph *graph = pm_trial_begin(t, "%g in a layer norm", *spoiler);
        expect_spoilt(t,
                      pm_graph_layer_norm(graph, spoilt_input(t, 3, 129, *spoiler), PM_NO_VALUE, PM_NO_VALUE, 1e-5F));
    }
    PM_EACH(unary, PM_UNARY_SILU, PM_UNARY_RELU, PM_UNARY_GELU, PM_UNARY_GELU_TANH, PM_UNARY_TANH, PM_UNARY_SIGMOID) {
        pm_graph *graph = pm_trial_begin(t, "NaN in activation %u", *unary);
        pm_value x = pm_trial_input(t, (pm_rows){1}, 8);
        pm_trial_set(t, x, 0, 8, NAN);
        expect_spoilt(t, pm_graph_unary(graph, (pm_unary)*unary, x));
    }
}

const pm_suite pm_extreme_suites[] = {
    {"means of large maps", PM_ON_BOTH, large_means},
    {"odd sizes, ten times", PM_ON_BOTH, odd_sizes},
    {"values that are not finite", PM_ON_BOTH, not_finite},
    {0},
};
