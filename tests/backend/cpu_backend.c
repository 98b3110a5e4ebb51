/* The CPU back end's contract: refusals, cancelling, and caches that are used across runs. */
#include "check/trial.h"
#include "support/check.h"

#include <string.h>

enum { WIDTH = 16, CACHE_ROWS = 2 * PM_PAGE_ROWS, MOST_ROWS = 8, TOKENS = 10 };

/* Looks tokens up, caches them as keys and as values, and attends. */
typedef struct session {
    pm_target cpu;
    pm_backend *backend;
    float table[TOKENS][WIDTH];
    pm_tensor *tensors[2];
    pm_graph graph;
    pm_value tokens, slots, positions, pages, result;
    pm_program *program;
} session;

static void *port(const session *s, pm_value value) {
    return s->backend->ops->port(s->program, 0, value).data;
}

static void open_backend(session *s) {
    *s = (session){0};
    CHECK_OK(pm_target_open(PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = 2), &s->cpu, &test_error));
    s->backend = s->cpu.backend;
}

static pumice_status compile(session *s) {
    return s->backend->ops->program_create(s->backend, &s->graph, 1, &s->cpu.options, &s->program, &test_error);
}

static void open_session(session *s) {
    open_backend(s);
    pm_host_matrix table = {"table", PM_TYPE_F32, TOKENS, WIDTH, s->table};
    pm_random_fill(&(uint64_t){1}, &table);
    uint16_t nans[CACHE_ROWS][WIDTH];
    memset(nans, 0xff, sizeof nans);
    pm_tensor_desc descs[] = {{table}, {{"cache", PM_TYPE_F16, CACHE_ROWS, WIDTH, nans}, PM_LAYOUT_ARRAY}};
    CHECK_OK(s->backend->ops->tensors_create(s->backend, descs, 2, NULL, s->tensors, &test_error));
    pm_graph *graph = &s->graph;
    s->tokens = pm_graph_indices(graph, (pm_rows){MOST_ROWS, 1});
    s->slots = pm_graph_indices(graph, (pm_rows){MOST_ROWS, 1});
    s->positions = pm_graph_indices(graph, (pm_rows){MOST_ROWS, 1});
    s->pages = pm_graph_indices(graph, (pm_rows){1});
    pm_value x = pm_graph_gather(graph, pm_graph_tensor(graph, s->tensors[0]), s->tokens);
    pm_value cache = pm_graph_cache_write(graph, pm_graph_tensor(graph, s->tensors[1]), x, s->slots);
    s->result = pm_graph_attention(graph, x, cache, cache, s->positions, s->pages, (pm_attention){WIDTH, 1});
    pm_graph_output(graph, s->result);
    CHECK_OK(compile(s));
}

static void close_session(session *s) {
    s->backend->ops->program_destroy(s->program);
    pm_graph_free(&s->graph);
    for (size_t i = 0; i < PM_COUNT(s->tensors); i++)
        s->backend->ops->tensor_destroy(s->tensors[i]);
    pm_target_close(&s->cpu);
}

static pumice_status run(const session *s, uint32_t rows) {
    return s->backend->ops->run(s->program, 0, (uint32_t[PM_MAX_EXTENTS]){[1] = rows}, &test_error);
}

/* Gives each digit as a token, in the cache's second page. */
static void feed(const session *s, uint32_t position, const char *digits) {
    *(uint32_t *)port(s, s->pages) = 1;
    for (uint32_t i = 0; digits[i]; i++) {
        ((uint32_t *)port(s, s->tokens))[i] = (uint32_t)(digits[i] - '0');
        ((uint32_t *)port(s, s->positions))[i] = position + i;
        ((uint32_t *)port(s, s->slots))[i] = PM_PAGE_ROWS + position + i;
    }
    CHECK_OK(run(s, (uint32_t)strlen(digits)));
}

static void discarded_tokens_leave_no_trace(void) {
    session rewound;
    session fresh;
    open_session(&rewound);
    open_session(&fresh);
    feed(&rewound, 0, "12345");
    feed(&rewound, 2, "9");
    feed(&fresh, 0, "129");
    const float *actual = port(&rewound, rewound.result);
    const float *expected = port(&fresh, fresh.result);
    for (size_t c = 0; c < WIDTH; c++)
        CHECK(actual[c] == expected[(size_t)2 * WIDTH + c]);
    close_session(&rewound);
    close_session(&fresh);
}

static void check_refused(const session *s, pm_value input, uint32_t index, const char *message) {
    feed(s, 3, "12");
    *(uint32_t *)port(s, input) = index;
    CHECK_FAILS(run(s, 2), PUMICE_ERR_ARGUMENT, message);
}

