/* q4tp: 4-bit codes, with a 5-bit scale for each block of 32 that is a rung of its row's ladder. The planes hold
 *
 *     blocks   16 bytes; byte k has weight 2k in its low half and 2k + 1 in its high half, each plus 8
 *     ladders  two f16 values a row: log2 of the lowest rung, and of the ratio between rungs
 *     rungs    5 bits a block, lowest bit first; each row starts on a byte */
#pragma once

#include "tensor/type.h"

enum { PM_Q4TP_BLOCKS, PM_Q4TP_LADDERS, PM_Q4TP_RUNGS };
enum { PM_Q4TP_BLOCK_VALUES = 32, PM_Q4TP_BLOCK_BYTES = 16, PM_Q4TP_LADDER_BYTES = 4, PM_Q4TP_RUNG_BITS = 5 };
enum { PM_Q4TP_LADDER_RUNGS = 1 << PM_Q4TP_RUNG_BITS };

static inline size_t pm_q4tp_rung_bytes(size_t values) {
    return PM_DIVIDE_UP(values / PM_Q4TP_BLOCK_VALUES * PM_Q4TP_RUNG_BITS, 8);
}

void pm_q4tp_build_ladder(const pm_row_piece *row, float ladder[PM_Q4TP_LADDER_RUNGS]);
unsigned pm_q4tp_rung(const pm_row_piece *piece, size_t block);
/* Call it for a row's blocks in order. */
void pm_q4tp_set_rung(const pm_row_piece *row, size_t block, size_t rung);
bool pm_q4tp_encode(const float *values, size_t count, const pm_row_piece *row);
