/* What the builder's calls compute, against plain C, and what they refuse. */
#include "circuit/floats.h"
#include "circuits.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { RECORDS = 600 };

/* X(the call, its value for a and b) */
/* clang-format off */
#define ON_ANY(X)                                                                                                      \
    X(equal(x, y), a == b) X(not_equal(x, y), a != b) X(less(x, y), a < b) X(less_equal(x, y), a <= b)                 \
    X(greater(x, y), a > b) X(greater_equal(x, y), a >= b) X(and(x, y), a != 0 && b != 0) X(or(x, y), a != 0 || b != 0) \
    X(xor(x, y), (a != 0) != (b != 0)) X(not(x), a == 0) X(to_bool(y), b != 0) X(select(x, y, x), a != 0 ? b : a)                       \
    X(min(x, y), a <= b ? a : b) X(max(x, y), a >= b ? a : b) X(negate(x), 0 - a) X(abs(x), a > 0 ? a : 0 - a)
#define ON_REALS(X)                                                                                                    \
    X(add(x, y), a + b + 0) X(subtract(x, y), a - b + 0) X(multiply(x, y), a * b + 0) X(multiply(x, x), a * a)         \
    X(divide(x, pumice_wire_real(x.builder, -8)), a / -8 + 0) X(floor(x), floorf(a) + 0) X(ceil(x), ceilf(a) + 0)       \
    X(truncate(x), truncf(a) + 0) X(round(x), rintf(a) + 0)
#define ON_INTEGERS(X)                                                                                                 \
    X(quotient(x, y), b ? a / b : 0) X(remainder(x, y), b ? a % b : 0) X(floor_quotient(x, y), floored(a, b))           \
    X(modulo(x, y), b ? a - floored(a, b) * b : 0) X(bit_and(x, y), a & b) X(bit_or(x, y), a | b) X(bit_xor(x, y), a ^ b) \
    X(shift_right(x, y), a >> clamped(b, 30)) X(count_ones(x), __builtin_popcount((unsigned)abs(a)))
#define ON_SMALL_INTEGERS(X)                                                                                           \
    X(add(x, y), a + b) X(subtract(x, y), a - b) X(multiply(x, y), a * b) X(bit_not(x), ~a)                            \
    X(bit_not(pumice_wire_bit_or(x, y)), ~(a | b)) X(shift_left(x, y), a * (1 << clamped(b, 12)))                      \
    X(shift_left(pumice_wire_bit_xor(x, y), y), (a ^ b) * (1 << clamped(b, 12)))
/* clang-format on */
#define WIRE(call, value) pumice_wire_##call,
#define VALUE(call, value) (float)(value),

static int floored(int a, int b) {
    return b ? (int)floor((double)a / b) : 0;
}

static int clamped(int value, int most) {
    return value < 0 ? 0 : value > most ? most : value;
}

typedef struct trial {
    pumice_wire x, y;
    pumice_circuit *circuit;
    float *records, *results;
} trial;

static trial start_trial(pumice_wire_kind kind, pumice_interval first, pumice_interval second) {
    pumice_circuit_builder *builder = make_builder();
    trial t = {pumice_wire_source(builder, kind, first)};
    t.y = pumice_wire_source(builder, kind, second);
    return t;
}

/* Through a file, whose ranges must be proven anew. Some records have equal cells. */
static void run_trial(trial *t, const pumice_wire *outputs, size_t count) {
    pumice_circuit *built = finish_circuit(outputs, count, 0);
    pumice_device *cpu = open_cpu(1, 0);
    t->circuit = reload(built, 0);
    t->records = random_records(built, RECORDS);
    const pumice_cell_info *cells = pumice_circuit_get_info(built)->sources;
    for (size_t i = 0; i < 2 * (size_t)RECORDS; i++) {
        pumice_interval range = cells[i % 2].range;
        if (i % 10 == 1 && t->records[i - 1] >= range.least && t->records[i - 1] <= range.most && range.step <= 1)
            t->records[i] = t->records[i - 1];
        if (t->x.kind == PUMICE_WIRE_INTEGER)
            t->records[i] += 0;
    }
    t->results = run_flat(cpu, t->circuit, PUMICE_ENGINE_DEFAULT, t->records, RECORDS);
    pumice_device_close(cpu);
    pumice_circuit_destroy(built);
}

