/* Every op of the public interface against a plain loop. */
#include "scene.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const double CLOSE = 1e-5;

static uint32_t size_back(array x, uint32_t back) {
    return x.shape.sizes[x.shape.rank - back];
}

static pumice_shape batch_of(pumice_shape shape, uint32_t axes) {
    shape.rank -= axes;
    return shape;
}

static array product_of(array a, array b, pumice_shape shape) {
    array c = zeros(shape);
    size_t m = size_back(a, 2), k = size_back(a, 1), n = size_back(b, 1);
    for (size_t i = 0; i < c.count; i++) {
        const float *left = a.data + broadcast_index(batch_of(a.shape, 2), batch_of(shape, 2), i / (m * n)) * m * k;
        const float *right = b.data + broadcast_index(batch_of(b.shape, 2), batch_of(shape, 2), i / (m * n)) * k * n;
        double sum = 0;
        for (size_t j = 0; j < k; j++)
            sum += (double)left[i / n % m * k + j] * right[j * n + i % n];
        c.data[i] = (float)sum;
    }
    return c;
}

static array transposed(array w) {
    return viewed(w, (pumice_layout){PUMICE_SHAPE(size_back(w, 1), size_back(w, 2)), {1, size_back(w, 1)}});
}

static array shaped(array x, pumice_shape shape) {
    x.shape = shape;
    return x;
}

static void products_broadcast_their_batches(void) {
    const pumice_shape cases[][3] = {
        {PUMICE_SHAPE(5, 7), PUMICE_SHAPE(7, 3), PUMICE_SHAPE(5, 3)},
        {PUMICE_SHAPE(3, 33, 65), PUMICE_SHAPE(3, 65, 18), PUMICE_SHAPE(3, 33, 18)},
        {PUMICE_SHAPE(2, 3, 4, 8), PUMICE_SHAPE(8, 12), PUMICE_SHAPE(2, 3, 4, 12)},
        {PUMICE_SHAPE(4, 8), PUMICE_SHAPE(3, 8, 5), PUMICE_SHAPE(3, 4, 5)},
        {PUMICE_SHAPE(2, 3, 1, 8), PUMICE_SHAPE(2, 1, 8, 5), PUMICE_SHAPE(2, 3, 1, 5)},
        {PUMICE_SHAPE(2, 1, 1, 8), PUMICE_SHAPE(1, 3, 8, 1), PUMICE_SHAPE(2, 3, 1, 1)},
    };
    for (size_t i = 0; i < 2 * PM_COUNT(cases); i++) {
        new_graph(i % 2);
        array a = random_input(cases[i / 2][0]), b = random_input(cases[i / 2][1]);
        CHECK_VALUE(pumice_matmul(a.value, b.value), product_of(a, b, cases[i / 2][2]), i % 2 ? 5e-3 : CLOSE);
    }
}

static void products_take_vectors(void) {
    new_graph(false);
    array matrix = INPUT(2, 6, 9), right = INPUT(9), left = INPUT(6), w = random_weights(PUMICE_WEIGHTS_F16, 10, 9);
    array column = shaped(right, PUMICE_SHAPE(9, 1));
    CHECK_VALUE(pumice_matmul(matrix.value, right.value),
                shaped(product_of(matrix, column, PUMICE_SHAPE(2, 6, 1)), PUMICE_SHAPE(2, 6)), CLOSE);
    CHECK_VALUE(pumice_matmul(left.value, matrix.value),
                shaped(product_of(shaped(left, PUMICE_SHAPE(1, 6)), matrix, PUMICE_SHAPE(2, 1, 9)), PUMICE_SHAPE(2, 9)),
                CLOSE);
    CHECK_VALUE(pumice_matmul(right.value, right.value),
                shaped(product_of(shaped(right, PUMICE_SHAPE(1, 9)), column, PUMICE_SHAPE(1, 1)), (pumice_shape){0}),
                CLOSE);
    array expected = shaped(product_of(w, column, PUMICE_SHAPE(10, 1)), PUMICE_SHAPE(10));
    CHECK_VALUE(pumice_matmul(w.value, right.value), expected, CLOSE);
    CHECK_VALUE(pumice_linear(right.value, w.value), expected, CLOSE);
}

