#include "backend/gpu/lower_plain.h"

#include "backend/gpu/formats.h"
#include "tensor/blocks.h"

#include <string.h>

/* q4tp promises errors that bytes would pass, and types with a scale for each row need not have whole units. A row
 * alone would not pay for turning curved levels into bytes. */
bool pm_suits_bytes(pm_type type, uint32_t rows) {
    return pm_type_get_info(type)->block_values >= PM_UNIT_COLUMNS && type != PM_TYPE_Q4TP &&
           (rows > 1 || !pm_block_formats[type].is_curved);
}

bool pm_multiplies_bytes(const pm_schedule *s, pm_type type, uint32_t rows) {
    return s->options.precision == PUMICE_PRECISION_DEFAULT && !s->options.only_f16 && pm_prefers_bytes(s->gpu, rows) &&
           pm_suits_bytes(type, rows);
}

pumice_status pm_lower_bytes(pm_schedule *s, pm_value matmul, pm_value source, pm_value norm, pumice_error *err) {
    const pm_node *node = pm_node_of(s, matmul);
    pm_value_places *places = &s->values[node->inputs[0]];
    pm_narrowing needed = pm_narrowing_for(s, matmul);
    needed.lane_octets = 0;
    if (memcmp(&places->narrowing, &needed, sizeof needed) == 0)
        return PUMICE_OK;
    places->narrowing = needed;
    uint32_t columns = pm_node_of(s, source)->columns;
    uint64_t units = (uint64_t)node->rows.most * (columns / PM_UNIT_COLUMNS);
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH, units * PM_BYTE_UNIT_QUADS * 16, &places->narrowed, err));

    pm_row_tiling tiling = pm_choose_rows(s->gpu, columns);
    pm_launch launch = pm_launch_for(s, matmul);
    pm_launch_in_batches(&launch, node->batches);
    launch.slots[PM_SLOT_INPUT] = s->values[source].own;
    launch.slots[PM_SLOT_OUTPUT] = places->narrowed;
    launch.groups[0] = PM_DIVIDE_UP(launch.immediates.most_rows, tiling.threads / tiling.team);
    pm_recipe recipe = pm_recipe_start("plain/narrow_bytes", columns, pm_subgroups_for(s, tiling.threads));
    pm_recipe_part(&recipe, "plain/common");
    pm_recipe_number(&recipe, "THREADS", tiling.threads);
    pm_recipe_number(&recipe, "TEAM", tiling.team);
    pm_add_norm(s, norm, &recipe, &launch);
    pm_add_batches(s, matmul, &recipe, &launch);
    return pm_schedule_launch(s, &recipe, &launch, err);
}

void pm_add_plain_format(const pm_gpu_backend *gpu, pm_type type, pm_recipe *recipe) {
    pm_recipe_part(recipe, "plain/common");
    pm_recipe_number(recipe, "TILE", PM_BAND_ROWS);
    pm_recipe_part(recipe, pm_is_quantised(type) ? "plain/units" : "plain/octets");
    if (!pm_is_quantised(type))
        return;
    pm_recipe_flag(recipe, "HAS_F16", gpu->info->features & PUMICE_FEATURE_F16);
    pm_recipe_number(recipe, "SCALES_IN_UNIT", pm_has_half_groups(&pm_block_formats[type]) ? 2 : 1);
}

void pm_add_plain_matvec(const pm_schedule *s, pm_type type, pm_recipe *recipe) {
    bool in_bytes = pm_multiplies_bytes(s, type, 1);
    pm_recipe_part(recipe, in_bytes ? "plain/row_bytes" : "plain/row_floats");
    if (in_bytes) {
        pm_string_printf(&recipe->name, " bytes");
        pm_recipe_part(recipe, "formats/bytes");
    }
}

void pm_add_plain_gemm(pm_plain_gemm_tiling tiling, bool in_bytes, pm_recipe *recipe) {
    pm_string_printf(&recipe->name, "%s %ux%u/%u", in_bytes ? " bytes" : "", tiling.down * tiling.rows,
                     tiling.across * PM_TEAM_PLACES, tiling.split);
    pm_recipe_part(recipe, "plain/results");
    pm_recipe_part(recipe, in_bytes ? "plain/bytes" : "plain/floats");
    if (in_bytes)
        pm_recipe_part(recipe, "formats/bytes");
    pm_recipe_number(recipe, "ROWS", tiling.rows);
    pm_recipe_number(recipe, "DOWN", tiling.down);
    pm_recipe_number(recipe, "ACROSS", tiling.across);
    pm_recipe_number(recipe, "SPLIT", tiling.split);
    pm_recipe_number(recipe, "DEPTH", tiling.depth);
    pm_recipe_number(recipe, "ROUND_ROWS", tiling.round_rows);
}

void pm_add_plain_attention(pm_plain_attention_tiling tiling, pm_recipe *recipe) {
    pm_string_printf(&recipe->name, " %ux%u", tiling.threads / tiling.team * tiling.rows, tiling.keys);
    pm_recipe_part(recipe, "plain/common");
    pm_recipe_number(recipe, "THREADS", tiling.threads);
    pm_recipe_number(recipe, "TEAM", tiling.team);
    pm_recipe_number(recipe, "ROWS", tiling.rows);
    pm_recipe_number(recipe, "KEYS", tiling.keys);
    pm_recipe_number(recipe, "DEPTH", tiling.depth);
    pm_recipe_number(recipe, "PIECE_KEYS", tiling.piece_keys);
    pm_recipe_flag(recipe, "PARTS", tiling.parts > 1);
    pm_recipe_flag(recipe, "UNROLLS_PIECES", tiling.unrolls);
}
