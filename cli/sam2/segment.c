/* The `segment` command. */
#include "commands.h"
#include "media/codecs.h"
#include "npy.h"
#include "paths.h"
#include "prompts.h"
#include "sam2_model.h"

#include <stdlib.h>

static const cli_option OPTIONS[] = {
    {"output", 'o', CLI_TEXT, "MASK.png", "write the mask, white on black"},
    {"cutout", 0, CLI_TEXT, "F.png", "write the object on a transparent ground"},
    {"overlay", 0, CLI_TEXT, "F.png", "write the picture with the object tinted; also .jpg"},
    {"logits", 0, CLI_TEXT, "F.npy", "write the mask's logits as the model gives them, 256x256"},
    {0},
};

static const struct {
    const char *option, *extensions;
} OUTPUTS[] = {
    {"output", CLI_EXACT_PICTURES}, {"cutout", CLI_EXACT_PICTURES}, {"overlay", CLI_PICTURES}, {"logits", "npy"}};

typedef struct job {
    const cli_arguments *arguments;
    cli_sam2 sam2;
    cli_prompts prompts;
    cli_image picture, painted, matte, overlay;
    pumice_masks masks;
} job;

static pumice_status check_outputs(const job *segment, pumice_error *err) {
    const cli_arguments *arguments = segment->arguments;
    bool has_output = cli_flag(arguments, "json");
    for (size_t i = 0; i < CLI_COUNT(OUTPUTS); i++) {
        const char *path = cli_text(arguments, OUTPUTS[i].option);
        if (!path)
            continue;
        has_output = true;
        CLI_TRY(cli_check_format(arguments, OUTPUTS[i].option, OUTPUTS[i].extensions, err));
        CLI_TRY(cli_check_output(path, arguments->operands[1], &segment->prompts, err));
        for (size_t j = 0; j < i; j++)
            if (cli_flag(arguments, OUTPUTS[j].option) &&
                cli_is_same_place(path, cli_text(arguments, OUTPUTS[j].option)))
                return cli_usage_error(err, "--%s and --%s both name %s", OUTPUTS[j].option, OUTPUTS[i].option, path);
    }
    return has_output ? PUMICE_OK : cli_usage_error(err, "name the mask's file with -o");
}

static pumice_status draw(job *segment, uint32_t rank, pumice_error *err) {
    return pumice_picture_draw(segment->sam2.picture, &segment->masks.items[rank],
                               &(pumice_matte){PUMICE_MATTE_U8, segment->matte.pixels}, err);
}

static pumice_status write_pictures(job *segment, pumice_error *err) {
    const cli_arguments *arguments = segment->arguments;
    CLI_TRY(draw(segment, 0, err));
    if (!cli_flag(arguments, "soft"))
        cli_matte_harden(&segment->matte);
    if (cli_flag(arguments, "cutout"))
        CLI_TRY(cli_write_cutout(cli_text(arguments, "cutout"), &segment->picture, &segment->matte, err));
    if (cli_flag(arguments, "output"))
        CLI_TRY(cli_image_write(cli_text(arguments, "output"), &segment->matte, err));
    if (!cli_flag(arguments, "overlay"))
        return PUMICE_OK;
    CLI_TRY(cli_overlay_create(&segment->picture, &segment->overlay, err));
    cli_overlay_tint(&segment->overlay, &segment->matte, 0);
    return cli_image_write(cli_text(arguments, "overlay"), &segment->overlay, err);
}

static pumice_status write_logits(const job *segment, const char *path, pumice_error *err) {
    size_t side = pumice_sam2_get_info(segment->sam2.model)->input_side / 4;
    const cli_npy logits = {'f', sizeof(float), 2, {side, side}, calloc(side * side, sizeof(float))};
    if (!logits.data)
        return cli_memory_error(err);
    pumice_status status = pumice_picture_draw(segment->sam2.picture, segment->masks.items,
                                               &(pumice_matte){PUMICE_MATTE_COARSE_LOGITS, logits.data}, err);
    if (status == PUMICE_OK)
        status = cli_npy_write(path, &logits, err);
    free(logits.data);
    return status;
}

static pumice_status print_json(job *segment, pumice_error *err) {
    json_t *masks = json_array();
    for (uint32_t rank = 0; rank < segment->masks.count; rank++) {
        pumice_status status = draw(segment, rank, err);
        if (status != PUMICE_OK) {
            json_decref(masks);
            return status;
        }
        json_array_append_new(masks, cli_mask_as_json(&segment->masks.items[rank], cli_matte_extent(&segment->matte)));
    }
    return cli_print_json(json_pack("{s:i, s:i, s:o}", "width", (int)segment->picture.width, "height",
                                    (int)segment->picture.height, "masks", masks),
                          err);
}

static pumice_status cut_out(job *segment, pumice_error *err) {
    const cli_arguments *arguments = segment->arguments;
    const cli_image *picture = &segment->picture;
    cli_sam2 *sam2 = &segment->sam2;
    CLI_TRY(cli_prompts_parse(arguments, 0, &segment->prompts, err));
    CLI_TRY(check_outputs(segment, err));
    CLI_TRY(cli_image_read(arguments->operands[1], &segment->picture, err));
    pumice_prompt prompt;
    CLI_TRY(cli_prompt_load(segment->prompts.items, picture->width, picture->height, &prompt, &segment->painted, err));
    segment->matte = (cli_image){picture->width, picture->height, CLI_GREY, 1};
    CLI_TRY(cli_image_allocate(&segment->matte, err));

    CLI_TRY(cli_sam2_start(sam2, arguments, err));
    CLI_TRY(cli_sam2_load_weights(sam2, err));
    CLI_TRY(pumice_picture_create(sam2->model, &sam2->picture, err));
    const pumice_frame frame = cli_image_as_frame(picture);
    CLI_TRY(pumice_picture_encode(sam2->picture, &frame, err));
    CLI_TRY(pumice_picture_segment(sam2->picture, &prompt, &segment->masks, err));
    CLI_TRY(write_pictures(segment, err));
    if (cli_flag(arguments, "logits"))
        CLI_TRY(write_logits(segment, cli_text(arguments, "logits"), err));
    return cli_flag(arguments, "json") ? print_json(segment, err) : PUMICE_OK;
}

static pumice_status run_segment(const cli_arguments *arguments, pumice_error *err) {
    job segment = {arguments};
    pumice_status status = cut_out(&segment, err);
    cli_sam2_close(&segment.sam2);
    free(segment.prompts.items);
    free(segment.picture.pixels);
    free(segment.painted.pixels);
    free(segment.matte.pixels);
    free(segment.overlay.pixels);
    return status;
}

const cli_command CLI_SEGMENT = {
    .name = "segment",
    .usage = "MODEL IMAGE [--point X,Y[,0]]... [--box X0,Y0,X1,Y1] -o MASK.png [OPTIONS]",
    .summary =
        "Cut an object out of a picture with SAM 2.1.\nPositions are in pixels from the top left of the picture as "
        "it is displayed.",
    .least_operands = 2,
    .most_operands = 2,
    .options = {CLI_MASK_OPTIONS, OPTIONS, CLI_JSON_OPTION, CLI_SAM2_OPTIONS, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = run_segment,
    .examples = {"facebook/sam2.1-hiera-tiny photo.jpg --point 500,375 --cutout object.png",
                 "facebook/sam2.1-hiera-tiny photo.jpg --box 80,60,420,380 --point 100,90,0 -o mask.png"},
};