static array strided(array memory, pumice_layout layout) {
    array view = viewed(memory, layout);
    CHECK_OK(pumice_tensor_view(memory.tensor, layout, &view.tensor, &test_error));
    view.value = pumice_load(graph, keep(view.tensor));
    return view;
}

static double relu(double x) {
    return fmax(x, 0);
}

static double silu(double x) {
    return x / (1 + exp(-x));
}

static double gelu(double x) {
    return x * erfc(-x / sqrt(2)) / 2;
}

static const struct {
    pumice_value (*build)(pumice_value x);
    double (*define)(double x);
} ACTIVATIONS[] = {{pumice_relu, relu}, {pumice_silu, silu}, {pumice_gelu, gelu}};

static void whole_product_has_strides_on_every_operand(void) {
    for (size_t i = 0; i < PM_COUNT(ACTIVATIONS); i++) {
        new_graph(false);
        array memory = INPUT(2000), target = INPUT(400);
        array a = strided(memory, (pumice_layout){PUMICE_SHAPE(2, 5, 11), {200, 2, 13}, 3});
        array b = strided(memory, (pumice_layout){PUMICE_SHAPE(2, 11, 6), {i == 0 ? 0 : 300, 20, 3}, 701});
        array bias = strided(memory, (pumice_layout){PUMICE_SHAPE(6), {7}, 1500});
        array residual = strided(memory, (pumice_layout){PUMICE_SHAPE(2, 5, 6), {1, 12, 2}, 1600});
        array c = strided(target, (pumice_layout){PUMICE_SHAPE(2, 5, 6), {150, 2, 17}, 9});
        pumice_value sum = pumice_add(pumice_scale(pumice_matmul(a.value, b.value), 0.75F), bias.value);
        pumice_store(graph, c.tensor, pumice_add(ACTIVATIONS[i].build(sum), residual.value));
        CHECK_OK(pumice_graph_run(graph, NULL, &test_error));
        array plain = product_of(a, b, c.shape);
        for (size_t j = 0; j < plain.count; j++)
            target.data[9 + j / 30 * 150 + j / 6 % 5 * 2 + j % 6 * 17] =
                (float)ACTIVATIONS[i].define(0.75 * plain.data[j] + bias.data[j % 6]) + residual.data[j];
        CHECK_TENSOR(target.tensor, target, CLOSE);
    }
}

static void weights_of_every_encoder_multiply_and_gather(void) {
    const pumice_weight_type types[] = {PUMICE_WEIGHTS_F32,  PUMICE_WEIGHTS_F16,  PUMICE_WEIGHTS_BF16,
                                        PUMICE_WEIGHTS_Q8_0, PUMICE_WEIGHTS_Q4_0, PUMICE_WEIGHTS_Q4TP};
    for (size_t i = 0; i < 2 * PM_COUNT(types); i++) {
        new_graph(i % 2);
        array x = INPUT(2, 5, 96), w = random_weights(types[i / 2], 37, 96);
        array expected = product_of(x, transposed(w), PUMICE_SHAPE(2, 5, 37));
        CHECK_VALUE(pumice_linear(x.value, w.value), expected, i % 2 ? 5e-3 : CLOSE);
        CHECK_VALUE(pumice_matmul(x.value, pumice_transpose(w.value, 0, 1)), expected, i % 2 ? 5e-3 : CLOSE);
        CHECK_VALUE(pumice_gather(w.value, load_indices(PUMICE_SHAPE(2), (uint32_t[]){3, 36})),
                    viewed(w, (pumice_layout){PUMICE_SHAPE(2, 96), {33 * 96, 1}, 3 * 96}), CLOSE);
    }
}

