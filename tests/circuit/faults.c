/* Every host allocation may fail, and a file may be damaged anywhere. */
#include "support/faults.h"
#include "circuit/hwc.h"
#include "circuits.h"

#include <stdlib.h>
#include <string.h>

typedef struct scene {
    pumice_circuit_builder *builder;
    pumice_circuit *built, *loaded;
    pumice_circuit_runner *runner;
    void *bytes;
    char *wgsl;
} scene;

static pumice_status play(scene *s, pumice_device *cpu) {
    pumice_error *err = &test_error;
    PM_TRY(pumice_circuit_builder_create(&s->builder, err));
    pumice_wire a = integer_source(s->builder, -9, 9), b = integer_source(s->builder, 0, 9);
    pumice_wire square =
        pumice_wire_lookup(b, PUMICE_WIRE_INTEGER, (float[]){0, 1, 4, 9, 16, 25, 36, 49, 64, 81}, 10, 0);
    pumice_wire outputs[] = {pumice_wire_bit_xor(square, a), pumice_wire_modulo(a, b), pumice_wire_shift_right(a, b),
                             pumice_wire_affine(s->builder, (pumice_form){1, (float[]){0.5F}, &a, 1})};
    const pumice_circuit_desc *desc = PUMICE_DESC(pumice_circuit_desc, "a scene", 20);
    size_t size = 0;
    PM_TRY(pumice_circuit_compile(s->builder, outputs, PM_COUNT(outputs), desc, &s->built, err));
    PM_TRY(pumice_circuit_encode(s->built, &s->bytes, &size, err));
    PM_TRY(pumice_circuit_decode(s->bytes, size, NULL, &s->loaded, err));
    PM_TRY(pumice_circuit_get_wgsl(s->built, 1, &s->wgsl, err));
    PM_TRY(pumice_circuit_runner_create(
        cpu, s->loaded, PUMICE_DESC(pumice_circuit_runner_desc, .engine = PUMICE_ENGINE_REFERENCE), &s->runner, err));
    float record[] = {-7, 3}, results[4];
    PM_TRY(pumice_circuit_run(
        s->runner, PUMICE_DESC(pumice_circuit_run_desc, record, sizeof record, results, sizeof results), err));
    check_same_bits(results, (float[]){9 ^ -7, 2, -1, -2.5F}, 4, "the scene");
    CHECK(strcmp(pumice_circuit_get_info(s->loaded)->description, "a scene") == 0);
    return PUMICE_OK;
}

static void each_allocation_may_fail(void) {
    pumice_device *cpu = open_cpu(1, 0);
    for (size_t n = 0, has_failed = true; has_failed; n++) {
        scene s = {0};
        fail_allocation_after(n, false);
        pumice_status status = play(&s, cpu);
        has_failed = stop_failing_allocations();
        CHECK_THAT(status == (has_failed ? PUMICE_ERR_MEMORY : PUMICE_OK), "allocation %zu: %s", n, test_error.message);
        pumice_circuit_runner_destroy(s.runner);
        pumice_free(s.wgsl);
        pumice_free(s.bytes);
        pumice_circuit_destroy(s.loaded);
        pumice_circuit_destroy(s.built);
        pumice_circuit_builder_destroy(s.builder);
    }
    pumice_device_close(cpu);
}

/* With the checksum mended, the damage reaches the checks behind it. */
static pumice_status decode_damaged(const uint8_t *bytes, size_t size, size_t position, uint8_t change, bool mends) {
    uint8_t *copy = calloc(size + 1, 1);
    CHECK(copy);
    memcpy(copy, bytes, size);
    copy[position] ^= change;
    if (mends && size >= PM_HWC_CHECKSUM_BYTES)
        memcpy(copy + size - PM_HWC_CHECKSUM_BYTES, &(uint32_t){pm_hwc_checksum(copy, size - PM_HWC_CHECKSUM_BYTES)},
               4);
    pumice_circuit *circuit = NULL;
    pumice_status status = pumice_circuit_decode(copy, size, NULL, &circuit, &test_error);
    CHECK(status == PUMICE_OK || status == PUMICE_ERR_FORMAT || status == PUMICE_ERR_UNSUPPORTED);
    pumice_circuit_destroy(circuit);
    free(copy);
    return status;
}

static void damage_anywhere_is_refused(void) {
    pumice_circuit *circuit = random_circuit((circuit_shape){INTEGERS, .shows_all = true, .op_count = 10});
    void *bytes = NULL;
    size_t size = 0;
    CHECK_OK(pumice_circuit_encode(circuit, &bytes, &size, &test_error));
    for (size_t i = 0; i < size; i++) {
        CHECK(decode_damaged(bytes, size, i, (uint8_t)(1 << i % 8), false) == PUMICE_ERR_FORMAT);
        CHECK(decode_damaged(bytes, i, 0, 0, false) == PUMICE_ERR_FORMAT);
        CHECK(decode_damaged(bytes, i, 0, 0, true) == PUMICE_ERR_FORMAT);
        (void)decode_damaged(bytes, size, i, (uint8_t)(1 << random_bits() % 8), true);
    }
    pumice_free(bytes);
    pumice_circuit_destroy(circuit);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(each_allocation_may_fail), TEST(damage_anywhere_is_refused));
}
