/* Reads a span of any type of PM_BLOCK_TYPES by its description, which the compiler folds into the loads. */
#pragma once

#include "backend/cpu/simd/integers.h"
#include "backend/cpu/simd/lanes.h"
#include "tensor/blocks.h"
#include "tensor/q4tp.h"

/* A span is read in parts of LANES groups. A piece of a vector belongs to four of those. */
enum { PARTS = SPAN_GROUPS / LANES, PIECE_COLUMNS = 4 * GROUP, MOST_STORED_BYTES = SPAN_GROUPS * 34 };

typedef struct span_part {
    u8v codes[4][2];            /* by group % 4 and half */
    f32v scales[2], offsets[2]; /* by half; a lane is a group. Only those that a type has are set. */
} span_part;

/* The types whose levels take 8 bits. */
#define IS_WIDE(type) ((type) == PM_TYPE_Q8_0 || (type) == PM_TYPE_IQ4_NL || (type) == PM_TYPE_IQ4_XS)
#define TAKES_WORDS(type) (!HAS_DOTS && IS_WIDE(type))

TEMPLATE summing summing_of(pm_type type) {
    const pm_block_format *format = &pm_block_formats[type];
    if (TAKES_WORDS(type))
        return WORDS;
    if (format->least_sign == 0)
        return pm_has_half_groups(format) ? CENTRED_HALVES : CENTRED_GROUPS;
    if (pm_has_half_groups(format))
        return OFFSET_HALVES;
    return format->codes.high.bits > 0 && !HAS_DOTS ? CENTRED_OFFSET_GROUPS : OFFSET_GROUPS;
}

TEMPLATE int centre_of(pm_type type) {
    if (IS_WIDE(type))
        return WIDE_CODE_ZERO;
    return summing_of(type) == CENTRED_OFFSET_GROUPS ? 16 : pm_block_formats[type].codes.zero;
}

/* Of one span's blocks in the file. */
TEMPLATE size_t stored_bytes(pm_type type) {
    return (size_t)PM_SPAN / pm_block_formats[type].values * pm_block_formats[type].bytes;
}

/* Adds up the lanes of each piece of each vector. Lane g of the result comes from piece g / 4 of vector g % 4. */
TEMPLATE i32v sum_groups(const i32v sums[4], bool words) {
    u8v pairs[2];
    UNROLL
    for (size_t i = 0; i < 2; i++) {
        u8v a = (u8v)sums[2 * i];
        u8v b = (u8v)sums[2 * i + 1];
        pairs[i] = (u8v)add_sums((i32v)interleave(32, a, b, false), (i32v)interleave(32, a, b, true), words);
    }
    return add_sums((i32v)interleave(64, pairs[0], pairs[1], false), (i32v)interleave(64, pairs[0], pairs[1], true),
                    words);
}

/* One plane of WORDS from signed bytes. */
TEMPLATE u8v plane_of(summing way, u8v codes, size_t plane) {
    return way == WORDS ? (u8v)((i16v)((u16v)codes << (plane == 0 ? 8 : 0)) >> 8) : codes;
}

TEMPLATE size_t byte_in_span(const pm_block_format *format, pm_bit_field field, size_t column) {
    return column / format->values * format->bytes + PM_FIELD_BYTE(field, column % format->values);
}

/* A field's numbers for 16 columns from `column` on in each piece, moved up to bit `place`. */
TEMPLATE u8v load_field(const pm_block_format *format, pm_bit_field field, const uint8_t *span, size_t column,
                        int place) {
    size_t distance = byte_in_span(format, field, PIECE_COLUMNS) - field.start;
    uint8_t mask = (uint8_t)(((1 << field.bits) - 1) << place);
    if (field.bits == 4 && field.run == 1) {
        u8v bytes = load_apart(span + byte_in_span(format, field, column / GROUP * GROUP), distance);
        return interleave(8, bytes, (u8v)((u16v)bytes >> 4), column % GROUP != 0) & mask;
    }
    u8v bytes = load_apart(span + byte_in_span(format, field, column), distance);
    if (field.bits == 1) {
        u8v numbers = BYTE_NUMBERS % PIECE_BYTES;
        if (field.run == 1)
            bytes = shuffle_bytes(bytes, numbers / 8);
        numbers +=
            BYTE_NUMBERS / PIECE_BYTES * (uint8_t)(PIECE_COLUMNS % format->values) + (uint8_t)(column % format->values);
        u8v bits = 1 << PM_FIELD_SHIFT(field, numbers);
        return (u8v)((bytes & bits) == bits) & mask;
    }
    int shift = (int)PM_FIELD_SHIFT(field, column % format->values) - place;
    return (u8v)(shift >= 0 ? (u16v)bytes >> shift : (u16v)bytes << -shift) & mask;
}

/* Wide levels come WIDE_CODE_ZERO higher. */
TEMPLATE u8v load_codes(const pm_block_format *format, const uint8_t *span, size_t column) {
    u8v codes = load_field(format, format->codes.low, span, column, 0);
    if (format->codes.high.bits > 0)
        codes |= load_field(format, format->codes.high, span, column, format->codes.low.bits);
    if (format->is_curved)
        return shuffle_bytes(load_apart((const uint8_t *)pm_curved_levels, 0) ^ (uint8_t)WIDE_CODE_ZERO, codes);
    return format->codes.low.bits == 8 ? codes ^ (uint8_t)WIDE_CODE_ZERO : codes;
}

