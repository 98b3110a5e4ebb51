/* The bits of an f32, and the processor's state that exact arithmetic needs. */
#pragma once

#include <fenv.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Every integer up to this is an f32. */
enum { PM_EXACT_INTEGERS = 1 << 24 };
/* Adding this and taking it away again rounds 0 to 1 into a bit. It is odd, so a half goes up. */
#define PM_BOOLEAN_ROUNDER 8388609.0F

static inline uint32_t pm_bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float pm_float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline bool pm_is_negative_zero(float value) {
    return pm_bits_of(value) == 0x80000000;
}

/* A host program may flush subnormals, as -ffast-math does, or round another way. Give the result to fesetenv. */
static inline fenv_t pm_enter_default_floats(void) {
    fenv_t host;
    fegetenv(&host);
    fesetenv(FE_DFL_ENV);
    return host;
}
