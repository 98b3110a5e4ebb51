/* Conversions between f32 and the 16-bit float formats. */
#pragma once

#include <stdint.h>

float pm_f16_to_f32(uint16_t half);
/* Rounds to nearest even; values beyond the range become infinite. */
uint16_t pm_f32_to_f16(float value);
float pm_bf16_to_f32(uint16_t half);
uint16_t pm_f32_to_bf16(float value);
