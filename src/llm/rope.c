/* Rotary angles. They are rounded to f32 wherever transformers rounds them, as models were trained on those values. */
#include "llm/rope.h"

#include <math.h>

#define FULL_TURN 6.283185307179586

static float scale_as_llama3(const pm_rope *rope, float frequency) {
    float wavelength = (float)FULL_TURN / frequency;
    float turns = (float)rope->original_context / wavelength;
    if (turns <= rope->low_turns)
        return frequency / rope->factor;
    if (turns >= rope->high_turns)
        return frequency;
    float blend = (turns - rope->low_turns) / (rope->high_turns - rope->low_turns);
    return (1 - blend) * frequency / rope->factor + blend * frequency;
}

/* The pair, with its fraction, that turns so many times over the original context. */
static double pair_that_turns(const pm_rope *rope, uint32_t pairs, double turns) {
    return pairs * log(rope->original_context / (turns * FULL_TURN)) / log((double)rope->base);
}

static float scale_as_yarn(const pm_rope *rope, uint32_t pairs, uint32_t pair, float frequency) {
    double first = pair_that_turns(rope, pairs, rope->high_turns);
    double last = pair_that_turns(rope, pairs, rope->low_turns);
    first = fmax(rope->blends_whole_pairs ? floor(first) : first, 0);
    last = fmin(rope->blends_whole_pairs ? ceil(last) : last, 2.0 * pairs - 1);
    float slowed = (float)fmin(fmax((pair - first) / (last == first ? 0.001 : last - first), 0), 1);
    return slowed * frequency / rope->factor + (1 - slowed) * frequency;
}

static float frequency_of(const pm_rope *rope, uint32_t pairs, uint32_t pair, uint32_t context) {
    float divisor = rope->has_divisors ? rope->divisors[context > rope->original_context][pair] : 1;
    float frequency = 1 / (divisor * powf(rope->base, (float)pair / (float)pairs));
    if (rope->scaling == PM_ROPE_LLAMA3)
        return scale_as_llama3(rope, frequency);
    if (rope->scaling == PM_ROPE_YARN)
        return scale_as_yarn(rope, pairs, pair, frequency);
    return rope->scaling == PM_ROPE_LINEAR ? frequency / rope->factor : frequency;
}

float pm_yarn_magnitude(float factor, float weight) {
    return factor > 1 ? 1 + 0.1F * weight * logf(factor) : 1;
}

void pm_rope_turns(const pm_rope *rope, uint32_t pairs, uint32_t context, float *turns) {
    float frequencies[PM_MAX_ROTARY_PAIRS];
    for (uint32_t i = 0; i < pairs; i++)
        frequencies[i] = frequency_of(rope, pairs, i, context);
    for (uint32_t position = 0; position < context; position++) {
        for (uint32_t i = 0; i < pairs; i++) {
            float angle = (float)position * frequencies[i];
            *turns++ = cosf(angle) * rope->magnitude;
            *turns++ = sinf(angle) * rope->magnitude;
        }
    }
}
