/* The CPU's fast kernels against its defining loops, and that the checks can fail. */
#include "base/system.h"
#include "check/suites.h"
#include "checks.h"

#include <string.h>

static const pumice_device_desc cpu = {sizeof cpu, "cpu", .threads = 3};

static void with_simd(void) {
    run_checks(&cpu, NULL, false);
}

/* On x86-64 these are the AVX2 kernels, which with_simd has met unless the processor has AVX-512. */
static void without_dot_products(void) {
    pumice_device_desc older = cpu;
    older.disable = PUMICE_FEATURE_DOT;
    run_checks(&older, pm_cpu_has_dots() ? NULL : "products of every type", false);
}

static void without_simd(void) {
    pumice_device_desc portable = cpu;
    portable.disable = PUMICE_FEATURE_SIMD;
    run_checks(&portable, NULL, false);
}

static bool stop_at_the_third(void *count, const pumice_check_result *result) {
    CHECK(strcmp(result->suite, "broadcasts") == 0 && *result->name && !result->error);
    return ++*(int *)count < 3;
}

static void can_be_narrowed_and_cancelled(void) {
    int count = 0;
    pumice_check_desc desc = {sizeof desc, "broad", .report = stop_at_the_third, .user = &count};
    CHECK_FAILS(pumice_check(&cpu, &desc, &test_error), PUMICE_ERR_CANCELLED, "cancelled");
    CHECK(count == 3);
    desc.only = "nothing";
    CHECK_FAILS(pumice_check(&cpu, &desc, &test_error), PUMICE_ERR_ARGUMENT, "has 'nothing' in its name");
}

/* Sums in f32 differ from sums in doubles, in an output and in storage, and the next case starts afresh. */
static void a_difference_is_reported(void) {
    pm_trial t = {0};
    CHECK_OK(pm_target_open(&cpu, &t.actual, &test_error));
    t.expected = t.actual;
    t.expected.options.reference = true;
    for (int round = 0; round < 3; round++) {
        pm_graph *graph = pm_trial_begin(&t, "round %d", round);
        pm_value x = pm_trial_input(&t, (pm_rows){8}, 1000);
        pm_value y = pm_graph_batched_matmul(graph, x, x, 1);
        if (round == 0)
            pm_graph_store(graph, y, pm_trial_storage(&t, 64, 1), &(pm_view){1, 0, {64}, {1}});
        else
            pm_trial_output(&t, y);
        pm_trial_compare(&t, round < 2 ? 0 : 1e-5F);
    }
    CHECK(t.cases == 3 && t.failures == 2 && t.first_failure.status == PUMICE_ERR_NUMERIC);
    CHECK(strstr(t.first_failure.message, "round 0: storage 1 at row 0"));
    pm_target_close(&t.actual);
}

/* Every op that can follow a product, on more tokens and outputs than a task takes, and attention of its results. */
static void compare_long_chains(pm_trial *t, float tolerance) {
    static const pm_product_case shapes[] = {{PM_TYPE_F32, 1033, 0, 24, 260},
                                             {PM_TYPE_F16, 25, 0, 200, 2048},
                                             {PM_TYPE_Q4_0, 49, 0, 200, 288},
                                             {PM_TYPE_Q4_0, 3, 0, 200, 288}};
    t->actual.options.precision = t->expected.options.precision;
    for (const pm_product_case *shape = shapes; shape < shapes + PM_COUNT(shapes); shape++) {
        pm_graph *graph = pm_trial_begin(t, "%u rows of %u", shape->rows, shape->columns);
        pm_value x = pm_trial_input(t, (pm_rows){shape->rows}, shape->columns);
        pm_value y = pm_graph_scale(graph, pm_trial_product(t, x, shape->type, shape->outputs), 0.1F);
        y = pm_graph_unary(graph, PM_UNARY_GELU, y);
        y = pm_graph_binary(graph, PM_BINARY_MULTIPLY, pm_trial_product(t, x, shape->type, shape->outputs), y);
        pm_value residual = pm_trial_input(t, (pm_rows){shape->rows}, shape->outputs);
        pm_trial_output(t, pm_graph_binary(graph, PM_BINARY_ADD, residual, y));
        pm_value keys = pm_trial_input(t, (pm_rows){70}, shape->outputs);
        pm_trial_output(t, pm_graph_dense_attention(graph, residual, keys, keys, (pm_attention){8, 1, 1}));
        pm_trial_compare(t, tolerance);
    }
    test_error = t->first_failure;
    CHECK_OK(test_error.status);
    CHECK(t->cases == PM_COUNT(shapes));
}

static void tasks_meet_at_their_edges(void) {
    pm_trial t = {0};
    CHECK_OK(pm_target_open(&cpu, &t.actual, &test_error));
    t.expected = t.actual;
    t.expected.options = (pm_program_options){PUMICE_PRECISION_F32, .reference = true};
    compare_long_chains(&t, pm_f32_tolerance(&t));
    pm_target_close(&t.actual);
}

/* Enough values for several threads, where the last row that names a slot must win. */
static void threads_write_a_cache_in_order(void) {
    enum { ROWS = 200, COLUMNS = 256, SLOTS = PM_PAGE_ROWS };
    pm_trial t = {0};
    CHECK_OK(pm_target_open(&cpu, &t.actual, &test_error));
    t.expected = t.actual;
    t.expected.options.reference = true;
    pm_graph *graph = pm_trial_begin(&t, "repeated slots");
    pm_value cache = pm_trial_tensor(&t, PM_TYPE_F16, SLOTS, COLUMNS, PM_LAYOUT_ARRAY);
    pm_value x = pm_trial_input(&t, (pm_rows){ROWS}, COLUMNS);
    pm_value slots = pm_trial_indices(&t, (pm_rows){ROWS}, SLOTS);
    cache = pm_graph_cache_write(graph, cache, x, slots);
    pm_value last = pm_trial_indices(&t, (pm_rows){1}, 1);
    pm_value page = pm_trial_indices(&t, (pm_rows){1}, 1);
    uint32_t *position = pm_trial_data(&t, last);
    CHECK(position);
    *position = SLOTS - 1;
    pm_trial_output(&t, pm_graph_attention(graph, pm_trial_input(&t, (pm_rows){1}, COLUMNS), cache, cache, last, page,
                                           (pm_attention){64, 0.125F}));
    pm_trial_compare(&t, pm_f32_tolerance(&t));
    test_error = t.first_failure;
    CHECK_OK(test_error.status);
    pm_target_close(&t.actual);
}

static void threads_and_fusion_change_no_bit(void) {
    pm_trial t = {0};
    CHECK_OK(pm_target_open(&cpu, &t.actual, &test_error));
    CHECK_OK(pm_target_open(&(pumice_device_desc){sizeof cpu, "cpu", .threads = 1}, &t.expected, &test_error));
    t.expected.options.unfused = true;
    compare_long_chains(&t, 0);
    pm_target_close(&t.expected);
    pm_target_close(&t.actual);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(with_simd), TEST(without_dot_products), TEST(without_simd),
                     TEST(can_be_narrowed_and_cancelled), TEST(a_difference_is_reported),
                     TEST(tasks_meet_at_their_edges), TEST(threads_write_a_cache_in_order),
                     TEST(threads_and_fusion_change_no_bit));
}
