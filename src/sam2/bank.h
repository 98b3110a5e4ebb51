/* Choosing the memories and pointers that an object's bank holds at a frame. */
#pragma once

#include "sam2/answer.h"
#include "sam2/object.h"

/* What all banks are put together with. */
typedef struct pm_sam2_bank_parts {
    pm_sam2_block positions; /* of a memory in each temporal row */
    pm_sam2_block cells;     /* of the keys of as many memories as a bank may hold */
    pm_sam2_block pointers;  /* on their way to the device, with their positions, for each object of a batch */
    float *near_positions;   /* of a pointer at each distance below sizes.pointers */
} pm_sam2_bank_parts;

/* Parts that failed to start must still be freed. */
pumice_status pm_sam2_bank_parts_start(pm_sam2_bank_parts *parts, pm_sam2_runner *runner, pumice_error *err);
void pm_sam2_bank_parts_free(pm_sam2_bank_parts *parts);

/* Room for the bank of an object with that many prompts, in one of a few sizes. */
uint32_t pm_sam2_bank_keys(const pm_sam2_sizes *sizes, size_t prompts);
/* Queues the bank of a decoder's object `place`, which is judged before the next such call. The object has a prompt on
 * another frame. */
pumice_status pm_sam2_fill_bank(const pm_sam2_bank_parts *parts, pm_sam2_runner *runner, const pm_sam2_decoder *decoder,
                                uint32_t place, pm_sam2_object *object, pm_sam2_moment moment, pumice_error *err);