/* Each lane gets one byte of a block. They all lie within 16 bytes from `start` on. */
TEMPLATE u32v gather_bytes(const pm_block_format *format, const uint8_t *block, uint32_t start, u32v places) {
    uint32_t window = PM_MIN(start, (uint32_t)format->bytes - PIECE_BYTES);
    return (u32v)shuffle_bytes(load_apart(block + window, 0), (u8v)((places - window) | 0x80808000));
}

TEMPLATE u32v gather_field(const pm_block_format *format, pm_bit_field field, const uint8_t *block, u32v numbers) {
    u32v bytes = gather_bytes(format, block, field.start, PM_FIELD_BYTE(field, numbers));
    return field.bits == 8 ? bytes : bytes >> PM_FIELD_SHIFT(field, numbers) & ((1U << field.bits) - 1);
}

/* Those of the least values are numbered after those of the scales. */
TEMPLATE f32v load_multiples(const pm_block_format *format, const uint8_t *block, u32v numbers) {
    const pm_packed_numbers *packed = &format->multiples;
    uint32_t start = packed->low.start;
    if (format->scaling == PM_SCALING_SIX_BITS) {
        u32v is_late = (u32v)(numbers % 8 >= 4);
        u32v first = start + numbers / 8 * 4 + numbers % 4;
        u32v low = gather_bytes(format, block, start, (is_late & (start + 8 + numbers % 4)) | (~is_late & first));
        u32v top = gather_bytes(format, block, start, first) >> 2 & (is_late & 0x30);
        return to_floats((i32v)((low >> (is_late & numbers / 8 * 4) & (15 | (~is_late & 0x30))) | top));
    }
    u32v multiples = gather_field(format, packed->low, block, numbers);
    if (packed->low.bits == 8)
        return to_floats((i32v)(multiples << 24) >> 24);
    if (packed->high.bits > 0)
        multiples |= gather_field(format, packed->high, block, numbers) << packed->low.bits;
    return to_floats((i32v)multiples - packed->zero);
}

/* The rungs are the matrix's last bytes, so none is read beyond `columns`. */
TEMPLATE f32v load_rungs(const pm_row_piece *row, size_t span, size_t columns, u32v groups) {
    const uint8_t *rungs = row->planes[PM_Q4TP_RUNGS] + span * pm_q4tp_rung_bytes(PM_SPAN);
    uint64_t bits = 0;
    for (size_t i = 0; i < pm_q4tp_rung_bytes(columns); i++)
        bits |= (uint64_t)rungs[i] << 8 * i;
    u32v places = groups * (uint32_t)PM_Q4TP_RUNG_BITS;
    u32v pairs = (u32v)shuffle_bytes((u8v)(bits + (u64v){0}), (u8v)(places / 8 * 0x101 + 0x80800100));
    f32v chosen = to_floats((i32v)(pairs >> places % 8 & (PM_Q4TP_LADDER_RUNGS - 1)));
    const uint8_t *ladder = row->planes[PM_Q4TP_LADDERS];
    f32v logs = multiply_add(chosen, splat_f16(ladder + 2), splat_f16(ladder));
    f32v scales = exponential(-maximum(splat(-89), logs * -0.693147181F));
    return (f32v)((i32v)scales & ~3); /* for scale_started */
}

/* The unit of each group's scales, or of its least values. */
TEMPLATE f32v load_units(const pm_block_format *format, const uint8_t *span, size_t part, bool of_least) {
    if (format->values == PM_SPAN)
        return splat_f16(span + format->unit_start + (of_least ? 2 : 0));
#if PIECES == 2
    if (format->bytes == 18)
        return load_f16_every_18_bytes(span);
#endif
    u8v starts[4];
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        starts[i] =
            load_apart(span + (part * LANES + i) * format->bytes + format->unit_start, (size_t)4 * format->bytes);
    }
    transpose_pieces(starts);
    return lanes_from_f16(starts[0], of_least);
}

/* A part of a row's span number `span`, which has `columns`, and whose blocks can be read whole at `stored`. */
TEMPLATE void load_part(pm_type type, const uint8_t *stored, const pm_row_piece *row, size_t span, size_t columns,
                        size_t part, span_part *loaded) {
    const pm_block_format *format = &pm_block_formats[type];
    UNROLL
    for (size_t i = 0; i < 8; i++) {
        loaded->codes[i / 2][i % 2] = load_codes(format, stored, part * LANES * GROUP + i * PIECE_BYTES);
    }
    u32v groups = LANE_NUMBERS + (uint32_t)(part * LANES);
    uint32_t halves = pm_has_half_groups(format) ? 2 : 1;
    UNROLL
    for (uint32_t half = 0; half < halves; half++) {
        f32v scales = format->scaling == PM_SCALING_LADDER ? load_rungs(row, span, columns, groups)
                                                           : load_units(format, stored, part, false);
        if (pm_has_multiples(format))
            scales *= load_multiples(format, stored, groups * halves + half);
        loaded->scales[half] = scales;
        if (format->least_sign == 0)
            continue;
        f32v least = load_units(format, stored, part, true) * (float)format->least_sign;
        if (pm_has_multiples(format))
            least *= load_multiples(format, stored, groups * halves + half + format->groups);
        loaded->offsets[half] = centre_of(type) != 0 ? least - scales * (float)centre_of(type) : least;
    }
}
