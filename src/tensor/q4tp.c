#include "tensor/q4tp.h"

#include "base/half.h"

#include <math.h>
#include <string.h>

enum { BLOCK = PM_Q4TP_BLOCK_VALUES, RUNGS = PM_Q4TP_LADDER_RUNGS, ZERO = 8, LARGEST_CODE = 7 };

/* The format defines the rungs by this recurrence in f32. */
void pm_q4tp_build_ladder(const pm_row_piece *row, float ladder[RUNGS]) {
    uint16_t logs[2];
    memcpy(logs, row->planes[PM_Q4TP_LADDERS], sizeof logs);
    float ratio = exp2f(pm_f16_to_f32(logs[1]));
    ladder[0] = exp2f(pm_f16_to_f32(logs[0]));
    for (size_t rung = 1; rung < RUNGS; rung++)
        ladder[rung] = ladder[rung - 1] * ratio;
}

static bool spans_two_bytes(size_t bit) {
    return bit % 8 + PM_Q4TP_RUNG_BITS > 8;
}

unsigned pm_q4tp_rung(const pm_row_piece *piece, size_t block) {
    const uint8_t *rungs = piece->planes[PM_Q4TP_RUNGS];
    size_t bit = block * PM_Q4TP_RUNG_BITS;
    unsigned bits = rungs[bit / 8] | (spans_two_bytes(bit) ? (unsigned)rungs[bit / 8 + 1] << 8 : 0);
    return (bits >> bit % 8) % RUNGS;
}

void pm_q4tp_set_rung(const pm_row_piece *row, size_t block, size_t rung) {
    size_t bit = block * PM_Q4TP_RUNG_BITS;
    uint8_t *bytes = row->planes[PM_Q4TP_RUNGS] + bit / 8;
    bytes[0] = (uint8_t)((bit % 8 ? bytes[0] : 0) | rung << bit % 8);
    if (spans_two_bytes(bit))
        bytes[1] = (uint8_t)(rung >> (8 - bit % 8));
}

/* log2 of the scale that a block would choose for itself, or minus infinity for a block of zeros. */
static float wanted_log(const float *block) {
    float largest = pm_largest_magnitude(block, BLOCK);
    if (largest == 0)
        return -INFINITY;
    float scale = pm_f16_to_f32(pm_f32_to_f16(largest / LARGEST_CODE));
    return log2f(scale < 0x1p-14F ? 0x1p-14F : scale);
}

/* Stretches the ladder over the blocks' wanted scales. */
static bool choose_ladder(const float *values, size_t count, uint16_t logs[2]) {
    enum { MOST_RAISES = 64 };
    float least = INFINITY;
    float most = -INFINITY;
    for (size_t first = 0; first < count; first += BLOCK) {
        float wanted = wanted_log(values + first);
        if (!(wanted < INFINITY))
            return false;
        least = wanted == -INFINITY ? least : fminf(least, wanted);
        most = fmaxf(most, wanted);
    }
    logs[0] = pm_f32_to_f16(least <= most ? least : 0);
    float lowest = pm_f16_to_f32(logs[0]);
    logs[1] = pm_f32_to_f16(fmaxf(most - lowest, 0) / (RUNGS - 1));
    for (int i = 0; i < MOST_RAISES && (logs[1] == 0 || lowest + (RUNGS - 1) * pm_f16_to_f32(logs[1]) < most); i++)
        logs[1]++;
    return true;
}

/* Rounds a block to codes, and returns the sum of the squared errors. */
static float round_block(const float *block, float scale, float codes[BLOCK]) {
    float inverse = 1 / scale;
    for (size_t i = 0; i < BLOCK; i++) {
        /* rintf, in a form that vectorises: the sum's last bit counts 1. */
        float lifted = block[i] * inverse + 0x1.8p23F;
        int code = (int)(lifted - 0x1.8p23F);
        codes[i] = (float)PM_MIN(PM_MAX(code, -ZERO), LARGEST_CODE);
    }
    float squares = 0;
    for (size_t i = 0; i < BLOCK; i++)
        squares += (codes[i] * scale - block[i]) * (codes[i] * scale - block[i]);
    return squares;
}

/* Tries the rungs round the nearest. A lower one often wins: it clips one value and serves the rest better. */
static unsigned choose_rung(const float *block, const uint16_t logs[2], const float ladder[RUNGS]) {
    float wanted = wanted_log(block);
    if (wanted == -INFINITY)
        return 0;
    float nearest = rintf((wanted - pm_f16_to_f32(logs[0])) / pm_f16_to_f32(logs[1]));
    int guess = (int)PM_MIN(PM_MAX(nearest, 0), RUNGS - 1);
    int best = guess;
    float least_error = INFINITY;
    for (int rung = PM_MAX(guess - 2, 0); rung <= PM_MIN(guess + 1, RUNGS - 1); rung++) {
        float codes[BLOCK];
        float error = round_block(block, ladder[rung], codes);
        if (error < least_error) {
            least_error = error;
            best = rung;
        }
    }
    return (unsigned)best;
}

bool pm_q4tp_encode(const float *values, size_t count, const pm_row_piece *row) {
    uint16_t logs[2];
    if (!choose_ladder(values, count, logs))
        return false;
    memcpy(row->planes[PM_Q4TP_LADDERS], logs, sizeof logs);
    float ladder[RUNGS];
    pm_q4tp_build_ladder(row, ladder);
    for (size_t first = 0; first < count; first += BLOCK) {
        unsigned rung = choose_rung(values + first, logs, ladder);
        pm_q4tp_set_rung(row, first / BLOCK, rung);
        float codes[BLOCK];
        round_block(values + first, ladder[rung], codes);
        for (size_t i = 0; i < BLOCK; i += 2)
            row->planes[PM_Q4TP_BLOCKS][(first + i) / 2] = (uint8_t)(codes[i] + ZERO + 16 * (codes[i + 1] + ZERO));
    }
    return true;
}
