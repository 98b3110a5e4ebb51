#include "sam2/nesting.h"

uint32_t pm_sam2_nested_row(uint32_t side, uint32_t y, uint32_t x) {
    uint32_t row = 0, unit = 1;
    for (; side % 2 == 0; side /= 2, y /= 2, x /= 2, unit *= 4)
        row += (y % 2 * 2 + x % 2) * unit;
    return row + (y * side + x) * unit;
}

pm_value pm_sam2_reorder(pm_graph *graph, pm_value x, pm_sam2_shuffle shuffle) {
    if (shuffle.rows == 0)
        return x;
    return pm_graph_gather(graph, x,
                           pm_graph_load_indices(graph, shuffle.table, &(pm_view){1, 0, {shuffle.rows}, {1}}));
}

/* NULL after a failure. */
static uint32_t *start_table(pm_sam2_loader *load, uint32_t rows) {
    uint32_t *table = pm_sam2_failed(load) ? NULL : PM_NEW(uint32_t, rows);
    if (!table && !pm_sam2_failed(load))
        (void)pm_fail_memory(&load->error);
    return table;
}

static pm_sam2_shuffle finish_table(pm_sam2_loader *load, uint32_t *table, uint32_t rows) {
    pm_sam2_shuffle shuffle = {pm_sam2_upload_indices(load, table, rows), rows};
    pm_free(table);
    return shuffle;
}

/* Where a place lies among squares of side `block` that are in reading order, `across` to a line. */
static uint32_t blocked_row(uint32_t block, uint32_t across, uint32_t y, uint32_t x) {
    return (y / block * across + x / block) * block * block + pm_sam2_nested_row(block, y % block, x % block);
}

static pm_sam2_shuffle from_blocks(pm_sam2_loader *load, uint32_t side, uint32_t block) {
    uint32_t *table = start_table(load, side * side);
    for (uint32_t y = 0; table && y < side; y++)
        for (uint32_t x = 0; x < side; x++)
            table[pm_sam2_nested_row(side, y, x)] = blocked_row(block, PM_DIVIDE_UP(side, block), y, x);
    return finish_table(load, table, side * side);
}

pm_sam2_shuffle pm_sam2_nest(pm_sam2_loader *load, uint32_t side) {
    return from_blocks(load, side, 1);
}

pm_sam2_shuffle pm_sam2_unnest(pm_sam2_loader *load, uint32_t side, uint32_t block, uint32_t zoom) {
    uint32_t across = PM_DIVIDE_UP(side * zoom, block), reach = across * block;
    uint32_t *table = start_table(load, reach * reach);
    for (uint32_t y = 0; table && y < reach; y++)
        for (uint32_t x = 0; x < reach; x++)
            table[blocked_row(block, across, y, x)] =
                PM_MAX(y, x) / zoom < side ? pm_sam2_nested_row(side, y / zoom, x / zoom) : side * side;
    return finish_table(load, table, reach * reach);
}

pm_sam2_windows pm_sam2_make_windows(pm_sam2_loader *load, uint32_t side, uint32_t window) {
    uint32_t across = PM_DIVIDE_UP(side, window);
    pm_sam2_windows windows = {side, window, across * across};
    bool is_in_place = window == side || (side % window == 0 && (window & (window - 1)) == 0);
    if (!is_in_place) {
        windows.cut = pm_sam2_unnest(load, side, window, 1);
        windows.join = from_blocks(load, side, window);
    }
    return windows;
}
