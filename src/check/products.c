/* Cases for products. */
#include "backend/gpu/gemm_tiling.h"
#include "backend/gpu/plain_tiling.h"
#include "base/half.h"
#include "check/suites.h"
#include "tensor/q4tp.h"

#include <math.h>
#include <string.h>

pm_value pm_trial_product(pm_trial *t, pm_value x, pm_type type, uint32_t outputs) {
    return pm_graph_matmul(&t->graph, x, pm_trial_tensor(t, type, outputs, pm_trial_columns(t, x), PM_LAYOUT_MATRIX));
}

pm_product_values pm_begin_product(pm_trial *t, const char *what, pm_product_case shape) {
    pm_trial_begin(t, "%s of %u (at most %u) x %u with %u rows of %s", what, shape.rows, PM_MAX(shape.rows, shape.most),
                   shape.columns, shape.outputs, pm_type_name(shape.type));
    pm_product_values p = {pm_trial_input(t, pm_trial_rows(t, shape.rows, shape.most), shape.columns),
                           pm_trial_tensor(t, shape.type, shape.outputs, shape.columns, PM_LAYOUT_MATRIX)};
    p.y = pm_graph_matmul(&t->graph, p.x, p.weights);
    pm_trial_output(t, p.y);
    return p;
}

/* A row of a few sums may cancel, and then has no peak to scale the tolerance by. The comparison assumes sums of order
 * 1 there, so this brings them to it. */
static void make_sums_near_one(pm_trial *t, pm_value operand, uint32_t rows, uint32_t columns) {
    pm_trial_scale(t, operand, 0, (size_t)rows * columns, 2 / sqrtf((float)columns));
}

void pm_check_product(pm_trial *t, pm_product_case shape, float tolerance) {
    pm_product_values p = pm_begin_product(t, shape.outlier != 0 ? "product with outliers" : "product", shape);
    if (shape.outputs < 8)
        make_sums_near_one(t, p.x, shape.rows, shape.columns);
    for (size_t row = 0; row < shape.rows && shape.outlier != 0; row += 2)
        pm_trial_set(t, p.x, row * shape.columns + pm_random_bits(&t->random) % shape.columns, 1, shape.outlier);
    pm_trial_compare(t, tolerance);
}

static void check_product(pm_trial *t, pm_product_case shape) {
    pm_check_product(t, shape, pm_product_tolerance(t));
}

static void one_row(pm_trial *t) {
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
        PM_EACH(outputs, 1, 15, 16, 17, 50)
            if (pm_can_afford(t, type) || !pm_narrows_to_f16(t))
                check_product(t, (pm_product_case){type, 1, 0, *outputs, pm_awkward_columns(type)});
    /* One unit, one turn of every slice, and several turns with a short last one. */
    PM_EACH(columns, 32, 2048, 8192, 11008 + 32)
        check_product(t, (pm_product_case){PM_TYPE_Q4_0, 1, 0, 33, *columns});
    /* Two tiles a workgroup. */
    PM_EACH(outputs, 8192 + 31, 8192 + 32, 8192 + 33)
        check_product(t, (pm_product_case){PM_TYPE_Q4_0, 1, 0, *outputs, 64});
    /* The few slices of a product that has many others beside it. */
    t->actual.options.abreast = 1 << 14;
    PM_SWEEP(t, 1, type, PM_TYPE_Q4_0, PM_TYPE_Q6_K, PM_TYPE_F16)
        check_product(t, (pm_product_case){(pm_type)*type, 1, 0, 33, 9 * 256});
}

static void every_type(pm_trial *t) {
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
        if (pm_can_afford(t, type))
            check_product(t, (pm_product_case){type, 33, 40, 65, pm_awkward_columns(type)});
}

static void check_around_tile(pm_trial *t, pm_type type, uint32_t rows, uint32_t outputs) {
    uint32_t columns = 5 * 128 + (type == PM_TYPE_F16 ? 21 : 32);
    for (uint32_t over = 0; over < 3; over++)
        check_product(t, (pm_product_case){type, rows - 1 + over, 2 * rows, outputs - 1 + over, columns});
    check_product(t, (pm_product_case){type, 1, 2 * rows, 3, columns});
}