static void weights_outlive_the_callers_data(void) {
    for (int encoded = 0; encoded < 2; encoded++) {
        new_graph(false);
        float values[] = {1, 1e6F, -2, 0.5F};
        pumice_weights_desc desc =
            *PUMICE_DESC(pumice_weights_desc, .format = {PUMICE_WEIGHTS_F16, 2, 2}, .values = values);
        if (encoded)
            desc = *PUMICE_DESC(pumice_weights_desc, .format = {PUMICE_WEIGHTS_F32, 2, 2}, .encoded = values,
                                .encoded_bytes = sizeof values);
        pumice_weights *weights;
        CHECK_OK(pumice_weights_create(device, &desc, &weights, &test_error));
        CHECK(pumice_weights_get_format(weights).type == PUMICE_WEIGHTS_F32);
        memset(values, 0, sizeof values);
        pumice_value x = loaded((array){PUMICE_SHAPE(2), 2, (float[]){3, 1}}).value;
        pumice_value y = pumice_linear(x, pumice_load_weights(graph, weights));
        pumice_weights_destroy(weights);
        CHECK_VALUE(y, ((array){PUMICE_SHAPE(2), 2, (float[]){1000003, -5.5F}}), 0);
    }
}

static void binary_ops_broadcast(void) {
    const pumice_shape cases[][3] = {
        {PUMICE_SHAPE(3, 5), PUMICE_SHAPE(3, 5), PUMICE_SHAPE(3, 5)},
        {PUMICE_SHAPE(2, 3, 8), PUMICE_SHAPE(8), PUMICE_SHAPE(2, 3, 8)},
        {PUMICE_SHAPE(2, 3, 5), PUMICE_SHAPE(3, 1), PUMICE_SHAPE(2, 3, 5)},
        {PUMICE_SHAPE(2, 3, 4), PUMICE_SHAPE(2, 1, 4), PUMICE_SHAPE(2, 3, 4)},
        {PUMICE_SHAPE(4, 1), PUMICE_SHAPE(1, 6), PUMICE_SHAPE(4, 6)},
        {PUMICE_SHAPE(7), {0}, PUMICE_SHAPE(7)},
        {{0}, {0}, {0}},
        {PUMICE_SHAPE(2, 1, 2, 1, 2, 1), PUMICE_SHAPE(3, 1, 3, 1, 3), PUMICE_SHAPE(2, 3, 2, 3, 2, 3)},
    };
    for (size_t i = 0; i < 2 * PM_COUNT(cases); i++) {
        new_graph(false);
        pumice_shape shape = cases[i / 2][2];
        array a = random_input(cases[i / 2][i % 2]), b = random_input(cases[i / 2][1 - i % 2]);
        array sum = zeros(shape), product = zeros(shape), quotient = zeros(shape);
        for (size_t j = 0; j < sum.count; j++) {
            float left = a.data[broadcast_index(a.shape, shape, j)], right = b.data[broadcast_index(b.shape, shape, j)];
            sum.data[j] = left + right;
            product.data[j] = left * right;
            quotient.data[j] = left / right;
        }
        CHECK_VALUE(pumice_add(a.value, b.value), sum, 0);
        CHECK_VALUE(pumice_multiply(a.value, b.value), product, 0);
        CHECK_VALUE(pumice_divide(a.value, b.value), quotient, 1e-6);
    }
}

static array normed(array x, bool centred, const float *gain, const float *bias) {
    array y = zeros(x.shape);
    size_t columns = size_back(x, 1);
    for (size_t i = 0; i < x.count; i++) {
        const float *row = x.data + i / columns * columns;
        double mean = 0, variance = 0;
        for (size_t c = 0; c < columns && centred; c++)
            mean += row[c] / (double)columns;
        for (size_t c = 0; c < columns; c++)
            variance += pow(row[c] - mean, 2) / (double)columns;
        double unit = (x.data[i] - mean) / sqrt(variance + 1e-3);
        y.data[i] = (float)(unit * (gain ? gain[i % columns] : 1) + (bias ? bias[i % columns] : 0));
    }
    return y;
}

