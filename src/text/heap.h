/* A binary heap of 64-bit keys in the caller's array, with the least key first. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Adds `key` to a heap of `count` keys. */
static inline void pm_heap_push(uint64_t *heap, size_t count, uint64_t key) {
    size_t place = count;
    for (; place && heap[(place - 1) / 2] > key; place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = key;
}

/* Puts `key` in place of the least of `count` keys. */
static inline void pm_heap_replace_least(uint64_t *heap, size_t count, uint64_t key) {
    size_t place = 0;
    for (size_t child = 1; child < count; place = child, child = 2 * child + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= key)
            break;
        heap[place] = heap[child];
    }
    heap[place] = key;
}

typedef union pm_float_bits {
    float value;
    uint32_t bits;
} pm_float_bits;

/* A key that grows with the value. Both zeros give the same one. */
static inline uint32_t pm_float_key(float value) {
    pm_float_bits number = {value == 0 ? 0 : value};
    return number.bits >> 31 ? ~number.bits : number.bits | UINT32_C(1) << 31;
}

static inline float pm_float_of_key(uint32_t key) {
    return (pm_float_bits){.bits = key >> 31 ? key ^ UINT32_C(1) << 31 : ~key}.value;
}
