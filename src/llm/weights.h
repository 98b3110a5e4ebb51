/* A decoder's weights: found in a checkpoint, checked against the architecture, and placed on a back end. */
#pragma once

#include "llm/architecture.h"
#include "tensor/backend.h"

#define PM_NO_LAYER UINT32_MAX

typedef struct pm_weight_use {
    uint32_t layer; /* PM_NO_LAYER for the embedding, the output and its norm */
    pm_part part;
    bool is_bias, is_expert;
    uint64_t bytes;
} pm_weight_use;

/* Each is NULL where the model lacks it. */
typedef struct pm_part_weights {
    pm_tensor *weight, *bias;
} pm_part_weights;

typedef struct pm_weights {
    size_t count;
    pm_tensor_desc *descs;
    pm_weight_use *uses;
    uint64_t bytes;
    uint32_t layers;
    pm_type quant;
    pm_arena arena;

    /* Once they are placed: */
    pm_tensor **tensors;
    pm_part_weights (*parts)[PM_PART_COUNT]; /* for each layer; the first also has the parts of none */
} pm_weights;

/* Checks names and shapes, and copies no matrix. It fills in what the architecture leaves to the tensors, and refuses
 * one that has no place in it. The matrices are to be quantised to `quant`, unless that is PM_TYPE_F32. The checkpoint
 * must outlive the weights, which need pm_weights_free also after a failure.
 */
pumice_status pm_weights_find(const pm_checkpoint *checkpoint, pm_architecture *architecture, pm_type quant,
                              pm_weights *weights, pumice_error *err);
pumice_status pm_weights_place(pm_weights *weights, pm_backend *backend, const pumice_progress *progress,
                               pumice_error *err);
/* The back end may be NULL if they were not placed. */
void pm_weights_free(pm_weights *weights, pm_backend *backend);

static inline pm_part_weights pm_weights_of(const pm_weights *weights, uint32_t layer, pm_part part) {
    return weights->parts[part < PM_EMBEDDING ? layer : 0][part];
}
