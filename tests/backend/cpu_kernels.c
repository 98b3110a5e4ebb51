/* The CPU's fast kernels against its defining loops, with and without SIMD and narrowing. */
#include "cpu_target.h"
#include "random_matrix.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define EACH(name, ...) \
    for (const uint32_t name##_list[] = {__VA_ARGS__, UINT32_MAX}, *name = name##_list; *name != UINT32_MAX; name++)

static const float f32_tolerance = 1e-5F;
/* Rounding to 8 bits costs 0.4% of a typical result. */
static const float narrowed_tolerance = 2e-2F;

static void for_each_variant(void (*test)(const comparison *c)) {
    EACH(disable, 0, PUMICE_FEATURE_SIMD) {
        target fast = open_cpu(3, *disable, (pm_program_options){0});
        comparison c = {{fast.device, {.reference = true}}, fast, f32_tolerance};
        test(&c);
        pumice_device_close(fast.device);
    }
}
#define TEST_VARIANTS(name)                     \
    static void name##_on(const comparison *c); \
    static void name(void) {                    \
        for_each_variant(name##_on);            \
    }                                           \
    static void name##_on(const comparison *c)

static comparison in_f32(const comparison *c) {
    comparison exact = *c;
    exact.actual.options.precision = PUMICE_PRECISION_F32;
    return exact;
}

static comparison allowing_narrowing(const comparison *c, pm_type type) {
    comparison loose = *c;
    if (pm_type_get_info(type)->unpack)
        loose.tolerance = narrowed_tolerance;
    return loose;
}

static uint32_t whole_blocks(pm_type type, uint32_t columns) {
    return PM_ROUND_UP(columns, pm_type_get_info(type)->block_values);
}

/* Gives each group of 32 its own size and only the values -size, 0 and size, which narrowing keeps. */
static void make_exact_when_narrowed(float *x, size_t count) {
    float size = 0;
    for (size_t i = 0; i < count; i++) {
        if (i % 32 == 0)
            size = random_bits() % 8 ? random_float() : 0;
        x[i] = size * roundf(1.49F * x[i]);
    }
}

/* `fill`, if not negative, replaces every byte of the weights that no f16 field holds, and then the activations of a
 * row are all 1 or all -1, so that the integer sums reach their limits. */
static void compare_exact_matmul(const comparison *c, matmul_case shape, int fill) {
    trial t = {0};
    const pm_type_info *info = pm_type_get_info(shape.type);
    (void)snprintf(t.name, sizeof t.name, "%u x %u by %u rows of %s, fill %d", shape.rows, shape.columns, shape.outputs,
                   info->name, fill);
    pm_value x = trial_input(&t, trial_rows(&t, shape.rows, shape.most), shape.columns);
    pm_value weights = trial_tensor(&t, random_matrix(shape.type, shape.outputs, shape.columns), PM_LAYOUT_MATRIX);
    pm_graph_output(&t.graph, pm_graph_matmul(&t.graph, x, weights));
    float *activations = trial_data(&t, x);
    make_exact_when_narrowed(activations, (size_t)shape.rows * shape.columns);
    if (fill >= 0) {
        for (size_t i = 0; i < (size_t)shape.rows * shape.columns; i++)
            activations[i] = i / shape.columns % 2 ? -1 : 1;
        size_t size = pm_type_bytes(shape.type, (uint64_t)shape.outputs * shape.columns);
        for (size_t offset = 0; offset < size; offset += info->block_bytes)
            memset((char *)trial_data(&t, weights) + offset + 4, fill, info->block_bytes - 6);
    }
    trial_compare(&t, c);
}

static void compare_matmul_in_both_precisions(const comparison *c, matmul_case shape) {
    shape.columns = whole_blocks(shape.type, shape.columns);
    comparison exact = in_f32(c);
    compare_matmul(&exact, shape);
    compare_exact_matmul(c, shape, -1);
}

TEST_VARIANTS(products_at_tile_edges) {
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++) {
        EACH(rows, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 96, 97, 257, 258, 259) {
            compare_matmul_in_both_precisions(c, (matmul_case){type, *rows, *rows + 2, 17, 288});
        }
        EACH(rows, 1, 5, 7) {
            EACH(outputs, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 65, 191, 192, 193, 1553) {
                compare_matmul_in_both_precisions(c, (matmul_case){type, *rows, 0, *outputs, 64});
            }
            EACH(columns, 1, 7, 8, 9, 31, 32, 33, 224, 255, 256, 257, 576, 1056) {
                compare_matmul_in_both_precisions(c, (matmul_case){type, *rows, 0, 19, *columns});
            }
        }
        compare_matmul_in_both_precisions(c, (matmul_case){type, 33, 0, 65, 129});
    }
}

TEST_VARIANTS(products_of_the_largest_codes) {
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
        EACH(rows, 2, 7) {
            EACH(fill, 0x00, 0x7f, 0x80, 0xff) {
                if (pm_type_get_info(type)->unpack)
                    compare_exact_matmul(c, (matmul_case){type, *rows, 0, 32, 512}, (int)*fill);
            }
        }
}

TEST_VARIANTS(products_with_narrowed_activations) {
    static const float outliers[] = {0, 1e5F, -1e20F, NAN};
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++) {
        comparison loose = allowing_narrowing(c, type);
        for (size_t i = 0; i < PM_COUNT(outliers); i++)
            EACH(rows, 2, 13) {
                compare_matmul(&loose, (matmul_case){type, *rows, 16, 40, 512, outliers[i]});
            }
    }
}

