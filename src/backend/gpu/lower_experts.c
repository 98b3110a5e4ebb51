/* Lowers the ops that send tokens to experts and gather their results. */
#include "backend/gpu/schedule.h"

static pm_recipe start_recipe(const char *part, uint32_t columns, const pm_routing *routing, pm_launch *launch) {
    pm_recipe recipe = pm_recipe_start(part, columns, 0);
    pm_recipe_part(&recipe, "experts/table");
    pm_recipe_number(&recipe, "CHOSEN", routing->chosen);
    pm_recipe_flag(&recipe, "NORMALISED", routing->normalised);
    launch->immediates.limit = routing->groups;
    launch->immediates.count = routing->group_rows;
    return recipe;
}

pumice_status pm_lower_route(pm_schedule *s, pm_value route, pumice_error *err) {
    const pm_node *node = pm_node_of(s, route);
    const pm_node *scores = pm_node_of(s, node->inputs[0]);
    pm_launch launch = pm_launch_for(s, node->inputs[0]);
    launch.slots[PM_SLOT_INPUT] = s->values[node->inputs[0]].own;
    launch.slots[PM_SLOT_OUTPUT] = s->values[route].own;
    launch.groups[0] = scores->rows.most;
    pm_recipe recipe = start_recipe("experts/choose", scores->columns, &node->routing, &launch);
    PM_TRY(pm_schedule_launch(s, &recipe, &launch, err));
    if (node->routing.group_rows == 1)
        return PUMICE_OK;
    launch.groups[0] = 1;
    recipe = start_recipe("experts/sort", scores->columns, &node->routing, &launch);
    return pm_schedule_launch(s, &recipe, &launch, err);
}

pumice_status pm_lower_mix(pm_schedule *s, pm_value mix, pumice_error *err) {
    const pm_node *node = pm_node_of(s, mix);
    pm_launch launch = pm_launch_for(s, mix);
    launch.slots[PM_SLOT_INPUT] = s->values[node->inputs[0]].own;
    launch.slots[PM_SLOT_INDICES] = s->values[node->inputs[1]].own;
    launch.slots[PM_SLOT_EXTRA] = s->values[node->inputs[2]].own;
    pm_cover_quads(&launch);
    pm_recipe recipe = start_recipe("experts/mix", PM_ANY_COLUMNS, &node->routing, &launch);
    return pm_schedule_launch(s, &recipe, &launch, err);
}
