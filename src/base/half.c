/* Conversions between f32 and the 16-bit float formats, exact whatever the processor's rounding and flushing modes. */
#include "base/half.h"

#include <stdbool.h>
#include <string.h>

enum {
    F32_INFINITY = 0x7f800000,
    F32_MAGNITUDE = 0x7fffffff,
    F16_INFINITY = 0x7c00,
    F16_QUIET = 0x200,
    BF16_QUIET = 0x40,
    DROPPED_BITS = 23 - 10,
    BIAS_DIFFERENCE = 127 - 15,
};

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t shift_to_nearest_even(uint32_t bits, uint32_t shift) {
    uint32_t odd = bits >> shift & 1;
    return (bits + (1U << (shift - 1)) - 1 + odd) >> shift;
}

float pm_f16_to_f32(uint16_t half) {
    uint32_t sign = (half & 0x8000U) << 16;
    uint32_t magnitude = half & 0x7fffU;
    if (magnitude >= F16_INFINITY)
        return float_of(sign | F32_INFINITY | magnitude << DROPPED_BITS);
    if (magnitude < 1U << 10)
        return float_of(sign | bits_of((float)magnitude * 0x1p-24F));
    return float_of(sign | ((magnitude << DROPPED_BITS) + (BIAS_DIFFERENCE << 23)));
}

static uint32_t f16_magnitude(uint32_t magnitude) {
    uint32_t exponent = magnitude >> 23;
    uint32_t fraction = magnitude & 0x7fffff;
    if (magnitude > F32_INFINITY)
        return F16_INFINITY | F16_QUIET | fraction >> DROPPED_BITS;
    if (exponent > 127 + 15)
        return F16_INFINITY;
    if (exponent > BIAS_DIFFERENCE)
        return shift_to_nearest_even(magnitude - (BIAS_DIFFERENCE << 23), DROPPED_BITS);
    if (exponent < 127 - 25)
        return 0;
    return shift_to_nearest_even(1U << 23 | fraction, DROPPED_BITS + BIAS_DIFFERENCE + 1 - exponent);
}

uint16_t pm_f32_to_f16(float value) {
    uint32_t bits = bits_of(value);
    return (uint16_t)((bits >> 16 & 0x8000) | f16_magnitude(bits & F32_MAGNITUDE));
}

float pm_bf16_to_f32(uint16_t half) {
    return float_of((uint32_t)half << 16);
}

uint16_t pm_f32_to_bf16(float value) {
    uint32_t bits = bits_of(value);
    bool is_nan = (bits & F32_MAGNITUDE) > F32_INFINITY;
    return (uint16_t)(is_nan ? bits >> 16 | BF16_QUIET : shift_to_nearest_even(bits, 16));
}