TEST_VARIANTS(large_sums) {
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
        EACH(rows, 1, 63, 64, 65) {
            check_large_sums(&c->actual, type, *rows);
        }
}

/* A row's last span is read on into the next row, which must not show. */
TEST_VARIANTS(a_damaged_row_spoils_only_its_own_result) {
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
        EACH(rows, 1, 6) {
            trial t = {.name = "a row of NaN"};
            uint32_t columns = whole_blocks(type, 96);
            pm_value x = trial_input(&t, (pm_rows){*rows}, columns);
            pm_value weights = trial_tensor(&t, random_matrix(type, 3, columns), PM_LAYOUT_MATRIX);
            size_t row_bytes = pm_type_bytes(type, columns);
            memset((char *)trial_data(&t, weights) + row_bytes, 0xff, row_bytes);
            make_exact_when_narrowed(trial_data(&t, x), (size_t)*rows * columns);
            pm_graph_output(&t.graph, pm_graph_matmul(&t.graph, x, weights));
            trial_compare(&t, c);
        }
}

/* Products share one prepared copy of their input where they can. */
TEST_VARIANTS(one_input_meets_every_type) {
    EACH(rows, 1, 9) {
        trial t = {.name = "shared input"};
        pm_value x = trial_input(&t, (pm_rows){*rows}, 512);
        make_exact_when_narrowed(trial_data(&t, x), (size_t)*rows * 512);
        for (pm_type type = 0; type < PM_TYPE_COUNT; type++) {
            pm_value weights = trial_tensor(&t, random_matrix(type, 20, 512), PM_LAYOUT_MATRIX);
            pm_graph_output(&t.graph, pm_graph_matmul(&t.graph, x, weights));
        }
        trial_compare(&t, c);
    }
}

TEST_VARIANTS(row_ops) {
    EACH(columns, 1, 7, 8, 9, 31, 32, 33, 1000) {
        compare_row_ops(c, 1, 0, *columns);
        compare_row_ops(c, 35, 40, *columns);
    }
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
        compare_gather(c, type, 40, 41, whole_blocks(type, 515));
    EACH(head_size, 2, 14, 64) {
        compare_rope(c, PM_PAIR_ADJACENT, 90, 91, 3, *head_size);
        compare_rope(c, PM_PAIR_HALVES, 90, 91, 3, *head_size);
    }
}

