/* Rotary angles. They are rounded to f32 wherever transformers rounds them, as models were trained on those values. */
#include "llm/rope.h"

#include <math.h>

static float scale_as_llama3(const pm_rope *rope, float frequency) {
    float wavelength = 6.283185307179586F / frequency;
    float turns = rope->original_context / wavelength;
    if (turns <= rope->low_turns)
        return frequency / rope->factor;
    if (turns >= rope->high_turns)
        return frequency;
    float blend = (turns - rope->low_turns) / (rope->high_turns - rope->low_turns);
    return (1 - blend) * frequency / rope->factor + blend * frequency;
}

void pm_rope_frequencies(const pm_rope *rope, const float *divisors, uint32_t pairs, float *frequencies) {
    for (uint32_t i = 0; i < pairs; i++) {
        float frequency = 1 / powf(rope->base, (float)i / (float)pairs);
        if (rope->scaling == PM_ROPE_LINEAR)
            frequency /= rope->factor;
        else if (rope->scaling == PM_ROPE_LLAMA3)
            frequency = scale_as_llama3(rope, frequency);
        frequencies[i] = divisors ? frequency / divisors[i] : frequency;
    }
}

void pm_rope_turns(const float *frequencies, uint32_t pairs, uint32_t count, float *turns) {
    for (uint32_t position = 0; position < count; position++) {
        for (uint32_t i = 0; i < pairs; i++) {
            float angle = (float)position * frequencies[i];
            *turns++ = cosf(angle);
            *turns++ = sinf(angle);
        }
    }
}
