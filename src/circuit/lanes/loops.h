/* Turns a tile of structs into rows of f32 or of packed words, and back. The loops are plain, and compilers vectorize
 * them. Lanes past a short tile's end repeat its first record. */
#pragma once

#include "circuit/lanes/interpret.h"

INLINED void gather_bytes(const uint8_t *first, size_t stride, size_t count, size_t bytes, uint32_t *restrict words) {
    PM_EACH(i, count) {
        uint32_t word = 0;
        memcpy(&word, first + i * stride, bytes);
        words[i] = word;
    }
    for (size_t i = count; i < PM_TILE; i++)
        words[i] = words[0];
}

/* Four bytes of each record, which neighbouring narrow fields share. */
typedef struct window {
    size_t start, end;
    uint32_t words[PM_TILE];
} window;

static void move_window(window *view, pm_records tile, size_t size, size_t offset, size_t bytes) {
    if (offset >= view->start && offset + bytes <= view->end)
        return;
    view->start = size >= 4 ? PM_MIN(offset, size - 4) : offset;
    view->end = view->start + (size >= 4 ? 4 : bytes);
    if (size >= 4)
        gather_bytes(tile.records + view->start, size, tile.count, 4, view->words);
    else if (bytes == 2)
        gather_bytes(tile.records + view->start, size, tile.count, 2, view->words);
    else
        gather_bytes(tile.records + view->start, size, tile.count, 1, view->words);
}

/* An integer that its type's sign or an f32 would change comes out as NaN, which no check accepts. */
static void read_wide_integers(window *view, pm_records tile, size_t size, const pm_column *column,
                               float *restrict values) {
    uint32_t low[PM_TILE];
    memcpy(low, view->words, sizeof low);
    for (size_t i = 0; i < PM_TILE; i++) {
        bool is_exact = low[i] + PM_EXACT_INTEGERS <= 2U * PM_EXACT_INTEGERS;
        values[i] = pm_float_of(pm_bits_of((float)(int32_t)low[i]) | (is_exact ? 0 : UINT32_MAX));
    }
    if (column->bytes == 8) {
        move_window(view, tile, size, column->offset + 4, 4);
        for (size_t i = 0; i < PM_TILE; i++)
            values[i] = pm_float_of(pm_bits_of(values[i]) | (view->words[i] == 0U - (low[i] >> 31) ? 0 : UINT32_MAX));
    }
}

static void read_column(window *view, pm_records tile, size_t size, const pm_column *column, float *restrict values) {
    size_t bytes = column->bytes;
    move_window(view, tile, size, column->offset, PM_MIN(bytes, 4));
    if (column->type == PUMICE_FIELD_F32) {
        memcpy(values, view->words, sizeof view->words);
    } else if (bytes >= 4) {
        read_wide_integers(view, tile, size, column, values);
    } else {
        uint32_t shift = 8 * (uint32_t)(column->offset - view->start), kept = (1U << 8 * bytes) - 1;
        int32_t sign = column->type == PUMICE_FIELD_I8 ? 0x80 : column->type == PUMICE_FIELD_I16 ? 0x8000 : 0;
        for (size_t i = 0; i < PM_TILE; i++)
            values[i] = (float)(((int32_t)(view->words[i] >> shift & kept) ^ sign) - sign);
    }
}

/* Adding 2^23 steps rounds a smaller magnitude to the grid, and a larger one is on it. */
static bool is_allowed(const pm_column *column, const float *values) {
    float least = column->least, most = column->most, lift = column->step * 0x1p23F;
    mask allowed = ~(mask){0};
    for (const vector *value = (const vector *)values; value != (const vector *)(values + PM_TILE); value++) {
        vector size = (vector)((mask)*value & INT32_MAX);
        allowed &= (*value >= least) & (*value <= most) & ((size >= lift) | (size + lift - lift == size));
    }
    int32_t all = -1;
    for (int i = 0; i < WIDTH; i++)
        all &= allowed[i];
    return all != 0;
}

