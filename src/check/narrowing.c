/* Cases for the products that narrow activations to integers: the CPU's, and a GPU's packed dot products. */
#include "backend/gpu/lower_plain.h"
#include "backend/gpu/plain_tiling.h"
#include "check/suites.h"

#include <math.h>

/* Gives each group of 32 its own size and only the values -size, 0 and size, which narrowing keeps. */
static void make_exact_when_narrowed(pm_trial *t, pm_value input, size_t count) {
    t->actual.options.precision = PUMICE_PRECISION_DEFAULT;
    t->actual.options.only_f16 = false;
    float *x = pm_trial_data(t, input);
    float size = 0;
    for (size_t i = 0; x && i < count; i++) {
        if (i % 32 == 0)
            size = pm_random_bits(&t->random) % 8 ? pm_random_float(&t->random) : 0;
        x[i] = size * roundf(1.49F * x[i]);
    }
}

static void check_both_precisions(pm_trial *t, pm_product_case shape) {
    shape.columns = pm_whole_blocks(shape.type, shape.columns);
    t->actual.options.precision = PUMICE_PRECISION_F32;
    pm_check_product(t, shape, pm_product_tolerance(t));
    make_exact_when_narrowed(t, pm_begin_product(t, "narrowed product", shape).x, (size_t)shape.rows * shape.columns);
    pm_trial_compare(t, pm_product_tolerance(t));
}

static void cpu_tile_edges(pm_trial *t) {
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++) {
        PM_EACH(rows, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 24, 25, 48, 49, 97)
            check_both_precisions(t, (pm_product_case){type, *rows, *rows + 2, 17, 288});
        PM_EACH(rows, 1, 5, 25) {
            PM_EACH(outputs, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 65, 191, 192, 193, 1553)
                check_both_precisions(t, (pm_product_case){type, *rows, 0, *outputs, 64});
            PM_EACH(columns, 1, 7, 8, 9, 31, 32, 33, 224, 255, 256, 257, 576, 1056)
                check_both_precisions(t, (pm_product_case){type, *rows, 0, 19, *columns});
        }
        check_both_precisions(t, (pm_product_case){type, 33, 0, 65, 129});
    }
}

/* `fill` replaces every byte of the blocks that no f16 field may hold, and the activations of a row are all 1 or all
 * -1, so that the integer sums reach their limits. */
static void check_largest_codes(pm_trial *t, pm_type type, uint32_t rows, int fill) {
    enum { OUTPUTS = 32, COLUMNS = 512 };
    pm_product_values p = pm_begin_product(t, "largest codes", (pm_product_case){type, rows, 0, OUTPUTS, COLUMNS});
    for (size_t row = 0; row < rows; row++)
        pm_trial_set(t, p.x, row * COLUMNS, COLUMNS, row % 2 ? -1 : 1);
    const pm_trial_item *weights = pm_trial_item_of(t, p.weights);
    if (weights)
        pm_fill_codes(&weights->matrix, (uint8_t)fill);
    pm_trial_compare(t, pm_product_tolerance(t));
}

static void narrowing(pm_trial *t) {
    static const float outliers[] = {0, 1e5F, -1e20F, NAN};
    t->actual.options.precision = PUMICE_PRECISION_DEFAULT;
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++) {
        bool is_quantised = pm_is_quantised(type);
        PM_EACH(rows, 1, 2, 9)
            PM_EACH(fill, 0x00, 0x7f, 0x80, 0xff)
                if (is_quantised)
                    check_largest_codes(t, type, *rows, (int)*fill);
        float tolerance = is_quantised ? PM_BYTE_TOLERANCE : pm_f32_tolerance(t);
        for (size_t i = 0; i < PM_COUNT(outliers); i++)
            PM_EACH(rows, 2, 25)
                pm_check_product(t, (pm_product_case){type, *rows, 28, 40, 512, outliers[i]}, tolerance);
    }
}

/* A row's last span is read on into the next row, which must not show. */
static void damaged_row(pm_trial *t) {
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
        PM_EACH(rows, 1, 6) {
            pm_product_case shape = {type, *rows, 0, 3, pm_whole_blocks(type, 96)};
            pm_product_values p = pm_begin_product(t, "a row of NaN in a product", shape);
            pm_trial_poison_row(t, p.weights, 1);
            make_exact_when_narrowed(t, p.x, (size_t)*rows * shape.columns);
            pm_trial_compare(t, pm_product_tolerance(t));
        }
}

/* Products share one prepared copy of their input where they can. */
static void shared_input(pm_trial *t) {
    PM_EACH(rows, 1, 9) {
        pm_trial_begin(t, "%u rows meet every type", *rows);
        pm_value x = pm_trial_input(t, (pm_rows){*rows}, 512);
        make_exact_when_narrowed(t, x, (size_t)*rows * 512);
        for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
            pm_trial_output(t, pm_trial_product(t, x, type, 20));
        pm_trial_compare(t, pm_product_tolerance(t));
    }
}

static bool takes_bytes(pm_trial *t, uint32_t rows) {
    t->actual.options.only_f16 = false;
    return pm_prefers_bytes((const pm_gpu_backend *)t->actual.backend, rows);
}

