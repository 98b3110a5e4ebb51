/* Every GPU kernel against the CPU's defining loops. Each case runs on the device as it is, and masked down to the
 * floor. Sizes lie below, at and above the tiles of 8x8 and of 16x16 matrix units. */
#include "backend/backend.h"
#include "backend/gpu/tiling.h"
#include "compare.h"
#include "gpu_support.h"
#include "random_matrix.h"
#include "support/check.h"

#include <math.h>

/* Operands rounded to f16 are off by up to 2^-11 each; a layer chains four products and a softmax. */
#define F32_TOLERANCE 2e-5F
#define F16_TOLERANCE 2e-3F
#define LAYER_TOLERANCE 8e-3F

enum { WHOLE, FLOOR, SETUPS };
static pumice_device *cpu;
static pumice_device *gpus[SETUPS];

static comparison on(int setup, float tolerance) {
    return (comparison){{cpu, {.reference = true}}, {gpus[setup]}, tolerance};
}

static comparison products_on(int setup) {
    bool narrows = pumice_device_get_info(gpus[setup])->features & PUMICE_FEATURE_MATRIX;
    return on(setup, narrows ? F16_TOLERANCE : F32_TOLERANCE);
}

/* Not a whole number of sweeps, and where the type allows it, of units or quads. */
static uint32_t awkward_columns(pm_type type) {
    uint32_t block = pm_type_get_info(type)->block_values;
    return block == 1 ? 173 : block == 32 ? 160 : 3 * block;
}

static void gathers_decode_exactly(void) {
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++) {
        comparison c = on(type % SETUPS, 0);
        compare_gather(&c, type, 1, 0, awkward_columns(type));
        compare_gather(&c, type, 70, 80, awkward_columns(type));
    }
    comparison c = on(WHOLE, 0);
    for (uint32_t columns = 2048 - 32; columns <= 2048 + 32; columns += 32)
        compare_gather(&c, PM_TYPE_Q8_0, 2, 0, columns);
}

static void row_ops(void) {
    static const uint32_t widths[] = {3, 511, 512, 513, 4100};
    for (size_t i = 0; i < PM_COUNT(widths); i++)
        for (int setup = 0; setup < SETUPS; setup++) {
            comparison c = on(setup, F32_TOLERANCE);
            compare_row_ops(&c, 5, 8, widths[i]);
        }
    comparison c = on(FLOOR, F32_TOLERANCE);
    for (pm_pairing pairing = PM_PAIR_ADJACENT; pairing <= PM_PAIR_HALVES; pairing++) {
        compare_rope(&c, pairing, 3, 4, 3, 6);
        compare_rope(&c, pairing, 1, 0, 5, 128);
    }
}

static void one_row_products(void) {
    static const uint32_t outputs[] = {1, 15, 16, 17, 50};
    for (int setup = 0; setup < SETUPS; setup++) {
        comparison c = products_on(setup);
        for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
            for (size_t i = 0; i < PM_COUNT(outputs); i++)
                compare_matmul(&c, (matmul_case){type, 1, 0, outputs[i], awkward_columns(type)});
        /* One unit, one turn of every slice, and several turns with a short last one. */
        static const uint32_t columns[] = {32, 2048, 8192, 11008 + 32};
        for (size_t i = 0; i < PM_COUNT(columns); i++)
            compare_matmul(&c, (matmul_case){PM_TYPE_Q4_0, 1, 0, 33, columns[i]});
        /* Two tiles a workgroup. */
        for (uint32_t tall = 8192 + 31; tall <= 8192 + 33; tall++)
            compare_matmul(&c, (matmul_case){PM_TYPE_Q4_0, 1, 0, tall, 64});
    }
}

static void products_of_every_type(void) {
    for (int setup = 0; setup < SETUPS; setup++) {
        comparison c = products_on(setup);
        for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
            compare_matmul(&c, (matmul_case){type, 33, 40, 65, awkward_columns(type)});
    }
}

static void compare_around_tile(const comparison *c, uint32_t rows, uint32_t outputs) {
    for (uint32_t over = 0; over < 3; over++)
        compare_matmul(c, (matmul_case){PM_TYPE_Q4_0, rows - 1 + over, 2 * rows, outputs - 1 + over, 5 * 128 + 32});
    compare_matmul(c, (matmul_case){PM_TYPE_Q4_0, 1, 2 * rows, 3, 5 * 128 + 32});
}

static uint32_t tile_of(pumice_device *device) {
    pm_lanes lanes;
    CHECK_OK(pm_lanes_discover(device, &lanes, &test_error));
    return lanes.tile;
}

