/* The definition of each element type. A quantised format is one unpacking function and one row of the table. */
#include "tensor/type.h"

#include "base/half.h"
#include "tensor/q4tp.h"

#include <math.h>
#include <string.h>

enum { LEAST_GROUP_VALUES = 16 };

/* A quantised block in the form that GGUF's formats share: value i is scales[g] * codes[i] - offsets[g], where g is its
 * group. */
typedef struct unpacked_block {
    int8_t codes[PM_MAX_BLOCK_VALUES];
    float scales[PM_MAX_BLOCK_VALUES / LEAST_GROUP_VALUES];
    float offsets[PM_MAX_BLOCK_VALUES / LEAST_GROUP_VALUES];
} unpacked_block;

static uint16_t read_u16(const uint8_t *bytes) {
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}

static float read_f16(const uint8_t *bytes) {
    return pm_f16_to_f32(read_u16(bytes));
}

static void write_u16(uint8_t *bytes, uint16_t value) {
    bytes[0] = (uint8_t)value;
    bytes[1] = (uint8_t)(value >> 8);
}

/* False unless what was written is finite. */
static bool write_f16(uint8_t *bytes, float value) {
    write_u16(bytes, pm_f32_to_f16(value));
    return isfinite(read_f16(bytes));
}

float pm_extreme_value(const float *values, size_t count) {
    float extreme = 0;
    for (size_t i = 0; i < count && !isnan(extreme); i++)
        if (!(fabsf(values[i]) <= fabsf(extreme)))
            extreme = values[i];
    return extreme;
}

static void decode_f32(const pm_row_piece *piece, float *values, size_t count) {
    memcpy(values, piece->planes[0], count * sizeof *values);
}

static void decode_f16(const pm_row_piece *piece, float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = read_f16(piece->planes[0] + 2 * i);
}

static void decode_bf16(const pm_row_piece *piece, float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = pm_bf16_to_f32(read_u16(piece->planes[0] + 2 * i));
}

static bool encode_f32(const float *values, size_t count, const pm_row_piece *row) {
    memcpy(row->planes[0], values, count * sizeof *values);
    return true;
}

static bool encode_f16(const float *values, size_t count, const pm_row_piece *row) {
    for (size_t i = 0; i < count; i++)
        if (!write_f16(row->planes[0] + 2 * i, values[i]) && isfinite(values[i]))
            return false;
    return true;
}

static bool encode_bf16(const float *values, size_t count, const pm_row_piece *row) {
    for (size_t i = 0; i < count; i++) {
        uint16_t half = pm_f32_to_bf16(values[i]);
        write_u16(row->planes[0] + 2 * i, half);
        if (!isfinite(pm_bf16_to_f32(half)) && isfinite(values[i]))
            return false;
    }
    return true;
}

/* A scale that has no inverse is stored as 0, so its codes do not matter. */
static float inverse_of(float scale) {
    return isnormal(scale) ? 1 / scale : 0;
}

/* An f16 scale, then 32 signed bytes. */
static void unpack_q8_0(const uint8_t *block, unpacked_block *unpacked) {
    unpacked->scales[0] = read_f16(block);
    unpacked->offsets[0] = 0;
    memcpy(unpacked->codes, block + 2, 32);
}

static bool encode_q8_0(const float *values, size_t count, const pm_row_piece *row) {
    for (uint8_t *block = row->planes[0]; count > 0; block += 34, values += 32, count -= 32) {
        float scale = fabsf(pm_extreme_value(values, 32)) / 127;
        if (!write_f16(block, scale))
            return false;
        for (size_t i = 0; i < 32; i++)
            block[2 + i] = (uint8_t)(int8_t)roundf(values[i] * inverse_of(scale));
    }
    return true;
}

/* An f16 scale, then 16 bytes: codes 0 to 15 in the low nibbles and the rest in the high ones, each plus 8. */
static void unpack_q4_0(const uint8_t *block, unpacked_block *unpacked) {
    unpacked->scales[0] = read_f16(block);
    unpacked->offsets[0] = 0;
    for (size_t i = 0; i < 16; i++) {
        unpacked->codes[i] = (int8_t)((block[2 + i] & 15) - 8);
        unpacked->codes[16 + i] = (int8_t)((block[2 + i] >> 4) - 8);
    }
}

/* The scale's sign is chosen so that the extreme value gets code -8, which has no opposite. */
static bool encode_q4_0(const float *values, size_t count, const pm_row_piece *row) {
    for (uint8_t *block = row->planes[0]; count > 0; block += 18, values += 32, count -= 32) {
        float scale = pm_extreme_value(values, 32) / -8;
        if (!write_f16(block, scale))
            return false;
        memset(block + 2, 0, 16);
        for (size_t i = 0; i < 32; i++) {
            int code = (int)(values[i] * inverse_of(scale) + 8.5F);
            block[2 + i % 16] |= (uint8_t)(PM_MIN(code, 15) << i / 16 * 4);
        }
    }
    return true;
}

