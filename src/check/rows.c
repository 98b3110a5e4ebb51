/* Cases for the ops that work row by row. */
#include "check/suites.h"

#include <math.h>

static const float epsilon = 1e-5F;

pm_value pm_trial_norm(pm_trial *t, pm_value x, float size) {
    uint32_t columns = pm_trial_columns(t, x);
    pm_value gain = pm_trial_tensor(t, PM_TYPE_F32, 1, columns, PM_LAYOUT_ARRAY);
    pm_trial_scale(t, gain, 0, columns, size);
    return pm_graph_rms_norm(&t->graph, x, gain, epsilon);
}

/* The first index is the table's last, and the second and third lie past it. */
static pm_value gather(pm_trial *t, pm_value table, uint32_t table_rows, pm_rows rows) {
    pm_value indices = pm_trial_indices(t, rows, table_rows);
    const uint32_t chosen[] = {table_rows - 1, table_rows, UINT32_MAX};
    uint32_t *data = pm_trial_data(t, indices);
    uint32_t count = pm_trial_rows_now(t, rows);
    for (size_t i = 0; data && i < (count > PM_COUNT(chosen) ? PM_COUNT(chosen) : 1); i++)
        data[i] = chosen[i];
    return pm_graph_gather(&t->graph, table, indices);
}

void pm_check_gather(pm_trial *t, pm_type type, uint32_t rows, uint32_t most, uint32_t columns) {
    enum { TABLE_ROWS = 37 };
    pm_trial_begin(t, "gather of %u x %u %s", rows, columns, pm_type_name(type));
    pm_value table = pm_trial_tensor(t, type, TABLE_ROWS, columns, PM_LAYOUT_MATRIX);
    pm_trial_output(t, gather(t, table, TABLE_ROWS, pm_trial_rows(t, rows, most)));
    pm_trial_compare(t, pm_decoding_tolerance(type));
}

static void gathers(pm_trial *t) {
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++) {
        if (!pm_can_afford(t, type))
            continue;
        pm_check_gather(t, type, 1, 0, pm_awkward_columns(type));
        pm_check_gather(t, type, 70, 80, pm_awkward_columns(type));
        if (pm_on_cpu(t))
            pm_check_gather(t, type, 40, 41, pm_whole_blocks(type, 515));
    }
    PM_EACH(columns, 2016, 2048, 2080)
        pm_check_gather(t, PM_TYPE_Q8_0, 2, 0, *columns);
    PM_EACH(columns, 1, 4, 173) {
        pm_trial_begin(t, "gathers of %u columns from an array and from values", *columns);
        pm_rows rows = pm_trial_rows(t, 129, 140);
        pm_trial_output(t, gather(t, pm_trial_tensor(t, PM_TYPE_F32, 5, *columns, PM_LAYOUT_ARRAY), 5, rows));
        pm_trial_output(t, gather(t, pm_trial_input(t, (pm_rows){7}, *columns), 7, rows));
        pm_trial_compare(t, 0);
    }
}

/* Even rows reach 6, and odd ones 200, whose exponential is beyond f32. */
static pm_value wide_input(pm_trial *t, uint32_t rows, uint32_t most, uint32_t columns) {
    pm_value x = pm_trial_input(t, pm_trial_rows(t, rows, most), columns);
    for (size_t row = 0; row < rows; row++)
        pm_trial_scale(t, x, row * columns, columns, row % 2 ? 200 : 6);
    return x;
}

void pm_check_row_ops(pm_trial *t, uint32_t rows, uint32_t most, uint32_t columns) {
    pm_graph *graph = pm_trial_begin(t, "row ops on %u x %u", rows, columns);
    pm_value a = pm_trial_input(t, pm_trial_rows(t, rows, most), columns);
    pm_value b = wide_input(t, rows, most, columns);
    pm_value sum = pm_graph_binary(graph, PM_BINARY_ADD, a, b);
    pm_trial_output(t, sum);
    pm_trial_output(t, pm_trial_norm(t, b, 1));
    pm_trial_output(t, pm_graph_binary(graph, PM_BINARY_ADD, a, pm_trial_norm(t, b, 1)));
    pm_trial_output(t, pm_graph_scale(graph, b, -0.3F));
    pm_trial_output(t,
                    pm_graph_scale(graph, pm_graph_unary(graph, PM_UNARY_TANH, pm_graph_scale(graph, a, 1e-3F)), 1e3F));
    PM_EACH(unary, PM_UNARY_SILU, PM_UNARY_RELU, PM_UNARY_GELU, PM_UNARY_SIGMOID, PM_UNARY_STEP, PM_UNARY_ROUND_BF16,
            PM_UNARY_GELU_TANH, PM_UNARY_TANH)
        pm_trial_output(t, pm_graph_unary(graph, (pm_unary)*unary, b));
    PM_EACH(binary, PM_BINARY_MULTIPLY, PM_BINARY_DIVIDE)
        pm_trial_output(t, pm_graph_binary(graph, (pm_binary)*binary, a, b));
    pm_trial_output(t, pm_graph_gather(graph, sum, pm_trial_indices(t, (pm_rows){3}, rows)));
    pm_trial_compare(t, pm_f32_tolerance(t));
}

