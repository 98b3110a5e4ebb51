#include "comparisons.h"

#include "circuit/floats.h"
#include "circuit/programs.h"
#include "gpu_support.h"

#include <math.h>
#include <stdlib.h>

enum { RECORDS = 200 };

typedef struct bench {
    pumice_device *cpu, *portable, *gpu;
    uint64_t negative_zeros, subnormals, carried_values;
} bench;

static bench open_bench(bool with_gpu) {
    pumice_device *gpu = with_gpu ? open_test_device(NULL) : NULL;
    return (bench){open_cpu(2, 0), open_cpu(1, PUMICE_FEATURE_SIMD), gpu};
}

static void close_bench(bench *b) {
    pumice_device_close(b->gpu);
    pumice_device_close(b->portable);
    pumice_device_close(b->cpu);
}

static void check_engine(pumice_device *device, const pumice_circuit *circuit, pumice_circuit_engine engine,
                         const float *records, const float *expected, size_t count, const char *what) {
    float *results = run_flat(device, circuit, engine, records, count);
    check_same_bits(results, expected, count * pumice_circuit_get_info(circuit)->output_count, what);
    free(results);
}

static void check_engines(const bench *b, const pumice_circuit *circuit, const float *records, const float *expected,
                          size_t count) {
    check_engine(b->cpu, circuit, PUMICE_ENGINE_DEFAULT, records, expected, count, "SIMD");
    check_engine(b->portable, circuit, PUMICE_ENGINE_DEFAULT, records, expected, count, "portable SIMD");
    if (b->gpu) {
        check_engine(b->gpu, circuit, PUMICE_ENGINE_INTERPRETER, records, expected, count, "the GPU's interpreter");
        check_engine(b->gpu, circuit, PUMICE_ENGINE_STAGES, records, expected, count, "the stages");
    }
}

/* Also that the facts hold, and that a file changes nothing. */
static void check_random_circuit(bench *b, circuit_shape shape) {
    pumice_circuit *circuit = random_circuit(shape), *loaded = reload(circuit, 0);
    const pumice_circuit_info *info = pumice_circuit_get_info(circuit);
    float *records = random_records(circuit, RECORDS);
    float *expected = run_flat(b->cpu, circuit, PUMICE_ENGINE_REFERENCE, records, RECORDS);
    for (size_t i = 0; i < (size_t)RECORDS * info->output_count; i++) {
        pumice_interval range = info->output_ranges[i % info->output_count];
        CHECK(expected[i] >= range.least && expected[i] <= range.most);
        CHECK(range.step == 0 || fmod(expected[i], range.step) == 0);
        b->negative_zeros += pm_is_negative_zero(expected[i]);
        b->subnormals += fpclassify(expected[i]) == FP_SUBNORMAL;
    }
    b->carried_values += info->carried_value_count;
    check_engines(b, circuit, records, expected, RECORDS);
    CHECK(pumice_circuit_get_info(loaded)->op_count == info->op_count);
    check_engine(b->cpu, loaded, PUMICE_ENGINE_DEFAULT, records, expected, RECORDS, "the loaded file");
    free(expected);
    free(records);
    pumice_circuit_destroy(loaded);
    pumice_circuit_destroy(circuit);
}

void check_random_circuits(bool with_gpu, uint32_t count, uint32_t ops, uint32_t stage_statements) {
    bench b = open_bench(with_gpu);
    for (uint32_t i = 0; i < count; i++)
        check_random_circuit(&b,
                             (circuit_shape){i % STYLE_COUNT, i / STYLE_COUNT % 2, i % 3 == 0, ops, stage_statements});
    CHECK(b.negative_zeros > 0 && b.subnormals > 0 && b.carried_values > 0);
    close_bench(&b);
}

static float random_with_exponent(int least, int most) {
    uint32_t exponent = (uint32_t)least + random_bits() % (uint32_t)(most - least + 1), digits = random_bits();
    /* Few digits, or nearly all of them, make ties and carries. */
    digits = random_bits() % 4 ? digits : random_bits() % 2 ? digits & 0x80700003 : digits | 0x7ffffc;
    return pm_float_of((digits & 0x807fffff) >> (exponent ? 0 : random_bits() % 24) | exponent << 23);
}

