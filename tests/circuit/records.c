/* Typed records, refusals, and batches that are split, on every engine. */
#include "circuits.h"
#include "gpu_support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RECORDS = 333, CELLS = 12, UNTOUCHED = 0x5a };

typedef struct reading {
    uint8_t id[3];
    bool is_on;
    int8_t trim;
    uint16_t rate;
    int16_t offset;
    float level;
    uint32_t count;
    int32_t balance;
    uint64_t total;
    int64_t drift;
} reading;

#define FIELD(name, type, count) \
    { PUMICE_FIELD_##type, offsetof(reading, name), count, #name }
static const pumice_field FIELDS[] = {
    FIELD(id, U8, 3),     FIELD(is_on, BOOL, 1), FIELD(trim, I8, 1),     FIELD(rate, U16, 1),  FIELD(offset, I16, 1),
    FIELD(level, F32, 1), FIELD(count, U32, 1),  FIELD(balance, I32, 1), FIELD(total, U64, 1), FIELD(drift, I64, 1)};
static const pumice_record_layout LAYOUT = {FIELDS, PM_COUNT(FIELDS), sizeof(reading)};

/* Takes a reading to one with each value halved, and the bool flipped. */
static pumice_circuit *make_halver(void) {
    static const pumice_interval ranges[CELLS] = {{0, 255},      {0, 255},        {0, 200},        {0, 1},
                                                  {-128, 127},   {0, 65534, 2},   {-32768, 32767}, {-1, 1},
                                                  {0, 0xffffff}, {-99999, 99999}, {0, 0xffffff},   {-0xffffff, 5}};
    pumice_circuit_builder *builder = make_builder();
    pumice_wire outputs[CELLS];
    for (size_t i = 0; i < CELLS; i++) {
        pumice_wire cell = pumice_wire_source(builder, i == 7 ? PUMICE_WIRE_REAL : PUMICE_WIRE_INTEGER, ranges[i]);
        pumice_wire two = pumice_wire_integer(builder, 2);
        outputs[i] = i == 3   ? pumice_wire_not(cell)
                     : i == 7 ? pumice_wire_divide(cell, two)
                              : pumice_wire_quotient(cell, two);
    }
    return finish_circuit(outputs, CELLS, 500);
}

/* Leaves the padding alone. */
static void halve(const reading *from, reading *to) {
    for (size_t i = 0; i < 3; i++)
        to->id[i] = from->id[i] / 2;
    to->is_on = !from->is_on;
    to->trim = (int8_t)(from->trim / 2);
    to->rate = from->rate / 2;
    to->offset = (int16_t)(from->offset / 2);
    to->level = from->level / 2;
    to->count = from->count / 2;
    to->balance = from->balance / 2;
    to->total = from->total / 2;
    to->drift = from->drift / 2;
}

static void fill(reading *records) {
    for (size_t i = 0; i < RECORDS; i++) {
        uint32_t bits = random_bits();
        records[i] = (reading){{bits & 255, bits >> 8 & 255, bits % 201},
                               bits >> 9 & 1,
                               (int8_t)bits,
                               (uint16_t)bits & 0xfffe,
                               (int16_t)(bits >> 3),
                               (float)(i + 1) / -RECORDS,
                               bits >> 8,
                               (int32_t)(bits % 199999) - 99999,
                               bits & 0xffffff,
                               -(int64_t)(bits >> 8)};
    }
}

typedef struct scene {
    pumice_device *device;
    pumice_circuit *circuit;
    pumice_circuit_runner_desc desc;
    pumice_circuit_counts counts;
    size_t refused;
    reading records[RECORDS], results[RECORDS];
} scene;

static pumice_status run_scene(scene *s) {
    s->desc.records = s->desc.results = LAYOUT;
    memset(s->results, UNTOUCHED, sizeof s->results);
    return run_once(
        s->device, s->circuit, s->desc,
        (pumice_circuit_run_desc){0, s->records, sizeof s->records, s->results, sizeof s->results, 1000, &s->refused},
        &s->counts);
}

static void check_scene(scene *s) {
    fill(s->records);
    CHECK_OK(run_scene(s));
    for (size_t i = 0; i < RECORDS; i++) {
        reading expected;
        memset(&expected, UNTOUCHED, sizeof expected);
        halve(&s->records[i], &expected);
        CHECK(memcmp((const char *)&expected, (const char *)&s->results[i], sizeof expected) == 0);
    }
}

/* A later fault must not hide the first. */
#define CHECK_REFUSED(s, record, change, message)                \
    do {                                                         \
        fill((s)->records);                                      \
        (s)->records[RECORDS - 1].id[2] = 255;                   \
        (s)->records[record].change;                             \
        CHECK_FAILS(run_scene(s), PUMICE_ERR_ARGUMENT, message); \
        CHECK((s)->refused == (record));                         \
    } while (0)

static void check_refusals(scene *s) {
    CHECK_REFUSED(s, 0, id[2] = 201, "record 1000: cell 2 (id[2]): 201 is outside its range, 0 to 200");
    CHECK_REFUSED(s, 64, rate = 7, "record 1064: cell 5 (rate): 7 is off its grid, the multiples of 2 from 0 to 65534");
    CHECK_REFUSED(s, 199, level = NAN, "cell 7 (level): nan is outside its range, -1 to 1");
    CHECK_REFUSED(s, 200, level = 1.0000001F, "1.00000012 is outside");
    CHECK_REFUSED(s, 63, count = UINT32_MAX, "4294967295 is outside");
    CHECK_REFUSED(s, 1, balance = -100000, "-100000 is outside its range, -99999 to 99999");
    CHECK_REFUSED(s, 331, total = (1ULL << 32) + 5, "4294967301 is outside");
    CHECK_REFUSED(s, 330, drift = 0xffffffff, "4294967295 is outside");
    CHECK_REFUSED(s, 2, drift = INT64_MIN, "-9223372036854775808 is outside");
}

static void check_engines(pumice_device *device, pumice_circuit_engine first, pumice_circuit_engine last) {
    scene *s = calloc(1, sizeof *s);
    CHECK(s);
    s->device = device;
    s->circuit = make_halver();
    for (s->desc.engine = first; s->desc.engine <= last; s->desc.engine++) {
        s->desc.dispatch_records = 0;
        check_scene(s);
        uint64_t dispatches = s->counts.dispatches;
        s->desc.dispatch_records = 100;
        check_scene(s);
        CHECK(s->counts.dispatches == 4 * dispatches);
        CHECK(RECORDS == (!dispatches                              ? s->counts.cpu_records
                          : s->desc.engine == PUMICE_ENGINE_STAGES ? s->counts.staged_records
                                                                   : s->counts.interpreted_records));
        check_refusals(s);
    }
    pumice_circuit_destroy(s->circuit);
    free(s);
    pumice_device_close(device);
}

static void structs_on_the_cpu(void) {
    check_engines(open_cpu(2, 0), PUMICE_ENGINE_DEFAULT, PUMICE_ENGINE_REFERENCE);
    check_engines(open_cpu(1, PUMICE_FEATURE_SIMD), PUMICE_ENGINE_DEFAULT, PUMICE_ENGINE_DEFAULT);
}

static void structs_on_the_gpu(void) {
    check_engines(open_test_device(NULL), PUMICE_ENGINE_INTERPRETER, PUMICE_ENGINE_STAGES);
}

static pumice_circuit *make_doubler(void) {
    pumice_wire a = integer_source(make_builder(), 0, 1e6);
    pumice_wire twice = pumice_wire_add(a, a);
    return finish_circuit(&twice, 1, 0);
}

/* The arrays are of their exact sizes, so that the sanitizer sees any byte too many. */
static void small_unaligned_records_and_results_that_do_not_fit(void) {
    pumice_device *cpu = open_cpu(1, 0);
    pumice_circuit *circuit = make_doubler();
    const pumice_field wide = {PUMICE_FIELD_U16, 1}, narrow = {PUMICE_FIELD_U8, 0, 1, "twice"},
                       flag = {PUMICE_FIELD_BOOL};
    uint8_t records[] = {9, 100, 0, 9, 127, 0, 9, 128, 0}, results[3];
    pumice_circuit_runner_desc desc = {0, {&wide, 1, 3}, {&narrow, 1, 1}};
    CHECK_OK(run_once(cpu, circuit, desc, (pumice_circuit_run_desc){0, records, 6, results, 2}, NULL));
    CHECK(results[0] == 200 && results[1] == 254);
    CHECK_FAILS(run_once(cpu, circuit, desc, (pumice_circuit_run_desc){0, records, 9, results, 3}, NULL),
                PUMICE_ERR_ARGUMENT, "record 2: output 0 (twice): 256 is not an integer from 0 to 255");
    desc.records = (pumice_record_layout){&flag, 1, 1};
    CHECK_FAILS(run_once(cpu, circuit, desc, (pumice_circuit_run_desc){0, records + 2, 2, results, 3}, NULL),
                PUMICE_ERR_ARGUMENT, "record 1: cell 0: 9 is not an integer from 0 to 1");
    pumice_circuit_destroy(circuit);
    pumice_device_close(cpu);
}

static bool stop(void *user, const char *activity, uint64_t done, uint64_t total) {
    (void)user, (void)activity, (void)done, (void)total;
    return false;
}

static void wrong_batches_and_layouts_are_refused(void) {
    pumice_device *cpu = open_cpu(1, 0);
    pumice_circuit *circuit = make_doubler();
    float values[4] = {0};
    const struct {
        pumice_circuit_runner_desc desc;
        pumice_circuit_run_desc batch;
        const char *message;
    } wrong[] = {
        {{0}, {0, values, 6, values + 2, 8}, "record 1 is partial: it has 2 of its 4 bytes"},
        {{0}, {0, values, 8, values + 2, 7}, "2 results of 4 bytes do not fit in 7"},
        {{0}, {0, values, 8, values + 1, 8}, "overlap"},
        {{0}, {0, NULL, 8, values, 8}, "NULL"},
        {{0, {&(pumice_field){PUMICE_FIELD_I32, 1}, 1, 4}}, {0}, "1 i32 at offset 1, passes their size of 4"},
        {{0, .results = {&(pumice_field){PUMICE_FIELD_U8, 0, 2}, 1, 4}},
         {0},
         "results hold 2 values, and the circuit has 1"},
        {{0, .engine = 9}, {0}, "not an engine"},
    };
    for (size_t i = 0; i < PM_COUNT(wrong); i++)
        CHECK_FAILS(run_once(cpu, circuit, wrong[i].desc, wrong[i].batch, NULL), PUMICE_ERR_ARGUMENT, wrong[i].message);
    CHECK_OK(run_once(cpu, circuit, wrong->desc, (pumice_circuit_run_desc){0}, NULL));
    CHECK_FAILS(run_once(cpu, circuit, wrong->desc,
                         (pumice_circuit_run_desc){0, values, 8, values + 2, 8, .progress = {stop}}, NULL),
                PUMICE_ERR_CANCELLED, "");
    pumice_circuit_destroy(circuit);
    pumice_device_close(cpu);
}

static void check_split(pumice_device_desc limits, uint64_t least_dispatches) {
    enum { COUNT = 20001 };
    pumice_device *device = open_test_device(&limits);
    pumice_circuit *circuit = make_doubler();
    float *values = calloc(2 * (size_t)COUNT, sizeof *values);
    CHECK(values);
    for (size_t i = 0; i < COUNT; i++)
        values[i] = (float)i;
    pumice_circuit_counts counts;
    CHECK_OK(run_once(
        device, circuit, (pumice_circuit_runner_desc){.engine = PUMICE_ENGINE_INTERPRETER},
        (pumice_circuit_run_desc){0, values, COUNT * sizeof(float), values + COUNT, COUNT * sizeof(float)}, &counts));
    CHECK(counts.dispatches >= least_dispatches && counts.interpreted_records == COUNT);
    for (size_t i = 0; i < COUNT; i++)
        CHECK(values[COUNT + i] == 2 * (float)i);
    free(values);
    pumice_circuit_destroy(circuit);
    pumice_device_close(device);
}

static void batches_are_split_to_fit_the_device(void) {
    check_split(*PUMICE_DESC(pumice_device_desc, .limits.binding_bytes = 16384), 10);
    check_split(*PUMICE_DESC(pumice_device_desc, .limits.groups = {50}), 7);
    check_split(*PUMICE_DESC(pumice_device_desc, .memory_cap = 65536), 3);
}

static void the_interpreter_runs_until_the_stages_are_compiled(void) {
    enum { COUNT = 4096 };
    pumice_device *device = open_test_device(NULL);
    pumice_circuit *circuit = make_doubler();
    pumice_circuit_runner *runner = NULL;
    CHECK_OK(pumice_circuit_runner_create(device, circuit, NULL, &runner, &test_error));
    float records[COUNT] = {[COUNT - 1] = 21}, results[COUNT];
    while (pumice_circuit_runner_get_counts(runner).staged_records == 0) {
        results[COUNT - 1] = 0;
        CHECK_OK(pumice_circuit_run(
            runner, PUMICE_DESC(pumice_circuit_run_desc, records, sizeof records, results, sizeof results),
            &test_error));
        CHECK(results[COUNT - 1] == 42);
    }
    pumice_circuit_counts counts = pumice_circuit_runner_get_counts(runner);
    CHECK(counts.interpreted_records >= COUNT && counts.cpu_records == 0);
    pumice_circuit_runner_destroy(runner);
    pumice_circuit_destroy(circuit);
    pumice_device_close(device);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(structs_on_the_cpu), TEST(small_unaligned_records_and_results_that_do_not_fit),
                     TEST(wrong_batches_and_layouts_are_refused), TEST(structs_on_the_gpu),
                     TEST(batches_are_split_to_fit_the_device),
                     TEST(the_interpreter_runs_until_the_stages_are_compiled));
}