static void gpu_tile_edges(pm_trial *t) {
    check_around_tile(t, PM_TYPE_Q4_0, 64, 64);
    const pm_lanes *lanes = pm_lanes_of(t);
    for (uint32_t i = 0; i < PM_GEMM_TILINGS && lanes->operands_fit; i++) {
        bool serves_codes = pm_gemm_tiling_serves(i, PM_TYPE_Q4_0);
        t->actual.options.tiling = i + 1;
        PM_SWEEP(t, 1, type, serves_codes ? PM_TYPE_Q4_0 : PM_TYPE_F16, serves_codes ? PM_TYPE_F16 : PM_TYPE_Q4_0) {
            pm_product_shape shape = {(pm_type)*type};
            pm_gemm_tiling tiling = pm_nth_gemm_tiling((const pm_gpu_backend *)t->actual.backend, &shape, i);
            check_around_tile(t, shape.type, pm_gemm_rows(lanes, tiling), pm_gemm_places(lanes, tiling));
        }
    }
}

/* A GPU narrows the first product's results as it makes them, by a bound. Rows are tiny, plain and huge in turn, and
 * the first meets the bound, with every term and the bias as large as can be. */
static void check_chain(pm_trial *t, uint32_t rows, uint32_t hidden, float bias_size) {
    enum { COLUMNS = 40, OUTPUTS = 40 };
    pm_graph *graph = pm_trial_begin(t, "%u rows through %u hidden ones, with biases of %g", rows, hidden, bias_size);
    pm_value x = pm_trial_input(t, pm_trial_rows(t, rows, rows + 3), COLUMNS);
    pm_value weights = pm_trial_tensor(t, PM_TYPE_F32, hidden, COLUMNS, PM_LAYOUT_MATRIX);
    pm_value bias = pm_trial_tensor(t, PM_TYPE_F32, 1, hidden, PM_LAYOUT_ARRAY);
    for (size_t row = 0; row < rows; row++)
        pm_trial_scale(t, x, row * COLUMNS, COLUMNS, (const float[]){1e-9F, 1, 1e9F}[row % 3]);
    pm_trial_set(t, x, 0, COLUMNS, 1.999F);
    pm_trial_set(t, weights, 0, COLUMNS, 3);
    pm_trial_scale(t, bias, 0, hidden, fmaxf(bias_size, 0));
    pm_trial_set(t, bias, 0, 1, bias_size);
    pm_value y = pm_graph_binary(graph, PM_BINARY_ADD, pm_graph_matmul(graph, x, weights), bias);
    y = pm_trial_product(t, pm_graph_unary(graph, PM_UNARY_RELU, y), PM_TYPE_F32, OUTPUTS);
    pm_trial_output(t, pm_graph_scale(graph, y, 1e9F)); /* so that tiny rows count too */
    pm_trial_compare(t, 2 * pm_product_tolerance(t));
}

/* Bounds that rested on each other would leave nothing of these values. */
static void check_long_chain(pm_trial *t) {
    enum { WIDTH = 64, LAYERS = 9 };
    pm_graph *graph = pm_trial_begin(t, "%d products in a row", LAYERS);
    pm_value y = pm_trial_input(t, pm_trial_rows(t, 7, 10), WIDTH);
    for (int i = 0; i < LAYERS; i++) {
        pm_value weights = pm_trial_tensor(t, PM_TYPE_F32, WIDTH, WIDTH, PM_LAYOUT_MATRIX);
        pm_trial_scale(t, weights, 0, (size_t)WIDTH * WIDTH, 0.25F);
        pm_trial_set(t, weights, (size_t)i * WIDTH, 1, 8);
        y = pm_graph_matmul(graph, y, weights);
    }
    pm_trial_output(t, y);
    pm_trial_compare(t, sqrtf(LAYERS) * pm_product_tolerance(t));
}

static void chains(pm_trial *t) {
    check_chain(t, 7, 64, 0);
    check_chain(t, 7, 64, 60);
    if (pm_on_cpu(t) || t->desc.thorough) {
        check_chain(t, 7, 64, -1e20F);
        check_long_chain(t);
    }
    PM_SWEEP(t, 0, hidden, 37, 128, 192)
        for (uint32_t tiling = 0; tiling <= (pm_on_cpu(t) ? 0 : PM_GEMM_TILINGS); tiling++) {
            t->actual.options.tiling = tiling;
            check_chain(t, 150, *hidden, 1);
        }
}

