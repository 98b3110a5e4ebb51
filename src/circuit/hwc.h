/* What the reader and the writer of .hwc files share. docs/circuits.md has the layout. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PM_HWC_MAGIC "HWCIRC\0\0"
#define PM_HWC_NO_TAG UINT32_MAX
enum { PM_HWC_MAGIC_BYTES = 8, PM_HWC_CHECKSUM_BYTES = 4, PM_HWC_VERSION = 3, PM_HWC_MOST_BYTES = 1 << 30 };

/* The words that a layer starts with. */
typedef struct pm_hwc_layer {
    uint32_t out, rows, entries, gates, booleans, computes, gather_reads, index_reads;
} pm_hwc_layer;
enum { PM_HWC_LAYER_COUNTS = sizeof(pm_hwc_layer) / sizeof(uint32_t) };

/* FNV-1a */
static inline uint32_t pm_hwc_checksum(const uint8_t *bytes, size_t size) {
    uint32_t hash = 0x811c9dc5;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * 0x01000193;
    return hash;
}
