/* The prompt encoder: points as tokens on the host, and masks as a dense prompt on the device. */
#include "sam2/network.h"

uint32_t pm_sam2_token_bucket(uint32_t tokens) {
    uint32_t bucket = pm_sam2_token_count(0);
    while (bucket < tokens)
        bucket *= 2;
    return bucket;
}
