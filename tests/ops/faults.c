/* Fails each host allocation of a whole program in turn. The sanitizers see what that leaks. */
#include "support/faults.h"
#include "support/check.h"

#include <pumice/tensor.h>

typedef struct parts {
    pumice_tensor *x, *column, *indices, *watched;
    pumice_weights *weights;
    pumice_graph *graph;
} parts;

static void build(const parts *p) {
    pumice_value x = pumice_load(p->graph, p->x);
    pumice_value none = pumice_slice(x, 1, 0, 0);
    pumice_value rows = pumice_gather(pumice_load_weights(p->graph, p->weights), pumice_load(p->graph, p->indices));
    pumice_value sum = pumice_add(pumice_name(pumice_multiply(x, rows), "product"), pumice_linear(none, none));
    pumice_value heads = pumice_reshape(pumice_transpose(sum, 0, 1), PUMICE_SHAPE(1, 1, 4));
    pumice_store(p->graph, p->x, pumice_reshape(pumice_attend(heads, heads, heads, NULL), PUMICE_SHAPE(2, 2)));
}

static pumice_status use(pumice_device *device, parts *p, float results[6], pumice_error *err) {
    const float values[] = {1, 2, 3, 4};
    PM_TRY(pumice_tensor_create(device, PUMICE_DESC(pumice_tensor_desc, .shape = PUMICE_SHAPE(2, 2), .data = values),
                                &p->x, err));
    PM_TRY(pumice_tensor_create(device,
                                PUMICE_DESC(pumice_tensor_desc, .shape = PUMICE_SHAPE(2), .type = PUMICE_SCALAR_U32),
                                &p->indices, err));
    PM_TRY(pumice_tensor_slice(p->x, 1, 0, 1, &p->column, err));
    PM_TRY(pumice_weights_create(
        device, PUMICE_DESC(pumice_weights_desc, .format = {PUMICE_WEIGHTS_F16, 2, 2}, .values = values), &p->weights,
        err));
    PM_TRY(pumice_graph_create(device, NULL, &p->graph, err));
    build(p);
    PM_TRY(pumice_graph_compile(p->graph, err));
    PM_TRY(pumice_graph_watch(p->graph, "product", &p->watched, err));
    PM_TRY(pumice_graph_run(p->graph, NULL, err));
    PM_TRY(pumice_tensor_read(p->watched, NULL, results, err));
    return pumice_tensor_read(p->column, NULL, results + 4, err);
}

static void every_allocation_may_fail(void) {
    pumice_device *device;
    CHECK_OK(pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = "cpu"), &device, &test_error));
    size_t allowed = 0;
    for (bool failed = true; failed; allowed++) {
        parts p = {0};
        float results[6] = {0};
        fail_allocation_after(allowed, false);
        pumice_status status = use(device, &p, results, &test_error);
        failed = stop_failing_allocations();
        CHECK_THAT(status == (failed ? PUMICE_ERR_MEMORY : PUMICE_OK), "allocation %zu: %s", allowed,
                   test_error.message);
        const float expected[] = {1, 4, 3, 8, 1, 4};
        for (size_t i = 0; i < PM_COUNT(expected) && !failed; i++)
            CHECK(results[i] == expected[i]);
        pumice_graph_destroy(p.graph);
        pumice_weights_destroy(p.weights);
        pumice_tensor_destroy(p.watched);
        pumice_tensor_destroy(p.indices);
        pumice_tensor_destroy(p.column);
        pumice_tensor_destroy(p.x);
    }
    CHECK(allowed > 20);
    pumice_device_close(device);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(every_allocation_may_fail));
}
