/* The one description of each quantised type. The defining loop, the SIMD kernels and the GPU's repacking all read it.
 * Every weight is scale * level - least, where a group of neighbours shares the scale and the least value. */
#pragma once

#include "tensor/type.h"

/* Numbers of 1, 2, 4 or 8 bits, from byte `start` of a block on. The first `run` numbers are the lowest bits of `run`
 * bytes, the next `run` are the bits above those, and so on until the bytes are full. */
typedef struct pm_bit_field {
    uint8_t start, bits, run;
} pm_bit_field;

/* Each is (high << low.bits | low) - zero, where `high` may have no bits. Those of 8 bits are signed bytes instead. */
typedef struct pm_packed_numbers {
    pm_bit_field low, high;
    uint8_t zero;
} pm_packed_numbers;

typedef enum pm_scaling {
    PM_SCALING_BLOCK,     /* the block's unit */
    PM_SCALING_MULTIPLES, /* the unit times one of `multiples`; those of the least values follow those of the scales */
    /* The same with 6 bits, in 12 bytes. Four have the scales of groups 0 to 3, and above them the top two bits of
     * groups 4 to 7; four have the same for the least values; four have the low nibbles of both for groups 4 to 7. */
    PM_SCALING_SIX_BITS,
    PM_SCALING_LADDER,    /* see q4tp.h */
    PM_SCALING_ROW,       /* an f16 for each row, in the second plane */
    PM_SCALING_ROW_COLUMN /* that, times an f16 for each column, in the third */
} pm_scaling;

typedef struct pm_block_format {
    uint16_t values, bytes;
    pm_packed_numbers codes;
    pm_scaling scaling;
    uint8_t unit_start; /* of the f16 unit of the scales. That of the least values follows it. */
    int8_t least_sign;  /* 0 where there are no least values, and -1 where they are added */
    uint8_t groups;     /* in a block that has multiples */
    pm_packed_numbers multiples;
    bool is_curved; /* a level is not its code, but pm_curved_levels[code] */
} pm_block_format;

/* clang-format off */
/*    type    name  values bytes  codes: low    high         zero scaling              unit least groups multiples */
#define PM_BLOCK_TYPES(X)                                                                                              \
    X(Q8_0,   q8_0,    32,  34, {{ 2, 8, 32}},                   PM_SCALING_BLOCK)                                     \
    X(Q4_0,   q4_0,    32,  18, {{ 2, 4, 16}, {0},           8}, PM_SCALING_BLOCK)                                     \
    X(Q4_1,   q4_1,    32,  20, {{ 4, 4, 16}},                   PM_SCALING_BLOCK,       0, -1)                        \
    X(Q5_0,   q5_0,    32,  22, {{ 6, 4, 16}, {  2, 1,  1}, 16}, PM_SCALING_BLOCK)                                     \
    X(Q5_1,   q5_1,    32,  24, {{ 8, 4, 16}, {  4, 1,  1}},     PM_SCALING_BLOCK,       0, -1)                        \
    X(Q2_K,   q2_k,   256,  84, {{16, 2, 32}},                   PM_SCALING_MULTIPLES,  80,  1, 16, {{0, 4, 16}})      \
    X(Q3_K,   q3_k,   256, 110, {{32, 2, 32}, {  0, 1, 32},  4}, PM_SCALING_MULTIPLES, 108,  0, 16,                    \
      {{96, 4, 8}, {104, 2, 4}, 32})                                                                                   \
    X(Q4_K,   q4_k,   256, 144, {{16, 4, 32}},                   PM_SCALING_SIX_BITS,    0,  1,  8, {{4}})             \
    X(Q5_K,   q5_k,   256, 176, {{48, 4, 32}, { 16, 1, 32}},     PM_SCALING_SIX_BITS,    0,  1,  8, {{4}})             \
    X(Q6_K,   q6_k,   256, 210, {{ 0, 4, 64}, {128, 2, 32}, 32}, PM_SCALING_MULTIPLES, 208,  0, 16, {{192, 8, 16}})    \
    X(IQ4_NL, iq4_nl,  32,  18, {{ 2, 4, 16}},                   PM_SCALING_BLOCK, .is_curved = true)                  \
    X(IQ4_XS, iq4_xs, 256, 136, {{ 8, 4, 16}},                   PM_SCALING_MULTIPLES,   0,  0,  8,                    \
      {{4, 4, 1}, {2, 2, 1}, 32}, .is_curved = true)                                                                   \
    X(Q4TP,   q4tp,    32,  16, {{ 0, 4,  1}, {0},           8}, PM_SCALING_LADDER)                                    \
    X(Q4T,    q4t,     32,  18, {{ 2, 4,  1}, {0},           8}, PM_SCALING_BLOCK)
/* These take any number of columns. */
#define PM_ROW_TYPES(X)                                                                                                \
    X(Q8_ROW, q8_row,   1,   1, {{ 0, 8,  1}},                   PM_SCALING_ROW)                                       \
    X(Q8_2F,  q8_2f,    1,   1, {{ 0, 8,  1}},                   PM_SCALING_ROW_COLUMN)
/* clang-format on */

/* In a header, so that a kernel for one type is compiled with its row as constants. */
#define PM_BLOCK_FORMAT(type, name, ...) [PM_TYPE_##type] = {__VA_ARGS__},
static const pm_block_format pm_block_formats[PM_TYPE_COUNT] = {PM_BLOCK_TYPES(PM_BLOCK_FORMAT)
                                                                    PM_ROW_TYPES(PM_BLOCK_FORMAT)};

static const int8_t pm_curved_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

enum { PM_ROW_SCALES = 1, PM_COLUMN_SCALES = 2 }; /* planes */

/* Where number `index` of a field lies in its block. They are macros, so that `index` may be a vector. */
#define PM_FIELD_BYTE(field, index) \
    ((field).start + (index) / (field).run / (uint8_t)(8 / (field).bits) * (field).run + (index) % (field).run)
#define PM_FIELD_SHIFT(field, index) ((index) / (field).run % (uint8_t)(8 / (field).bits) * (field).bits)

static inline bool pm_has_multiples(const pm_block_format *format) {
    return format->groups > 0;
}

/* Whether each 16 weights have a scale of their own, and not each 32. */
static inline bool pm_has_half_groups(const pm_block_format *format) {
    return format->groups == PM_MAX_BLOCK_VALUES / 16;
}

/* The defining loop of every quantised type. */
void pm_blocks_decode(pm_type type, const pm_row_piece *piece, float *values, size_t count);
