/* Cases where work must be cut up: to fit a GPU's limits, or among the CPU's threads. */
#include "check/suites.h"

static void on_small_bindings(pm_trial *t) {
    pm_check_gather(t, PM_TYPE_F32, 9, 0, 500);
    PM_EACH(rows, 1, 3) {
        pm_attention_case shape = {PM_TYPE_F16, *rows, *rows, 5, 4, 1, 32};
        pm_check_layer(t, PM_TYPE_F32, shape, PM_PAIR_HALVES, 100, PM_LAYER_TOLERANCE);
        pm_check_product(t, (pm_product_case){PM_TYPE_Q4TP, *rows, 0, 1001, 160}, pm_product_tolerance(t));

        pm_graph *graph = pm_trial_begin(t, "a bias and a residual on %u rows, across parts", *rows);
        pm_value y = pm_trial_product(t, pm_trial_input(t, (pm_rows){*rows}, 37), PM_TYPE_F16, 701);
        y = pm_graph_binary(graph, PM_BINARY_ADD, y, pm_trial_input(t, (pm_rows){1}, 701));
        pm_trial_output(t, pm_graph_binary(graph, PM_BINARY_ADD, y, pm_trial_input(t, (pm_rows){*rows}, 701)));
        pm_trial_compare(t, pm_product_tolerance(t));
    }
}

static void small_bindings(pm_trial *t) {
    pumice_device_desc device = t->device;
    device.limits.binding_bytes = 36 << 10;
    pm_check_on(t, device, on_small_bindings);
}

static void on_small_grids(pm_trial *t) {
    pm_check_row_ops(t, 35, 40, 513);
    pm_check_views(t, 130, 40);
    pm_check_gather(t, PM_TYPE_Q4_0, 70, 80, 160);
    PM_EACH(rows, 1, 300) {
        pm_check_product(t, (pm_product_case){PM_TYPE_Q4_0, *rows, 0, 150, 160}, pm_product_tolerance(t));
        pm_check_batches(t, 3, *rows, 150, 37);
        pm_check_attention(t, (pm_attention_case){PM_TYPE_F16, *rows, *rows, 1400 / *rows, 4, 2, 32},
                           pm_product_tolerance(t));
        pm_check_dense_attention(t, (pm_attention_case){0, *rows, 0, 3, 4, 2, 32}, 3, true);
    }
}

static void small_grids(pm_trial *t) {
    pumice_device_desc device = t->device;
    device.limits.groups[0] = device.limits.groups[2] = 2;
    device.limits.groups[1] = 4;
    pm_check_on(t, device, on_small_grids);
}

/* Two loads' worth, so that a matrix is cut between them. */
static void large_uploads(pm_trial *t) {
    PM_SWEEP(t, 1, type, PM_TYPE_F32, PM_TYPE_Q4TP) {
        uint32_t rows = *type == PM_TYPE_F32 ? 5003 : 35003;
        pm_graph *graph = pm_trial_begin(t, "%u rows of %s", rows, pm_type_name((pm_type)*type));
        pm_value table = pm_trial_tensor(t, (pm_type)*type, rows, 2048, PM_LAYOUT_MATRIX);
        pm_value indices = pm_trial_indices(t, (pm_rows){64}, rows);
        uint32_t *first = pm_trial_data(t, indices);
        if (first)
            *first = rows - 1;
        pm_trial_output(t, pm_graph_gather(graph, table, indices));
        pm_trial_compare(t, pm_decoding_tolerance((pm_type)*type));
    }
}

static void on_many_threads(pm_trial *t) {
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
        PM_EACH(rows, 1, 3, 70)
            pm_check_layer(t, type, (pm_attention_case){PM_TYPE_F16, *rows, 70, 1100, 4, 2, 64}, PM_PAIR_ADJACENT, 512,
                           0);
}

static void against_one_thread(pm_trial *t) {
    t->actual.options.precision = PUMICE_PRECISION_DEFAULT;
    t->expected = t->actual;
    pumice_device_desc device = t->device;
    PM_EACH(count, 2, 5) {
        device.threads = *count;
        pm_check_on(t, device, on_many_threads);
    }
}

static void threads(pm_trial *t) {
    pumice_device_desc device = t->device;
    device.threads = 1;
    pm_check_on(t, device, against_one_thread);
}

const pm_suite pm_limit_suites[] = {
    {"limit on bindings", PM_ON_GPU, small_bindings},
    {"limit on grids", PM_ON_GPU, small_grids},
    {"large uploads", PM_ON_GPU, large_uploads},
    {"threads change no result", PM_ON_CPU, threads},
    {0},
};