static void check_record(const trial *t, size_t record, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++)
        CHECK_THAT(pm_bits_of(t->results[record * count + i]) == pm_bits_of(expected[i]),
                   "output %zu of %.9g and %.9g is %.9g, not %.9g", i, t->records[2 * record],
                   t->records[2 * record + 1], t->results[record * count + i], expected[i]);
}

static void end_trial(trial *t) {
    free(t->results);
    free(t->records);
    pumice_circuit_destroy(t->circuit);
}

#define TRIAL(name, kind, type, LIST)                                             \
    static void name(pumice_interval first, pumice_interval second) {             \
        trial t = start_trial(kind, first, second);                               \
        pumice_wire x = t.x, y = t.y, outputs[] = {LIST(WIRE)};                   \
        run_trial(&t, outputs, PM_COUNT(outputs));                                \
        for (size_t i = 0; i < RECORDS; i++) {                                    \
            type a = (type)t.records[2 * i], b = (type)t.records[2 * i + 1];      \
            check_record(&t, i, (const float[]){LIST(VALUE)}, PM_COUNT(outputs)); \
        }                                                                         \
        end_trial(&t);                                                            \
    }
TRIAL(compare_reals, PUMICE_WIRE_REAL, float, ON_ANY)
TRIAL(compare_integers, PUMICE_WIRE_INTEGER, int, ON_ANY)
TRIAL(compute_reals, PUMICE_WIRE_REAL, float, ON_REALS)
TRIAL(compute_integers, PUMICE_WIRE_INTEGER, int, ON_INTEGERS)
TRIAL(compute_small_integers, PUMICE_WIRE_INTEGER, int, ON_SMALL_INTEGERS)

static void reals_match_c(void) {
    static const pumice_interval ranges[] = {{-0x1p22, 0x1p22}, {-3, 3}, {0, 1e-38}, {-9, -0.5}, {2.5, 2.5}, {0, 0}};
    for (size_t i = 0; i < PM_COUNT(ranges) * PM_COUNT(ranges); i++) {
        compare_reals(ranges[i / PM_COUNT(ranges)], ranges[i % PM_COUNT(ranges)]);
        compute_reals(ranges[i / PM_COUNT(ranges)], ranges[i % PM_COUNT(ranges)]);
    }
    compare_reals((pumice_interval){-1e38, 1e38}, (pumice_interval){-1e38, 1e38});
    compute_reals((pumice_interval){-8, 8, 0.5}, (pumice_interval){-8, 8, 0.25});
}

static void integers_match_c(void) {
    static const pumice_interval ranges[] = {{-200, 200},   {0, 255},
                                             {-9, -2},      {0, 1},
                                             {0, 0},        {7, 7},
                                             {-3, -3},      {-64, 64, 8},
                                             {0, 0xffffff}, {-0x800000, 0x7fffff},
                                             {1000, 1000},  {0xabcdef, 0xabcdef}};
    for (size_t i = 0; i < PM_COUNT(ranges) * PM_COUNT(ranges); i++) {
        pumice_interval first = ranges[i / PM_COUNT(ranges)], second = ranges[i % PM_COUNT(ranges)];
        compare_integers(first, second);
        /* With 24 bits on one side and a sign on the other, a result could be -2^24. */
        if (fmin(first.least, second.least) >= 0 || fmax(first.most, second.most) < 0x800000)
            compute_integers(first, second);
        if (first.most < 1000 && second.most < 12)
            compute_small_integers(first, second);
    }
}

