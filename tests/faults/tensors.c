/* The GPU fails under tensors, weights and graphs. */
#include "faults/sweep.h"

#include <pumice/tensor.h>

enum { SIDE = 32, COUNT = SIDE * SIDE };

static float inputs[2][COUNT], matrix[COUNT];

typedef struct parts {
    pumice_device *device;
    pumice_tensor *x, *y, *turned;
    pumice_weights *weights;
    pumice_graph *graph;
} parts;

static pumice_status make_tensor(const parts *p, const float *data, pumice_tensor **tensor) {
    return pumice_tensor_create(p->device,
                                PUMICE_DESC(pumice_tensor_desc, .shape = PUMICE_SHAPE(SIDE, SIDE), .data = data),
                                tensor, &test_error);
}

static void close_parts(const parts *p) {
    pumice_graph_destroy(p->graph);
    pumice_weights_destroy(p->weights);
    pumice_tensor_destroy(p->turned);
    pumice_tensor_destroy(p->y);
    pumice_tensor_destroy(p->x);
}

/* What the GPU had finished is lost with it, so a read that fails asks for another run. */
static pumice_status run_and_read(const parts *p, const pumice_tensor *output) {
    float results[COUNT];
    ATTEMPT(pumice_graph_run(p->graph, NULL, &test_error));
    if (pumice_tensor_read(output, NULL, results, &test_error) != PUMICE_OK) {
        ATTEMPT(pumice_graph_run(p->graph, NULL, &test_error));
        ATTEMPT(pumice_tensor_read(output, NULL, results, &test_error));
    }
    note_results(results, COUNT);
    return PUMICE_OK;
}

static pumice_status use_graph(parts *p) {
    ATTEMPT(make_tensor(p, inputs[0], &p->x));
    ATTEMPT(make_tensor(p, NULL, &p->y));
    ATTEMPT(pumice_tensor_transpose(p->y, 0, 1, &p->turned, &test_error));
    ATTEMPT(pumice_weights_create(
        p->device, PUMICE_DESC(pumice_weights_desc, .format = {PUMICE_WEIGHTS_F16, SIDE, SIDE}, .values = matrix),
        &p->weights, &test_error));
    PM_TRY(pumice_graph_create(p->device, NULL, &p->graph, &test_error));
    pumice_value x = pumice_load(p->graph, p->x);
    pumice_store(p->graph, p->turned,
                 pumice_add(pumice_gelu(pumice_linear(x, pumice_load_weights(p->graph, p->weights))), x));
    PM_TRY(pumice_graph_compile(p->graph, &test_error));
    PM_TRY(run_and_read(p, p->y));
    ATTEMPT(pumice_tensor_write(p->x, NULL, inputs[1], &test_error));
    return run_and_read(p, p->y);
}

static pumice_status run_graph(pumice_device *device) {
    parts p = {device};
    pumice_status status = use_graph(&p);
    close_parts(&p);
    return status;
}

static void a_graph_survives(void) {
    sweep(&(workload){run_graph, 1e-4F, 1 << 20, .samples = 3});
}

static void a_graph_survives_while_its_kernels_are_checked(void) {
    sweep(&(workload){run_graph, 1e-4F, 4 << 20, .samples = 3, .is_costly = true, .cache = NO_CACHE});
}

/* A graph that doubles x in place. */
static parts start_doubling(void) {
    parts p = {open_card("auto")};
    CHECK_OK(make_tensor(&p, inputs[0], &p.x));
    CHECK_OK(pumice_graph_create(p.device, NULL, &p.graph, &test_error));
    pumice_store(p.graph, p.x, pumice_scale(pumice_load(p.graph, p.x), 2));
    return p;
}

static void check_multiple(const parts *p, float factor) {
    float results[COUNT];
    CHECK_OK(pumice_tensor_read(p->x, NULL, results, &test_error));
    for (size_t i = 0; i < COUNT; i++)
        CHECK(results[i] == factor * inputs[0][i]);
}

static void finish(const parts *p, int notices) {
    CHECK(takeover_notices() == notices);
    close_parts(p);
    close_card(p->device);
}

