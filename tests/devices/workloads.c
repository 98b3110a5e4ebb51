#include "devices/workloads.h"

#include "base/system.h"
#include "circuit/circuits.h"

#include <pumice/batch.h>
#include <pumice/sam2.h>
#include <pumice/tensor.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *model_path(const char *name) {
    static char path[1024];
    CHECK(pm_environment("PUMICE_TEST_MODELS"));
    snprintf(path, sizeof path, "%s/%s", pm_environment("PUMICE_TEST_MODELS"), name);
    return path;
}

static void add_results(results *found, const float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        CHECK(PM_PUSH(found, values[i]));
}

/* Two prompts, the longer of which crosses a page, then a joint step and a step alone. */
static pumice_status feed_sessions(pumice_batch *batch, uint32_t vocabulary, pumice_session **sessions,
                                   results *found) {
    int32_t tokens[70];
    for (size_t i = 0; i < PM_COUNT(tokens); i++)
        tokens[i] = (int32_t)(i * i % vocabulary);
    pumice_logits logits;
    for (size_t i = 0; i < 2; i++) {
        PM_TRY(pumice_batch_add_session(batch, &sessions[i], &test_error));
        PM_TRY(pumice_session_feed(sessions[i], tokens + i, i ? 5 : PM_COUNT(tokens), &logits, &test_error));
        add_results(found, logits.values, vocabulary);
    }
    pumice_feed feeds[] = {{sessions[0], tokens + 3, 1}, {sessions[1], tokens + 4, 1}};
    PM_TRY(pumice_batch_feed(batch, feeds, 2, &test_error));
    add_results(found, feeds[0].logits, vocabulary);
    add_results(found, feeds[1].logits, vocabulary);
    PM_TRY(pumice_session_feed(sessions[0], tokens + 5, 1, &logits, &test_error));
    add_results(found, logits.values, vocabulary);
    return PUMICE_OK;
}

static bool is_cpu(const pumice_device *device) {
    return pumice_device_get_info(device)->kind == PUMICE_DEVICE_CPU;
}

static pumice_status run_model(pumice_device *device, const char *name, results *found) {
    pumice_model *model = NULL;
    pumice_batch *batch = NULL;
    pumice_session *sessions[2] = {0};
    const pumice_batch_desc *desc =
        PUMICE_DESC(pumice_batch_desc, .sequences = 2, .context = 128, .cache_tokens = 256, .step = 64,
                    .precision = is_cpu(device) ? PUMICE_PRECISION_F32 : PUMICE_PRECISION_DEFAULT);
    pumice_status status = pumice_model_open(device, model_path(name), NULL, &model, &test_error);
    if (status == PUMICE_OK)
        status = pumice_batch_create(model, desc, &batch, &test_error);
    if (status == PUMICE_OK)
        status = feed_sessions(batch, pumice_model_get_info(model)->vocabulary, sessions, found);
    pumice_session_destroy(sessions[0]);
    pumice_session_destroy(sessions[1]);
    pumice_batch_destroy(batch);
    pumice_model_close(model);
    return status;
}

static pumice_status run_dense(pumice_device *device, results *found) {
    return run_model(device, "dense", found);
}

static pumice_status run_experts(pumice_device *device, results *found) {
    return run_model(device, "experts", found);
}

enum { WIDTH = 37, HEIGHT = 21 };

static const pumice_frame *make_frame(size_t number) {
    static uint8_t pixels[HEIGHT * WIDTH * 3];
    static const pumice_frame frame = {WIDTH, HEIGHT, PUMICE_CHANNELS_RGB, PUMICE_SAMPLE_U8, pixels};
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i * i / (7 + number));
    return &frame;
}

static const pumice_prompt click = {sizeof click, .clicks = &(pumice_click){9, 9}, .click_count = 1};

static pumice_status segment(pumice_picture *picture, results *found) {
    float logits[HEIGHT * WIDTH];
    pumice_masks masks;
    PM_TRY(pumice_picture_encode(picture, make_frame(0), &test_error));
    PM_TRY(pumice_picture_segment(picture, &click, &masks, &test_error));
    PM_TRY(pumice_picture_draw(picture, masks.items, &(pumice_matte){PUMICE_MATTE_LOGITS, logits}, &test_error));
    add_results(found, logits, PM_COUNT(logits));
    return PUMICE_OK;
}