static void row_ops(pm_trial *t) {
    PM_SWEEP(t, 5, columns, 3, 511, 512, 513, 4100, 1, 7, 8, 9, 31, 32, 33, 1000) {
        pm_check_row_ops(t, 1, 0, *columns);
        pm_check_row_ops(t, 5, 8, *columns);
        pm_check_row_ops(t, 35, 40, *columns);
    }
}

static void check_norms(pm_trial *t, uint32_t columns) {
    enum { ROWS = 5 };
    pm_graph *graph = pm_trial_begin(t, "norms and softmax of %u columns", columns);
    pm_value x = pm_trial_input(t, pm_trial_rows(t, ROWS, 8), columns);
    float *values = pm_trial_data(t, x);
    for (size_t c = 0; values && c < columns; c++)
        values[c] += 8; /* a mean that dwarfs the spread */
    pm_value gain = pm_trial_input(t, (pm_rows){1}, columns);
    pm_value bias = pm_trial_tensor(t, PM_TYPE_F32, 1, columns, PM_LAYOUT_ARRAY);
    pm_trial_output(t, pm_graph_rms_norm(graph, x, PM_NO_VALUE, epsilon));
    pm_trial_output(t, pm_graph_layer_norm(graph, x, PM_NO_VALUE, PM_NO_VALUE, epsilon));
    pm_trial_output(t, pm_graph_layer_norm(graph, x, gain, PM_NO_VALUE, epsilon));
    pm_trial_output(t, pm_graph_layer_norm(graph, x, gain, bias, epsilon));
    pm_trial_output(t, pm_graph_unary(graph, PM_UNARY_GELU, pm_graph_layer_norm(graph, x, gain, bias, epsilon)));

    pm_value scores = wide_input(t, ROWS, 8, columns);
    pm_trial_set(t, scores, (size_t)2 * columns, columns / 2, -INFINITY);
    pm_trial_set(t, scores, (size_t)3 * columns, columns, -INFINITY);
    pm_trial_set(t, scores, (size_t)4 * columns, columns, -1e30F);
    pm_trial_output(t, pm_graph_softmax(graph, scores));
    pm_trial_compare(t, pm_f32_tolerance(t));
}

static void norms(pm_trial *t) {
    PM_SWEEP(t, 3, columns, 3, 256, 257, 1, 7, 8, 9, 255, 2047, 2048, 4100)
        check_norms(t, *columns);
}

static void norms_of_extreme_rows(pm_trial *t) {
    static const float sizes[] = {1e20F, 1e-30F, 0};
    pm_graph *graph = pm_trial_begin(t, "norms of huge, tiny and zero rows");
    pm_value x = pm_trial_input(t, (pm_rows){PM_COUNT(sizes)}, 40);
    for (size_t row = 0; row < PM_COUNT(sizes); row++)
        pm_trial_scale(t, x, row * 40, 40, sizes[row]);
    pm_trial_output(t, pm_trial_norm(t, x, 1));
    pm_trial_output(t, pm_graph_layer_norm(graph, x, PM_NO_VALUE, PM_NO_VALUE, epsilon));
    pm_trial_compare(t, pm_f32_tolerance(t));
}

static void check_rope(pm_trial *t, uint32_t rows, uint32_t most, uint32_t heads, uint32_t head_size) {
    pm_graph *graph = pm_trial_begin(t, "rope on %u rows of %u x %u", rows, heads, head_size);
    pm_value x = pm_trial_input(t, pm_trial_rows(t, rows, most), heads * head_size);
    pm_value turns = pm_trial_input(t, pm_trial_rows(t, rows, most), head_size);
    pm_trial_output(t, pm_graph_rope(graph, x, turns, PM_PAIR_ADJACENT));
    pm_trial_output(t, pm_graph_rope(graph, x, turns, PM_PAIR_HALVES));
    pm_trial_compare(t, pm_f32_tolerance(t));
}

