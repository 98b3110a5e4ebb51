/* The description of a decoder-only transformer. Each family of models is a set of values for it. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "llm/rope.h"
#include "tensor/graph.h"

typedef struct pm_architecture {
    uint32_t layers;
    uint32_t width, feed_forward_width;
    uint32_t heads, kv_heads, head_size;
    uint32_t vocabulary;
    uint32_t context;
    bool may_tie; /* the embedding serves as the output matrix unless the file has one of its own */
    float norm_epsilon;
    float attention_scale;
    pm_pairing pairing;
    pm_rope rope;
} pm_architecture;

/* Refuses, by name, any setting that would change the arithmetic and that the description cannot express. Leaves the
 * vocabulary at 0 where only the embedding tells it. */
pumice_status pm_architecture_read(const pm_checkpoint *checkpoint, pm_architecture *architecture, pumice_error *err);