static void a_run_in_place_happens_once(void) {
    parts p = start_doubling();
    CHECK_OK(pumice_graph_compile(p.graph, &test_error));
    check_multiple(&p, 1);
    stand_in.losing_call = stand_in.queue_calls + 2; /* the wait, when the GPU has done the run */
    CHECK_OK(pumice_graph_run(p.graph, NULL, &test_error));
    check_multiple(&p, 2);
    CHECK_OK(pumice_graph_run(p.graph, NULL, &test_error));
    check_multiple(&p, 4);
    finish(&p, 1);
}

static void what_only_the_gpu_had_is_an_error_until_it_is_written(void) {
    parts p = start_doubling();
    CHECK_OK(pumice_graph_run(p.graph, NULL, &test_error));
    lose(p.device);
    float results[COUNT];
    CHECK_FAILS(pumice_graph_run(p.graph, NULL, &test_error), PUMICE_ERR_DEVICE, "lost");
    CHECK_FAILS(pumice_tensor_read(p.x, NULL, results, &test_error), PUMICE_ERR_DEVICE, "lost");
    CHECK_OK(pumice_tensor_write(p.x, NULL, inputs[0], &test_error));
    CHECK_OK(pumice_graph_run(p.graph, NULL, &test_error));
    check_multiple(&p, 2);
    finish(&p, 1);
}

static void a_command_of_the_callers_outdates_the_copy(void) {
    for (int is_recorded = 0; is_recorded < 2; is_recorded++) {
        parts p = start_doubling();
        pumice_stream *stream = make_stream(p.device);
        pumice_recording *recording = NULL;
        if (is_recorded)
            CHECK_OK(pumice_stream_begin_recording(stream, &test_error));
        CHECK_OK(pumice_stream_fill(stream, pumice_tensor_get_info(p.x)->range, 0, &test_error));
        if (is_recorded) {
            CHECK_OK(pumice_stream_end_recording(stream, &recording, &test_error));
            CHECK_OK(pumice_tensor_write(p.x, stream, inputs[0], &test_error));
            CHECK_OK(pumice_stream_replay(stream, recording, &test_error));
        }
        CHECK_OK(pumice_stream_wait(stream, &test_error));
        lose(p.device);
        CHECK_FAILS(pumice_graph_run(p.graph, stream, &test_error), PUMICE_ERR_DEVICE, "lost");
        pumice_recording_destroy(recording);
        pumice_stream_destroy(stream);
        finish(&p, 0);
    }
}

static void a_gpu_without_memory_gives_its_results_back(void) {
    parts p = start_doubling();
    pumice_stream *stream = make_stream(p.device);
    CHECK_OK(pumice_graph_run(p.graph, NULL, &test_error));
    check_multiple(&p, 2);
    CHECK_OK(pumice_graph_run(p.graph, stream, &test_error));
    pumice_graph_destroy(p.graph);
    CHECK_OK(pumice_graph_create(p.device, NULL, &p.graph, &test_error));
    pumice_store(p.graph, p.x, pumice_add(pumice_load(p.graph, p.x), pumice_load(p.graph, p.x)));
    stand_in.failing_call = stand_in.calls + 1; /* a new kernel's */
    CHECK_OK(pumice_graph_run(p.graph, stream, &test_error));
    check_multiple(&p, 8);
    CHECK_FAILS(pumice_stream_fill(stream, pumice_tensor_get_info(p.x)->range, 0, &test_error), PUMICE_ERR_DEVICE,
                "has moved to the CPU");
    pumice_stream_destroy(stream);
    finish(&p, 1);
}

int main(int argc, char **argv) {
    for (size_t i = 0; i < COUNT; i++) {
        inputs[0][i] = (float)(i % 19) / 8 - 1;
        inputs[1][i] = (float)(i % 23) / 8 - 1;
        matrix[i] = (float)(i % 13) / 16 - 0.4F;
    }
    return RUN_TESTS(argc, argv, TEST(a_graph_survives), TEST(a_graph_survives_while_its_kernels_are_checked),
                     TEST(a_run_in_place_happens_once), TEST(what_only_the_gpu_had_is_an_error_until_it_is_written),
                     TEST(a_command_of_the_callers_outdates_the_copy),
                     TEST(a_gpu_without_memory_gives_its_results_back));
}