static void refuses_bad_indices_and_extents(void) {
    session s;
    open_session(&s);
    check_refused(&s, s.slots, CACHE_ROWS, "cache_write: slot 128 is not below 128");
    check_refused(&s, s.positions, PM_PAGE_ROWS, "attention: position 64 is not below 64");
    check_refused(&s, s.positions, 5, "attention: position 4 follows position 5");
    check_refused(&s, s.pages, 2, "page 2 lies outside a cache of 128 rows");
    check_refused(&s, s.pages, UINT32_MAX, "lies outside a cache");
    CHECK_FAILS(run(&s, 0), PUMICE_ERR_ARGUMENT, "extent 1 is 0, not from 1 to 8");
    CHECK_FAILS(run(&s, MOST_ROWS + 1), PUMICE_ERR_ARGUMENT, "extent 1 is 9, not from 1 to 8");
    close_session(&s);
}

static void reports_the_error_of_a_graph(void) {
    session s;
    open_backend(&s);
    pm_value a = pm_graph_input(&s.graph, (pm_rows){1}, 2);
    pm_graph_binary(&s.graph, PM_BINARY_ADD, a, pm_graph_input(&s.graph, (pm_rows){1}, 3));
    CHECK_FAILS(compile(&s), PUMICE_ERR_ARGUMENT, "1 x 3 does not repeat to 1 x 2");
    CHECK(!s.program);
    close_session(&s);
}

static void refuses_callbacks(void) {
    session s;
    open_backend(&s);
    pm_graph_callback(&s.graph, (pm_callback){0});
    CHECK_FAILS(compile(&s), PUMICE_ERR_UNSUPPORTED, "GPU commands");
    close_session(&s);
}

static void refuses_a_loaded_slot_outside_the_cache(void) {
    session s;
    open_backend(&s);
    pm_tensor_desc cache = {{"cache", PM_TYPE_F32, 4, 1}, PM_LAYOUT_ARRAY};
    CHECK_OK(s.backend->ops->tensors_create(s.backend, &cache, 1, NULL, s.tensors, &test_error));
    pm_storage slots = {.host = (uint32_t[]){3, 0, 4}, .count = 3};
    pm_view strided = {2, 0, {2, 1}, {2, 1}};
    pm_value x = pm_graph_load(&s.graph, slots, &strided);
    pm_value loaded = pm_graph_load_indices(&s.graph, slots, &strided);
    pm_graph_cache_write(&s.graph, pm_graph_tensor(&s.graph, s.tensors[0]), x, loaded);
    CHECK_OK(compile(&s));
    CHECK_FAILS(s.backend->ops->enqueue(s.program, 0, NULL, &test_error), PUMICE_ERR_ARGUMENT, "slot 4 is not below 4");
    close_session(&s);
}

static void refuses_sizes_beyond_any_memory(void) {
    session s;
    open_backend(&s);
    pm_tensor_desc descs[] = {{{"small", PM_TYPE_F32, 1, 1}, PM_LAYOUT_ARRAY},
                              {{"huge", PM_TYPE_F32, 1U << 31, 1U << 31}, PM_LAYOUT_ARRAY}};
    CHECK_FAILS(s.backend->ops->tensors_create(s.backend, descs, 2, NULL, s.tensors, &test_error), PUMICE_ERR_MEMORY,
                "huge, which has 2147483648 x 2147483648 values");
    CHECK(!s.tensors[0] && !s.tensors[1]);
    pm_graph_input(&s.graph, (pm_rows){1U << 31}, 1U << 31);
    CHECK_FAILS(compile(&s), PUMICE_ERR_ARGUMENT, "cannot have 2147483648 rows");
    close_session(&s);
}

static bool stop_at_the_end(void *user, const char *activity, uint64_t done, uint64_t total) {
    (void)user;
    (void)activity;
    return done < total;
}

static void cancelling_makes_no_tensors(void) {
    session s;
    open_backend(&s);
    pm_tensor_desc array = {{"array", PM_TYPE_F32, 4, 4}, PM_LAYOUT_ARRAY};
    CHECK_FAILS(s.backend->ops->tensors_create(s.backend, (pm_tensor_desc[]){array, array}, 2,
                                               &(pumice_progress){stop_at_the_end}, s.tensors, &test_error),
                PUMICE_ERR_CANCELLED, "loading");
    CHECK(!s.tensors[0] && !s.tensors[1]);
    close_session(&s);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(discarded_tokens_leave_no_trace), TEST(refuses_bad_indices_and_extents),
                     TEST(reports_the_error_of_a_graph), TEST(refuses_callbacks),
                     TEST(refuses_a_loaded_slot_outside_the_cache), TEST(refuses_sizes_beyond_any_memory),
                     TEST(cancelling_makes_no_tensors));
}
