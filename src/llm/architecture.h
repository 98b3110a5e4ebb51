/* The description of a decoder-only transformer. Each family of models is a set of values for it. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "llm/rope.h"
#include "tensor/graph.h"

enum { PM_MAX_LAYERS = 1024, PM_MAX_ROPES = 2 };

/* The parts that have weights. Which of them a decoder has decides its arithmetic: see layer.c. */
typedef enum pm_part {
    PM_ATTENTION_NORM,
    PM_QUERY,
    PM_KEY,
    PM_VALUE,
    PM_QUERY_NORM,
    PM_KEY_NORM,
    PM_ATTENTION_OUTPUT,
    PM_ATTENTION_OUTPUT_NORM,
    PM_FEED_FORWARD_NORM, /* without it, the feed-forward runs beside the attention, on the same input */
    PM_GATE,
    PM_UP,
    PM_DOWN,
    PM_ROUTER,
    PM_EXPERT_GATE,
    PM_EXPERT_UP,
    PM_EXPERT_DOWN,
    PM_DOWN_NORM,
    PM_EMBEDDING, /* from here on, they belong to no layer */
    PM_OUTPUT_NORM,
    PM_OUTPUT,
    PM_PART_COUNT
} pm_part;

/* A set of parts. */
typedef uint32_t pm_parts;
#define PM_PART(name) (1U << PM_##name)
#define PM_QUERY_KEY_VALUE (PM_PART(QUERY) | PM_PART(KEY) | PM_PART(VALUE))
#define PM_GATE_UP_DOWN (PM_PART(GATE) | PM_PART(UP) | PM_PART(DOWN))
#define PM_EXPERTS (PM_PART(EXPERT_GATE) | PM_PART(EXPERT_UP) | PM_PART(EXPERT_DOWN))

typedef struct pm_architecture {
    const char *family; /* for messages */
    uint32_t layers;
    uint32_t width, feed_forward_width; /* the latter of one expert, where there are experts */
    uint32_t heads, kv_heads, head_size;
    uint32_t vocabulary;
    uint32_t context;

    pm_parts parts;
    pm_parts biased, maybe_biased; /* the file must have a bias for the first, and may have one for the second */
    bool may_tie;                  /* the embedding serves as the output matrix unless the file has one of its own */

    bool centres;      /* layer norms take the place of RMS norms */
    float gain_offset; /* is added to the norms' gains as they are stored */
    float norm_epsilon;
    float embedding_scale, attention_scale;
    float attention_cap, logit_cap; /* x becomes cap * tanh(x / cap); 0 for none */
    pm_unary activation;

    uint32_t experts, chosen_experts; /* 0 in a dense model */
    bool normalises_choice;           /* the chosen experts' shares add up to 1 */

    uint32_t window; /* the latest positions that a windowed layer attends to, its own included; 0 for none */
    bool windowed[PM_MAX_LAYERS];

    pm_pairing pairing;
    uint32_t rotary_size; /* the leading values of a head that turn */
    uint32_t rope_count;  /* a second one serves the windowed layers */
    pm_rope ropes[PM_MAX_ROPES];
} pm_architecture;

/* Refuses, by name, any setting that would change the arithmetic and that the description cannot express. Leaves to
 * pm_weights_find what only tensors tell: a GGUF file's vocabulary and RoPE divisors. */
pumice_status pm_architecture_read(const pm_checkpoint *checkpoint, pm_architecture *architecture, pumice_error *err);

static inline bool pm_parts_have(pm_parts parts, pm_part part) {
    return (parts >> part & 1) != 0;
}

/* 0 where the layer attends to all positions. */
static inline uint32_t pm_layer_window(const pm_architecture *architecture, uint32_t layer) {
    return layer < PM_MAX_LAYERS && architecture->windowed[layer] ? architecture->window : 0;
}
