/* Quantised blocks are random bytes, with their f16 fields replaced by scales of a useful size. */
#include "check/random.h"

#include "base/half.h"
#include "tensor/q4tp.h"

#include <string.h>

typedef struct scale_field {
    size_t byte;
    float largest;
} scale_field;

static const scale_field scale_fields[PM_TYPE_COUNT][2] = {
    [PM_TYPE_Q8_0] = {{0, 1.0F / 64}},
    [PM_TYPE_Q4_0] = {{0, 1.0F / 4}},
    [PM_TYPE_Q4_K] = {{0, 1.0F / 384}, {2, 1.0F / 48}},
    [PM_TYPE_Q6_K] = {{208, 1.0F / 1024}},
};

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

static void fill_quantised_row(uint64_t *state, const pm_host_matrix *matrix, const pm_row_piece *row) {
    for (uint32_t plane = 0; plane < PM_MAX_PLANES; plane++)
        for (size_t i = 0, size = pm_plane_row_bytes(matrix->type, plane, matrix->columns); i < size; i++)
            row->planes[plane][i] = (uint8_t)(pm_random_bits(state) >> 24);
    const scale_field *fields = scale_fields[matrix->type];
    const pm_type_info *info = pm_type_get_info(matrix->type);
    for (size_t block = 0; block < matrix->columns / info->block_values; block++)
        for (size_t i = 0; i < PM_COUNT(scale_fields[0]) && fields[i].largest > 0; i++)
            write_f16(row->planes[0] + block * info->block_bytes + fields[i].byte,
                      pm_random_float(state) * fields[i].largest);
    if (matrix->type == PM_TYPE_Q4TP) {
        write_f16(row->planes[PM_Q4TP_LADDERS], pm_random_float(state) / 2 - 5);
        write_f16(row->planes[PM_Q4TP_LADDERS] + 2, (pm_random_float(state) + 3) / 50);
    }
}

void pm_random_fill(uint64_t *state, const pm_host_matrix *matrix) {
    const pm_type_info *info = pm_type_get_info(matrix->type);
    for (size_t row = 0; row < matrix->rows; row++) {
        pm_row_piece piece = pm_matrix_piece(matrix, row, 0);
        if (info->block_values > 1)
            fill_quantised_row(state, matrix, &piece);
        for (size_t c = 0; c < matrix->columns && info->block_values == 1; c++, piece.planes[0] += info->block_bytes)
            info->encode(&(float){pm_random_float(state)}, 1, &piece);
    }
}
