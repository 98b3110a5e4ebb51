/* This folder is compiled once for each instruction set, which PM_SIMD_SET names. Its kernels are written in the
 * compiler's generic vectors, and in the few operations of x86.h, x86_wide.h or neon.h that those lack.
 *
 * A vector is PIECES pieces of 16 bytes, and shuffles stay within a piece. */
#pragma once

#include "backend/cpu/kernels.h"

#include <string.h>

#define JOIN_NAME(set, name) pm_##set##_##name
#define NAME_IN(set, name) JOIN_NAME(set, name)
#define SIMD_NAME(name) NAME_IN(PM_SIMD_SET, name)

/* A function that is specialised for the constants of each call. */
#define TEMPLATE static inline __attribute__((always_inline))
/* Unrolls the next loop whole, once its count is known, so that its arrays become registers. */
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

/* For loops whose copies a sanitiser would take long to instrument. */
#ifdef __SANITIZE_ADDRESS__
#define UNROLL_FOR_SPEED
#else
#define UNROLL_FOR_SPEED UNROLL
#endif

/* Keeps a value in memory, where the registers are needed for others. */
#define SPILL(value) __asm__("" : "+m"(value))

/* A file that needs only the operations of x86_wide.h asks for the widest vectors. */
#if defined(WIDEST_VECTORS) && defined(__AVX512F__)
#define PIECES 4
#elif defined(__x86_64__)
#define PIECES 2
#else
#define PIECES 1
#endif

enum { PIECE_BYTES = 16, VECTOR_BYTES = PIECES * PIECE_BYTES, LANES = VECTOR_BYTES / 4, LANE_BITS = PIECES / 2 + 2 };

/* Bytes between the weights that are fetched and those that are read. Newer cores keep more requests in flight. */
#ifdef __AVX512F__
enum { STREAM_AHEAD = 2048 };
#else
enum { STREAM_AHEAD = 768 };
#endif

typedef uint8_t u8v __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t i16v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t u16v __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t i32v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t u32v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t u64v __attribute__((vector_size(VECTOR_BYTES)));
typedef float f32v __attribute__((vector_size(VECTOR_BYTES)));

TEMPLATE u8v load_bytes(const void *memory) {
    u8v bytes;
    memcpy(&bytes, memory, sizeof bytes);
    return bytes;
}

TEMPLATE f32v load_floats(const void *memory) {
    return (f32v)load_bytes(memory);
}

TEMPLATE void store_floats(void *memory, f32v values) {
    memcpy(memory, &values, sizeof values);
}

/* Taking 0 away keeps the sign of a zero, so it costs nothing. */
TEMPLATE f32v splat(float value) {
    return value - (f32v){0};
}

TEMPLATE i32v splat_word(const void *memory) {
    int32_t word;
    memcpy(&word, memory, sizeof word);
    return word + (i32v){0};
}

TEMPLATE f32v to_floats(i32v integers) {
    return __builtin_convertvector(integers, f32v);
}

#if PIECES == 4
#include "backend/cpu/simd/x86_wide.h"
#elif PIECES == 2
#include "backend/cpu/simd/x86.h"
#else
#include "backend/cpu/simd/neon.h"
#endif