static void feedback_keeps_its_range(void) {
    pumice_circuit_builder *builder = make_builder();
    pumice_wire state = integer_source(builder, 0, 4092), level = real_source(builder, -1, 1);
    pumice_wire factor = pumice_wire_integer(builder, 1597), modulus = pumice_wire_integer(builder, 4093);
    pumice_wire gain = pumice_wire_real(builder, 3.7F), one = pumice_wire_real(builder, 1);
    int number = 1234;
    float value = 0.1F;
    for (int i = 0; i < 200; i++) {
        state = pumice_wire_modulo(pumice_wire_multiply(state, factor), modulus);
        level = pumice_wire_subtract(pumice_wire_multiply(pumice_wire_multiply(level, level), gain), one);
        level = pumice_wire_max(pumice_wire_min(level, one), pumice_wire_negate(one));
        number = number * 1597 % 4093;
        value = fminf(value * value * 3.7F - 1, 1);
    }
    pumice_circuit *circuit = finish_circuit((pumice_wire[]){state, level}, 2, 0);
    const pumice_interval *ranges = pumice_circuit_get_info(circuit)->output_ranges;
    CHECK(ranges[0].least == 0 && ranges[0].most == 4092 && ranges[1].least == -1 && ranges[1].most == 1);
    pumice_device *cpu = open_cpu(1, 0);
    float *results = run_flat(cpu, circuit, PUMICE_ENGINE_DEFAULT, (float[]){1234, 0.1F}, 1);
    check_same_bits(results, (float[]){(float)number, value}, 2, "the loops");
    free(results);
    pumice_device_close(cpu);
    pumice_circuit_destroy(circuit);
}

static void the_four_ops_give_the_published_values(void) {
    pumice_circuit_builder *builder = make_builder();
    pumice_wire position = real_source(builder, -1, 7), share = real_source(builder, 0, 1);
    const float table[] = {28, 44, 28, 60}, one = 1;
    pumice_wire outputs[] = {
        pumice_wire_lookup(position, PUMICE_WIRE_INTEGER, table, 4, 0),
        pumice_wire_lookup(position, PUMICE_WIRE_INTEGER, table, 4, PUMICE_ZERO_BELOW | PUMICE_ZERO_ABOVE),
        pumice_wire_boolean(builder, (pumice_form){0, &one, &share, 1}),
        pumice_wire_reglu(builder, (pumice_form){-2}, (pumice_form){0, &one, &position, 1})};
    pumice_circuit *circuit = finish_circuit(outputs, PM_COUNT(outputs), 0);
    pumice_device *cpu = open_cpu(1, 0);
    const float records[] = {2.5F, 0.5F, 1, 0.5F - 0x1p-25F, -1, 0, 7, 1};
    float *results = run_flat(cpu, circuit, PUMICE_ENGINE_REFERENCE, records, 4);
    check_same_bits(results, (float[]){28, 28, 1, -5, 44, 44, 0, -2, 28, 0, 0, -0.0F, 60, 0, 1, -14}, 16, "the ops");
    free(results);
    pumice_device_close(cpu);
    pumice_circuit_destroy(circuit);
}

static void compiling_keeps_what_is_needed_and_counts_it(void) {
    pumice_circuit_builder *builder = make_builder();
    pumice_wire a = integer_source(builder, 0, 3), sum = a, unused = integer_source(builder, 0, 255);
    (void)pumice_wire_bit_xor(a, unused);
    for (int i = 0; i < 6; i++) {
        CHECK(pumice_wire_add(sum, a).index == pumice_wire_add(sum, a).index);
        sum = pumice_wire_add(sum, a);
    }
    pumice_circuit *circuit = finish_circuit(&sum, 1, 4);
    const pumice_circuit_info *info = pumice_circuit_get_info(circuit);
    CHECK(info->source_count == 2 && info->op_count == 6 && info->layer_count == 6 && info->statement_count == 12);
    CHECK(info->stage_count == 3 && info->carried_value_count == 3 && info->carry_bytes == 8);
    CHECK(pumice_circuit_get_op(circuit, 7, NULL)->kind == PUMICE_OP_AFFINE &&
          !pumice_circuit_get_op(circuit, 8, NULL));
    char *text = NULL;
    CHECK_FAILS(pumice_circuit_get_wgsl(circuit, 3, &text, &test_error), PUMICE_ERR_ARGUMENT, "no stage 3");
    CHECK_OK(pumice_circuit_get_wgsl(circuit, 2, &text, &test_error));
    CHECK(strstr(text, "@exact fn main") && strstr(text, "outputs[written + 0u] = "));
    pumice_free(text);
    pumice_circuit_destroy(circuit);
}

