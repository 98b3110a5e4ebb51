/* The weights of each stage. A stage's file both loads them and adds the stage to graphs. */
#pragma once

#include "sam2/architecture.h"

#define PM_SAM2_TURN 6.283185307179586
/* Of the wavelengths in every table of sines. */
#define PM_SAM2_SINE_BASE 10000.0

struct pm_sam2_weights {
    pm_checkpoint *checkpoint; /* while tensors borrow from it, or a twin may need it */
    pm_sam2_holdings holdings;
    struct pm_sam2_image_encoder *image_encoder;
    struct pm_sam2_prompt_encoder *prompt_encoder;
    struct pm_sam2_mask_decoder *mask_decoder;
    struct pm_sam2_memory_encoder *memory_encoder;
    struct pm_sam2_memory_attention *memory_attention;
};

/* Each result lives in the loader's holdings, and is of no use if the loader has failed. */
struct pm_sam2_image_encoder *pm_sam2_load_image_encoder(pm_sam2_loader *load, const pm_sam2_architecture *model);
struct pm_sam2_prompt_encoder *pm_sam2_load_prompt_encoder(pm_sam2_loader *load, const pm_sam2_architecture *model);
struct pm_sam2_mask_decoder *pm_sam2_load_mask_decoder(pm_sam2_loader *load, const pm_sam2_architecture *model);
struct pm_sam2_memory_encoder *pm_sam2_load_memory_encoder(pm_sam2_loader *load, const pm_sam2_architecture *model);
struct pm_sam2_memory_attention *pm_sam2_load_memory_attention(pm_sam2_loader *load, const pm_sam2_architecture *model);

/* Fills `width` values for a place whose coordinates span 0 to 1. `frequencies` is 2 x width / 2. */
void pm_sam2_write_fourier(const float *frequencies, uint32_t width, double x, double y, float *features);
/* Fails the graph unless the network tracks. */
bool pm_sam2_may_track(pm_graph *graph, const pm_sam2_network *network);