static void products_at_tile_edges(void) {
    comparison c = products_on(FLOOR);
    compare_around_tile(&c, 64, 64);
    uint32_t tile = tile_of(gpus[WHOLE]);
    c = products_on(WHOLE);
    for (uint32_t i = 0; i < PM_GEMM_TILINGS && tile > 0; i++) {
        pm_gemm_tiling tiling = pm_gemm_tilings[i];
        c.actual.options.tiling = i + 1;
        compare_around_tile(&c, tiling.row_tiles * tile, tiling.across * tiling.tiles * tile);
    }
}

static void precision_f32_narrows_nothing(void) {
    comparison c = on(WHOLE, F32_TOLERANCE);
    c.actual.options.precision = PUMICE_PRECISION_F32;
    for (uint32_t rows = 1; rows <= 9; rows += 8) {
        compare_matmul(&c, (matmul_case){PM_TYPE_BF16, rows, rows, 40, 173});
        compare_layer(&c, PM_TYPE_Q8_0, (attention_case){PM_TYPE_F32, rows, rows, 70, 2, 1, 32}, PM_PAIR_HALVES, 96);
    }
}

static void compare_scaled_weights(const comparison *c, uint32_t rows, float scale) {
    trial t = {.name = "weights outside f16's range"};
    pm_value x = trial_input(&t, trial_rows(&t, rows, rows), 64);
    pm_value weights = trial_tensor(&t, random_matrix(PM_TYPE_F32, 20, 64), PM_LAYOUT_MATRIX);
    for (size_t i = 0; i < (size_t)20 * 64; i++)
        ((float *)trial_data(&t, weights))[i] *= scale;
    for (size_t i = 0; i < (size_t)rows * 64; i++)
        ((float *)trial_data(&t, x))[i] /= scale;
    pm_graph_output(&t.graph, pm_graph_matmul(&t.graph, x, weights));
    trial_compare(&t, c);
}

static void values_beyond_f16(void) {
    static const uint32_t rows[] = {1, 63, 64, 65};
    for (int setup = 0; setup < SETUPS; setup++) {
        comparison c = products_on(setup);
        for (size_t i = 0; i < PM_COUNT(rows); i++)
            check_large_sums(&c.actual, PM_TYPE_Q4_0, rows[i]);
        for (uint32_t count = 1; count <= 33; count += 32) {
            compare_matmul(&c, (matmul_case){PM_TYPE_Q4_0, count, count, 65, 160, 1e20F});
            compare_scaled_weights(&c, count, 1e6F);
            compare_scaled_weights(&c, count, 1e-9F);
        }
    }
}

static void attention_for_one_row(void) {
    static const uint32_t pasts[] = {0, 1, 63, 64, 127, 128, 255, 256, 700};
    for (int setup = 0; setup < SETUPS; setup++) {
        comparison c = on(setup, F32_TOLERANCE);
        for (size_t i = 0; i < PM_COUNT(pasts); i++)
            compare_attention(&c, (attention_case){PM_TYPE_F16, 1, 0, pasts[i], 4, 2, 64});
        /* More spans than workgroups. */
        compare_attention(&c, (attention_case){PM_TYPE_F16, 1, 0, 9000, 2, 1, 8});
        compare_attention(&c, (attention_case){PM_TYPE_F32, 1, 0, 300, 3, 3, 100});
        compare_attention(&c, (attention_case){PM_TYPE_F16, 1, 0, 300, 8, 1, 128});
    }
}

static void attention_for_many_rows(void) {
    static const uint32_t rows[] = {1, 15, 31, 32, 33, 63, 64, 65};
    for (int setup = 0; setup < SETUPS; setup++) {
        comparison c = products_on(setup);
        for (size_t i = 0; i < PM_COUNT(rows); i++)
            compare_attention(&c, (attention_case){PM_TYPE_F16, rows[i], 70, i % 2 ? 0 : 50, 4, 2, 32});
        compare_attention(&c, (attention_case){PM_TYPE_F16, 20, 32, 130, 2, 1, 128});
        compare_attention(&c, (attention_case){PM_TYPE_F16, 20, 32, 3, 3, 1, 80});
        compare_attention(&c, (attention_case){PM_TYPE_F16, 20, 32, 3, 2, 2, 12});
    }
}

/* The session relies on the NaN to switch to an f32 cache. */
static void a_cache_overflow_shows(void) {
    for (int setup = 0; setup < SETUPS; setup++)
        for (uint32_t rows = 1; rows <= 3; rows += 2) {
            trial t = {.name = "a key beyond f16"};
            pm_value queries = trial_input(&t, trial_rows(&t, rows, rows), 32);
            pm_value keys = trial_input(&t, trial_rows(&t, rows, rows), 32);
            ((float *)trial_data(&t, keys))[5] = -1e5F;
            pm_value result =
                trial_attention(&t, (attention_case){PM_TYPE_F16, rows, rows, 9, 1, 1, 32}, queries, keys, queries);
            pm_graph_output(&t.graph, result);
            trial_run(&t, &(target){gpus[setup]});
            for (size_t i = 0; i < (size_t)rows * 32; i++)
                CHECK(isnan(trial_result(&t, result)[i]));
            trial_free(&t);
        }
}

