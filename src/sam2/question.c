#include "sam2/question.h"

/* Written so that NaN is outside. */
static bool is_within(float value, uint32_t limit) {
    return value >= 0 && value <= (float)limit;
}

static void add_point(const pm_sam2_runner *runner, pm_sam2_question *question, float x, float y, pm_sam2_label label) {
    float side = (float)runner->network->sizes.image;
    question->points[question->point_count++] =
        (pm_sam2_point){x * (side / (float)question->extent.width), y * (side / (float)question->extent.height), label};
    question->only_subtracts &= label == PM_SAM2_OUTSIDE;
}

static pumice_status read_box(const pm_sam2_runner *runner, pumice_box box, pm_sam2_question *question,
                              pumice_error *err) {
    uint32_t width = question->extent.width, height = question->extent.height;
    if (!is_within(box.left, width) || !is_within(box.right, width) || !is_within(box.top, height) ||
        !is_within(box.bottom, height))
        return pm_fail(err, PUMICE_ERR_ARGUMENT,
                       "the box from (%g, %g) to (%g, %g) reaches outside the %u x %u picture", box.left, box.top,
                       box.right, box.bottom, width, height);
    if (box.left >= box.right || box.top >= box.bottom)
        return pm_fail(err, PUMICE_ERR_ARGUMENT,
                       "the box from (%g, %g) to (%g, %g) is empty: its top left corner comes first", box.left, box.top,
                       box.right, box.bottom);
    add_point(runner, question, box.left, box.top, PM_SAM2_BOX_START);
    add_point(runner, question, box.right, box.bottom, PM_SAM2_BOX_END);
    return PUMICE_OK;
}

static pumice_status read_clicks(const pm_sam2_runner *runner, const pumice_prompt *prompt, pm_sam2_question *question,
                                 pumice_error *err) {
    uint32_t width = question->extent.width, height = question->extent.height;
    if (prompt->click_count > PUMICE_MAX_CLICKS)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the prompt has %u clicks, and may have %d", prompt->click_count,
                       PUMICE_MAX_CLICKS);
    if (prompt->click_count > 0 && !prompt->clicks)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the prompt's %u clicks are NULL", prompt->click_count);
    for (uint32_t i = 0; i < prompt->click_count; i++) {
        pumice_click click = prompt->clicks[i];
        if (!is_within(click.x, width) || !is_within(click.y, height) || click.x == (float)width ||
            click.y == (float)height)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "the click at (%g, %g) is outside the %u x %u picture", click.x,
                           click.y, width, height);
        add_point(runner, question, click.x, click.y, click.negative ? PM_SAM2_OUTSIDE : PM_SAM2_INSIDE);
    }
    return PUMICE_OK;
}

static pumice_status read_masks(const pm_sam2_runner *runner, const pm_sam2_latest *latest, const pumice_prompt *prompt,
                                pm_sam2_question *question, pumice_error *err) {
    if (prompt->painted && prompt->earlier)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a prompt takes a painted mask or an earlier one, not both");
    if (prompt->painted) {
        question->only_subtracts = false;
        question->painted = (pm_sam2_lines){prompt->painted, .stride = prompt->painted_stride, question->extent.width,
                                            question->extent.height};
        return pm_sam2_check_lines(runner, &question->painted, "the painted mask", err);
    }
    if (!prompt->earlier)
        return PUMICE_OK;
    uint32_t index;
    PM_TRY(pm_sam2_find_mask(latest, prompt->earlier, &index, err));
    if (!prompt->earlier->hidden)
        question->earlier = pm_sam2_logits_at(runner, index);
    return PUMICE_OK;
}

pumice_status pm_sam2_read_prompt(const pm_sam2_runner *runner, const pm_sam2_latest *latest,
                                  const pumice_prompt *prompt, pm_sam2_question *question, pumice_error *err) {
    pumice_prompt given;
    PM_TRY(PM_DESC_READ(pumice_prompt, &given, prompt, err));
    if (given.click_count == 0 && !given.box && !given.painted && !given.earlier)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the prompt has no click, box or mask");
    *question = (pm_sam2_question){latest->extent, .only_subtracts = true};
    if (given.box)
        PM_TRY(read_box(runner, *given.box, question, err));
    PM_TRY(read_clicks(runner, &given, question, err));
    return read_masks(runner, latest, &given, question, err);
}

enum { SIGNS, FULL, LOGITS, SUMMARY };

/* Resized, these have the sign of the painted share of a pixel less a half; an exact half counts as painted. */
static const float PAINTED = 1, UNPAINTED = -0.9999F;
static const float PAINTED_LOGIT = 10;

static void build_painting(const pm_sam2_runner *runner, pm_sam2_stage *stage, const void *key) {
    const pm_sam2_extent *extent = key;
    pm_graph *graph = &stage->graph;
    uint32_t image = runner->network->sizes.image, mask = runner->network->sizes.mask;
    pm_storage given =
        pm_sam2_add_block(runner, stage, SIGNS, (uint64_t)extent->width * extent->height, PUMICE_MEMORY_UPLOAD);
    pm_value signs = pm_graph_resize(graph, pm_sam2_load(graph, given, extent->width),
                                     (pm_images){1, extent->height, extent->width, 1}, image, image, true);
    pm_value inside = pm_graph_unary(graph, PM_UNARY_STEP, signs);
    pm_value outside = pm_graph_unary(graph, PM_UNARY_STEP, pm_graph_scale(graph, signs, -1));
    pm_value difference = pm_graph_binary(graph, PM_BINARY_ADD, inside, pm_graph_scale(graph, outside, -1));
    pm_value logits = pm_graph_resize(graph, pm_graph_scale(graph, difference, PAINTED_LOGIT),
                                      (pm_images){1, image, image, 1}, mask, mask, true);
    pm_sam2_store(graph, logits, pm_sam2_add_block(runner, stage, LOGITS, (uint64_t)mask * mask, PUMICE_MEMORY_DEVICE));
    pm_sam2_store(graph, inside, pm_sam2_add_block(runner, stage, FULL, (uint64_t)image * image, PUMICE_MEMORY_DEVICE));
    if (!runner->network->tracks)
        return;
    pm_storage summary = pm_sam2_add_block(runner, stage, SUMMARY, (uint64_t)mask * mask, PUMICE_MEMORY_DEVICE);
    pm_sam2_store(graph, pm_sam2_shrink_painted(graph, runner->network, inside, 1), summary);
}

static const pm_sam2_stage_kind painting_kind = {sizeof(pm_sam2_extent), 1, build_painting};

pumice_status pm_sam2_bring_painting(pm_sam2_runner *runner, const pm_sam2_question *question,
                                     pm_sam2_painting *painting, pumice_error *err) {
    pm_sam2_stage *stage;
    PM_TRY(pm_sam2_find_stage(runner, &painting_kind, &question->extent, &stage, err));
    const pm_sam2_lines *lines = &question->painted;
    float *signs = stage->blocks[SIGNS].host;
    bool is_blank = true;
    for (size_t y = 0; y < lines->count; y++) {
        const uint8_t *line = (const uint8_t *)lines->pixels + y * lines->stride;
        for (size_t x = 0; x < lines->line_bytes; x++) {
            *signs++ = line[x] >= 128 ? PAINTED : UNPAINTED;
            is_blank &= line[x] < 128;
        }
    }
    *painting = (pm_sam2_painting){stage->blocks[FULL].storage, stage->blocks[LOGITS].storage,
                                   stage->blocks[SUMMARY].storage, is_blank};
    return pm_sam2_run(runner, stage, err);
}
