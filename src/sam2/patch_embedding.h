/* Hiera's first layer: from pixels to a quarter of their side, nested, with positions added. */
#pragma once

#include "sam2/architecture.h"
#include "sam2/nesting.h"

/* The input's mean and deviation, the bias and both learned position tables are all folded into the two tensors. */
typedef struct pm_sam2_patch_embedding {
    pm_tensor *weights, *offsets;
    pm_sam2_shuffle nest;
} pm_sam2_patch_embedding;

void pm_sam2_load_patch_embedding(pm_sam2_loader *load, const pm_sam2_architecture *model,
                                  pm_sam2_patch_embedding *embedding);
pm_value pm_sam2_embed_patches(pm_graph *graph, const pm_sam2_patch_embedding *embedding, pm_value pixels,
                               uint32_t image);
