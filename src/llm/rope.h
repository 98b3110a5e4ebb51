/* Rotary position embeddings: the angle by which each pair of a head turns at each position. */
#pragma once

#include "base/status.h"

enum { PM_MAX_ROTARY_PAIRS = 256 };

typedef enum pm_rope_scaling { PM_ROPE_UNSCALED, PM_ROPE_LINEAR, PM_ROPE_LLAMA3, PM_ROPE_YARN } pm_rope_scaling;

typedef struct pm_rope {
    float base;
    float magnitude; /* multiplies the sines and cosines */
    uint32_t original_context;

    /* Linear scaling slows all pairs by `factor`. Llama 3 and YaRN slow those that turn fewer than `low_turns` times
     * over the original context, keep those that turn more than `high_turns` times, and blend in between. */
    pm_rope_scaling scaling;
    float factor, low_turns, high_turns;
    bool blends_whole_pairs; /* YaRN widens its blend to start and end at a pair */

    /* LongRoPE slows each pair by a number of its own, from the second list if the context is past the original. */
    bool has_divisors;
    float divisors[2][PM_MAX_ROTARY_PAIRS];
} pm_rope;

/* The magnitude that makes up for YaRN's slowing. Its paper's `weight` is 1. */
float pm_yarn_magnitude(float factor, float weight);

/* The rows of pm_graph_rope's `turns`, 2 * pairs wide, for the positions below `context`: the most tokens that one
 * sequence may reach. */
void pm_rope_turns(const pm_rope *rope, uint32_t pairs, uint32_t context, float *turns);