static void fused_layers(void) {
    for (int setup = 0; setup < SETUPS; setup++) {
        comparison c = on(setup, LAYER_TOLERANCE);
        for (uint32_t rows = 1; rows <= 37; rows += 36) {
            attention_case shape = {PM_TYPE_F16, rows, rows > 1 ? 40 : 0, 30, 3, 1, 64};
            compare_layer(&c, PM_TYPE_Q4_0, shape, PM_PAIR_HALVES, 160);
            shape = (attention_case){PM_TYPE_F16, rows, shape.most, 30, 6, 3, 12};
            compare_layer(&c, PM_TYPE_F16, shape, PM_PAIR_ADJACENT, 173);
        }
    }
}

static void unfused_layers(void) {
    comparison c = on(WHOLE, LAYER_TOLERANCE);
    /* Half a head is no whole tile, so the turns cannot ride on the product. */
    compare_layer(&c, PM_TYPE_F16, (attention_case){PM_TYPE_F16, 1, 0, 30, 6, 3, 12}, PM_PAIR_HALVES, 173);
    c.actual.options.unfused = true;
    for (uint32_t rows = 1; rows <= 5; rows += 4)
        compare_layer(&c, PM_TYPE_Q8_0, (attention_case){PM_TYPE_F16, rows, rows, 30, 2, 1, 32}, PM_PAIR_HALVES, 64);
}

static void matrices_larger_than_a_binding(void) {
    pumice_device *small = open_test_device(PUMICE_DESC(pumice_device_desc, .limits.binding_bytes = 36 << 10));
    comparison c = {{cpu, {.reference = true}}, {small}, 0};
    compare_gather(&c, PM_TYPE_F32, 9, 0, 500);
    c.tolerance = LAYER_TOLERANCE;
    for (uint32_t rows = 1; rows <= 3; rows += 2)
        compare_layer(&c, PM_TYPE_F32, (attention_case){PM_TYPE_F16, rows, rows, 5, 4, 1, 32}, PM_PAIR_HALVES, 100);

    pm_backend *backend;
    CHECK_OK(pm_backend_create(small, &backend, &test_error));
    pm_tensor *tensor;
    pm_tensor_desc cache = {{"cache", PM_TYPE_F16, 1024, 64}, PM_LAYOUT_ARRAY};
    CHECK_FAILS(backend->ops->tensors_create(backend, &cache, 1, NULL, &tensor, &test_error), PUMICE_ERR_UNSUPPORTED,
                "cache: it has 131072 bytes, and this device binds at most 36864");
    backend->ops->destroy(backend);
    pumice_device_close(small);
}

/* Two loads' worth, so that a matrix is cut between them. */
static void a_large_upload(void) {
    enum { ROWS = 5003, COLUMNS = 2048 };
    comparison c = on(WHOLE, 0);
    trial t = {.name = "a large upload"};
    pm_value table = trial_tensor(&t, random_matrix(PM_TYPE_F32, ROWS, COLUMNS), PM_LAYOUT_MATRIX);
    pm_value indices = trial_indices(&t, (pm_rows){64}, ROWS);
    *(uint32_t *)trial_data(&t, indices) = ROWS - 1;
    pm_graph_output(&t.graph, pm_graph_gather(&t.graph, table, indices));
    trial_compare(&t, &c);
}

int main(int argc, char **argv) {
    gpus[WHOLE] = open_test_device(NULL);
    pumice_device_desc floor = floor_device_desc();
    gpus[FLOOR] = open_test_device(&floor);
    CHECK_OK(pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = "cpu"), &cpu, &test_error));
    int status = RUN_TESTS(argc, argv, TEST(gathers_decode_exactly), TEST(row_ops), TEST(one_row_products),
                           TEST(products_of_every_type), TEST(products_at_tile_edges),
                           TEST(precision_f32_narrows_nothing), TEST(values_beyond_f16), TEST(attention_for_one_row),
                           TEST(attention_for_many_rows), TEST(a_cache_overflow_shows), TEST(fused_layers),
                           TEST(unfused_layers), TEST(matrices_larger_than_a_binding), TEST(a_large_upload));
    pumice_device_close(cpu);
    for (int setup = 0; setup < SETUPS; setup++)
        pumice_device_close(gpus[setup]);
    return status;
}
