/* Rotary position embeddings: the angle by which each pair of a head turns at each position. */
#pragma once

#include "base/status.h"

typedef enum pm_rope_scaling { PM_ROPE_UNSCALED, PM_ROPE_LINEAR, PM_ROPE_LLAMA3 } pm_rope_scaling;

typedef struct pm_rope {
    float base;
    pm_rope_scaling scaling;
    float factor;
    /* Llama 3 slows the pairs that turn fewer than `low_turns` times over the original context, keeps those that turn
     * more than `high_turns` times, and blends in between. */
    float low_turns, high_turns, original_context;
} pm_rope;

/* Radians for each position, for each of a head's `pairs`. `divisors` is NULL or has one for each pair. */
void pm_rope_frequencies(const pm_rope *rope, const float *divisors, uint32_t pairs, float *frequencies);
/* The rows of pm_graph_rope's `turns` for the positions below `count`. */
void pm_rope_turns(const float *frequencies, uint32_t pairs, uint32_t count, float *turns);
