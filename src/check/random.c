/* Random quantised blocks are random bytes, with their f16 fields replaced by scales of a useful size. */
#include "check/random.h"

#include "base/half.h"
#include "tensor/blocks.h"
#include "tensor/q4tp.h"

#include <math.h>
#include <string.h>

uint32_t pm_random_bits(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*state >> 32);
}

float pm_random_float(uint64_t *state) {
    return (float)(pm_random_bits(state) >> 8) * 0x1p-23F - 1;
}

static void write_f16(uint8_t *bytes, float value) {
    uint16_t half = pm_f32_to_f16(value);
    memcpy(bytes, &half, sizeof half);
}

static float largest_number(const pm_packed_numbers *numbers) {
    int count = 1 << (numbers->low.bits + numbers->high.bits);
    return (float)(numbers->zero > 0 || count == 256 ? count / 2 : count);
}

static void write_units(const pm_block_format *format, uint8_t *block, float unit, float least_unit) {
    if (format->scaling >= PM_SCALING_LADDER)
        return;
    write_f16(block + format->unit_start, unit);
    if (format->least_sign != 0)
        write_f16(block + format->unit_start + 2, least_unit);
}

/* The weights reach about 2. */
static void fill_quantised_row(uint64_t *state, const pm_host_matrix *matrix, const pm_row_piece *row) {
    for (uint32_t plane = 0; plane < PM_MAX_PLANES; plane++)
        for (size_t i = 0, size = pm_plane_row_bytes(matrix->type, plane, matrix->columns); i < size; i++)
            row->planes[plane][i] = (uint8_t)(pm_random_bits(state) >> 24);
    const pm_block_format *format = &pm_block_formats[matrix->type];
    float multiple = format->scaling == PM_SCALING_SIX_BITS ? 64 : largest_number(&format->multiples);
    float unit = 2 / (format->is_curved ? 128 : largest_number(&format->codes)) / multiple;
    if (format->scaling == PM_SCALING_LADDER) {
        write_f16(row->planes[PM_Q4TP_LADDERS], pm_random_float(state) / 2 - 5);
        write_f16(row->planes[PM_Q4TP_LADDERS] + 2, (pm_random_float(state) + 3) / 50);
    } else if (format->values == 1) {
        write_f16(row->planes[PM_ROW_SCALES], pm_random_float(state) * unit);
    } else {
        for (size_t block = 0; block < matrix->columns / format->values; block++) {
            float least_unit = pm_random_float(state) / multiple;
            write_units(format, row->planes[0] + block * format->bytes, pm_random_float(state) * unit, least_unit);
        }
    }
}

static uint8_t *column_scale(const pm_host_matrix *matrix, uint32_t column) {
    return pm_matrix_piece(matrix, 0, column).planes[PM_COLUMN_SCALES];
}

void pm_random_fill(uint64_t *state, const pm_host_matrix *matrix) {
    const pm_type_info *info = pm_type_get_info(matrix->type);
    bool is_quantised = pm_is_quantised(matrix->type);
    for (size_t row = 0; row < matrix->rows; row++) {
        pm_row_piece piece = pm_matrix_piece(matrix, row, 0);
        if (is_quantised)
            fill_quantised_row(state, matrix, &piece);
        for (size_t c = 0; c < matrix->columns && !is_quantised; c++, piece.planes[0] += info->block_bytes)
            info->encode(&(float){pm_random_float(state)}, 1, &piece);
    }
    for (uint32_t c = 0; matrix->type == PM_TYPE_Q8_2F && c < matrix->columns; c++)
        write_f16(column_scale(matrix, c), 1 + pm_random_float(state) / 2);
}

void pm_fill_codes(const pm_host_matrix *matrix, uint8_t byte) {
    const pm_block_format *format = &pm_block_formats[matrix->type];
    size_t unit_bytes = format->scaling >= PM_SCALING_LADDER ? 0 : format->least_sign != 0 ? 4 : 2;
    uint8_t *blocks = (uint8_t *)matrix->data;
    for (size_t i = 0; i < pm_type_bytes(matrix->type, (uint64_t)matrix->rows * matrix->columns); i++)
        if (i % format->bytes - format->unit_start >= unit_bytes)
            blocks[i] = byte;
}

static void fill_field(pm_bit_field field, uint8_t *block, size_t count, int number) {
    int mask = (1 << field.bits) - 1;
    memset(block + field.start, mask ? (number & mask) * (255 / mask) : 0, count * field.bits / 8);
}

static void fill_numbers(const pm_packed_numbers *numbers, uint8_t *block, size_t count, int number) {
    fill_field(numbers->low, block, count, number + numbers->zero);
    fill_field(numbers->high, block, count, (number + numbers->zero) >> numbers->low.bits);
}

/* Every level and every multiple is 1. */
static void fill_block(const pm_block_format *format, uint8_t *block, float unit) {
    enum { CODE_OF_CURVED_ONE = 8, SIX_BITS_BYTES = 12 };
    fill_numbers(&format->codes, block, format->values, format->is_curved ? CODE_OF_CURVED_ONE : 1);
    if (format->scaling == PM_SCALING_MULTIPLES)
        fill_numbers(&format->multiples, block, (size_t)format->groups * (format->least_sign != 0 ? 2 : 1), 1);
    if (format->scaling == PM_SCALING_SIX_BITS)
        memset(block + format->multiples.low.start, 1, SIX_BITS_BYTES);
    write_units(format, block, unit, 0);
}

void pm_fill_evenly(const pm_host_matrix *matrix, float value) {
    const pm_type_info *info = pm_type_get_info(matrix->type);
    const pm_block_format *format = &pm_block_formats[matrix->type];
    for (size_t row = 0; row < matrix->rows; row++) {
        pm_row_piece piece = pm_matrix_piece(matrix, row, 0);
        for (size_t c = 0; c < matrix->columns; c += info->block_values, piece.planes[0] += info->block_bytes)
            if (pm_is_quantised(matrix->type))
                fill_block(format, piece.planes[0], value);
            else
                info->encode(&value, 1, &piece);
        if (format->scaling == PM_SCALING_LADDER) {
            write_f16(piece.planes[PM_Q4TP_LADDERS], log2f(value));
            write_f16(piece.planes[PM_Q4TP_LADDERS] + 2, 0);
        } else if (format->values == 1) {
            write_f16(piece.planes[PM_ROW_SCALES], value);
        }
    }
    for (uint32_t c = 0; matrix->type == PM_TYPE_Q8_2F && c < matrix->columns; c++)
        write_f16(column_scale(matrix, c), 1);
}