static array softmax_of(array x) {
    array y = zeros(x.shape);
    size_t columns = size_back(x, 1);
    for (size_t i = 0; i < x.count; i++) {
        double total = 0;
        for (size_t c = 0; c < columns; c++)
            total += exp((double)x.data[i / columns * columns + c]);
        y.data[i] = (float)(exp((double)x.data[i]) / total);
    }
    return y;
}

static void norms_take_any_of_gain_and_bias(void) {
    new_graph(false);
    array x = INPUT(2, 3, 37), gain = INPUT(37), bias = INPUT(37);
    CHECK_VALUE(pumice_rms_norm(x.value, PUMICE_NONE, 1e-3F), normed(x, false, NULL, NULL), CLOSE);
    CHECK_VALUE(pumice_rms_norm(x.value, gain.value, 1e-3F), normed(x, false, gain.data, NULL), CLOSE);
    CHECK_VALUE(pumice_layer_norm(x.value, gain.value, bias.value, 1e-3F), normed(x, true, gain.data, bias.data),
                CLOSE);
    CHECK_VALUE(pumice_layer_norm(x.value, gain.value, PUMICE_NONE, 1e-3F), normed(x, true, gain.data, NULL), CLOSE);
    CHECK_VALUE(pumice_layer_norm(x.value, PUMICE_NONE, bias.value, 1e-3F), normed(x, true, NULL, bias.data), CLOSE);
    CHECK_VALUE(pumice_softmax(x.value), softmax_of(x), CLOSE);
}

/* The NaNs pass through the scratch memory that then holds the gain, whose last quad has room to spare. */
static void earlier_values_do_not_reach_a_normed_product(void) {
    for (uint32_t i = 0; i < 4; i++) {
        uint32_t rows = i / 2 ? 3 : 1;
        new_graph(i % 2);
        array nans = zeros(PUMICE_SHAPE(64, 64));
        for (size_t j = 0; j < nans.count; j++)
            nans.data[j] = NAN;
        nans = loaded(nans);
        pumice_store(graph, nans.tensor, pumice_transpose(nans.value, 0, 1));
        array x = INPUT(rows, 37), gain = INPUT(37), w = random_weights(PUMICE_WEIGHTS_F16, 8, 37);
        CHECK_VALUE(pumice_linear(pumice_rms_norm(x.value, gain.value, 1e-3F), w.value),
                    product_of(normed(x, false, gain.data, NULL), transposed(w), PUMICE_SHAPE(rows, 8)),
                    i % 2 ? 5e-3 : CLOSE);
    }
}

static void softmax_tells_the_lowest_number_from_minus_infinity(void) {
    new_graph(false);
    array x = loaded((array){PUMICE_SHAPE(2, 2), 4, (float[]){-FLT_MAX, -FLT_MAX, -INFINITY, -INFINITY}});
    CHECK_VALUE(pumice_softmax(x.value), ((array){x.shape, 4, (float[]){0.5F, 0.5F, 0, 0}}), CLOSE);
}

static void activations_of_the_lowest_number_are_zero(void) {
    new_graph(false);
    array x = loaded((array){PUMICE_SHAPE(4), 4, (float[]){-FLT_MAX, -1e32F, -100, -81}});
    for (size_t i = 0; i < PM_COUNT(ACTIVATIONS); i++)
        CHECK_VALUE(ACTIVATIONS[i].build(x.value), zeros(x.shape), CLOSE);
}

/* x is [batches, tokens, heads, head_size], and starts at position 1000. */
static array rotated(array x, pumice_pairing pairing) {
    array y = zeros(x.shape);
    size_t head_size = size_back(x, 1), half = head_size / 2;
    for (size_t head = 0; head < x.count / head_size; head++) {
        for (size_t i = 0; i < half; i++) {
            size_t position = 1000 + head / size_back(x, 2) % size_back(x, 3);
            double angle = (double)position / pow(10000, (double)i / (double)half);
            size_t first = head * head_size + (pairing == PUMICE_PAIR_HALVES ? i : 2 * i);
            size_t second = first + (pairing == PUMICE_PAIR_HALVES ? half : 1);
            y.data[first] = (float)(x.data[first] * cos(angle) - x.data[second] * sin(angle));
            y.data[second] = (float)(x.data[first] * sin(angle) + x.data[second] * cos(angle));
        }
    }
    return y;
}

