/* Quantised blocks are random bytes, with their f16 fields replaced by scales of a useful size. */
#include "random_matrix.h"

#include "base/half.h"
#include "base/memory.h"
#include "support/check.h"

#include <string.h>

typedef struct scale_field {
    size_t byte;
    float largest;
} scale_field;

static const scale_field scale_fields[PM_TYPE_COUNT][2] = {
    [PM_TYPE_Q8_0] = {{0, 1.0F / 64}},
    [PM_TYPE_Q4_0] = {{0, 1.0F / 4}},
    [PM_TYPE_Q4_K] = {{0, 1.0F / 384}, {2, 1.0F / 48}},
    [PM_TYPE_Q6_K] = {{208, 1.0F / 1024}},
};

static void fill_block(pm_type type, uint8_t *block) {
    const pm_type_info *info = pm_type_get_info(type);
    if (!info->unpack) {
        float value = random_float();
        uint16_t half = type == PM_TYPE_F16 ? pm_f32_to_f16(value) : pm_f32_to_bf16(value);
        memcpy(block, type == PM_TYPE_F32 ? (void *)&value : (void *)&half, info->block_bytes);
        return;
    }
    CHECK_THAT(scale_fields[type][0].largest > 0, "the scales of %s are not listed", info->name);
    for (size_t i = 0; i < info->block_bytes; i++)
        block[i] = (uint8_t)random_bits();
    for (size_t i = 0; i < PM_COUNT(scale_fields[type]) && scale_fields[type][i].largest > 0; i++) {
        uint16_t half = pm_f32_to_f16(random_float() * scale_fields[type][i].largest);
        memcpy(block + scale_fields[type][i].byte, &half, sizeof half);
    }
}

pm_host_matrix random_matrix(pm_type type, uint32_t rows, uint32_t columns) {
    const pm_type_info *info = pm_type_get_info(type);
    CHECK(columns % info->block_values == 0);
    size_t size = pm_type_bytes(type, (uint64_t)rows * columns);
    uint8_t *data = pm_alloc(size, 1);
    CHECK(data);
    for (size_t offset = 0; offset < size; offset += info->block_bytes)
        fill_block(type, data + offset);
    return (pm_host_matrix){"random", type, rows, columns, data};
}
