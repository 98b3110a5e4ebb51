/* The fuzz target, for libFuzzer and for mutate.c. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Aborts on a fault. Returns whether the input was accepted. */
bool fuzz_checkpoint(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
