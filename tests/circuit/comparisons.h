/* Compares both SIMD paths, and `with_gpu` the test device's interpreter and stages too, bit for bit. */
#pragma once

#include "circuits.h"

/* With the reference, in every style and shape. */
void check_random_circuits(bool with_gpu, uint32_t count, uint32_t ops, uint32_t stage_statements);
/* With the processor's own sums, products and comparisons around the subnormals. Always with the GPU. */
void check_arithmetic(size_t count);
/* With the reference, while the calling thread rounds upward and flushes subnormals. */
void check_in_odd_float_state(bool with_gpu);
/* With plain C, for a program of `pumice bench circuit` that has been through a file. */
void check_program(const char *name, bool with_gpu, size_t count);
