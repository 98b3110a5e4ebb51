/* Lowers the image ops. */
#include "backend/gpu/schedule.h"

static void add_windows(const pm_schedule *s, const pm_node *node, pm_recipe *recipe, pm_launch *launch) {
    pm_window window = node->image.window;
    pm_recipe_flag(recipe, "PATCHES", node->op == PM_OP_PATCHES);
    pm_recipe_flag(recipe, "MAX_POOL", node->op == PM_OP_MAX_POOL);
    pm_recipe_flag(recipe, "DEPTHWISE", node->image.depthwise);
    pm_recipe_number(recipe, "SIZE", window.size);
    pm_recipe_number(recipe, "STRIDE", window.stride);
    pm_recipe_number(recipe, "PADDING", window.padding);
    if (node->op == PM_OP_CONVOLVE) {
        launch->slots[PM_SLOT_FIRST] = s->values[node->inputs[1]].own;
        launch->slots[PM_SLOT_SECOND] = s->values[node->inputs[2]].own;
    }
}

static void add_resize(const pm_schedule *s, const pm_node *node, pm_recipe *recipe, pm_launch *launch) {
    pm_picture picture = node->image.picture;
    pm_recipe_flag(recipe, "ANTIALIAS", node->image.antialias);
    pm_recipe_flag(recipe, "BLUE_FIRST", picture.blue_first);
    pm_recipe_number(recipe, "SAMPLE_BYTES", picture.sample);
    pm_recipe_number(recipe, "SAMPLES", picture.samples);
    /* A device's division is too rough to place the pixels of a long side. */
    launch->immediates.factor = (float)node->image.from.height / (float)node->image.to.height;
    launch->immediates.scale = (float)node->image.from.width / (float)node->image.to.width;
    if (node->op == PM_OP_LOAD_PICTURE) {
        pumice_range range = node->storage.range;
        uint64_t lead = range.offset % pm_value_layout_of(s).alignment;
        launch->slots[PM_SLOT_INPUT].range =
            (pumice_range){range.buffer, range.offset - lead, PM_ROUND_UP(lead + pm_picture_bytes(picture), 4)};
        launch->immediates.first = (uint32_t)lead;
        launch->immediates.count = picture.line_bytes;
    }
}

/* A thread holds a line of the windows of all its pixels. */
enum { DEPTHWISE_RUN = 4, MOST_DEPTHWISE_SPAN = 16 };

static bool takes_runs(const pm_node *node) {
    pm_window window = node->image.window;
    return node->image.depthwise && node->image.from.channels > 1 &&
           (DEPTHWISE_RUN - 1) * (uint64_t)window.stride + window.size <= MOST_DEPTHWISE_SPAN;
}

static pumice_status lower_runs(pm_schedule *s, const pm_node *node, pm_launch *launch, pumice_error *err) {
    pm_images to = node->image.to;
    pm_recipe recipe = pm_recipe_start_with_view("images/depthwise", to.channels, 2);
    add_windows(s, node, &recipe, launch);
    pm_recipe_number(&recipe, "RUN", DEPTHWISE_RUN);
    pm_launch runs = *launch;
    runs.immediates.most_rows = to.count * to.height * PM_DIVIDE_UP(to.width, DEPTHWISE_RUN);
    pm_cover_quads(&runs);
    launch->groups[0] = runs.groups[0];
    return pm_schedule_launch(s, &recipe, launch, err);
}

pumice_status pm_lower_images(pm_schedule *s, pm_value result, pumice_error *err) {
    const pm_node *node = pm_node_of(s, result);
    pm_images from = node->image.from;
    pm_images to = node->image.to;
    pm_launch launch = pm_launch_for(s, result);
    launch.immediates.view[0][0] = from.height;
    launch.immediates.view[0][1] = from.width;
    launch.immediates.view[1][0] = to.height;
    launch.immediates.view[1][1] = to.width;
    if (node->input_count > 0)
        launch.slots[PM_SLOT_INPUT] = s->values[node->inputs[0]].own;
    if (takes_runs(node))
        return lower_runs(s, node, &launch, err);
    bool resizes = node->op == PM_OP_RESIZE || node->op == PM_OP_LOAD_PICTURE;
    pm_recipe recipe = pm_recipe_start_with_view(resizes ? "images/resize" : "images/windows", from.channels, 2);
    pm_recipe_part(&recipe, "images/images");
    pm_recipe_number(&recipe, "OUTPUTS", to.channels);
    (resizes ? add_resize : add_windows)(s, node, &recipe, &launch);
    pm_cover_quads(&launch);
    return pm_schedule_launch(s, &recipe, &launch, err);
}

pumice_status pm_lower_pack_bytes(pm_schedule *s, pm_value result, pumice_error *err) {
    pm_value input = pm_node_of(s, result)->inputs[0];
    pm_recipe recipe = pm_recipe_start("pack_bytes", PM_ANY_COLUMNS, 0);
    pm_launch launch = pm_launch_for(s, result);
    launch.slots[PM_SLOT_INPUT] = s->values[input].own;
    launch.immediates.count = pm_node_of(s, input)->columns;
    pm_cover_quads(&launch);
    return pm_schedule_launch(s, &recipe, &launch, err);
}