void pm_check_batches(pm_trial *t, uint32_t batches, uint32_t rows, uint32_t outputs, uint32_t columns) {
    pm_graph *graph = pm_trial_begin(t, "%u batches of %u x %u with %u rows", batches, rows, columns, outputs);
    pm_value x = pm_trial_input(t, (pm_rows){batches * rows}, columns);
    pm_value weights = pm_trial_input(t, (pm_rows){batches * outputs}, columns);
    make_sums_near_one(t, weights, batches * outputs, columns);
    pm_trial_output(t, pm_graph_batched_matmul(graph, x, weights, batches));
    /* The same input in one batch, for which it is prepared differently. */
    pm_trial_output(t, pm_graph_batched_matmul(graph, x, weights, 1));
    pm_trial_compare(t, pm_product_tolerance(t));
}

static void batches(pm_trial *t) {
    PM_SWEEP(t, 1, columns, 37, 1, 256, 300) {
        PM_EACH(rows, 1, 2, 5, 6, 7, 8, 9, 15, 16, 17, 63, 64, 65)
            PM_EACH(outputs, 1, 15, 16, 17, 65)
                pm_check_batches(t, 3, *rows, *outputs, *columns);
        pm_check_batches(t, 2, 259, 130, *columns);
        pm_check_batches(t, 70, 3, 2, *columns);
    }
}

/* The parts of act(scale * norm(x) . weights + bias) + residual, as bits. */
enum { NORM = 1, SCALE = 2, BIAS = 4, RESIDUAL = 8, SILU = 16, RELU = 32, GELU = 64, BATCHED = 128 };

static void check_epilogue(pm_trial *t, uint32_t parts, uint32_t rows, uint32_t outputs) {
    enum { COLUMNS = 37 };
    pm_graph *graph = pm_trial_begin(t, "parts %#x on %u rows and %u outputs", parts, rows, outputs);
    uint32_t count = parts & BATCHED ? 3 : 1;
    pm_value y = pm_trial_input(t, (pm_rows){count * rows}, COLUMNS);
    y = parts & NORM ? pm_graph_rms_norm(graph, y, PM_NO_VALUE, 1e-5F) : y;
    y = parts & BATCHED
            ? pm_graph_batched_matmul(graph, y, pm_trial_input(t, (pm_rows){count * outputs}, COLUMNS), count)
            : pm_trial_product(t, y, PM_TYPE_F16, outputs);
    y = parts & SCALE ? pm_graph_scale(graph, y, -0.6F) : y;
    y = parts & BIAS ? pm_graph_binary(graph, PM_BINARY_ADD, y, pm_trial_input(t, (pm_rows){1}, outputs)) : y;
    if (parts & (SILU | RELU | GELU))
        y = pm_graph_unary(graph, parts & SILU ? PM_UNARY_SILU : parts & RELU ? PM_UNARY_RELU : PM_UNARY_GELU, y);
    if (parts & RESIDUAL)
        y = pm_graph_binary(graph, PM_BINARY_ADD, y, pm_trial_input(t, (pm_rows){count * rows}, outputs));
    pm_trial_output(t, y);
    pm_trial_compare(t, pm_product_tolerance(t));
}

static void epilogues(pm_trial *t) {
    PM_SWEEP(t, 3, parts, SCALE | BIAS | GELU | RESIDUAL, NORM | BIAS | RELU,
             BATCHED | NORM | SCALE | BIAS | SILU | RESIDUAL, SCALE, BIAS, RESIDUAL, SILU, RELU, GELU, BIAS | RESIDUAL,
             BATCHED | BIAS, BATCHED | RESIDUAL, BATCHED | SCALE | GELU)
        PM_EACH(rows, 1, 15, 16)
            PM_EACH(outputs, 2, 15, 16, 17, 65)
                check_epilogue(t, *parts, *rows, *outputs);
}

/* The epilogue's product is so narrow that some of its parts are empty. */
static void in_parts(pm_trial *t) {
    t->actual.options.parts = 3;
    check_product(t, (pm_product_case){PM_TYPE_Q4_0, 33, 40, 65, 13 * 128 + 32});
    check_product(t, (pm_product_case){PM_TYPE_F16, 33, 40, 65, 5 * 128 + 21});
    check_epilogue(t, NORM | SCALE | BIAS | GELU | RESIDUAL, 16, 65);
    for (uint32_t tiling = 1; tiling <= PM_GEMM_TILINGS && t->desc.thorough; tiling++) {
        t->actual.options.tiling = tiling;
        check_product(t, (pm_product_case){PM_TYPE_Q4_0, 129, 200, 257, 25 * 128 + 32});
        check_product(t, (pm_product_case){PM_TYPE_F16, 129, 200, 257, 25 * 128 + 21});
    }
}

