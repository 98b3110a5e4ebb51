/* Those operations of x86.h that tiles need, in the 512 bits of AVX-512 with VNNI. */
#pragma once

#include <immintrin.h>

#define PIN(vector) __asm__ volatile("" : "+v"(vector))

enum { HAS_DOTS = true };

TEMPLATE i32v add_products(i32v sums, u8v codes, u8v x, bool words) {
    (void)words;
    return (i32v)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)codes, (__m512i)x);
}

TEMPLATE f32v widen_sums(i32v sums, bool words) {
    (void)words;
    return to_floats(sums);
}

TEMPLATE f32v multiply_add(f32v a, f32v b, f32v c) {
    return _mm512_fmadd_ps(a, b, c);
}
