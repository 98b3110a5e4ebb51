/* Decoding, streaming and packing the types of PM_BLOCK_TYPES. Only loading and streaming are compiled for each. */
#include "backend/cpu/simd/spans.h"
#include "backend/cpu/simd/table.h"

/* Loads a row's span number `span`, which has `columns`. A partial one is read whole, into the next row, or at the
 * matrix's `end` from a padded copy. */
typedef void (*span_loader)(const pm_row_piece *row, size_t span, size_t columns, const uint8_t *end,
                            span_part parts[PARTS]);

__attribute__((cold, noinline)) static const uint8_t *padded(const uint8_t *bytes, const uint8_t *end,
                                                             uint8_t copy[MOST_STORED_BYTES]) {
    memset(copy, 0, MOST_STORED_BYTES);
    return memcpy(copy, bytes, (size_t)(end - bytes));
}

TEMPLATE void load_span(pm_type type, const pm_row_piece *row, size_t span, size_t columns, const uint8_t *end,
                        span_part parts[PARTS]) {
    const uint8_t *stored = row->planes[0] + span * stored_bytes(type);
    uint8_t copy[MOST_STORED_BYTES];
    if ((size_t)(end - stored) < stored_bytes(type))
        stored = padded(stored, end, copy);
    UNROLL
    for (size_t part = 0; part < PARTS; part++) {
        load_part(type, stored, row, span, columns, part, &parts[part]);
    }
}

static void decode(pm_type type, span_loader load, const pm_row_piece *piece, float *values, size_t count) {
    const uint8_t *end = piece->planes[0] + pm_type_bytes(type, count);
    summing way = summing_of(type);
    uint8_t zero = (uint8_t)centre_of(type);
    for (size_t span = 0; span * PM_SPAN < count; span++) {
        size_t columns = PM_MIN(count - span * PM_SPAN, PM_SPAN);
        span_part parts[PARTS];
        load(piece, span, columns, end, parts);
        for (size_t i = 0; i < (size_t)PARTS * 8; i++)
            parts[i / 8].codes[i / 2 % 4][i % 2] -= zero;
        for (size_t group = 0; group < columns / GROUP; group++) {
            const span_part *part = &parts[group / LANES];
            UNROLL
            for (size_t i = 0; i < GROUP; i += LANES, values += LANES) {
                size_t half = in_halves(way) ? i / PIECE_BYTES : 0;
                const uint8_t *codes = (const uint8_t *)&part->codes[group % 4][i / PIECE_BYTES];
                float offset = has_offsets(way) ? part->offsets[half][group % LANES] : 0;
                store_floats(values, multiply_add(load_i8(codes + group % LANES / 4 * PIECE_BYTES + i % PIECE_BYTES),
                                                  splat(part->scales[half][group % LANES]), splat(-offset)));
            }
        }
    }
}

/* The scaled products under one scale of each group: of one half, or of BOTH_HALVES. */
TEMPLATE f32v sum_products(summing way, const span_part *weights, const narrowed_span *x, size_t part, size_t which) {
    i32v sums[4] = {0};
    UNROLL
    for (size_t i = 0; i < 8; i++) {
        UNROLL
        for (size_t plane = 0; plane < planes_of(way); plane++) {
            if (which == BOTH_HALVES || which == i % 2)
                sums[i / 2] = add_products(sums[i / 2], plane_of(way, weights->codes[i / 2][i % 2], plane),
                                           load_bytes(x->codes[plane][i / 2][i % 2][part]), way == WORDS);
        }
    }
    i32v total = sum_groups(sums, way == WORDS);
    if (has_starts(way))
        total = add_sums(total, (i32v)load_bytes(&x->starts[which][part * LANES]), false);
    return scale_started(way, total, weights->scales[which % BOTH_HALVES]);
}