static pumice_value turns_for(array x) {
    array turns = zeros(PUMICE_SHAPE(size_back(x, 3), size_back(x, 1)));
    pumice_rope_turns(10000, 1000, size_back(x, 3), size_back(x, 1), turns.data);
    return loaded(turns).value;
}

static void rope_turns_both_pairings(void) {
    for (uint32_t head_size = 2; head_size <= 16; head_size += 2) {
        new_graph(false);
        array x = INPUT(2, 5, 3, head_size);
        for (pumice_pairing pairing = PUMICE_PAIR_ADJACENT; pairing <= PUMICE_PAIR_HALVES; pairing++)
            CHECK_VALUE(pumice_rope(x.value, turns_for(x), pairing), rotated(x, pairing), CLOSE);
    }
}

static void ops_work_in_place(void) {
    for (int op = 0; op < 8; op++) {
        new_graph(false);
        array x = INPUT(2, 70, 2, 8), w = random_weights(PUMICE_WEIGHTS_F32, 8, 8), expected = zeros(x.shape);
        for (size_t i = 0; i < x.count; i++)
            expected.data[i] = op == 0 ? (float)gelu(x.data[i]) : x.data[i] * x.data[op == 1 ? i : i % 8];
        pumice_value first_row = pumice_slice(pumice_reshape(x.value, PUMICE_SHAPE(280, 8)), 0, 0, 1);
        const pumice_value values[] = {pumice_gelu(x.value),
                                       pumice_multiply(x.value, x.value),
                                       pumice_multiply(x.value, first_row),
                                       pumice_rms_norm(x.value, PUMICE_NONE, 1e-3F),
                                       pumice_layer_norm(x.value, PUMICE_NONE, PUMICE_NONE, 1e-3F),
                                       pumice_softmax(x.value),
                                       pumice_rope(x.value, turns_for(x), PUMICE_PAIR_HALVES),
                                       pumice_linear(x.value, w.value)};
        const array results[] = {expected,
                                 expected,
                                 expected,
                                 normed(x, false, NULL, NULL),
                                 normed(x, true, NULL, NULL),
                                 softmax_of(x),
                                 rotated(x, PUMICE_PAIR_HALVES),
                                 product_of(x, transposed(w), x.shape)};
        pumice_store(graph, x.tensor, values[op]);
        CHECK_OK(pumice_graph_run(graph, NULL, &test_error));
        CHECK_TENSOR(x.tensor, results[op], CLOSE);
    }
}

static array attended(array q, array k, array v, double scale, bool causal) {
    array y = zeros(q.shape);
    size_t size = size_back(q, 1), heads = size_back(q, 2), queries = size_back(q, 3);
    size_t key_heads = size_back(k, 2), keys = size_back(k, 3);
    for (size_t i = 0; i < y.count; i++) {
        size_t row = i / size / heads;
        size_t batch = broadcast_index(batch_of(k.shape, 3), batch_of(q.shape, 3), row / queries);
        double total = 0, sum = 0;
        for (size_t key = 0; key < (causal ? keys - queries + row % queries + 1 : keys); key++) {
            size_t start = ((batch * keys + key) * key_heads + i / size % heads * key_heads / heads) * size;
            double score = 0;
            for (size_t c = 0; c < size; c++)
                score += (double)q.data[i / size * size + c] * k.data[start + c];
            total += exp(score * scale);
            sum += exp(score * scale) * v.data[start + i % size];
        }
        y.data[i] = (float)(sum / total);
    }
    return y;
}

