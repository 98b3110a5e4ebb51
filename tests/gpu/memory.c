/* Buffers, their pools, and transfers. */
#include "base/memory.h"
#include "gpu_support.h"

#include <string.h>

#define MIB ((uint64_t)1 << 20)

static pumice_status create_bare(pumice_device *device, uint64_t size, pumice_buffer **buffer) {
    return pumice_buffer_create(device, PUMICE_DESC(pumice_buffer_desc, .size = size, .uninitialized = true), buffer,
                                &test_error);
}

static uint8_t *random_bytes(size_t size) {
    uint8_t *bytes = pm_alloc(size, 1);
    CHECK(bytes);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)random_bits();
    return bytes;
}

static void transfers_any_size_in_any_memory(void) {
    static const size_t sizes[] = {0, 1, 3, 255, 4 * MIB, 9 * MIB + 5};
    pumice_device *device = open_test_device(NULL);
    pumice_stream *stream = make_stream(device);
    uint8_t *data = random_bytes(10 * MIB), *seen = random_bytes(10 * MIB);
    for (int memory = PUMICE_MEMORY_DEVICE; memory <= PUMICE_MEMORY_READBACK; memory++) {
        for (size_t i = 0; i < PM_COUNT(sizes); i++) {
            size_t size = sizes[i], skipped = size / 3;
            pumice_buffer *buffer = NULL;
            CHECK_OK(pumice_buffer_create(device,
                                          PUMICE_DESC(pumice_buffer_desc, .size = size, .memory = memory, .data = data),
                                          &buffer, &test_error));
            CHECK(pumice_buffer_size(buffer) == size);
            CHECK((pumice_buffer_mapped(buffer) == NULL) == (memory == PUMICE_MEMORY_DEVICE));
            CHECK_OK(pumice_stream_write(stream, (pumice_range){buffer, skipped}, data + 7, &test_error));
            seen[size] = 0xa5;
            CHECK_OK(pumice_stream_read(stream, (pumice_range){buffer}, seen, &test_error));
            CHECK(memcmp(seen, data, skipped) == 0 && memcmp(seen + skipped, data + 7, size - skipped) == 0);
            CHECK(seen[size] == 0xa5);
            pumice_buffer_destroy(buffer);
        }
    }
    pm_free(data);
    pm_free(seen);
    pumice_stream_destroy(stream);
    pumice_device_close(device);
}

static void reused_memory_starts_as_zeros(void) {
    pumice_device *device = open_test_device(NULL);
    pumice_stream *stream = make_stream(device);
    for (int round = 0; round < 6; round++) {
        uint8_t seen[1001], zeros[sizeof seen] = {0};
        pumice_buffer *buffer = NULL;
        CHECK_OK(pumice_buffer_create(device, PUMICE_DESC(pumice_buffer_desc, .size = sizeof seen, .memory = round / 2),
                                      &buffer, &test_error));
        CHECK_OK(pumice_stream_read(stream, (pumice_range){buffer}, seen, &test_error));
        CHECK(memcmp(seen, zeros, sizeof seen) == 0);
        CHECK_OK(pumice_stream_fill(stream, (pumice_range){buffer}, 0xffffffff, &test_error));
        CHECK_OK(pumice_stream_read(stream, (pumice_range){buffer}, seen, &test_error));
        CHECK(seen[0] == 0xff && seen[1000] == 0xff);
        pumice_buffer_destroy(buffer);
    }
    pumice_stream_destroy(stream);
    pumice_device_close(device);
}

static void creating_from_data_flushes_nothing(void) {
    pumice_device *device = open_test_device(NULL);
    pumice_stream *stream = make_stream(device);
    pumice_buffer *first = make_buffer(device, 4, NULL);
    CHECK_OK(pumice_stream_configure(stream, PUMICE_DESC(pumice_stream_desc, .batch_seconds = 1e9), &test_error));
    CHECK_OK(pumice_stream_fill(stream, (pumice_range){first}, 1, &test_error));
    pumice_buffer *second = make_buffer(device, 4, &(uint32_t){42});
    CHECK_OK(pumice_stream_copy(stream, (pumice_range){first}, (pumice_range){second}, &test_error));
    CHECK(pumice_stream_get_counts(stream).submits == 0);
    CHECK(read_word(stream, first, 0) == 42);
    pumice_buffer_destroy(first);
    pumice_buffer_destroy(second);
    pumice_stream_destroy(stream);
    pumice_device_close(device);
}

static void refuses_wrong_ranges(void) {
    pumice_device *device = open_test_device(NULL);
    pumice_stream *stream = make_stream(device);
    pumice_buffer *buffer = make_buffer(device, 64, NULL), *huge = NULL;
    pumice_error *err = &test_error;
    uint8_t bytes[64];
    const pumice_status wrong = PUMICE_ERR_ARGUMENT;
    CHECK_FAILS(pumice_stream_read(stream, (pumice_range){buffer, 60, 8}, bytes, err), wrong, "its 64-byte buffer");
    CHECK_FAILS(pumice_stream_read(stream, (pumice_range){buffer, 65}, bytes, err), wrong, "past the end");
    CHECK_FAILS(pumice_stream_read(stream, (pumice_range){buffer, 8, UINT64_MAX}, bytes, err), wrong, "past the end");
    CHECK_FAILS(pumice_stream_write(stream, (pumice_range){NULL}, bytes, err), wrong, "no buffer");
    CHECK_FAILS(pumice_stream_write(stream, (pumice_range){buffer}, NULL, err), wrong, "NULL");
    CHECK_FAILS(pumice_stream_fill(stream, (pumice_range){buffer, 2, 4}, 0, err), wrong, "multiples of 4");
    CHECK_FAILS(pumice_stream_copy(stream, (pumice_range){buffer, 4}, (pumice_range){buffer, 0, 8}, err), wrong,
                "overlaps");
    CHECK_FAILS(pumice_stream_copy(stream, (pumice_range){buffer, 60}, (pumice_range){buffer, 0, 8}, err), wrong,
                "8 bytes into 4");
    CHECK_FAILS(create_bare(device, UINT64_MAX - 1, &huge), PUMICE_ERR_DEVICE_MEMORY, "largest buffer");
    pumice_buffer_destroy(buffer);
    pumice_stream_destroy(stream);
    pumice_device_close(device);
}