/* Adds each group's product to its lane. */
TEMPLATE f32v add_part(summing way, f32v sum, const span_part *weights, const narrowed_span *x, size_t part) {
    f32v scaled = sum_products(way, weights, x, part, in_halves(way) ? 0 : BOTH_HALVES);
    if (in_halves(way))
        scaled += sum_products(way, weights, x, part, 1);
    sum = multiply_add(scaled, load_floats(&x->scales[part * LANES]), sum);
    if (has_offsets(way))
        sum = multiply_add(-weights->offsets[0], load_floats(&x->sums[in_halves(way) ? 0 : BOTH_HALVES][part * LANES]),
                           sum);
    if (has_offsets(way) && in_halves(way))
        sum = multiply_add(-weights->offsets[1], load_floats(&x->sums[1][part * LANES]), sum);
    return sum;
}

TEMPLATE void add_last_span(pm_type type, const pm_cpu_pieces *rows, size_t row, pm_cpu_tokens x,
                            f32v sums[][PM_STREAMS]) {
    summing way = summing_of(type);
    size_t span = rows->columns / PM_SPAN;
    span_part parts[PARTS];
    load_span(type, &rows->starts[row], span, rows->columns % PM_SPAN, rows->matrix_end, parts);
    for (size_t token = 0; token < x.count; token++) {
        UNROLL
        for (size_t part = 0; part < PARTS; part++) {
            i32v inside = LANE_NUMBERS + (uint32_t)(part * LANES) < (uint32_t)(rows->columns % PM_SPAN / GROUP);
            f32v sum = add_part(way, sums[token][row], &parts[part], span_at(way, pm_cpu_token(x, token), span), part);
            sums[token][row] = choose(inside, sum, sums[token][row]);
        }
    }
}

/* Each row has loads of its own, whose steady stride the processor's prefetcher can follow. */
TEMPLATE void add_whole_spans(pm_type type, const pm_cpu_pieces *rows, pm_cpu_tokens x, f32v sums[][PM_STREAMS]) {
    summing way = summing_of(type);
    for (size_t span = 0; span < rows->columns / PM_SPAN; span++) {
        UNROLL_FOR_SPEED
        for (size_t row = 0; row < PM_STREAMS; row++) {
            const uint8_t *stored = rows->starts[row].planes[0] + span * stored_bytes(type);
            pm_cpu_prefetch(stored, STREAM_AHEAD, stored_bytes(type));
            UNROLL
            for (size_t part = 0; part < PARTS; part++) {
                span_part weights;
                load_part(type, stored, &rows->starts[row], span, PM_SPAN, part, &weights);
#pragma GCC unroll 1
                for (size_t token = 0; token < x.count; token++)
                    sums[token][row] =
                        add_part(way, sums[token][row], &weights, span_at(way, pm_cpu_token(x, token), span), part);
            }
        }
    }
}

TEMPLATE void dots(pm_type type, const pm_cpu_pieces *rows, pm_cpu_tokens x, float *y) {
    f32v sums[PM_JOINT_TOKENS][PM_STREAMS];
    if (x.count == 1) {
        f32v in_registers[1][PM_STREAMS] = {0};
        add_whole_spans(type, rows, (pm_cpu_tokens){x.first, .count = 1}, in_registers);
        memcpy(sums, in_registers, sizeof in_registers);
    } else {
        memset(sums, 0, x.count * sizeof *sums);
        add_whole_spans(type, rows, x, sums);
    }
    bool has_last = pm_block_formats[type].values < PM_SPAN && rows->columns % PM_SPAN != 0;
#pragma GCC unroll 1
    for (size_t row = 0; row < PM_STREAMS; row++) {
        if (has_last)
            add_last_span(type, rows, row, x, sums);
        for (size_t token = 0; token < x.count; token++)
            y[token * PM_STREAMS + row] = sum_lanes(sums[token][row]);
    }
}

TEMPLATE void pack_factors(float factors[SPAN_GROUPS][PM_PANEL_ROWS], size_t row, size_t part, f32v a, f32v b, f32v c,
                           f32v d) {
    u8v rows[] = {(u8v)a, (u8v)b, (u8v)c, (u8v)d};
    transpose_pieces(rows);
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        store_apart(&factors[part * LANES + i][row], 4 * sizeof factors[0], rows[i]);
    }
}