static void check_exact_product(pm_trial *t, pm_product_case shape) {
    make_exact_when_narrowed(t, pm_begin_product(t, "narrowed product", shape).x, (size_t)shape.rows * shape.columns);
    pm_trial_compare(t, pm_f32_tolerance(t));
}

/* One row is narrowed to 16 bits, and several to 8. Both read weights alike, so one row stands in for the types that a
 * software driver cannot afford. */
static void gpu_bytes(pm_trial *t) {
    static const float outliers[] = {0, 1e5F, -1e20F, NAN};
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
        PM_EACH(rows, 1, 7) {
            if (!pm_is_quantised(type) || !takes_bytes(t, *rows) || (*rows > 1 && !pm_can_afford(t, type)))
                continue;
            /* The other types' rows go to the matrix units, which other suites cover. */
            if (!pm_suits_bytes(type, 1) && ((const pm_gpu_backend *)t->actual.backend)->lanes.results_fit)
                continue;
            pm_product_case shape = {type, *rows, 0, 32, 512};
            check_exact_product(t, shape);
            PM_EACH(fill, 0x00, 0x7f, 0x80, 0xff)
                check_largest_codes(t, type, *rows, (int)*fill);
            for (size_t i = 0; i < PM_COUNT(outliers); i++) {
                shape.outlier = outliers[i];
                pm_check_product(t, shape, *rows == 1 ? 1e-4F : PM_BYTE_TOLERANCE);
            }
        }
    PM_SWEEP(t, 1, columns, 11008 + 32, 32, 2048)
        if (takes_bytes(t, 1))
            check_exact_product(t, (pm_product_case){PM_TYPE_Q4_0, 1, 0, 33, *columns});
    /* Two tiles a workgroup, and fewer slices, as beside other products. */
    PM_SWEEP(t, 1, abreast, 12288, 6144, 1 << 17) {
        t->actual.options.abreast = *abreast;
        PM_SWEEP(t, 1, type, PM_TYPE_Q4_0, PM_TYPE_Q4_K, PM_TYPE_Q6_K)
            if (takes_bytes(t, 1))
                check_exact_product(t, (pm_product_case){(pm_type)*type, 1, 0, 49, 4096});
    }
}

/* The narrowing takes a norm along, and serves several products. The errors of four products add up. */
static void gpu_layers_in_bytes(pm_trial *t) {
    PM_EACH(rows, 1, 37)
        if (takes_bytes(t, *rows))
            pm_check_layer(t, PM_TYPE_Q4_0, (pm_attention_case){PM_TYPE_F16, *rows, *rows > 1 ? 40 : 0, 30, 3, 1, 64},
                           PM_PAIR_HALVES, 160, *rows == 1 ? PM_LAYER_TOLERANCE : 2 * PM_BYTE_TOLERANCE);
    t->actual.options.abreast = 12288;
    if (takes_bytes(t, 1))
        pm_check_layer(t, PM_TYPE_Q4_0, (pm_attention_case){PM_TYPE_F16, 1, 0, 30, 3, 1, 32}, PM_PAIR_ADJACENT, 160,
                       PM_LAYER_TOLERANCE);
}

static void check_around_plain_tile(pm_trial *t, pm_type type, pm_plain_gemm_tiling tiling) {
    uint32_t rows = tiling.down * tiling.rows;
    uint32_t columns = 37 * 32 + (type == PM_TYPE_F16 ? 21 : 0);
    PM_EACH(over, 0, 1, 2)
        check_exact_product(t, (pm_product_case){type, rows - 1 + *over, 2 * rows,
                                                 tiling.across * PM_TEAM_PLACES - 1 + *over, columns});
    check_exact_product(t, (pm_product_case){type, 1, 2 * rows, 3, columns});
}

/* Weights that are floats, that meet bytes where the device has them, and that are decoded to floats. */
static void plain_tile_edges(pm_trial *t) {
    bool takes_all = t->desc.thorough || pumice_device_get_info(t->actual.device)->kind != PUMICE_DEVICE_SOFTWARE;
    for (uint32_t i = 0; i < (takes_all ? PM_PLAIN_GEMM_TILINGS : 1) && !pm_lanes_of(t)->operands_fit; i++) {
        t->actual.options.tiling = i + 1;
        PM_SWEEP_IF(takes_all, 1, type, PM_TYPE_F16, PM_TYPE_Q4_0, PM_TYPE_Q8_ROW)
        check_around_plain_tile(t, (pm_type)*type, pm_plain_gemm_tilings[i]);
    }
}

const pm_suite pm_narrowing_suites[] = {
    {"products at tile edges", PM_ON_CPU, cpu_tile_edges},
    {"products with narrowed activations", PM_ON_CPU, narrowing},
    {"products with a damaged row", PM_ON_CPU, damaged_row},
    {"products that share an input", PM_ON_CPU | PM_ON_GPU_IF_THOROUGH, shared_input},
    {"products in bytes", PM_ON_GPU, gpu_bytes},
    {"layers in bytes", PM_ON_GPU_IF_THOROUGH, gpu_layers_in_bytes},
    {"plain products at tile edges", PM_ON_GPU, plain_tile_edges},
    {0},
};