/* Later calls keep the first error. */
static void check_refused(pumice_wire wire, pumice_status status, const char *message) {
    pumice_circuit *circuit = NULL;
    if (pumice_circuit_builder_check(wire.builder, NULL) != PUMICE_OK)
        wire = pumice_wire_modulo(pumice_wire_floor(wire), pumice_wire_shift_left(wire, wire));
    CHECK_FAILS(pumice_circuit_compile(wire.builder, &wire, 1, NULL, &circuit, &test_error), status, message);
    pumice_circuit_builder_destroy(wire.builder);
}

static void wrong_calls_are_refused(void) {
    const pumice_status wrong = PUMICE_ERR_ARGUMENT, unsupported = PUMICE_ERR_UNSUPPORTED;
    check_refused(real_source(make_builder(), 0, INFINITY), unsupported, "allows an infinity");
    check_refused(real_source(make_builder(), 2, 1), wrong, "holds no f32");
    check_refused(integer_source(make_builder(), 0, 0x1p24), wrong, "strictly inside");
    check_refused(pumice_wire_source(make_builder(), PUMICE_WIRE_REAL, (pumice_interval){0, 9, 3}), wrong,
                  "power of two");
    check_refused(pumice_wire_source(make_builder(), PUMICE_WIRE_REAL, (pumice_interval){0, 1e9, 1}), wrong,
                  "every multiple");
    check_refused(pumice_wire_integer(make_builder(), 1 << 24), wrong, "16777216");
    check_refused(pumice_wire_real(make_builder(), NAN), unsupported, "NaN");
    check_refused(pumice_wire_integer(NULL, 1), wrong, "NULL");

    pumice_wire x = integer_source(make_builder(), 0, 4096);
    check_refused(pumice_wire_multiply(x, x), wrong, "from 0 to 16777216");
    x = real_source(make_builder(), -FLT_MAX, FLT_MAX);
    check_refused(pumice_wire_add(x, x), unsupported, "allow an infinity");
    x = real_source(make_builder(), 0, 2);
    check_refused(pumice_wire_bit_and(x, x), wrong, "needs integers");
    x = real_source(make_builder(), 0, 2);
    check_refused(pumice_wire_divide(x, pumice_wire_real(x.builder, 3)), wrong, "power of two");
    x = real_source(make_builder(), 0, 2);
    check_refused(pumice_wire_boolean(x.builder, (pumice_form){0, (float[]){1}, &x, 1}), wrong, "from 0 to 2");
    x = real_source(make_builder(), 0, 1e7);
    check_refused(pumice_wire_floor(x), wrong, "can be rounded");
    x = real_source(make_builder(), 0, 2);
    check_refused(pumice_wire_index(x, &x, 0, 0), wrong, "0 table entries");
    x = real_source(make_builder(), 0, 2);
    check_refused(pumice_wire_lookup(x, PUMICE_WIRE_INTEGER, (float[]){0.5F}, 1, 0), wrong, "not an integer");
    x = real_source(make_builder(), 0, 2);
    check_refused(pumice_wire_add(real_source(make_builder(), 0, 1), x), wrong, "another builder");
    pumice_circuit_builder_destroy(x.builder);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(reals_match_c), TEST(integers_match_c), TEST(feedback_keeps_its_range),
                     TEST(the_four_ops_give_the_published_values), TEST(compiling_keeps_what_is_needed_and_counts_it),
                     TEST(wrong_calls_are_refused));
}
