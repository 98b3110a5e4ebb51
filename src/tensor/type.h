/* Element types, quantised blocks included, laid out as files store them. */
#pragma once

#include "base/thread.h"

typedef enum pm_type {
    PM_TYPE_F32,
    PM_TYPE_F16,
    PM_TYPE_BF16,
    PM_TYPE_Q8_0,
    PM_TYPE_Q4_0,
    PM_TYPE_Q4_1,
    PM_TYPE_Q5_0,
    PM_TYPE_Q5_1,
    PM_TYPE_Q2_K,
    PM_TYPE_Q3_K,
    PM_TYPE_Q4_K,
    PM_TYPE_Q5_K,
    PM_TYPE_Q6_K,
    PM_TYPE_IQ4_NL,
    PM_TYPE_IQ4_XS,
    PM_TYPE_Q4TP,
    PM_TYPE_Q4T,
    PM_TYPE_Q8_ROW,
    PM_TYPE_Q8_2F,
    PM_TYPE_COUNT
} pm_type;

static inline bool pm_is_quantised(pm_type type) {
    return type > PM_TYPE_BF16;
}

enum { PM_MAX_BLOCK_VALUES = 256, PM_MAX_PLANES = 3 };

/* A matrix is stored as planes that follow each other. The first holds the blocks, and the others the scales of some of
 * CMF's types: those of each row, then those along the columns. A piece points at a column of one row in each plane,
 * and needs no alignment. */
typedef struct pm_row_piece {
    uint8_t *planes[PM_MAX_PLANES];
} pm_row_piece;

typedef struct pm_type_info {
    const char *name; /* lower case, such as "q4_k" */
    uint32_t block_values, block_bytes;
    /* The definition of the type. `count` is a multiple of block_values. */
    void (*decode)(const pm_row_piece *piece, float *values, size_t count);
    /* Fills a whole row, or returns false if a value does not fit. NULL for a type that is only read. */
    bool (*encode)(const float *values, size_t count, const pm_row_piece *row);
} pm_type_info;

const pm_type_info *pm_type_get_info(pm_type type);
/* Of the blocks alone. `count` is a multiple of the type's block_values. */
uint64_t pm_type_bytes(pm_type type, uint64_t count);
/* NaN if there is one. */
float pm_largest_magnitude(const float *values, size_t count);
/* The first value of the largest magnitude, or a NaN if there is one. */
float pm_extreme_value(const float *values, size_t count);

/* A row-major matrix in host memory that someone else owns. A vector is one row. */
typedef struct pm_host_matrix {
    const char *name;
    pm_type type;
    uint32_t rows, columns;
    const void *data;
    /* With this, `data` still has `data_type`, and only pm_matrix_copy_rows reads it. */
    bool awaits_encoding;
    pm_type data_type;
} pm_host_matrix;

/* 0 for a plane that the type lacks, or that all rows share. */
uint64_t pm_plane_row_bytes(pm_type type, uint32_t plane, uint32_t columns);
/* Where a piece starts within its row of a plane. In a quantised type, `column` is a multiple of PM_MAX_BLOCK_VALUES.
 */
uint64_t pm_plane_offset(pm_type type, uint32_t plane, uint32_t column);
/* Of all planes. For no rows, it is the size of what they share. */
uint64_t pm_matrix_bytes(pm_type type, uint64_t rows, uint32_t columns);
pm_row_piece pm_matrix_piece(const pm_host_matrix *matrix, size_t row, uint32_t column);
void pm_matrix_decode_row(const pm_host_matrix *matrix, size_t row, float *values);
/* Writes pm_matrix_bytes to `data`. `pool` may be NULL. A value does not fit if it would become infinite or, in a
 * quantised type, is not finite; that gives PUMICE_ERR_ARGUMENT. */
pumice_status pm_matrix_encode(pm_pool *pool, pm_type type, uint32_t rows, uint32_t columns, const float *values,
                               void *data, pumice_error *err);

/* Narrows a stored matrix to some of its rows. Refuses a type with several planes. */
pumice_status pm_matrix_take_rows(pm_host_matrix *matrix, uint32_t first, uint32_t count, pumice_error *err);
/* Gives the matrix this type, if its columns fill blocks and it shrinks. Nothing is encoded until its rows are copied.
 */
void pm_matrix_quantise(pm_host_matrix *matrix, pm_type type);
/* Writes `count` rows to `data` as a matrix of their own, and never reads there. A value that does not fit gives
 * PUMICE_ERR_FORMAT. */
pumice_status pm_matrix_copy_rows(pm_pool *pool, const pm_host_matrix *matrix, uint32_t first, uint32_t count,
                                  void *data, pumice_error *err);
