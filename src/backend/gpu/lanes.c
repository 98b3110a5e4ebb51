#include "backend/gpu/lanes.h"

#include <string.h>

enum { LEFT, RIGHT, RESULT, TILE_KINDS };

static bool follows(const pm_lanes *map, uint32_t subgroup_size, pm_lane_elements *held) {
    uint32_t elements = map->tile / map->line_span * map->run;
    for (uint32_t lane = 0; lane < subgroup_size; lane++) {
        uint32_t share = lane / map->share_lanes % pm_lanes_shares(map);
        for (uint32_t e = 0; e < PM_MOST_LANE_ELEMENTS; e++) {
            uint32_t line = lane / map->line_lanes % map->line_span + e / map->run * map->line_span;
            uint32_t column = share * map->share_columns + map->run_columns[e % map->run];
            if (held[lane][e] != (e < elements ? line * map->tile + column : UINT32_MAX))
                return false;
        }
    }
    return true;
}

static bool has_aligned_pairs(const pm_lanes *map) {
    for (uint32_t e = 0; e < map->run; e += 2)
        if (map->run_columns[e] % 2 != 0 || map->run_columns[e + 1] != map->run_columns[e] + 1)
            return false;
    return map->share_columns % 2 == 0;
}

pm_lanes pm_lanes_fit(uint32_t tile, uint32_t subgroup_size, pm_lane_elements *held) {
    /* Guess the map from a few lanes of the left operand, then hold every element against it. */
    pm_lanes map = {.tile = tile, .line_lanes = 1, .share_lanes = 1};
    uint32_t elements = 0;
    for (; elements < PM_MOST_LANE_ELEMENTS && held[0][elements] != UINT32_MAX; elements++)
        if (held[0][elements] < tile)
            map.run_columns[map.run++] = held[0][elements];
    if (map.run == 0 || tile % map.run != 0 || elements % map.run != 0 || tile % (elements / map.run) != 0)
        return (pm_lanes){0};
    map.line_span = tile / (elements / map.run);
    for (uint32_t lane = subgroup_size / 2; lane > 0; lane /= 2) {
        if (held[lane][0] >= tile)
            map.line_lanes = lane;
        if (held[lane][0] % tile != 0) {
            map.share_lanes = lane;
            map.share_columns = held[lane][0] % tile;
        }
    }
    if (!follows(&map, subgroup_size, held) || !follows(&map, subgroup_size, held + (size_t)RIGHT * subgroup_size))
        return (pm_lanes){0};
    map.operands_fit = true;
    map.results_fit = follows(&map, subgroup_size, held + (size_t)RESULT * subgroup_size) && map.line_span <= 8 &&
                      subgroup_size * elements == tile * tile && (map.run == 1 || has_aligned_pairs(&map));
    return map;
}

/* The largest square shape with f16 operands and f32 sums that the kernels suit, or 0. */
static uint32_t choose_tile(const pumice_device_info *info) {
    uint32_t tile = 0;
    for (uint32_t i = 0; i < info->matrix_shape_count && (info->features & PUMICE_FEATURE_MATRIX); i++) {
        pumice_matrix_shape shape = info->matrix_shapes[i];
        if (shape.operand == PUMICE_SCALAR_F16 && shape.result == PUMICE_SCALAR_F32 && shape.m == shape.n &&
            shape.m == shape.k && (shape.m == 8 || shape.m == 16))
            tile = PM_MAX(tile, shape.m);
    }
    return tile;
}

static pumice_status run_probe(pumice_device *device, pumice_kernel *kernel, pumice_buffer *held, pumice_error *err) {
    memset(pumice_buffer_mapped(held), 0xff, pumice_buffer_size(held));
    pumice_stream *stream;
    PM_TRY(pumice_stream_create(device, &stream, err));
    pumice_status status =
        pumice_stream_dispatch(stream,
                               PUMICE_DESC(pumice_dispatch_desc, .kernel = kernel, .groups = {1},
                                           .bindings = &(pumice_binding){.range = {held}}, .binding_count = 1),
                               err);
    if (status == PUMICE_OK)
        status = pumice_stream_wait(stream, err);
    pumice_stream_destroy(stream);
    return status;
}

pumice_status pm_lanes_discover(pumice_device *device, pm_lanes *lanes, pumice_error *err) {
    *lanes = (pm_lanes){0};
    const pumice_device_info *info = pumice_device_get_info(device);
    uint32_t tile = choose_tile(info);
    uint32_t probe_elements = 2 * tile * tile + PM_MOST_LANE_ELEMENTS * info->subgroup_size; /* of f16 and of f32 */
    if (tile == 0 || probe_elements * 6 > info->limits.workgroup_bytes)
        return PUMICE_OK;

    pm_recipe recipe = {0};
    pm_string_printf(&recipe.name, "lanes");
    pm_recipe_part(&recipe, "lanes");
    pm_recipe_number(&recipe, "TILE", tile);
    pm_recipe_number(&recipe, "SUBGROUP_SIZE", info->subgroup_size);
    pm_recipe_number(&recipe, "MOST_ELEMENTS", PM_MOST_LANE_ELEMENTS);
    pm_cookbook book = {0};
    pumice_buffer *held = NULL;
    size_t index;
    uint64_t size = sizeof(pm_lane_elements) * TILE_KINDS * info->subgroup_size;
    pumice_status status = pm_cookbook_add(&book, &recipe, &index, err);
    if (status == PUMICE_OK)
        status = pm_cookbook_build(&book, device, err);
    if (status == PUMICE_OK)
        status = pumice_buffer_create(
            device, PUMICE_DESC(pumice_buffer_desc, .size = size, .memory = PUMICE_MEMORY_READBACK), &held, err);
    if (status == PUMICE_OK)
        status = run_probe(device, book.kernels[index], held, err);
    if (status == PUMICE_OK)
        *lanes = pm_lanes_fit(tile, info->subgroup_size, pumice_buffer_mapped(held));
    pumice_buffer_destroy(held);
    pm_cookbook_free(&book);
    return status;
}

void pm_recipe_lanes(pm_recipe *recipe, const pm_lanes *lanes) {
    pm_recipe_part(recipe, "tiles");
    pm_recipe_number(recipe, "TILE", lanes->tile);
    pm_recipe_number(recipe, "RUN", lanes->run);
    pm_recipe_number(recipe, "LINE_SPAN", lanes->line_span);
    pm_recipe_number(recipe, "LINE_LANES", lanes->line_lanes);
    pm_recipe_number(recipe, "SHARE_LANES", lanes->share_lanes);
    pm_recipe_number(recipe, "SHARE_COLUMNS", lanes->share_columns);
    pm_recipe_numbers(recipe, "RUN_COLUMNS", lanes->run_columns, lanes->run);
}
