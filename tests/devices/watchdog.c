/* Workloads at real sizes on a driver that executes nothing. Their times come from their shapes, at rates that an H100
 * exceeds. The models are `wide`, `wide_experts` and `sam2_large` in $PUMICE_TEST_MODELS. */
#include "circuit/circuits.h"
#include "devices/idle.h"
#include "devices/workloads.h"

#include <pumice/llm.h>
#include <pumice/sam2.h>
#include <pumice/tensor.h>

static const double BYTES_PER_SECOND = 1.5e12;
static const idle_pose cards[] = {
    {PUMICE_DEVICE_DISCRETE, 32, true}, {PUMICE_DEVICE_DISCRETE, 32}, {PUMICE_DEVICE_INTEGRATED}};

static double seconds_for(idle_pose card, double multiply_adds) {
    return multiply_adds / (card.has_matrices ? 6e13 : 4e12);
}

/* A step's commands are the same at every position, so a first one stands for the last of the context. */
static void feed_model(idle_pose card, const char *name, double layer_weights, uint32_t context) {
    enum { LAYERS = 4, QUERY_COLUMNS = 4096 };
    static const int32_t tokens[2048];
    pumice_device *device = open_idle_device(card);
    pumice_model *model;
    pumice_session *session;
    CHECK_OK(pumice_model_open(device, model_path(name),
                               PUMICE_DESC(pumice_model_desc, .context = context, .quant = PUMICE_WEIGHTS_Q4_0), &model,
                               &test_error));
    CHECK_OK(pumice_session_create(model, PUMICE_DESC(pumice_session_desc, .context = context), &session, &test_error));
    size_t count = PM_MIN(pumice_session_get_info(session)->step, PM_MIN(PM_COUNT(tokens), context - 1));
    forget_submits();
    CHECK_OK(pumice_session_feed(session, tokens, count, NULL, &test_error));
    check_watchdog(name, seconds_for(card, (double)count * LAYERS * (layer_weights + 2.0 * QUERY_COLUMNS * context)));
    CHECK_OK(pumice_session_feed(session, tokens, 1, NULL, &test_error));
    check_watchdog("a token", LAYERS * (layer_weights + (double)QUERY_COLUMNS * context) / BYTES_PER_SECOND);
    pumice_session_destroy(session);
    pumice_model_close(model);
    pumice_device_close(device);
}

static const double DENSE_LAYER = 218e6, EXPERT_LAYER = 394e6; /* the weights that a token meets */

static void models_at_contexts_512_and_32768(void) {
    for (size_t i = 0; i < PM_COUNT(cards); i++) {
        feed_model(cards[i], "wide", DENSE_LAYER, 512);
        feed_model(cards[i], "wide", DENSE_LAYER, 32768);
        feed_model(cards[i], "wide_experts", EXPERT_LAYER, 32768);
    }
}

/* Every kernel compiles, fits the least limits and fills its subgroups. */
static void tiles_fit_subgroups_of_4_to_128(void) {
    for (uint32_t size = 4; size <= 128; size *= 2)
        for (int has_matrices = 0; has_matrices <= (size >= 16); has_matrices++)
            feed_model((idle_pose){PUMICE_DEVICE_DISCRETE, size, has_matrices, .has_least_limits = true}, "wide",
                       DENSE_LAYER, 32768);
}

static void track_two_frames(idle_pose card) {
    enum { OBJECTS = 5, WIDTH = 3840, HEIGHT = 2160 };
    const double encoding = 0.9e12, attending_to_an_object = 0.17e12;
    static uint8_t pixels[3 * WIDTH * HEIGHT];
    const pumice_frame frame = {WIDTH, HEIGHT, PUMICE_CHANNELS_RGB, PUMICE_SAMPLE_U8, pixels};
    const pumice_prompt *click = PUMICE_DESC(pumice_prompt, .clicks = &(pumice_click){9, 9}, .click_count = 1);
    pumice_device *device = open_idle_device(card);
    pumice_sam2 *model;
    pumice_tracker *tracker;
    pumice_masks masks;
    CHECK_OK(pumice_sam2_open(device, model_path("sam2_large"), NULL, &model, &test_error));
    CHECK_OK(pumice_tracker_create(model, NULL, &tracker, &test_error));
    forget_submits();
    CHECK_OK(pumice_tracker_prompt(tracker, 0, &frame, 0, click, NULL, &test_error));
    check_watchdog("a prompt", seconds_for(card, encoding));
    for (int object = 1; object < OBJECTS; object++)
        CHECK_OK(pumice_tracker_prompt(tracker, 0, NULL, object, click, NULL, &test_error));
    forget_submits();
    CHECK_OK(pumice_tracker_track(tracker, 1, &frame, PUMICE_FORWARDS, &masks, &test_error));
    check_watchdog("a frame", seconds_for(card, encoding + OBJECTS * attending_to_an_object));
    pumice_tracker_destroy(tracker);
    pumice_sam2_close(model);
    pumice_device_close(device);
}

