/* The inner loops that an instruction set provides. Threads, blocking and masks are written once, above this table. */
#pragma once

#include "backend/cpu/call.h"

#include <string.h>

enum {
    PM_SPAN = PM_MAX_BLOCK_VALUES, /* columns that a product takes at a time */
    PM_PANEL_ROWS = 16,            /* rows of weights that are unpacked together, one for each vector lane */
    PM_STREAMS = 4, /* rows that are streamed together: a core draws more from memory at several places than at one */
    PM_JOINT_TOKENS = 12, /* the most that share a pass over such rows */
    /* Kernels are fastest on multiples of these numbers of tokens and of outputs. */
    PM_TILE_ROWS = 6,
    PM_TILE_COLUMNS = 2 * PM_PANEL_ROWS,
    PM_CACHE_LINE = 64,
    PM_PANEL_BYTES = PM_SPAN * PM_PANEL_ROWS * 4 + PM_CACHE_LINE /* so that panels start in different cache sets */
};

/* Rows of bytes that will be read a little later. They may lie beyond their object. */
typedef struct pm_cpu_wish {
    const void *base;
    size_t offset, pitch, rows, bytes;
} pm_cpu_wish;

/* results[r][n] = starts[r][n] + the sum over k below `depth` of left[r][k] * right[k][n]. The columns of `right` come
 * in panels of PM_PANEL_ROWS. Those and `starts` may be read beyond `columns`, to a multiple of PM_PANEL_ROWS. */
typedef struct pm_cpu_tile {
    const void *left, *right;
    const float *starts; /* NULL for zeros; may be the results */
    float *results;
    size_t left_pitch, right_pitch, panel_pitch, starts_pitch, results_pitch; /* bytes */
    size_t rows, columns, depth;
    /* Fetched meanwhile, a few lines at a time, as a burst of fetches would stall the core. */
    pm_cpu_wish wishes[2];
} pm_cpu_tile;

/* Pieces of rows of a matrix, each `columns` long. Kernels may read blocks beyond a piece, up to `matrix_end`. */
typedef struct pm_cpu_pieces {
    pm_row_piece starts[PM_PANEL_ROWS];
    size_t columns;
    const uint8_t *matrix_end;
} pm_cpu_pieces;

/* Up to PM_JOINT_TOKENS rows of activations, `pitch` bytes apart. */
typedef struct pm_cpu_tokens {
    const void *first;
    size_t pitch, count;
} pm_cpu_tokens;

/* y[t * PM_STREAMS + i] = piece i . token t, for the first PM_STREAMS pieces. */
typedef void (*pm_cpu_dots)(const pm_cpu_pieces *pieces, pm_cpu_tokens x, float *y);

/* How activations become integers. Types that agree in it can share the result. */
typedef struct pm_cpu_narrowing {
    /* `count` is at most PM_SPAN and a multiple of 32. */
    void (*narrow)(const float *x, size_t count, int centre, void *span);
    int centre;        /* the code of a weight of zero */
    size_t span_bytes; /* at most those of PM_SPAN floats */
} pm_cpu_narrowing;

/* Products of one quantised type with narrowed activations. The layouts of a span and of a panel are the kernels' own.
 */
typedef struct pm_cpu_integer_kernels {
    pm_cpu_narrowing (*narrowing)(void);
    pm_cpu_dots dots; /* a token is its spans, one after the other */
    /* Unpacks pieces of at most PM_SPAN columns, and fetches what lies `ahead` bytes after each. */
    void (*pack)(const pm_cpu_pieces *pieces, size_t ahead, void *panel);
    /* A row of `left` is a span, and follows the last. Panels and starts are read to a multiple of PM_TILE_COLUMNS. */
    void (*multiply)(const pm_cpu_tile *tile);
} pm_cpu_integer_kernels;

/* Each member may be NULL, and then products with that type are made of decoding and f32 kernels. */
typedef struct pm_cpu_type_kernels {
    void (*decode)(const pm_row_piece *piece, float *values, size_t count);
    pm_cpu_dots dots; /* of f32 tokens; required for f32 weights */
    const pm_cpu_integer_kernels *integer;
} pm_cpu_type_kernels;

/* Part of an op's result. */
typedef struct pm_cpu_region {
    size_t first_row, rows, first_column, columns;
} pm_cpu_region;

typedef struct pm_cpu_kernels {
    pm_cpu_type_kernels types[PM_TYPE_COUNT];
    /* panel[k][n] = column k of piece n, for pieces of f32. */
    void (*transpose)(const pm_cpu_pieces *pieces, float *panel);
    void (*multiply)(const pm_cpu_tile *tile);
    /* For each of `rows` rows of PM_PAGE_ROWS scores, of which it takes a multiple of PM_PANEL_ROWS: raises `highest`
     * to the largest, turns each into exp(score - highest), and sets `totals` to their sum. */
    void (*exponentiate)(float *scores, size_t rows, size_t columns, float *highest, float *totals);
    /* Scales, unary and binary ops, whose result may lie where an operand does. May be NULL. */
    void (*pointwise)(const pm_cpu_call *call, pm_cpu_region region);
    /* By op, in place of pm_cpu_reference_row; NULL where that loop serves. */
    void (*row_ops[PM_OP_COUNT])(const pm_cpu_call *call, uint32_t row);
} pm_cpu_kernels;

const pm_cpu_kernels *pm_cpu_portable_kernels(void);
/* From simd/. Each exists only on its architecture, and runs only where the processor has the instructions. */
const pm_cpu_kernels *pm_avx2_kernels(void);
const pm_cpu_kernels *pm_avx512_kernels(void);
const pm_cpu_kernels *pm_neon_kernels(void);

static inline void pm_cpu_decode(const pm_cpu_kernels *kernels, pm_type type, const pm_row_piece *piece, float *values,
                                 size_t count) {
    (kernels->types[type].decode ? kernels->types[type].decode : pm_type_get_info(type)->decode)(piece, values, count);
}

/* A kernel's `transpose`, a value at a time from a column on. */
static inline void pm_cpu_transpose_from(const pm_cpu_pieces *pieces, size_t column, float *panel) {
    for (size_t k = column; k < pieces->columns; k++)
        for (size_t n = 0; n < PM_PANEL_ROWS; n++)
            memcpy(&panel[k * PM_PANEL_ROWS + n], pieces->starts[n].planes[0] + k * sizeof *panel, sizeof *panel);
}

static inline const void *pm_cpu_token(pm_cpu_tokens tokens, size_t index) {
    return (const uint8_t *)tokens.first + index * tokens.pitch;
}

static inline float *pm_cpu_floats_at(const void *base, size_t bytes) {
    return (float *)((const uint8_t *)base + bytes);
}

/* Both ask for bytes that will be read, at once or a little later. The address may lie beyond its object. */
static inline void pm_cpu_prefetch(const void *base, size_t offset, size_t size) {
    for (size_t done = 0; done < size; done += PM_CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)base + offset + done)); /* NOLINT(performance-no-int-to-ptr) */
}

static inline void pm_cpu_prefetch_far(const void *base, size_t offset, size_t size) {
    for (size_t done = 0; done < size; done += PM_CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)base + offset + done), 0, 2); /* NOLINT(*-no-int-to-ptr) */
}