static void precision_f32(pm_trial *t) {
    t->actual.options.precision = PUMICE_PRECISION_F32;
    PM_EACH(rows, 1, 9) {
        check_product(t, (pm_product_case){PM_TYPE_BF16, *rows, *rows, 40, 173});
        pm_check_batches(t, 3, *rows, 17, 37);
        pm_attention_case shape = {PM_TYPE_F32, *rows, *rows, 70, 2, 1, 32};
        pm_check_dense_attention(t, shape, 2, true);
        pm_check_layer(t, PM_TYPE_Q8_0, shape, PM_PAIR_HALVES, 96, 2e-5F);
    }
}

/* Sums of 4096 products of 8 with 8 are 262144, which f16 cannot hold, and stay right with one activation of 1e5. */
static void check_large_sums(pm_trial *t, pm_type type, uint32_t rows) {
    enum { COLUMNS = 4096, OUTPUTS = 19 };
    pm_product_values p = pm_begin_product(t, "large sums", (pm_product_case){type, rows, rows, OUTPUTS, COLUMNS});
    const pm_trial_item *weights = pm_trial_item_of(t, p.weights);
    if (weights)
        pm_fill_evenly(&weights->matrix, 8);
    pm_trial_set(t, p.x, 0, (size_t)rows * COLUMNS, 8);
    bool is_int8 = pm_on_cpu(t) || (rows > 1 && !t->actual.options.only_f16 &&
                                    pm_prefers_bytes((const pm_gpu_backend *)t->actual.backend, rows));
    PM_EACH(first, 8, 100000) {
        pm_trial_set(t, p.x, 0, 1, (float)*first);
        pm_trial_run(t, &t->actual);
        for (size_t i = 0; i < (size_t)rows * OUTPUTS; i++) {
            double expected = 262144 + (i < OUTPUTS ? 8 * (*first - 8) : 0);
            /* Narrowing to int8 may lose the 31 neighbours of the outlier. */
            double lost = *first > 8 && i < OUTPUTS && is_int8 && pm_is_quantised(type) ? 31 * 64 : 0;
            pm_trial_expect(t, p.y, i, expected, 1e-3 * expected + lost);
        }
    }
    pm_trial_end(t);
}

static void large_sums(pm_trial *t) {
    t->actual.options.precision = PUMICE_PRECISION_DEFAULT;
    for (int in_bytes = 0; in_bytes <= !pm_on_cpu(t); in_bytes++) {
        t->actual.options.only_f16 = !in_bytes;
        for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
            PM_EACH(rows, 1, 63, 64, 65)
                if (type == PM_TYPE_Q4_0 || pm_on_cpu(t) || t->desc.thorough)
                    check_large_sums(t, type, *rows);
    }
    for (uint32_t tiling = 0; tiling <= PM_GEMM_TILINGS && t->desc.thorough && !pm_on_cpu(t); tiling++) {
        t->actual.options = (pm_program_options){tiling ? PUMICE_PRECISION_DEFAULT : PUMICE_PRECISION_F32};
        t->actual.options.tiling = tiling;
        PM_EACH(rows, 1, 63, 64, 65)
            check_large_sums(t, PM_TYPE_F16, *rows);
    }
}

static void beyond_f16(pm_trial *t) {
    static const float scales[] = {1e6F, 1e-9F};
    PM_EACH(rows, 1, 33) {
        check_product(t, (pm_product_case){PM_TYPE_Q4_0, *rows, *rows, 65, 160, 1e20F});
        for (size_t i = 0; i < PM_COUNT(scales); i++) {
            pm_product_values p =
                pm_begin_product(t, "extreme weights", (pm_product_case){PM_TYPE_F32, *rows, *rows, 20, 64});
            pm_trial_scale(t, p.weights, 0, (size_t)20 * 64, scales[i]);
            pm_trial_scale(t, p.x, 0, (size_t)*rows * 64, 1 / scales[i]);
            pm_trial_compare(t, pm_product_tolerance(t));
        }
    }
}