static void attention_takes_batches_groups_and_odd_heads(void) {
    const pumice_shape cases[][2] = {{PUMICE_SHAPE(2, 19, 4, 16), PUMICE_SHAPE(2, 35, 2, 16)},
                                     {PUMICE_SHAPE(1, 2, 8), PUMICE_SHAPE(300, 1, 8)},
                                     {PUMICE_SHAPE(3, 5, 2, 7), PUMICE_SHAPE(5, 2, 7)}};
    for (size_t i = 0; i < 4 * PM_COUNT(cases); i++) {
        bool causal = i & 1, narrows = i & 2;
        new_graph(narrows);
        array q = random_input(cases[i / 4][0]), k = random_input(cases[i / 4][1]), v = random_input(k.shape);
        const pumice_attention_desc *desc = PUMICE_DESC(pumice_attention_desc, .causal = true, .scale = 0.7F);
        CHECK_VALUE(pumice_attend(q.value, k.value, v.value, causal ? desc : NULL),
                    attended(q, k, v, causal ? 0.7 : 1 / sqrt(size_back(q, 1)), causal), narrows ? 2e-3 : CLOSE);
    }
}

static void gather_takes_any_shapes(void) {
    new_graph(false);
    array table = INPUT(5, 2, 3), expected = zeros(PUMICE_SHAPE(3, 2, 2, 3));
    const uint32_t indices[] = {4, 0, 5, 2, UINT32_MAX, 4};
    for (size_t i = 0; i < expected.count; i++) {
        size_t index = indices[i / 6 % 2 * 3 + i / 12];
        expected.data[i] = index < 5 ? table.data[index * 6 + i % 6] : 0;
    }
    pumice_value columns = pumice_transpose(load_indices(PUMICE_SHAPE(2, 3), indices), 0, 1);
    CHECK_VALUE(pumice_gather(table.value, columns), expected, 0);
    CHECK_VALUE(pumice_gather(pumice_reshape(table.value, PUMICE_SHAPE(30)), load_indices((pumice_shape){0}, indices)),
                viewed(table, (pumice_layout){.offset = 4}), 0);
}

static void concatenation_takes_any_axis(void) {
    for (uint32_t axis = 0; axis < 3; axis++) {
        new_graph(false);
        pumice_shape shape = PUMICE_SHAPE(2, 3, 5);
        array a = random_input(shape);
        size_t outer = axis == 0 ? 1 : axis == 1 ? 2 : 6;
        shape.sizes[axis] = 4;
        array b = random_input(shape);
        shape.sizes[axis] += a.shape.sizes[axis];
        array expected = zeros(shape);
        size_t left = a.count / outer, right = b.count / outer;
        for (size_t row = 0; row < outer; row++) {
            memcpy(expected.data + row * (left + right), a.data + row * left, left * sizeof(float));
            memcpy(expected.data + row * (left + right) + left, b.data + row * right, right * sizeof(float));
        }
        CHECK_VALUE(pumice_concatenate(a.value, b.value, (int)axis - 3), expected, 0);
    }
}

static void views_compose_over_loads_and_results(void) {
    for (int computed = 0; computed < 2; computed++) {
        new_graph(false);
        array x = INPUT(4, 6, 5);
        pumice_value value = computed ? pumice_scale(x.value, 1) : x.value;
        pumice_value split = pumice_reshape(pumice_transpose(value, 0, 2), PUMICE_SHAPE(5, 2, 3, 4));
        pumice_value chain =
            pumice_broadcast(pumice_slice(pumice_slice(split, 0, 1, 3), 1, 1, 1), PUMICE_SHAPE(3, 2, 3, 4));
        CHECK_VALUE(chain, viewed(x, (pumice_layout){PUMICE_SHAPE(3, 2, 3, 4), {1, 0, 5, 30}, 16}), 0);

        array turned = viewed(x, (pumice_layout){PUMICE_SHAPE(5, 6, 4), {1, 5, 30}});
        pumice_value flat = pumice_reshape(pumice_transpose(value, 0, 2), PUMICE_SHAPE(120));
        CHECK_VALUE(pumice_slice(flat, 0, 7, 50), viewed(turned, (pumice_layout){PUMICE_SHAPE(50), {1}, 7}), 0);
        pumice_layout windows = {PUMICE_SHAPE(10, 3), {2, 1}, 5};
        CHECK_VALUE(pumice_view(pumice_transpose(value, 0, 2), windows), viewed(turned, windows), 0);
        CHECK_VALUE(pumice_view(pumice_slice(value, 0, 1, 2), windows),
                    viewed(x, (pumice_layout){windows.shape, {2, 1}, 35}), 0);
    }
}

