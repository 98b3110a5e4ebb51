/* Index maps: an array of up to six dimensions laid over a run of elements. */
#pragma once

#include "base/status.h"

enum { PM_MAX_RANK = 6 };

/* Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ... As a value, a view has the last dimension's
 * columns, and a row for each choice of the others. No dimension is 0. */
typedef struct pm_view {
    uint32_t rank; /* at least 1 */
    uint32_t offset;
    uint32_t shape[PM_MAX_RANK], strides[PM_MAX_RANK];
} pm_view;

/* Both saturate at UINT64_MAX. The end is one past the last element. */
uint64_t pm_view_count(const pm_view *view);
uint64_t pm_view_end(const pm_view *view);
/* The same elements in the same order, in as few dimensions as can be. */
pm_view pm_view_simplified(const pm_view *view);
bool pm_view_is_contiguous(const pm_view *view);
/* False if two elements may share a place: each stride must step over all that the smaller ones reach. */
bool pm_view_is_writable(const pm_view *view);
/* Where the element is that comes `index`th in row-major order. */
uint32_t pm_view_locate(const pm_view *view, uint32_t index);