void check_arithmetic(size_t count) {
    bench b = open_bench(true);
    pumice_circuit_builder *builder = make_builder();
    pumice_wire x[2] = {real_source(builder, -0x1p62, 0x1p62)};
    x[1] = real_source(builder, -0x1p62, 0x1p62);
    const float ones[] = {1, 1};
    pumice_wire outputs[] = {
        pumice_wire_affine(builder, (pumice_form){-0.0F, ones, x, 2}),
        pumice_wire_reglu(builder, (pumice_form){-0.0F, ones, x, 1}, (pumice_form){0, ones, x + 1, 1}),
        pumice_wire_less(x[0], x[1]),
        pumice_wire_affine(builder, (pumice_form){0, (float[]){0x1.000002p-40F, -0x1p-40F, 0x1.8p-9F},
                                                  (pumice_wire[]){x[0], x[0], x[1]}, 3})};
    pumice_circuit *circuit = finish_circuit(outputs, PM_COUNT(outputs), 0);
    float *records = calloc(count * 2, sizeof(float)), *expected = calloc(count * 4, sizeof(float));
    CHECK(records && expected);
    for (size_t i = 0; i < count; i++) {
        static const int exponents[][4] = {
            {0, 2, 0, 2}, {0, 30, 0, 30}, {0, 1, 100, 160}, {40, 70, 55, 70}, {0, 188, 0, 188}};
        const int *bounds = exponents[i % PM_COUNT(exponents)];
        float p = random_with_exponent(bounds[0], bounds[1]), q = random_with_exponent(bounds[2], bounds[3]);
        p = i % 16 ? p : -q;
        memcpy(records + 2 * i, (float[]){p, q}, 2 * sizeof(float));
        float form = 0 + 0x1.000002p-40F * p + -0x1p-40F * p + 0x1.8p-9F * q;
        memcpy(expected + 4 * i, (float[]){p + q, p * (q > 0 ? q : 0), p < q, form}, 4 * sizeof(float));
    }
    check_engines(&b, circuit, records, expected, count);
    free(expected);
    free(records);
    pumice_circuit_destroy(circuit);
    close_bench(&b);
}

/* The form stays within 1 only if it is rounded to nearest, and the samples are subnormal. */
static void check_building_near_zero(void) {
    pumice_circuit_builder *builder = make_builder();
    pumice_wire terms[2] = {real_source(builder, 0x1p-140, 0x1p-139)};
    terms[1] = real_source(builder, 0, 0x1p-30);
    pumice_wire bit = pumice_wire_boolean(builder, (pumice_form){1, (float[]){1, 1}, terms, 2});
    pumice_circuit *circuit = finish_circuit(&bit, 1, 0);
    float record[2];
    pumice_circuit_sample(circuit, 0, record);
    CHECK(pm_bits_of(record[0]) == pm_bits_of(0x1p-140F));
    pumice_circuit_destroy(circuit);
}

void check_in_odd_float_state(bool with_gpu) {
    bench b = open_bench(with_gpu);
    pumice_circuit *circuit = random_circuit((circuit_shape){NEAR_ZERO, .shows_all = true, .op_count = 100});
    float *records = random_records(circuit, RECORDS);
    float *expected = run_flat(b.cpu, circuit, PUMICE_ENGINE_REFERENCE, records, RECORDS);
    fesetround(FE_UPWARD);
#ifdef __x86_64__
    enum { FLUSH_AND_READ_SUBNORMALS_AS_ZERO = 0x8040 };
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | FLUSH_AND_READ_SUBNORMALS_AS_ZERO);
#endif
    check_building_near_zero();
    pumice_circuit *loaded = reload(circuit, 0);
    check_engines(&b, loaded, records, expected, RECORDS);
    check_engine(b.cpu, loaded, PUMICE_ENGINE_REFERENCE, records, expected, RECORDS, "the reference");
    CHECK(fegetround() == FE_UPWARD);
    fesetenv(FE_DFL_ENV);
    free(expected);
    free(records);
    pumice_circuit_destroy(loaded);
    pumice_circuit_destroy(circuit);
    close_bench(&b);
}

void check_program(const char *name, bool with_gpu, size_t count) {
    bench b = open_bench(with_gpu);
    const cli_program *program = cli_find_program(name);
    pumice_circuit *built = NULL;
    CHECK_OK(cli_program_compile(program, *PUMICE_DESC(pumice_circuit_desc, NULL), &built, &test_error));
    pumice_circuit *circuit = reload(built, 0);
    CHECK(pumice_circuit_get_info(circuit)->emulated_count == 0);
    size_t cells = program->record_bytes, outputs = program->result_bytes;
    float *records = calloc(count * cells, sizeof(float)), *expected = calloc(count * outputs, sizeof(float));
    CHECK(records && expected);
    for (size_t i = 0; i < count; i++) {
        uint8_t record[64], result[20];
        cli_program_fill(program, record, 1, random_bits());
        memset(record, i ? 0xff : 0, i < 2 ? cells : 0);
        program->compute(program, record, result);
        for (size_t j = 0; j < cells; j++)
            records[i * cells + j] = record[j];
        for (size_t j = 0; j < outputs; j++)
            expected[i * outputs + j] = result[j];
    }
    check_engine(b.cpu, built, PUMICE_ENGINE_REFERENCE, records, expected, PM_MIN(count, 50), "the reference");
    check_engines(&b, circuit, records, expected, count);
    free(expected);
    free(records);
    pumice_circuit_destroy(circuit);
    pumice_circuit_destroy(built);
    close_bench(&b);
}
