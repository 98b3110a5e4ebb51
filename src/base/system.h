/* The clock, the environment, shared libraries and the processor. */
#pragma once

#include "base/status.h"

/* Seconds from an arbitrary start; never runs backwards. */
double pm_seconds(void);
/* NULL if unset or empty. */
const char *pm_environment(const char *name);

typedef void (*pm_function)(void);
/* NULL if absent. */
void *pm_library_open(const char *name);
pm_function pm_library_symbol(void *library, const char *name);
void pm_library_close(void *library);

/* Physical cores that this process may use. */
uint32_t pm_cpu_cores(void);
/* AVX2 together with FMA and F16C. */
bool pm_cpu_has_avx2(void);
/* Dot products of bytes: AVX-512 with VNNI on x86-64, and NEON's on ARM. */
bool pm_cpu_has_dots(void);
void pm_cpu_name(char *name, size_t capacity);
uint64_t pm_host_memory_bytes(void);
