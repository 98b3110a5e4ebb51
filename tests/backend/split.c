/* The split back end. The CPU stands in for the GPU, so that every allocation can be failed in turn. */
#include "backend/split.h"
#include "backend/backend.h"
#include "support/check.h"
#include "support/faults.h"

enum { WIDTH = 2, MOST_ROWS = 3, MATRICES = 3 };

typedef struct scene {
    pumice_device *device;
    pm_backend *backend;
    pm_tensor *tensors[MATRICES];
    pm_graph graph;
    pm_program *program;
} scene;

static pumice_device *open_cpu(void) {
    pumice_device *device;
    CHECK_OK(pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = 1), &device, &test_error));
    return device;
}

/* The second is the host's. */
static pumice_status place(scene *s, pm_layout layout, pumice_error *err) {
    static const float values[MATRICES][WIDTH * WIDTH] = {{0, 1, 1, 0}, {2, 0, 0, 3}, {1, 1, 0, 1}};
    PM_TRY(pm_backend_create(s->device, &s->backend, err));
    PM_TRY(pm_backend_split(s->device, &s->backend, err));
    pm_tensor_desc descs[MATRICES];
    for (size_t i = 0; i < MATRICES; i++)
        descs[i] = (pm_tensor_desc){{"matrix", PM_TYPE_F32, WIDTH, WIDTH, values[i]}, layout, .on_host = i == 1};
    return s->backend->ops->tensors_create(s->backend, descs, MATRICES, NULL, s->tensors, err);
}

static pumice_status compile(scene *s, pumice_error *err) {
    return s->backend->ops->program_create(s->backend, &s->graph, 1, &(pm_program_options){0}, &s->program, err);
}

static void clear(scene *s) {
    if (s->backend) {
        s->backend->ops->program_destroy(s->program);
        for (size_t i = 0; i < MATRICES; i++)
            s->backend->ops->tensor_destroy(s->tensors[i]);
        s->backend->ops->destroy(s->backend);
    }
    pm_graph_free(&s->graph);
}

static pm_value multiply(scene *s, pm_value x, size_t matrix) {
    return pm_graph_matmul(&s->graph, x, pm_graph_tensor(&s->graph, s->tensors[matrix]));
}

static void check_port(scene *s, pm_value value, const float expected[2][WIDTH]) {
    pm_port port = s->backend->ops->port(s->program, 0, value);
    for (size_t row = 0; row < 2; row++)
        for (size_t column = 0; column < WIDTH; column++)
            CHECK(((const float *)port.data)[row * port.pitch + column] == expected[row][column]);
}

/* The input serves the first two pieces, and a value of the first waits for the third. */
static pumice_status run_three_pieces(scene *s, pumice_error *err) {
    PM_TRY(place(s, PM_LAYOUT_MATRIX, err));
    pm_value x = pm_graph_input(&s->graph, (pm_rows){MOST_ROWS, 1}, WIDTH);
    pm_value swapped = multiply(s, x, 0);
    pm_value middle = pm_graph_binary(&s->graph, PM_BINARY_ADD, multiply(s, swapped, 1), x);
    pm_value y = pm_graph_binary(&s->graph, PM_BINARY_ADD, multiply(s, middle, 2), swapped);
    pm_graph_output(&s->graph, middle);
    pm_graph_output(&s->graph, y);
    PM_TRY(compile(s, err));

    const float input[2][WIDTH] = {{1, 2}, {3, 4}};
    pm_port port = s->backend->ops->port(s->program, 0, x);
    for (size_t row = 0; row < 2; row++)
        for (size_t column = 0; column < WIDTH; column++)
            ((float *)port.data)[row * port.pitch + column] = input[row][column];
    size_t allocations = allocation_count();
    PM_TRY(s->backend->ops->run(s->program, 0, (uint32_t[PM_MAX_EXTENTS]){0, 2}, err));
    CHECK(allocation_count() == allocations);
    check_port(s, x, input);
    check_port(s, middle, (const float[2][WIDTH]){{5, 5}, {11, 13}});
    check_port(s, y, (const float[2][WIDTH]){{12, 6}, {28, 16}});
    return PUMICE_OK;
}

static void values_cross_and_every_allocation_may_fail(void) {
    pumice_device *device = open_cpu();
    size_t allowed = 0;
    for (bool failed = true; failed; allowed++) {
        scene s = {device};
        fail_allocation_after(allowed, false);
        pumice_status status = run_three_pieces(&s, &test_error);
        failed = stop_failing_allocations();
        CHECK_THAT(status == (failed ? PUMICE_ERR_MEMORY : PUMICE_OK), "allocation %zu: %s", allowed,
                   test_error.message);
        clear(&s);
    }
    CHECK(allowed > 20);
    pumice_device_close(device);
}

static void refuses_an_op_with_tensors_on_both_sides(void) {
    scene s = {open_cpu()};
    CHECK_OK(place(&s, PM_LAYOUT_ARRAY, &test_error));
    pm_value ours = pm_graph_tensor(&s.graph, s.tensors[0]);
    pm_graph_output(&s.graph, pm_graph_binary(&s.graph, PM_BINARY_ADD, ours, pm_graph_tensor(&s.graph, s.tensors[1])));
    CHECK_FAILS(compile(&s, &test_error), PUMICE_ERR_ARGUMENT, "tensors on both the GPU and the CPU");
    clear(&s);
    pumice_device_close(s.device);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(values_cross_and_every_allocation_may_fail),
                     TEST(refuses_an_op_with_tensors_on_both_sides));
}