static void reports_and_trims(void) {
    pumice_device *device = open_test_device(NULL);
    pumice_buffer *small = make_buffer(device, 1000, NULL), *large = make_buffer(device, MIB, NULL);
    pumice_pool_usage usage = pumice_device_get_memory_usage(device).device;
    CHECK(usage.in_use == MIB + 1000 && usage.padding == 24 && usage.buffers == 2 && usage.blocks == 1);
    CHECK(usage.reserved >= MIB + 1024 && usage.peak == usage.reserved);
    pumice_buffer_destroy(small);
    pumice_buffer_destroy(large);
    pumice_device_trim(device);
    pumice_memory_usage after = pumice_device_get_memory_usage(device);
    CHECK(after.device.in_use == 0 && after.device.padding == 0 && after.device.reserved == 0);
    CHECK(after.device.peak == usage.peak && after.host.reserved == 0);
    pumice_device_close(device);
}

static void keeps_to_the_cap(void) {
    pumice_device *device = open_test_device(PUMICE_DESC(pumice_device_desc, .memory_cap = 4 * MIB));
    pumice_buffer *kept = make_buffer(device, MIB, NULL), *refused = NULL;
    CHECK_FAILS(create_bare(device, 3 * MIB + 1, &refused), PUMICE_ERR_DEVICE_MEMORY,
                "cap on device memory is 4194304");
    /* Each fits only once the one before it has really gone. */
    for (int round = 0; round < 4; round++)
        pumice_buffer_destroy(make_buffer(device, 3 * MIB, NULL));
    CHECK(pumice_device_get_memory_usage(device).device.peak <= 4 * MIB);
    pumice_buffer_destroy(kept);
    pumice_device_close(device);
}

/* The memory is never touched, so a software driver does not have to find it. */
static void packs_a_model_tightly(void) {
    static const uint64_t layer_kib[] = {100, 12288, 1536, 8192, 1024, 100, 57344, 7168, 28672, 3584, 14336};
    enum { LAYERS = 24, COUNT = LAYERS * PM_COUNT(layer_kib) + 1 };
    pumice_device *device = open_test_device(NULL);
    pumice_buffer *buffers[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        CHECK_OK(create_bare(device, i ? layer_kib[i % PM_COUNT(layer_kib)] * 1024 : 430 * MIB, &buffers[i]));
        pumice_pool_usage usage = pumice_device_get_memory_usage(device).device;
        CHECK(usage.reserved <= usage.in_use + PM_MAX(usage.in_use / 32, 32 * MIB) + MIB);
    }
    CHECK(pumice_device_get_memory_usage(device).device.blocks < COUNT / 4);
    for (size_t i = 0; i < COUNT; i++)
        pumice_buffer_destroy(buffers[i]);
    CHECK(pumice_device_get_memory_usage(device).device.reserved <= 128 * MIB);
    pumice_device_close(device);
}

static void live_buffers_never_overlap(void) {
    pumice_device *device = open_test_device(NULL);
    pumice_buffer *buffers[64] = {0};
    for (int step = 0; step < 4000; step++) {
        size_t slot = random_bits() % PM_COUNT(buffers);
        if (buffers[slot]) {
            const uint8_t *bytes = pumice_buffer_mapped(buffers[slot]);
            for (uint64_t i = 0; i < pumice_buffer_size(buffers[slot]); i += 256)
                CHECK(bytes[i] == slot);
        }
        pumice_buffer_destroy(buffers[slot]);
        uint64_t size = random_bits() % (1U << random_bits() % 20);
        CHECK_OK(pumice_buffer_create(device,
                                      PUMICE_DESC(pumice_buffer_desc, .size = size, .memory = PUMICE_MEMORY_UPLOAD),
                                      &buffers[slot], &test_error));
        memset(pumice_buffer_mapped(buffers[slot]), (int)slot, size);
    }
    for (size_t slot = 0; slot < PM_COUNT(buffers); slot++)
        pumice_buffer_destroy(buffers[slot]);
    pumice_device_trim(device);
    pumice_pool_usage usage = pumice_device_get_memory_usage(device).host;
    CHECK(usage.reserved == 0 && usage.peak < 16 * MIB);
    pumice_device_close(device);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(transfers_any_size_in_any_memory), TEST(reused_memory_starts_as_zeros),
                     TEST(creating_from_data_flushes_nothing), TEST(refuses_wrong_ranges), TEST(reports_and_trims),
                     TEST(keeps_to_the_cap), TEST(packs_a_model_tightly), TEST(live_buffers_never_overlap));
}
