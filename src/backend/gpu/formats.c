#include "backend/gpu/formats.h"

typedef struct format {
    const char *parts[3];
    uint32_t unit_bytes;  /* codes and scales of one unit */
    uint32_t block_bytes; /* scales that a block's units share */
    bool row_is_block;    /* whatever the type's own blocks are */
} format;

static const format formats[PM_TYPE_COUNT] = {
    [PM_TYPE_F32] = {{"formats/dense", "formats/f32"}, 128},
    [PM_TYPE_F16] = {{"formats/dense", "formats/f16"}, 64},
    [PM_TYPE_BF16] = {{"formats/dense", "formats/bf16"}, 64},
    [PM_TYPE_Q8_0] = {{"formats/quantised", "formats/one_scale", "formats/q8_0"}, 34},
    [PM_TYPE_Q4_0] = {{"formats/quantised", "formats/one_scale", "formats/q4_0"}, 18},
    [PM_TYPE_Q4_K] = {{"formats/quantised", "formats/q4_k"}, 18, 4},
    [PM_TYPE_Q6_K] = {{"formats/quantised", "formats/q6_k"}, 26, 4},
    [PM_TYPE_Q4TP] = {{"formats/quantised", "formats/q4tp"}, 18, 4, true},
};

static uint32_t block_values(pm_type type, uint32_t columns) {
    return formats[type].row_is_block ? columns : pm_type_get_info(type)->block_values;
}

uint64_t pm_band_bytes(pm_type type, uint32_t columns) {
    uint64_t units = PM_DIVIDE_UP((uint64_t)columns, PM_UNIT_COLUMNS);
    uint64_t blocks = columns / block_values(type, columns);
    return PM_BAND_ROWS * (units * formats[type].unit_bytes + blocks * formats[type].block_bytes);
}

uint32_t pm_unit_words(pm_type type) {
    return PM_DIVIDE_UP(formats[type].unit_bytes + formats[type].block_bytes, 4);
}

void pm_recipe_format(pm_recipe *recipe, pm_type type, uint32_t columns, bool gated) {
    pm_string_printf(&recipe->name, " %s", pm_type_get_info(type)->name);
    pm_recipe_part(recipe, "matrix");
    for (size_t i = 0; i < PM_COUNT(formats[type].parts) && formats[type].parts[i]; i++)
        pm_recipe_part(recipe, formats[type].parts[i]);
    pm_recipe_flag(recipe, "GATED", gated);
    pm_recipe_number(recipe, "BAND_QUADS", (uint32_t)(pm_band_bytes(type, columns) / 16));
    pm_recipe_number(recipe, "BLOCK_UNITS", block_values(type, columns) / PM_UNIT_COLUMNS);
    pm_recipe_flag(recipe, "HAS_BLOCK_SCALES", formats[type].block_bytes > 0);
    pm_recipe_number(recipe, "BLOCK_BYTES", (uint32_t)pm_type_bytes(type, block_values(type, columns)));
    pm_recipe_number(recipe, "SOURCE_ROW_BYTES", (uint32_t)pm_type_bytes(type, columns));
}

pm_recipe pm_recipe_repack(pm_type type, uint32_t columns, bool measures) {
    pm_recipe recipe = pm_recipe_start("repack", columns, 0);
    pm_recipe_format(&recipe, type, columns, false);
    pm_recipe_flag(&recipe, "MEASURES", measures);
    return recipe;
}

void pm_repack_grid(uint32_t rows, uint32_t columns, uint32_t groups[3]) {
    enum { GROUP_UNITS = 16 };
    groups[0] = PM_DIVIDE_UP(columns, GROUP_UNITS * PM_UNIT_COLUMNS);
    groups[1] = PM_DIVIDE_UP(rows, PM_BAND_ROWS);
}
