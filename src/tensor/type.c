/* The table of types, the plain ones, and the encoders of GGUF's. blocks.h describes the quantised ones. */
#include "tensor/type.h"

#include "base/half.h"
#include "tensor/blocks.h"
#include "tensor/q4tp.h"

#include <math.h>
#include <string.h>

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

/* Magnitudes order as their bits do, with NaN on top. Compilers turn this loop into vector instructions. */
float pm_largest_magnitude(const float *values, size_t count) {
    int32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        largest = PM_MAX(largest, bits & INT32_MAX);
    }
    float magnitude;
    memcpy(&magnitude, &largest, sizeof magnitude);
    return magnitude;
}

float pm_extreme_value(const float *values, size_t count) {
    float largest = pm_largest_magnitude(values, count);
    for (size_t i = 0; i < count && largest > 0; i++)
        if (fabsf(values[i]) == largest)
            return values[i];
    return largest;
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

static bool encode_q8_0(const float *values, size_t count, const pm_row_piece *row) {
    for (uint8_t *block = row->planes[0]; count > 0; block += 34, values += 32, count -= 32) {
        float scale = pm_largest_magnitude(values, 32) / 127;
        if (!write_f16(block, scale))
            return false;
        float inverse = inverse_of(scale);
        int8_t codes[32];
        /* roundf, in a form that vectorises. */
        for (size_t i = 0; i < 32; i++)
            codes[i] = (int8_t)(values[i] * inverse + copysignf(0x1.fffffep-2F, values[i]));
        memcpy(block + 2, codes, sizeof codes);
    }
    return true;
}

/* The scale's sign is chosen so that the extreme value gets code -8, which has no opposite. */
static bool encode_q4_0(const float *values, size_t count, const pm_row_piece *row) {
    for (uint8_t *block = row->planes[0]; count > 0; block += 18, values += 32, count -= 32) {
        float scale = pm_extreme_value(values, 32) / -8;
        if (!write_f16(block, scale))
            return false;
        float inverse = inverse_of(scale);
        uint8_t codes[32];
        for (size_t i = 0; i < 32; i++)
            codes[i] = (uint8_t)(values[i] * inverse + 8.5F);
        for (size_t i = 0; i < 16; i++)
            block[2 + i] = (uint8_t)(PM_MIN(codes[i], 15) | PM_MIN(codes[16 + i], 15) << 4);
    }
    return true;
}

#define DECODER(type, name, ...)                                                        \
    static void decode_##name(const pm_row_piece *piece, float *values, size_t count) { \
        pm_blocks_decode(PM_TYPE_##type, piece, values, count);                         \
    }
PM_BLOCK_TYPES(DECODER)
PM_ROW_TYPES(DECODER)

#define INFO(type, text, values, bytes, ...)                                                                         \
    [PM_TYPE_##type].name = #text, [PM_TYPE_##type].block_values = (values), [PM_TYPE_##type].block_bytes = (bytes), \
    [PM_TYPE_##type].decode = decode_##text,
static const pm_type_info types[PM_TYPE_COUNT] = {[PM_TYPE_F32] = {"f32", 1, 4, decode_f32, encode_f32},
                                                  [PM_TYPE_F16] = {"f16", 1, 2, decode_f16, encode_f16},
                                                  [PM_TYPE_BF16] = {"bf16", 1, 2, decode_bf16, encode_bf16},
                                                  [PM_TYPE_Q8_0].encode = encode_q8_0,
                                                  [PM_TYPE_Q4_0].encode = encode_q4_0,
                                                  [PM_TYPE_Q4TP].encode = pm_q4tp_encode,
                                                  PM_BLOCK_TYPES(INFO) PM_ROW_TYPES(INFO)};

const pm_type_info *pm_type_get_info(pm_type type) {
    return &types[type];
}

uint64_t pm_type_bytes(pm_type type, uint64_t count) {
    return count / types[type].block_values * types[type].block_bytes;
}