static pumice_status track(pumice_tracker *tracker, results *found) {
    float logits[HEIGHT * WIDTH];
    pumice_masks masks;
    PM_TRY(pumice_tracker_prompt(tracker, 0, make_frame(0), 0, &click, NULL, &test_error));
    for (size_t number = 1; number <= 2; number++) {
        PM_TRY(
            pumice_tracker_track(tracker, (int64_t)number, make_frame(number), PUMICE_FORWARDS, &masks, &test_error));
        PM_TRY(pumice_tracker_draw(tracker, masks.items, &(pumice_matte){PUMICE_MATTE_LOGITS, logits}, &test_error));
        add_results(found, logits, PM_COUNT(logits));
    }
    return PUMICE_OK;
}

static pumice_status run_sam2(pumice_device *device, bool tracks, results *found) {
    pumice_sam2 *model = NULL;
    pumice_picture *picture = NULL;
    pumice_tracker *tracker = NULL;
    pumice_status status = pumice_sam2_open(device, model_path("sam2"), NULL, &model, &test_error);
    if (status == PUMICE_OK)
        status = tracks ? pumice_tracker_create(model, NULL, &tracker, &test_error)
                        : pumice_picture_create(model, &picture, &test_error);
    if (status == PUMICE_OK)
        status = tracks ? track(tracker, found) : segment(picture, found);
    pumice_picture_destroy(picture);
    pumice_tracker_destroy(tracker);
    pumice_sam2_close(model);
    return status;
}

static pumice_status run_picture(pumice_device *device, results *found) {
    return run_sam2(device, false, found);
}

static pumice_status run_tracker(pumice_device *device, results *found) {
    return run_sam2(device, true, found);
}

enum { ROWS = 33, COLUMNS = 40, HEAD = 8, MOST_DEPTH = 8192 };

static void build_graph(pumice_graph *graph, const pumice_tensor *input, pumice_weights *weights,
                        const pumice_tensor *output) {
    pumice_value x = pumice_load(graph, input);
    pumice_value y =
        pumice_linear(pumice_layer_norm(x, PUMICE_NONE, PUMICE_NONE, 1e-5F), pumice_load_weights(graph, weights));
    pumice_value heads = pumice_reshape(pumice_gelu(y), PUMICE_SHAPE(ROWS, COLUMNS / HEAD, HEAD));
    y = pumice_attend(heads, heads, heads, PUMICE_DESC(pumice_attention_desc, .causal = true));
    pumice_store(graph, output, pumice_add(pumice_softmax(x), pumice_reshape(y, PUMICE_SHAPE(ROWS, COLUMNS))));
}

static void build_product(pumice_graph *graph, const pumice_tensor *input, pumice_weights *weights,
                          const pumice_tensor *output) {
    pumice_store(graph, output, pumice_linear(pumice_load(graph, input), pumice_load_weights(graph, weights)));
}

typedef void graph_builder(pumice_graph *, const pumice_tensor *, pumice_weights *, const pumice_tensor *);

static pumice_status run_graph_of(graph_builder *build, uint32_t depth, pumice_device *device, results *found) {
    static float values[COLUMNS * MOST_DEPTH];
    for (size_t i = 0; i < (size_t)COLUMNS * depth; i++)
        values[i] = (float)(i * i % 23) / 40 - 0.25F;
    pumice_tensor *input, *output;
    pumice_weights *weights;
    pumice_graph *graph;
    pumice_tensor_desc *desc = PUMICE_DESC(pumice_tensor_desc, .shape = PUMICE_SHAPE(ROWS, depth), .data = values + 7);
    CHECK_OK(pumice_tensor_create(device, desc, &input, &test_error));
    desc->shape = PUMICE_SHAPE(ROWS, COLUMNS);
    CHECK_OK(pumice_tensor_create(device, desc, &output, &test_error));
    CHECK_OK(pumice_weights_create(
        device, PUMICE_DESC(pumice_weights_desc, .format = {PUMICE_WEIGHTS_F16, COLUMNS, depth}, .values = values),
        &weights, &test_error));
    CHECK_OK(pumice_graph_create(device, PUMICE_DESC(pumice_graph_desc, .f16_operands = true), &graph, &test_error));
    build(graph, input, weights, output);
    pumice_status status = pumice_graph_run(graph, NULL, &test_error);
    if (status == PUMICE_OK)
        status = pumice_tensor_read(output, NULL, values, &test_error);
    add_results(found, values, (size_t)ROWS * COLUMNS);
    pumice_graph_destroy(graph);
    pumice_weights_destroy(weights);
    pumice_tensor_destroy(output);
    pumice_tensor_destroy(input);
    return status;
}

