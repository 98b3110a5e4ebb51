/* The inner loops that an instruction set provides. Threads, blocking and masks are written once, above this table. */
#pragma once

#include "backend/cpu/call.h"

enum {
    PM_SPAN = PM_MAX_BLOCK_VALUES, /* columns that a product takes at a time */
    PM_PANEL_ROWS = 16,            /* rows of weights that are unpacked together, one for each vector lane */
    PM_STREAMS = 4,   /* rows that are streamed together: a core draws more from memory at several places than at one */
    PM_TILE_ROWS = 6, /* tokens that meet a panel together; kernels are fastest on multiples of it */
    PM_PANEL_BYTES = PM_SPAN * PM_PANEL_ROWS * 4,
    PM_CACHE_LINE = 64
};

/* sums[r][n] += the sum over k below `depth` of left[r][k] * right[k][n], for n below PM_PANEL_ROWS. */
typedef struct pm_cpu_tile {
    const float *left, *right;
    float *sums;
    size_t left_pitch, right_pitch, sums_pitch;
    size_t rows, depth;
} pm_cpu_tile;

/* Pieces of rows of a matrix, each `columns` long. Kernels may read blocks beyond a piece, up to `matrix_end`. */
typedef struct pm_cpu_pieces {
    pm_row_piece starts[PM_PANEL_ROWS];
    size_t columns;
    const uint8_t *matrix_end;
} pm_cpu_pieces;

/* y[i] = piece i . x, for the first PM_STREAMS pieces. */
typedef void (*pm_cpu_dots)(const pm_cpu_pieces *pieces, const void *x, float y[PM_STREAMS]);

/* Products of one quantised type with activations narrowed to integers. The layouts of a narrowed span and of a panel
 * are the kernels' own, and types with the same `narrow` share the former. */
typedef struct pm_cpu_integer_kernels {
    size_t span_bytes; /* at most those of PM_SPAN floats */
    /* `count` is at most PM_SPAN and a multiple of 32. */
    void (*narrow)(const float *x, size_t count, void *span);
    pm_cpu_dots dots; /* x is a row's spans, one after the other */
    /* Unpacks pieces of at most PM_SPAN columns. */
    void (*pack)(const pm_cpu_pieces *pieces, void *panel);
    /* sums[t][n] += spans[t] . row n of the panel, over `depth` columns. */
    void (*multiply)(const void *panel, size_t depth, const void *spans, size_t tokens, float *sums);
} pm_cpu_integer_kernels;

/* Each member may be NULL, and then products with that type are made of decoding and f32 kernels. */
typedef struct pm_cpu_type_kernels {
    void (*decode)(const pm_row_piece *piece, float *values, size_t count);
    pm_cpu_dots dots; /* x is f32; required for f32 weights */
    const pm_cpu_integer_kernels *integer;
} pm_cpu_type_kernels;

typedef struct pm_cpu_kernels {
    pm_cpu_type_kernels types[PM_TYPE_COUNT];
    /* panel[k][n] = rows[n * pitch + k], for PM_PANEL_ROWS rows. `pitch` is a multiple of 16. */
    void (*transpose)(const float *rows, size_t pitch, float *panel);
    void (*multiply)(const pm_cpu_tile *tile);
    /* Raises `highest` to the largest score, turns each score into exp(score - highest), and returns their sum. */
    float (*exponentiate)(float scores[PM_PAGE_ROWS], float *highest);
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

/* Asks for bytes that will be read soon. The address may lie beyond its object. */
static inline void pm_cpu_prefetch(const void *base, size_t offset, size_t size) {
    for (size_t done = 0; done < size; done += PM_CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)base + offset + done)); /* NOLINT(performance-no-int-to-ptr) */
}
