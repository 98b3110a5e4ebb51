/* The order in which the image encoder keeps a grid's places. Each square of four is together, and so is each square of
 * four such squares, for as long as the side halves. Most windows are then runs of rows, and so is what a pool joins.
 */
#pragma once

#include "sam2/loader.h"

uint32_t pm_sam2_nested_row(uint32_t side, uint32_t y, uint32_t x);

/* For each row of a result, the row that it is taken from. Zero leaves all rows where they are. */
typedef struct pm_sam2_shuffle {
    pm_storage table;
    uint32_t rows;
} pm_sam2_shuffle;

pm_value pm_sam2_reorder(pm_graph *graph, pm_value x, pm_sam2_shuffle shuffle);

/* From reading order. */
pm_sam2_shuffle pm_sam2_nest(pm_sam2_loader *load, uint32_t side);
/* To squares of side `block` in reading order, each of which stays nested. The result's sides are `zoom` times as long.
 */
pm_sam2_shuffle pm_sam2_unnest(pm_sam2_loader *load, uint32_t side, uint32_t block, uint32_t zoom);

/* A grid cut into square windows, which reach past it at the bottom and the right. Each window is nested. */
typedef struct pm_sam2_windows {
    uint32_t side, window, count;
    pm_sam2_shuffle cut, join; /* the first gives zeros past the grid */
} pm_sam2_windows;

pm_sam2_windows pm_sam2_make_windows(pm_sam2_loader *load, uint32_t side, uint32_t window);
