/* Seeded numbers and matrices. */
#pragma once

#include "tensor/type.h"

uint32_t pm_random_bits(uint64_t *state);
/* Uniform in [-1, 1). */
float pm_random_float(uint64_t *state);
/* Fills a matrix of any type. It then holds every code and varied scales, and decodes to values of order 1. */
void pm_random_fill(uint64_t *state, const pm_host_matrix *matrix);
/* Replaces every byte of a quantised matrix's blocks but their f16 units. */
void pm_fill_codes(const pm_host_matrix *matrix, uint8_t byte);
/* Makes every weight this power of two. */
void pm_fill_evenly(const pm_host_matrix *matrix, float value);