static pumice_status run_graph(pumice_device *device, results *found) {
    return run_graph_of(build_graph, COLUMNS, device, found);
}

static pumice_status run_long_product(pumice_device *device, results *found) {
    return run_graph_of(build_product, MOST_DEPTH, device, found);
}

static pumice_status run_circuit(pumice_device *device, results *found) {
    enum { RECORDS = 700 };
    pumice_wire a = integer_source(make_builder(), 0, 1000), sum = pumice_wire_add(pumice_wire_multiply(a, a), a);
    pumice_circuit *circuit = finish_circuit(&sum, 1, 1);
    float records[RECORDS], sums[RECORDS] = {0};
    for (size_t i = 0; i < RECORDS; i++)
        records[i] = (float)i;
    pumice_status status = PUMICE_OK;
    const pumice_circuit_engine engines[] = {PUMICE_ENGINE_STAGES, PUMICE_ENGINE_INTERPRETER};
    for (size_t i = 0; i < PM_COUNT(engines) && status == PUMICE_OK; i++) {
        status = run_once(device, circuit, (pumice_circuit_runner_desc){.engine = engines[i], .dispatch_records = 200},
                          (pumice_circuit_run_desc){0, records, sizeof records, sums, sizeof sums}, NULL);
        add_results(found, sums, RECORDS);
    }
    pumice_circuit_destroy(circuit);
    return status;
}

/* Activations may be narrowed to 8 bits where weights are quantised, and else to f16. */
const workload dense_model = {run_dense, 3e-2F}, expert_model = {run_experts, 1e-2F};
const workload sam2_picture = {run_picture, 1e-2F}, sam2_tracker = {run_tracker, 2e-2F};
const workload tensor_graph = {run_graph, 5e-3F}, product_in_parts = {run_long_product, 5e-3F},
               circuit_batch = {run_circuit, 0};

void check_like_the_cpu(const workload *work, pumice_device *device) {
    results expected = {0}, found = {0};
    pumice_device *cpu = open_cpu(1, 0);
    CHECK_OK(work->run(cpu, &expected));
    pumice_device_close(cpu);
    CHECK_OK(work->run(device, &found));
    CHECK(expected.count > 0 && found.count == expected.count);
    float peak = 0;
    for (size_t i = 0; i < expected.count; i++)
        peak = fmaxf(peak, fabsf(expected.items[i]));
    CHECK(peak > 0.1F);
    for (size_t i = 0; i < expected.count; i++)
        CHECK_THAT(fabsf(found.items[i] - expected.items[i]) <= work->tolerance * peak,
                   "result %zu is %g, not %g, among results up to %g", i, found.items[i], expected.items[i], peak);
    pm_free(expected.items);
    pm_free(found.items);
}

static void count_message(void *user, pumice_log_level level, const char *message) {
    log_counts *counts = user;
    counts->notices += level == PUMICE_LOG_NOTICE;
    counts->warnings += level == PUMICE_LOG_WARNING && strstr(message, "gives wrong results");
    counts->takeovers += level == PUMICE_LOG_NOTICE && strstr(message, "carries on on the CPU");
    counts->checks += strncmp(message, "checking ", 9) == 0;
    counts->checks_of_kin += strncmp(message, "checking the kin", 16) == 0;
    counts->checks_of_parts += strncmp(message, "checking ", 9) == 0 && strstr(message, " PARTED");
    if (level != PUMICE_LOG_DEBUG || strstr(message, "against the CPU"))
        fprintf(stderr, "%s\n", message);
}

pumice_logger counting_logger(log_counts *counts) {
    *counts = (log_counts){0};
    return (pumice_logger){count_message, counts};
}