/* Of four rows from `row` on. */
TEMPLATE void pack_part(summing way, span_part rows[4][PARTS], size_t row, size_t part, integer_panel *panel) {
    for (size_t half = 0; half < (in_halves(way) ? 2 : 1); half++) {
        pack_factors(panel->scales[half], row, part, rows[0][part].scales[half], rows[1][part].scales[half],
                     rows[2][part].scales[half], rows[3][part].scales[half]);
        if (has_offsets(way))
            pack_factors(panel->offsets[half], row, part, rows[0][part].offsets[half], rows[1][part].offsets[half],
                         rows[2][part].offsets[half], rows[3][part].offsets[half]);
    }
    UNROLL
    for (size_t i = 0; i < 8; i++) {
        u8v square[4];
        UNROLL
        for (size_t r = 0; r < 4; r++) {
            square[r] = rows[r][part].codes[i / 2][i % 2];
        }
        transpose_pieces(square);
        UNROLL
        for (size_t step = 0; step < 4; step++) {
            store_apart(panel->codes[0][part * LANES + i / 2][i % 2 * 4 + step][row], 4 * sizeof panel->codes[0][0],
                        square[step]);
        }
    }
}

static void pack(summing way, span_loader load, size_t span_bytes, const pm_cpu_pieces *pieces, size_t ahead,
                 integer_panel *panel) {
    for (size_t row = 0; row < PM_PANEL_ROWS; row += 4) {
        span_part rows[4][PARTS];
        for (size_t i = 0; i < 4; i++) {
            pm_cpu_prefetch(pieces->starts[row + i].planes[0], ahead, span_bytes + PM_CACHE_LINE - 1);
            load(&pieces->starts[row + i], 0, pieces->columns, pieces->matrix_end, rows[i]);
        }
        for (size_t part = 0; part < PARTS; part++)
            pack_part(way, rows, row, part, panel);
    }
    uint8_t *planes = (uint8_t *)panel->codes;
    for (size_t i = 0; way == WORDS && i < sizeof panel->codes[0]; i += VECTOR_BYTES) {
        u8v codes = load_bytes(planes + i);
        store_floats(planes + i, (f32v)plane_of(WORDS, codes, 0));
        store_floats(planes + sizeof panel->codes[0] + i, (f32v)plane_of(WORDS, codes, 1));
    }
}

TEMPLATE pm_cpu_narrowing narrowing_of(pm_type type) {
    summing way = summing_of(type);
    return (pm_cpu_narrowing){way == WORDS ? SIMD_NAME(narrow_to_words) : SIMD_NAME(narrow_to_bytes), centre_of(type),
                              SPAN_BYTES(planes_of(way))};
}

#define BLOCK_KERNELS(type, name, ...)                                                                      \
    __attribute__((noinline)) static void load_##name(const pm_row_piece *row, size_t span, size_t columns, \
                                                      const uint8_t *end, span_part *parts) {               \
        load_span(PM_TYPE_##type, row, span, columns, end, parts);                                          \
    }                                                                                                       \
    void SIMD_NAME(decode_##name)(const pm_row_piece *piece, float *values, size_t count) {                 \
        decode(PM_TYPE_##type, load_##name, piece, values, count);                                          \
    }                                                                                                       \
    static void dots_##name(const pm_cpu_pieces *rows, pm_cpu_tokens x, float *y) {                         \
        dots(PM_TYPE_##type, rows, x, y);                                                                   \
    }                                                                                                       \
    static void pack_##name(const pm_cpu_pieces *pieces, size_t ahead, void *panel) {                       \
        pack(summing_of(PM_TYPE_##type), load_##name, stored_bytes(PM_TYPE_##type), pieces, ahead, panel);  \
    }                                                                                                       \
    static void multiply_##name(const pm_cpu_tile *tile) {                                                  \
        SIMD_NAME(multiply_integers)(summing_of(PM_TYPE_##type), tile);                                     \
    }                                                                                                       \
    static pm_cpu_narrowing narrowing_##name(void) {                                                        \
        return narrowing_of(PM_TYPE_##type);                                                                \
    }                                                                                                       \
    const pm_cpu_integer_kernels SIMD_NAME(integer_##name) = {narrowing_##name, dots_##name, pack_##name,   \
                                                              multiply_##name};
PM_BLOCK_TYPES(BLOCK_KERNELS)
