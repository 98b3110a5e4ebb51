/* Decoding by a type's description. */
#include "tensor/blocks.h"

#include "base/half.h"
#include "tensor/q4tp.h"

#include <string.h>

enum { MOST_GROUPS = PM_MAX_BLOCK_VALUES / 16 };

static float read_f16(const uint8_t *bytes) {
    return pm_f16_to_f32((uint16_t)(bytes[0] | bytes[1] << 8));
}

static void add_field(pm_bit_field field, const uint8_t *block, unsigned place, int8_t *numbers, size_t count) {
    for (const uint8_t *bytes = block + field.start; count > 0; bytes += field.run)
        for (unsigned shift = 0; shift < 8; shift += field.bits, numbers += field.run, count -= field.run)
            for (size_t i = 0; i < field.run; i++)
                numbers[i] = (int8_t)(numbers[i] + ((bytes[i] >> shift & ((1 << field.bits) - 1)) << place));
}

static void unpack(const pm_packed_numbers *packed, const uint8_t *block, int8_t *numbers, size_t count) {
    memset(numbers, -packed->zero, count);
    add_field(packed->low, block, 0, numbers, count);
    if (packed->high.bits > 0)
        add_field(packed->high, block, packed->low.bits, numbers, count);
}

static void unpack_six_bits(const uint8_t *bytes, int8_t multiples[16]) {
    for (size_t i = 0; i < 8; i++) {
        multiples[i / 4 * 8 + i % 4] = (int8_t)(bytes[i] & 63);
        multiples[i / 4 * 8 + i % 4 + 4] = (int8_t)(bytes[i] >> 6 << 4 | (bytes[8 + i % 4] >> i / 4 * 4 & 15));
    }
}

static void decode_block(const pm_block_format *format, const uint8_t *block, float unit, float *values) {
    int8_t levels[PM_MAX_BLOCK_VALUES];
    unpack(&format->codes, block, levels, format->values);
    for (size_t i = 0; format->is_curved && i < format->values; i++)
        levels[i] = pm_curved_levels[levels[i]];

    size_t groups = PM_MAX(format->groups, 1);
    int8_t multiples[2 * MOST_GROUPS] = {1, 1};
    if (format->scaling == PM_SCALING_MULTIPLES)
        unpack(&format->multiples, block, multiples, format->least_sign ? 2 * groups : groups);
    if (format->scaling == PM_SCALING_SIX_BITS)
        unpack_six_bits(block + format->multiples.low.start, multiples);
    float least_unit = format->least_sign ? (float)format->least_sign * read_f16(block + format->unit_start + 2) : 0;

    size_t group_values = format->values / groups;
    for (size_t group = 0; group < groups; group++) {
        float scale = unit * (float)multiples[group];
        float least = least_unit * (float)multiples[groups + group];
        for (size_t i = group * group_values; i < (group + 1) * group_values; i++)
            values[i] = scale * (float)levels[i] - least;
    }
}

static void decode_by_row(const pm_block_format *format, const pm_row_piece *piece, float *values, size_t count) {
    float scale = read_f16(piece->planes[PM_ROW_SCALES]);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(int8_t)piece->planes[0][i] * scale;
    for (size_t i = 0; format->scaling == PM_SCALING_ROW_COLUMN && i < count; i++)
        values[i] *= read_f16(piece->planes[PM_COLUMN_SCALES] + 2 * i);
}

void pm_blocks_decode(pm_type type, const pm_row_piece *piece, float *values, size_t count) {
    const pm_block_format *format = &pm_block_formats[type];
    if (format->values == 1) {
        decode_by_row(format, piece, values, count);
        return;
    }
    float ladder[PM_Q4TP_LADDER_RUNGS];
    if (format->scaling == PM_SCALING_LADDER)
        pm_q4tp_build_ladder(piece, ladder);
    for (size_t i = 0; i < count / format->values; i++) {
        const uint8_t *block = piece->planes[0] + i * format->bytes;
        float unit = format->scaling == PM_SCALING_LADDER ? ladder[pm_q4tp_rung(piece, i)]
                                                          : read_f16(block + format->unit_start);
        decode_block(format, block, unit, values + i * format->values);
    }
}
