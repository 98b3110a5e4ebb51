/* The sizes and the kernel parts of each weight format. kernels/matrix.wgsl describes the layout. */
#pragma once

#include "backend/gpu/recipe.h"
#include "tensor/type.h"

enum { PM_BAND_ROWS = 16, PM_UNIT_COLUMNS = 32 };

uint64_t pm_band_bytes(pm_type type, uint32_t columns);
/* Registers that one loaded unit takes. */
uint32_t pm_unit_words(pm_type type);
/* Adds matrix.wgsl, the format's parts and their constants. A gated kernel binds a twin matrix too. One that
 * tabulates starts with fill_level_table, and has room for 1 KB more of workgroup memory. */
void pm_recipe_format(pm_recipe *recipe, pm_type type, uint32_t columns, bool gated, bool tabulates);
/* repack.wgsl, and the first two axes of its grid. */
pm_recipe pm_recipe_repack(pm_type type, uint32_t columns, bool measures);
void pm_repack_grid(uint32_t rows, uint32_t columns, uint32_t groups[3]);