/* Alone, after a product, and after a norm of the same heads or of others. */
static void check_partial_rope(pm_trial *t, uint32_t rows, uint32_t head_size, uint32_t turned, pm_pairing pairing) {
    pm_graph *graph =
        pm_trial_begin(t, "rope on %u of %u columns in %u rows, pairing %d", turned, head_size, rows, pairing);
    pm_value x = pm_trial_input(t, (pm_rows){rows}, 4 * head_size);
    pm_value turns = pm_trial_input(t, (pm_rows){rows}, turned);
    pm_trial_output(t, pm_graph_partial_rope(graph, x, turns, head_size, pairing));
    pm_value projected = pm_trial_product(t, pm_trial_input(t, (pm_rows){rows}, 8), PM_TYPE_F32, 2 * head_size);
    pm_trial_output(t, pm_graph_partial_rope(graph, projected, turns, head_size, pairing));
    PM_EACH(norm_size, PM_ROUND_UP(head_size, 4) == head_size ? head_size : 4 * head_size, 4) {
        pm_value normed = pm_graph_head_norm(graph, x, pm_trial_input(t, (pm_rows){1}, *norm_size), epsilon);
        pm_trial_output(t, pm_graph_partial_rope(graph, normed, turns, head_size, pairing));
    }
    pm_trial_compare(t, pm_f32_tolerance(t));
}

static void ropes(pm_trial *t) {
    t->actual.options.precision = PUMICE_PRECISION_F32;
    PM_EACH(pairing, PM_PAIR_ADJACENT, PM_PAIR_HALVES) {
        check_partial_rope(t, 3, 32, 12, (pm_pairing)*pairing);
        PM_SWEEP(t, 0, head_size, 6, 7, 80)
            check_partial_rope(t, 1, *head_size, 6, (pm_pairing)*pairing);
    }
    check_rope(t, 3, 4, 3, 6);
    check_rope(t, 1, 0, 5, 128);
    PM_SWEEP(t, 0, head_size, 2, 14, 64)
        check_rope(t, 90, 91, 3, *head_size);
}

/* Each op alone, and the longest chain that fuses, with the second operand on either side of the sum. */
static void check_broadcast(pm_trial *t, pm_rows rows, uint32_t columns, pm_rows other_rows, uint32_t other_columns) {
    pm_graph *graph = pm_trial_begin(t, "%u x %u with %u x %u", rows.most, columns, other_rows.most, other_columns);
    pm_value a = pm_trial_input(t, rows, columns);
    pm_value b = pm_trial_input(t, other_rows, other_columns);
    float *divisors = pm_trial_data(t, b);
    for (size_t i = 0; divisors && i < (size_t)pm_trial_rows_now(t, other_rows) * other_columns; i++)
        divisors[i] += copysignf(0.1F, divisors[i]); /* GELU's error is absolute, and a tiny divisor would magnify it */
    PM_EACH(binary, PM_BINARY_ADD, PM_BINARY_MULTIPLY, PM_BINARY_DIVIDE) {
        pm_trial_output(t, pm_graph_binary(graph, (pm_binary)*binary, a, b));
        pm_value chain = pm_graph_unary(graph, PM_UNARY_GELU, pm_graph_scale(graph, a, 3));
        chain = pm_graph_binary(graph, (pm_binary)*binary, chain, b);
        bool comes_first = *binary == PM_BINARY_ADD;
        pm_trial_output(t, pm_graph_binary(graph, PM_BINARY_ADD, comes_first ? chain : a, comes_first ? a : chain));
    }
    /* Here the computed value is the one that repeats, or divides. */
    pm_trial_output(t, pm_graph_binary(graph, PM_BINARY_DIVIDE, a, pm_graph_scale(graph, b, 2)));
    pm_trial_output(t, pm_graph_binary(graph, PM_BINARY_ADD, a, pm_graph_scale(graph, b, 2)));
    pm_trial_compare(t, pm_f32_tolerance(t));
}

static void broadcasts(pm_trial *t) {
    PM_EACH(columns, 1, 3, 4, 9, 85, 88)
        PM_EACH(other_columns, 1, *columns) {
            PM_EACH(other_rows, 1, 2, 3, 6)
                check_broadcast(t, (pm_rows){6}, *columns, (pm_rows){*other_rows}, *other_columns);
            pm_rows rows = pm_trial_rows(t, 128, 130);
            check_broadcast(t, rows, *columns, rows, *other_columns);
            check_broadcast(t, rows, *columns, (pm_rows){1}, *other_columns);
        }
}

const pm_suite pm_row_suites[] = {
    {"gathers", PM_ON_BOTH, gathers},
    {"row ops", PM_ON_BOTH, row_ops},
    {"norms", PM_ON_BOTH, norms},
    {"norms of extreme rows", PM_ON_CPU, norms_of_extreme_rows},
    {"rope", PM_ON_BOTH, ropes},
    {"broadcasts", PM_ON_BOTH, broadcasts},
    {0},
};
