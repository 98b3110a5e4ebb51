/* A real race: its rivals give the same bits, and so does a program before and after a rival wins. */
#include "backend/gpu/gpu.h"
#include "backend/gpu/tuning.h"
#include "check/random.h"
#include "gpu/state.h"
#include "gpu_support.h"

#include <math.h>
#include <string.h>

enum { ROWS = 2048, WIDTH = 160, PLACES = 1000, RACED_ROWS = 70 };

static uint32_t races;

/* With few rows, for the sake of software drivers. The last rival wins. */
static pumice_status rigged_race(const pm_gpu_backend *gpu, const pm_untiled *product, const pm_rivals *rivals,
                                 double seconds[PM_MOST_RIVALS], pumice_error *err) {
    (void)err;
    pm_untiled shorter = *product;
    shorter.shape.rows = RACED_ROWS;
    CHECK_OK(pm_race(gpu, &shorter, rivals, seconds, &test_error));
    for (uint32_t i = 0; i < rivals->count; i++)
        CHECK(isfinite(seconds[i]));
    seconds[rivals->count - 1] = -1;
    races++;
    return PUMICE_OK;
}

static pm_value add_weights(pm_backend *backend, pm_graph *graph, pm_type type, uint64_t *random, pm_tensor **tensor) {
    static uint16_t data[PLACES * WIDTH];
    pm_tensor_desc desc = {{"weights", type, PLACES, WIDTH, data}, PM_LAYOUT_MATRIX};
    pm_random_fill(random, &desc.source);
    CHECK_OK(backend->ops->tensors_create(backend, &desc, 1, NULL, tensor, &test_error));
    return pm_graph_tensor(graph, *tensor);
}

/* Runs a product on a back end of its own, and tunes that. It is gated, unless it has parts. */
static pm_digest run_and_tune(pumice_device *device, pm_type type, uint32_t parts) {
    pm_backend *backend;
    CHECK_OK(pm_gpu_backend_create(device, &backend, &test_error));
    if (!backend->has_matrix_kernels)
        skip_tests("the device has no matrix units");
    uint64_t random = 1;
    pm_graph graph = {0};
    pm_tensor *gate, *up = NULL;
    pm_value x = pm_graph_input(&graph, (pm_rows){ROWS, 1}, WIDTH);
    pm_value y = pm_graph_matmul(&graph, x, add_weights(backend, &graph, type, &random, &gate));
    y = pm_graph_unary(&graph, PM_UNARY_GELU, y);
    if (parts == 1)
        y = pm_graph_binary(&graph, PM_BINARY_MULTIPLY, y,
                            pm_graph_matmul(&graph, x, add_weights(backend, &graph, type, &random, &up)));
    pm_graph_output(&graph, y);
    pm_program *program;
    CHECK_OK(
        backend->ops->program_create(backend, &graph, 1, &(pm_program_options){.parts = parts}, &program, &test_error));
    pm_random_fill(&random, &(pm_host_matrix){"x", PM_TYPE_F32, ROWS, WIDTH, backend->ops->port(program, 0, x).data});
    CHECK_OK(backend->ops->run(program, 0, (uint32_t[PM_MAX_EXTENTS]){0, RACED_ROWS}, &test_error));
    pm_digest results = {0};
    pm_digest_add(&results, backend->ops->port(program, 0, y).data, sizeof(float[RACED_ROWS][PLACES]));
    backend->ops->program_destroy(program);
    backend->ops->tensor_destroy(gate);
    if (up)
        backend->ops->tensor_destroy(up);
    pm_tune((pm_gpu_backend *)backend, (pm_tuning_terms){1, 0, INFINITY, rigged_race});
    backend->ops->destroy(backend);
    pm_graph_free(&graph);
    return results;
}

static void tuning_changes_no_bit(void) {
    pumice_device *device = open_test_device(NULL);
    /* Earlier runs of this test must leave no notes. */
    pm_free(device->kernels.cache_folder);
    device->kernels.cache_folder = NULL;
    const pm_type types[] = {PM_TYPE_F16, PM_TYPE_Q4_0, PM_TYPE_Q4_0};
    const uint32_t parts[] = {1, 1, 2};
    for (uint32_t i = 0; i < PM_COUNT(types); i++) {
        pm_digest before = run_and_tune(device, types[i], parts[i]);
        CHECK(pm_digest_equal(before, run_and_tune(device, types[i], parts[i])));
        CHECK(races == i + 1);
    }
    pumice_device_close(device);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(tuning_changes_no_bit));
}
