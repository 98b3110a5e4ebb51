#include "backend/gpu/formats.h"

#include "tensor/blocks.h"

/* What a line of a band holds, by the planes of kernels/formats/quantised.wgsl. */
typedef struct planes {
    uint32_t code_bytes, scale_bytes; /* of a unit */
    uint32_t block_bytes;
    uint32_t column_quads; /* of a unit, for all lines together */
    bool row_is_block;     /* whatever the type's own blocks are */
    const char *part;
} planes;

static planes planes_of(pm_type type) {
    static const planes BY_SCALING[] = {
        [PM_SCALING_BLOCK] = {0, 2, 0, .part = "formats/scale_block"},
        [PM_SCALING_MULTIPLES] = {0, 2, 4, .part = "formats/scale_multiples"},
        [PM_SCALING_SIX_BITS] = {0, 2, 4, .part = "formats/scale_multiples"},
        [PM_SCALING_LADDER] = {0, 2, 4, 0, true, "formats/scale_ladder"},
        [PM_SCALING_ROW] = {0, 0, 4, 0, true, "formats/scale_row"},
        [PM_SCALING_ROW_COLUMN] = {0, 0, 4, 4, true, "formats/scale_row"},
    };
    static const char *const DENSE_PARTS[] = {
        [PM_TYPE_F32] = "formats/f32", [PM_TYPE_F16] = "formats/f16", [PM_TYPE_BF16] = "formats/bf16"};
    if (!pm_is_quantised(type))
        return (planes){(uint32_t)pm_type_bytes(type, PM_UNIT_COLUMNS), .part = DENSE_PARTS[type]};
    const pm_block_format *format = &pm_block_formats[type];
    planes found = BY_SCALING[format->scaling];
    if (format->scaling == PM_SCALING_BLOCK && format->least_sign != 0)
        found = (planes){.block_bytes = 4, .part = found.part};
    found.code_bytes = (format->codes.low.bits + format->codes.high.bits) * PM_UNIT_COLUMNS / 8;
    return found;
}

static uint32_t block_values(pm_type type, uint32_t columns) {
    return planes_of(type).row_is_block ? columns : pm_type_get_info(type)->block_values;
}

uint64_t pm_band_bytes(pm_type type, uint32_t columns) {
    planes band = planes_of(type);
    uint64_t units = PM_DIVIDE_UP((uint64_t)columns, PM_UNIT_COLUMNS);
    uint64_t blocks = columns / block_values(type, columns);
    return PM_BAND_ROWS * (units * (band.code_bytes + band.scale_bytes) + blocks * band.block_bytes) +
           units * band.column_quads * 16;
}

uint32_t pm_unit_words(pm_type type) {
    planes band = planes_of(type);
    return PM_DIVIDE_UP(band.code_bytes + band.scale_bytes + band.block_bytes, 4) + 2 * band.column_quads;
}

static void add_field(pm_recipe *recipe, const char *constant, pm_bit_field field) {
    pm_recipe_numbers(recipe, constant, (uint32_t[]){field.start, field.bits, field.run}, 3);
}

/* The kernels read a signed byte as one that is 128 more. */
static uint32_t zero_of(const pm_packed_numbers *numbers) {
    return numbers->low.bits == 8 ? 128 : numbers->zero;
}

static void add_quantised(pm_recipe *recipe, pm_type type, uint32_t columns) {
    const pm_block_format *format = &pm_block_formats[type];
    planes band = planes_of(type);
    pm_recipe_part(recipe, "formats/quantised");
    pm_recipe_part(recipe, "formats/packing");
    pm_recipe_number(recipe, "UNIT_SCALE_BYTES", band.scale_bytes);
    pm_recipe_number(recipe, "BLOCK_SCALE_BYTES", band.block_bytes);
    pm_recipe_number(recipe, "COLUMN_QUADS", band.column_quads);
    pm_recipe_number(recipe, "BLOCK_UNITS", PM_DIVIDE_UP(block_values(type, columns), PM_UNIT_COLUMNS));
    pm_recipe_number(recipe, "BLOCK_BYTES", (uint32_t)pm_type_bytes(type, block_values(type, columns)));
    add_field(recipe, "LOW_CODES", format->codes.low);
    add_field(recipe, "HIGH_CODES", format->codes.high);
    pm_recipe_number(recipe, "ZERO", zero_of(&format->codes));
    pm_recipe_number(recipe, "IS_CURVED", format->is_curved);
    pm_recipe_number(recipe, "UNIT_START", format->unit_start);
    pm_recipe_number(recipe, "HAS_LEAST", format->least_sign != 0);
    if (!pm_has_multiples(format))
        return;
    pm_recipe_number(recipe, "BLOCK_GROUPS", format->groups);
    pm_recipe_number(recipe, "HAS_SIX_BITS", format->scaling == PM_SCALING_SIX_BITS);
    add_field(recipe, "LOW_MULTIPLES", format->multiples.low);
    add_field(recipe, "HIGH_MULTIPLES", format->multiples.high);
    pm_recipe_number(recipe, "MULTIPLE_ZERO", zero_of(&format->multiples));
}

void pm_recipe_format(pm_recipe *recipe, pm_type type, uint32_t columns, bool gated, bool tabulates) {
    pm_string_printf(&recipe->name, " %s", pm_type_get_info(type)->name);
    pm_recipe_part(recipe, "matrix");
    pm_recipe_part(recipe, planes_of(type).part);
    if (pm_is_quantised(type))
        add_quantised(recipe, type, columns);
    else
        pm_recipe_part(recipe, "formats/dense");
    pm_recipe_part(recipe, "formats/curve");
    pm_recipe_flag(recipe, "HAS_LEVEL_TABLE", tabulates && pm_block_formats[type].is_curved);
    pm_recipe_flag(recipe, "GATED", gated);
    pm_recipe_number(recipe, "BAND_QUADS", (uint32_t)(pm_band_bytes(type, columns) / 16));
    pm_recipe_number(recipe, "SOURCE_ROW_BYTES", (uint32_t)pm_type_bytes(type, columns));
}

pm_recipe pm_recipe_repack(pm_type type, uint32_t columns, bool measures) {
    pm_recipe recipe = pm_recipe_start("repack", columns, 0);
    pm_recipe_format(&recipe, type, columns, false, false);
    pm_recipe_flag(&recipe, "MEASURES", measures);
    return recipe;
}

void pm_repack_grid(uint32_t rows, uint32_t columns, uint32_t groups[3]) {
    enum { GROUP_UNITS = 16 };
    groups[0] = PM_DIVIDE_UP(columns, GROUP_UNITS * PM_UNIT_COLUMNS);
    groups[1] = PM_DIVIDE_UP(rows, PM_BAND_ROWS);
}