TEST_VARIANTS(norms_of_huge_tiny_and_zero_rows) {
    static const float sizes[] = {1e20F, 1e-30F, 0};
    trial t = {.name = "norm"};
    pm_value x = trial_input(&t, (pm_rows){PM_COUNT(sizes)}, 40);
    for (size_t i = 0; i < PM_COUNT(sizes) * 40; i++)
        ((float *)trial_data(&t, x))[i] *= sizes[i / 40];
    pm_value gain = trial_tensor(&t, random_matrix(PM_TYPE_F32, 1, 40), PM_LAYOUT_ARRAY);
    pm_graph_output(&t.graph, pm_graph_rms_norm(&t.graph, x, gain, 1e-5F));
    trial_compare(&t, c);
}

TEST_VARIANTS(attention_at_tile_edges) {
    EACH(type, PM_TYPE_F16, PM_TYPE_F32) {
        EACH(past, 0, 14, 15, 16, 62, 63, 64, 510, 511, 512, 8300) {
            compare_attention(c, (attention_case){(pm_type)*type, 1, 0, *past, 4, 2, 16});
            compare_attention(c, (attention_case){(pm_type)*type, 2, 8, *past, 3, 1, 16});
        }
        EACH(rows, 5, 6, 7, 95, 96, 97, 200) {
            compare_attention(c, (attention_case){(pm_type)*type, *rows, 200, 0, 2, 2, 8});
        }
        EACH(head_size, 1, 7, 15, 16, 17, 64, 128, 264) {
            compare_attention(c, (attention_case){(pm_type)*type, 21, 0, 50, 5, 1, *head_size});
        }
        /* The first queries see nothing of the last split of the pages. */
        compare_attention(c, (attention_case){(pm_type)*type, 20, 0, 500, 4, 2, 32});
    }
}

TEST_VARIANTS(an_overflow_in_the_cache_spoils_only_later_rows) {
    EACH(in_keys, 0, 1) {
        trial t = {.name = "overflow"};
        attention_case shape = {PM_TYPE_F16, 9, 0, 3, 2, 1, 16};
        pm_value queries = trial_input(&t, (pm_rows){9}, 32);
        pm_value keys = trial_input(&t, (pm_rows){9}, 16);
        pm_value values = trial_input(&t, (pm_rows){9}, 16);
        ((float *)trial_data(&t, *in_keys ? keys : values))[4 * 16 + 1] = -1e5F;
        pm_value y = trial_attention(&t, shape, queries, keys, values);
        pm_graph_output(&t.graph, y);
        trial_run(&t, &c->actual);
        CHECK(!isnan(trial_result(&t, y)[3 * 32 + 1]) && isnan(trial_result(&t, y)[4 * 32 + 1]));
        trial_compare(&t, c);
    }
}

TEST_VARIANTS(layers) {
    comparison exact = in_f32(c);
    exact.tolerance = 1e-4F; /* errors pass through a softmax and three products */
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
        EACH(rows, 1, 7) {
            compare_layer(&exact, type, (attention_case){PM_TYPE_F32, *rows, 8, 60, 4, 2, 64}, PM_PAIR_HALVES, 256);
        }
}

static void results_do_not_depend_on_threads(void) {
    EACH(threads, 2, 5) {
        comparison same = {open_cpu(1, 0, (pm_program_options){0}), open_cpu(*threads, 0, (pm_program_options){0}), 0};
        for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
            EACH(rows, 1, 3, 70) {
                attention_case shape = {PM_TYPE_F16, *rows, 70, 1100, 4, 2, 64};
                compare_layer(&same, type, shape, PM_PAIR_ADJACENT, 512);
            }
        pumice_device_close(same.expected.device);
        pumice_device_close(same.actual.device);
    }
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(products_at_tile_edges), TEST(products_of_the_largest_codes),
                     TEST(products_with_narrowed_activations), TEST(large_sums),
                     TEST(a_damaged_row_spoils_only_its_own_result), TEST(one_input_meets_every_type), TEST(row_ops),
                     TEST(norms_of_huge_tiny_and_zero_rows), TEST(attention_at_tile_edges),
                     TEST(an_overflow_in_the_cache_spoils_only_later_rows), TEST(layers),
                     TEST(results_do_not_depend_on_threads));
}