static void sam2_large(void) {
    for (size_t i = 0; i < PM_COUNT(cards); i++)
        track_two_frames(cards[i]);
    track_two_frames((idle_pose){PUMICE_DEVICE_INTEGRATED, .has_least_limits = true});
}

typedef pumice_value (*op)(pumice_value x);

static pumice_value square(pumice_value x) {
    return pumice_linear(x, x);
}

static pumice_value attend(pumice_value x) {
    return pumice_attend(x, x, x, NULL);
}

static pumice_value softmaxes(pumice_value x) {
    for (int i = 0; i < 20; i++)
        x = pumice_gelu(pumice_softmax(x));
    return x;
}

static void run_op(idle_pose card, const char *what, op apply, pumice_shape shape, double seconds) {
    pumice_device *device = open_idle_device(card);
    pumice_tensor *tensor;
    pumice_graph *graph;
    CHECK_OK(pumice_tensor_create(device, PUMICE_DESC(pumice_tensor_desc, .shape = shape), &tensor, &test_error));
    CHECK_OK(pumice_graph_create(device, PUMICE_DESC(pumice_graph_desc, .f16_operands = true), &graph, &test_error));
    pumice_store(graph, tensor, apply(pumice_load(graph, tensor)));
    CHECK_OK(pumice_graph_run(graph, NULL, &test_error));
    check_watchdog(what, seconds);
    pumice_graph_destroy(graph);
    pumice_tensor_destroy(tensor);
    pumice_device_close(device);
}

static void large_tensors(void) {
    enum { SIDE = 12000, TOKENS = 32768 };
    for (const idle_pose *card = cards; card < cards + PM_COUNT(cards); card++) {
        run_op(*card, "a product", square, PUMICE_SHAPE(SIDE, SIDE), seconds_for(*card, 1.0 * SIDE * SIDE * SIDE));
        run_op(*card, "attention", attend, PUMICE_SHAPE(TOKENS, 32, 128),
               seconds_for(*card, 2.0 * TOKENS * TOKENS * 32 * 128));
        run_op(*card, "rows", softmaxes, PUMICE_SHAPE(SIDE, SIDE), 40 * 8.0 * SIDE * SIDE / BYTES_PER_SECOND);
    }
}

/* Over a bus of 10 GB/s. */
static void an_upload(void) {
    enum { ROWS = 32000, COLUMNS = 4096, BYTES = 2 * ROWS * COLUMNS };
    pumice_device *device = open_idle_device((idle_pose){PUMICE_DEVICE_DISCRETE, .uploads = true});
    void *zeros = pm_pages_alloc(BYTES);
    pumice_weights *weights;
    CHECK_OK(pumice_weights_create(device,
                                   PUMICE_DESC(pumice_weights_desc, .format = {PUMICE_WEIGHTS_F16, ROWS, COLUMNS},
                                               .encoded = zeros, .encoded_bytes = BYTES),
                                   &weights, &test_error));
    check_watchdog("an upload", BYTES / 1e10);
    pumice_weights_destroy(weights);
    pm_pages_free(zeros, BYTES);
    pumice_device_close(device);
}

/* Its results are all zero, as what a kernel that never ran leaves. */
static void a_circuit(void) {
    enum { OPS = 50000, RECORDS = 1 << 20 };
    pumice_wire x = real_source(make_builder(), 0, 1), power = x;
    for (int i = 0; i < OPS; i++)
        power = pumice_wire_multiply(power, x);
    pumice_circuit *circuit = finish_circuit(&power, 1, 0);
    static float records[RECORDS], results_of_them[RECORDS];
    const pumice_circuit_run_desc batch = {0, records, sizeof records, results_of_them, sizeof results_of_them};
    pumice_device *device = open_idle_device(cards[0]);
    CHECK_OK(run_once(device, circuit, (pumice_circuit_runner_desc){.engine = PUMICE_ENGINE_INTERPRETER}, batch, NULL));
    check_watchdog("a circuit", 12.0 * OPS * RECORDS / BYTES_PER_SECOND);
    pumice_device_close(device);
    pumice_circuit_destroy(circuit);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(models_at_contexts_512_and_32768), TEST(tiles_fit_subgroups_of_4_to_128),
                     TEST(sam2_large), TEST(large_tensors), TEST(an_upload), TEST(a_circuit));
}