static void empty_sizes_are_fine(void) {
    new_graph(false);
    array none = INPUT(0, 4), thin = INPUT(3, 0), full = INPUT(3, 4), no_heads = INPUT(0, 2, 4), heads = INPUT(3, 2, 4);
    CHECK_OK(pumice_graph_run(graph, NULL, &test_error));
    CHECK_VALUE(pumice_add(pumice_matmul(thin.value, none.value), full.value), full, 0);
    CHECK_VALUE(pumice_linear(thin.value, random_weights(PUMICE_WEIGHTS_Q4TP, 4, 0).value), zeros(full.shape), 0);
    CHECK_VALUE(pumice_linear(full.value, random_weights(PUMICE_WEIGHTS_F16, 0, 4).value), thin, 0);
    CHECK_VALUE(pumice_linear(none.value, full.value), zeros(PUMICE_SHAPE(0, 3)), 0);
    CHECK_VALUE(pumice_matmul(full.value, INPUT(0, 4, 2).value), zeros(PUMICE_SHAPE(0, 3, 2)), 0);
    CHECK_VALUE(pumice_softmax(pumice_gelu(pumice_rms_norm(thin.value, INPUT(0).value, 0))), thin, 0);
    CHECK_VALUE(pumice_divide(none.value, INPUT(4).value), none, 0);
    CHECK_VALUE(pumice_concatenate(none.value, pumice_concatenate(full.value, thin.value, 1), 0), full, 0);
    CHECK_VALUE(pumice_gather(none.value, load_indices(PUMICE_SHAPE(3), (uint32_t[]){0, 1, 2})), zeros(full.shape), 0);
    CHECK_VALUE(pumice_gather(full.value, load_indices(PUMICE_SHAPE(0), NULL)), none, 0);
    CHECK_VALUE(pumice_attend(heads.value, no_heads.value, no_heads.value, NULL), zeros(heads.shape), 0);
    CHECK_VALUE(pumice_attend(no_heads.value, heads.value, heads.value, NULL), no_heads, 0);
    CHECK_VALUE(pumice_rope(no_heads.value, none.value, PUMICE_PAIR_HALVES), no_heads, 0);
    CHECK_VALUE(pumice_reshape(pumice_slice(full.value, 0, 3, 0), PUMICE_SHAPE(3, 0)), thin, 0);
}

int main(int argc, char **argv) {
    open_scene();
    int status = RUN_TESTS(
        argc, argv, TEST(products_broadcast_their_batches), TEST(products_take_vectors),
        TEST(whole_product_has_strides_on_every_operand), TEST(weights_of_every_encoder_multiply_and_gather),
        TEST(weights_outlive_the_callers_data), TEST(binary_ops_broadcast), TEST(norms_take_any_of_gain_and_bias),
        TEST(earlier_values_do_not_reach_a_normed_product), TEST(softmax_tells_the_lowest_number_from_minus_infinity),
        TEST(activations_of_the_lowest_number_are_zero), TEST(rope_turns_both_pairings), TEST(ops_work_in_place),
        TEST(attention_takes_batches_groups_and_odd_heads), TEST(gather_takes_any_shapes),
        TEST(concatenation_takes_any_axis), TEST(views_compose_over_loads_and_results), TEST(empty_sizes_are_fine));
    close_scene();
    return status;
}