/* Two f16 units, for scales and for offsets; 12 bytes with a 6-bit multiple of each for 8 groups; then 128 bytes, where
 * each 32 hold one group in the low nibbles and the next in the high ones. */
static void unpack_q4_k(const uint8_t *block, unpacked_block *unpacked) {
    float scale_unit = read_f16(block);
    float offset_unit = read_f16(block + 2);
    for (size_t group = 0; group < 4; group++) {
        /* Group + 4 keeps its top two bits above this group's six, and its low four in `rest`. */
        uint8_t scale = block[4 + group];
        uint8_t offset = block[8 + group];
        uint8_t rest = block[12 + group];
        unpacked->scales[group] = scale_unit * (float)(scale & 63);
        unpacked->offsets[group] = offset_unit * (float)(offset & 63);
        unpacked->scales[group + 4] = scale_unit * (float)((scale >> 6) << 4 | (rest & 15));
        unpacked->offsets[group + 4] = offset_unit * (float)((offset >> 6) << 4 | rest >> 4);
    }
    for (size_t group = 0; group < 8; group++)
        for (size_t i = 0; i < 32; i++)
            unpacked->codes[32 * group + i] = (int8_t)(block[16 + 32 * (group / 2) + i] >> 4 * (group % 2) & 15);
}

/* 128 bytes with the codes' low four bits, 64 with their top two, a signed multiple of the unit for each of 16 groups,
 * and the f16 unit. Codes are stored plus 32. Each half of the block takes half of both planes, in runs of 32. */
static void unpack_q6_k(const uint8_t *block, unpacked_block *unpacked) {
    float unit = read_f16(block + 208);
    for (size_t group = 0; group < 16; group++) {
        unpacked->scales[group] = unit * (float)(int8_t)block[192 + group];
        unpacked->offsets[group] = 0;
    }
    for (size_t half = 0; half < 2; half++)
        for (size_t run = 0; run < 4; run++)
            for (size_t i = 0; i < 32; i++) {
                int low = block[64 * half + 32 * (run % 2) + i] >> 4 * (run / 2) & 15;
                int top = block[128 + 32 * half + i] >> 2 * run & 3;
                unpacked->codes[128 * half + 32 * run + i] = (int8_t)((top << 4 | low) - 32);
            }
}

static void decode_quantised(pm_type type, void (*unpack)(const uint8_t *, unpacked_block *), size_t group_values,
                             const uint8_t *blocks, float *values, size_t count) {
    const pm_type_info *info = pm_type_get_info(type);
    for (size_t done = 0; done < count; done += info->block_values, blocks += info->block_bytes) {
        unpacked_block block;
        unpack(blocks, &block);
        for (size_t group = 0, first = 0; first < info->block_values; group++, first += group_values)
            for (size_t i = first; i < first + group_values; i++)
                values[done + i] = block.scales[group] * (float)block.codes[i] - block.offsets[group];
    }
}

/* The type, its name, its values in a block, bytes in a block and values in a group, and its encoder. */
#define QUANTISED_TYPES(X)                         \
    X(PM_TYPE_Q8_0, q8_0, 32, 34, 32, encode_q8_0) \
    X(PM_TYPE_Q4_0, q4_0, 32, 18, 32, encode_q4_0) \
    X(PM_TYPE_Q4_K, q4_k, 256, 144, 32, NULL)      \
    X(PM_TYPE_Q6_K, q6_k, 256, 210, 16, NULL)

#define DECODER(type, name, block_values, bytes, group, encoder)                        \
    static void decode_##name(const pm_row_piece *piece, float *values, size_t count) { \
        decode_quantised(type, unpack_##name, group, piece->planes[0], values, count);  \
    }
QUANTISED_TYPES(DECODER)

#define INFO(type, name, values, bytes, group, encoder) [type] = {#name, values, bytes, decode_##name, encoder},
static const pm_type_info types[PM_TYPE_COUNT] = {
    [PM_TYPE_F32] = {"f32", 1, 4, decode_f32, encode_f32},
    [PM_TYPE_F16] = {"f16", 1, 2, decode_f16, encode_f16},
    [PM_TYPE_BF16] = {"bf16", 1, 2, decode_bf16, encode_bf16},
    [PM_TYPE_Q4TP] = {"q4tp", PM_Q4TP_BLOCK_VALUES, PM_Q4TP_BLOCK_BYTES, pm_q4tp_decode, pm_q4tp_encode},
    QUANTISED_TYPES(INFO)};

const pm_type_info *pm_type_get_info(pm_type type) {
    return &types[type];
}

uint64_t pm_type_bytes(pm_type type, uint64_t count) {
    return count / types[type].block_values * types[type].block_bytes;
}
