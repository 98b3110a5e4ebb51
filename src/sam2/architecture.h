/* A checkpoint's sizes: from its tensors' shapes where they show, else from its settings. */
#pragma once

#include "sam2/loader.h"
#include "sam2/network.h"

enum { PM_SAM2_LEVELS = 4, PM_SAM2_MAX_GLOBAL_BLOCKS = 16 };

/* Hiera, whose width doubles and whose sides halve from each level to the next. */
typedef struct pm_sam2_backbone {
    const char *variant;
    uint32_t first_width;
    uint32_t blocks[PM_SAM2_LEVELS], heads[PM_SAM2_LEVELS], windows[PM_SAM2_LEVELS];
    uint32_t global_blocks[PM_SAM2_MAX_GLOBAL_BLOCKS], global_block_count; /* counted through all levels */
} pm_sam2_backbone;

typedef struct pm_sam2_architecture {
    pm_sam2_sizes sizes;
    pm_sam2_backbone backbone;
    uint32_t decoder_heads;
    bool tracks, is_2_1;
} pm_sam2_architecture;

/* Refuses another kind of model, and every setting that would change the results. */
pm_sam2_architecture pm_sam2_read_architecture(pm_sam2_loader *load);