/* Runs a q4tp product, and bounds each error as a share of the sum of |w x|. */
static void end_within_share(pm_trial *t, pm_product_values p, pm_product_case shape, double share_with_f16) {
    double share = pm_narrows_to_f16(t) ? share_with_f16 : 1e-5;
    pm_trial_run(t, &t->actual);
    float *w = pm_trial_alloc(t, shape.columns, sizeof *w);
    const float *x = pm_trial_data(t, p.x);
    for (size_t n = 0; n < shape.outputs && !pm_trial_failed(t); n++) {
        pm_matrix_decode_row(&pm_trial_item_of(t, p.weights)->matrix, n, w);
        for (size_t row = 0; row < shape.rows; row++) {
            double sum = 0;
            double magnitudes = 0;
            for (size_t c = 0; c < shape.columns; c++) {
                double term = (double)w[c] * x[row * shape.columns + c];
                sum += term;
                magnitudes += fabs(term);
            }
            pm_trial_expect(t, p.y, row * shape.outputs + n, sum, share * fmax(magnitudes, 1e-6));
        }
    }
    pm_trial_end(t);
}

/* The data with which the format's authors measure their kernels. */
static void check_published_q4tp(pm_trial *t, pm_product_case shape) {
    pm_product_values p = pm_begin_product(t, "published case", shape);
    const pm_trial_item *weights = pm_trial_item_of(t, p.weights);
    for (size_t r = 0; weights && r < shape.outputs; r++) {
        pm_row_piece row = pm_matrix_piece(&weights->matrix, r, 0);
        uint16_t ladder[] = {pm_f32_to_f16(-6 - 0.03F * (float)(r % 17)),
                             pm_f32_to_f16(0.01F + 0.004F * (float)(r % 11))};
        memcpy(row.planes[PM_Q4TP_LADDERS], ladder, sizeof ladder);
        for (size_t block = 0; block < shape.columns / PM_Q4TP_BLOCK_VALUES; block++) {
            pm_q4tp_set_rung(&row, block, (5 * r + 3 * block) % 32);
            for (size_t k = 0; k < PM_Q4TP_BLOCK_BYTES; k++)
                *row.planes[PM_Q4TP_BLOCKS]++ = (uint8_t)((31 * r + 7 * block + 13 * k) % 251);
        }
    }
    for (size_t i = 0; i < (size_t)shape.rows * shape.columns; i++)
        pm_trial_set(t, p.x, i, 1, (float)((29 * i + 13) % 103) / 103 - 0.5F);
    end_within_share(t, p, shape, 9e-5);
}

static void check_published_cases(pm_trial *t) {
    check_published_q4tp(t, (pm_product_case){PM_TYPE_Q4TP, 48, 0, 256, 512});
    check_published_q4tp(t, (pm_product_case){PM_TYPE_Q4TP, 132, 0, 320, 256});
}

static void check_q4tp(pm_trial *t, pm_product_case shape) {
    end_within_share(t, pm_begin_product(t, "product", shape), shape, 1.5e-3);
}

static void q4tp_bounds(pm_trial *t) {
    PM_EACH(precision, t->actual.options.precision, PUMICE_PRECISION_F32) {
        t->actual.options.precision = (pumice_precision)*precision;
        check_published_cases(t);
        PM_SWEEP(t, 2, columns, 32, 288, 96, 224, 256, 2304)
            PM_EACH(rows, 1, 5, 63, 64, 65)
                PM_EACH(outputs, 1, 15, 16, 17, 65)
                    check_q4tp(t, (pm_product_case){PM_TYPE_Q4TP, *rows, *rows > 1 ? 65 : 0, *outputs, *columns});
    }
}

const pm_suite pm_product_suites[] = {
    {"products of one row", PM_ON_BOTH, one_row},          {"products of every type", PM_ON_BOTH, every_type},
    {"products at tile edges", PM_ON_GPU, gpu_tile_edges}, {"products in parts", PM_ON_GPU, in_parts},
    {"products in batches", PM_ON_BOTH, batches},          {"products with epilogues", PM_ON_BOTH, epilogues},
    {"products in a chain", PM_ON_BOTH, chains},           {"products with large sums", PM_ON_BOTH, large_sums},
    {"products beyond f16", PM_ON_BOTH, beyond_f16},       {"products with q4tp", PM_ON_BOTH, q4tp_bounds},
    {"precision f32", PM_ON_GPU, precision_f32},           {0},
};