/* A column's reads are too far apart for the processor to foresee, so each asks for its share of the next tile. */
static void prefetch_share(pm_records tile, size_t size, size_t offset, size_t bytes) {
    uintptr_t share = (uintptr_t)tile.records + (size + offset) * PM_TILE;
    for (size_t line = 0; line < bytes; line++)
        __builtin_prefetch((const void *)(share + line * PM_TILE), 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

static bool read_cell(const pm_record_format *format, window *view, pm_records tile, uint32_t cell, float *slots) {
    const pm_column *column = &format->sources.items[cell];
    float *values = slots + (size_t)cell * PM_TILE;
    prefetch_share(tile, format->sources.size, column->offset, column->bytes);
    read_column(view, tile, format->sources.size, column, values);
    return !column->is_checked || is_allowed(column, values);
}

static bool follows_rules(const pm_record_format *format, pm_records tile, pm_lanes_room room) {
    for (size_t i = 0; format->has_rules && i < tile.count; i++)
        if (pm_find_refused_cell(&format->circuit->info, room.slots + i, PM_TILE, room.in_use) < format->sources.count)
            return false;
    return true;
}

INLINED void scatter_bytes(const int32_t *restrict words, size_t count, size_t bytes, uint8_t *first, size_t stride) {
    PM_EACH(i, count) {
        int64_t word = words[i];
        memcpy(first + i * stride, &word, bytes);
    }
}

static bool write_column(const pm_column *column, const float *values, pm_records tile, size_t size) {
    if (column->is_checked && !is_allowed(column, values))
        return false;
    int32_t words[PM_TILE];
    if (column->type == PUMICE_FIELD_F32)
        memcpy(words, values, sizeof words);
    else
        for (size_t i = 0; i < PM_TILE; i++)
            words[i] = (int32_t)values[i];
    uint8_t *first = tile.results + column->offset;
    size_t bytes = column->bytes;
    if (bytes == 1)
        scatter_bytes(words, tile.count, 1, first, size);
    else if (bytes == 2)
        scatter_bytes(words, tile.count, 2, first, size);
    else if (bytes == 4)
        scatter_bytes(words, tile.count, 4, first, size);
    else
        scatter_bytes(words, tile.count, 8, first, size);
    return true;
}

static bool write_output(const pm_record_format *format, uint32_t output, const float *values, pm_records tile) {
    static const pm_column only_zero = {.least = 0, .most = 0};
    bool has_doubt = format->circuit->program.has_doubt;
    if (has_doubt && output == 0)
        return is_allowed(&only_zero, values);
    return write_column(&format->results.items[output - has_doubt], values, tile, format->results.size);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the loops share a type */
static bool evaluate_tile(const pm_record_format *format, pm_records tile, uint32_t *words, pm_lanes_room room) {
    (void)words;
    window view = {0};
    for (uint32_t cell = 0; cell < format->sources.count; cell++)
        if (!read_cell(format, &view, tile, cell, room.slots))
            return false;
    if (!follows_rules(format, tile, room))
        return false;
    interpret(format->circuit, room.slots);
    for (uint32_t i = 0; i < format->circuit->program.output_count; i++)
        if (!write_output(format, i, room.slots + (size_t)format->circuit->code.output_slots[i] * PM_TILE, tile))
            return false;
    return true;
}

static void pack_row(pm_place place, const float *restrict values, uint32_t *restrict row) {
    if (place.bits == PM_RAW_BITS) {
        memcpy(row, values, PM_TILE_ROW_BYTES);
        return;
    }
    uint32_t kept = place.shift ? UINT32_MAX : 0;
    for (size_t i = 0; i < PM_TILE; i++)
        row[i] = (row[i] & kept) | (pm_bits_of(values[i] * place.scale + place.lift) - PM_LIFT_BITS) << place.shift;
}

/* The device's memory is only written, once, because it may be uncached. */
static bool pack_tile(const pm_record_format *format, pm_records tile, uint32_t *words, pm_lanes_room room) {
    window view = {0};
    uint32_t row[PM_TILE] = {0}, *target = NULL;
    for (uint32_t cell = 0; cell < format->sources.count; cell++) {
        const pm_column *column = &format->sources.items[cell];
        pm_place place = format->circuit->stages.inputs[cell];
        if (place.bits && place.shift == 0) {
            if (target)
                memcpy(target, row, sizeof row);
            target = words + (size_t)place.word * PM_TILE;
        }
        if (column->is_packed_word) {
            prefetch_share(tile, format->sources.size, column->offset, 4);
            gather_bytes(tile.records + column->offset, format->sources.size, tile.count, 4, row);
            cell += 3;
        } else if (!read_cell(format, &view, tile, cell, room.slots)) {
            return false;
        } else if (place.bits) {
            pack_row(place, room.slots + (size_t)cell * PM_TILE, row);
        }
    }
    if (target)
        memcpy(target, row, sizeof row);
    return follows_rules(format, tile, room);
}

static void unpack_row(pm_place place, const uint32_t *restrict row, float *restrict values) {
    if (place.bits == PM_RAW_BITS) {
        memcpy(values, row, PM_TILE_ROW_BYTES);
        return;
    }
    uint32_t kept = (1U << place.bits) - 1;
    float step = 1 / place.scale;
    for (size_t i = 0; i < PM_TILE; i++)
        values[i] = (pm_float_of((row[i] >> place.shift & kept) | PM_LIFT_BITS) - place.lift) * step;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the loops share a type */
static bool unpack_tile(const pm_record_format *format, pm_records tile, uint32_t *words, pm_lanes_room room) {
    for (uint32_t i = 0; i < format->circuit->program.output_count; i++) {
        pm_place place = format->circuit->stages.outputs[i];
        unpack_row(place, words + (size_t)place.word * PM_TILE, room.slots);
        if (!write_output(format, i, room.slots, tile))
            return false;
    }
    return true;
}
