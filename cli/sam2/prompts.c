/* Reads and checks the prompts and the output files of `segment` and `track`. */
#include "prompts.h"

#include "media/codecs.h"
#include "media/matte.h"
#include "paths.h"
#include "system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const cli_option CLI_MASK_OPTIONS[] = {
    {"point", 0, CLI_TEXT, "X,Y[,0]", "a click on the object, or with ,0 off it; may repeat"},
    {"box", 0, CLI_TEXT, "X0,Y0,X1,Y1", "a box around the object"},
    {"mask", 0, CLI_TEXT, "PICTURE", "the object, painted white on black or opaque on transparent"},
    {"soft", 0, CLI_FLAG, NULL, "masks and cut-outs keep the model's soft matte"},
    {0},
};

/* How many there are; 0 if the text is anything but up to `most` finite numbers with commas between. */
static size_t parse_numbers(const char *text, float *numbers, size_t most) {
    for (size_t count = 0; count < most;) {
        char *end = NULL;
        numbers[count] = strtof(text, &end);
        if (end == text || !isfinite(numbers[count++]) || (*end && *end != ','))
            return 0;
        if (!*end)
            return count;
        text = end + 1;
    }
    return 0;
}

static pumice_status add_click(cli_prompt *prompt, const char *text, pumice_error *err) {
    float numbers[] = {0, 0, 1};
    if (parse_numbers(text, numbers, CLI_COUNT(numbers)) < 2 || (numbers[2] != 0 && numbers[2] != 1))
        return cli_usage_error(err, "--point takes X,Y or X,Y,0, not '%.60s'", text);
    if (prompt->click_count == PUMICE_MAX_CLICKS)
        return cli_usage_error(err, "an object takes %d points in a picture at most", PUMICE_MAX_CLICKS);
    prompt->clicks[prompt->click_count++] = (pumice_click){numbers[0], numbers[1], numbers[2] == 0};
    return PUMICE_OK;
}

static pumice_status add_box(cli_prompt *prompt, const char *text, pumice_error *err) {
    float sides[4];
    if (parse_numbers(text, sides, CLI_COUNT(sides)) != CLI_COUNT(sides) || sides[0] >= sides[2] ||
        sides[1] >= sides[3])
        return cli_usage_error(err, "--box takes the top left and the bottom right corner as X0,Y0,X1,Y1, not '%.60s'",
                               text);
    if (prompt->has_box)
        return cli_usage_error(err, "an object takes one box in a picture, and %.60s is a second", text);
    prompt->box = (pumice_box){sides[0], sides[1], sides[2], sides[3]};
    prompt->has_box = true;
    return PUMICE_OK;
}

static pumice_status add_mask(cli_prompt *prompt, const char *path, pumice_error *err) {
    if (strcmp(path, "-") == 0)
        return cli_usage_error(err, "--mask takes a file, not standard input");
    if (prompt->mask_path)
        return cli_usage_error(err, "an object takes one mask in a picture, and %s is a second", path);
    prompt->mask_path = path;
    return PUMICE_OK;
}

static cli_prompt *find_or_add(cli_prompts *prompts, uint32_t object, int64_t frame) {
    for (cli_prompt *prompt = prompts->items; prompt < prompts->items + prompts->count; prompt++)
        if (prompt->object == object && prompt->frame == frame)
            return prompt;
    prompts->items[prompts->count] = (cli_prompt){object, frame};
    return &prompts->items[prompts->count++];
}

pumice_status cli_prompts_parse(const cli_arguments *arguments, int64_t first_frame, cli_prompts *prompts,
                                pumice_error *err) {
    *prompts = (cli_prompts){calloc(arguments->given_count + 1, sizeof(cli_prompt))};
    if (!prompts->items)
        return cli_memory_error(err);
    uint32_t object = 1;
    int64_t frame = first_frame;
    const cli_given *unused = NULL;
    for (const cli_given *given = arguments->given; given < arguments->given + arguments->given_count; given++) {
        const char *name = given->option->name;
        if (strcmp(name, "object") == 0) {
            object = (uint32_t)strtoul(given->value, NULL, 10);
            unused = given;
        } else if (strcmp(name, "frame") == 0) {
            frame = strtoll(given->value, NULL, 10);
            unused = given;
        } else if (strcmp(name, "point") == 0 || strcmp(name, "box") == 0 || strcmp(name, "mask") == 0) {
            cli_prompt *prompt = find_or_add(prompts, object, frame);
            CLI_TRY(strcmp(name, "point") == 0 ? add_click(prompt, given->value, err)
                    : strcmp(name, "box") == 0 ? add_box(prompt, given->value, err)
                                               : add_mask(prompt, given->value, err));
            unused = NULL;
        }
    }
    if (unused)
        return cli_usage_error(err, "--%s %s applies to the prompts after it, and none follows", unused->option->name,
                               unused->value);
    return prompts->count ? PUMICE_OK : cli_usage_error(err, "show the object with --point, --box or --mask");
}

bool cli_prompt_shows_object(const cli_prompt *prompt) {
    for (uint32_t i = 0; i < prompt->click_count; i++)
        if (!prompt->clicks[i].negative)
            return true;
    return prompt->has_box || prompt->mask_path;
}

static pumice_status check_places(const cli_prompt *prompt, uint32_t width, uint32_t height, pumice_error *err) {
    for (const pumice_click *click = prompt->clicks; click < prompt->clicks + prompt->click_count; click++)
        if (click->x < 0 || click->y < 0 || click->x >= width || click->y >= height)
            return cli_usage_error(err, "the click at %g,%g is outside the picture, which is %ux%u", click->x, click->y,
                                   width, height);
    const pumice_box *box = &prompt->box;
    if (box->left < 0 || box->top < 0 || box->right > width || box->bottom > height)
        return cli_usage_error(err, "the box %g,%g,%g,%g reaches outside the picture, which is %ux%u", box->left,
                               box->top, box->right, box->bottom, width, height);
    return PUMICE_OK;
}

pumice_status cli_prompt_load(const cli_prompt *prompt, uint32_t width, uint32_t height, pumice_prompt *loaded,
                              cli_image *painted, pumice_error *err) {
    *painted = (cli_image){0};
    CLI_TRY(check_places(prompt, width, height, err));
    if (prompt->mask_path) {
        CLI_TRY(cli_matte_read(prompt->mask_path, width, height, painted, err));
        if (cli_matte_extent(painted).area == 0 && !cli_matte_is_blank(painted))
            return cli_fail(err, PUMICE_ERR_FORMAT, "%s: the mask is too dark to mark anything; paint the object white",
                            prompt->mask_path);
    }
    *loaded = *PUMICE_DESC(pumice_prompt, .clicks = prompt->clicks, .click_count = prompt->click_count,
                           .box = prompt->has_box ? &prompt->box : NULL, .painted = painted->pixels);
    return PUMICE_OK;
}

pumice_status cli_prompts_check(const cli_prompts *prompts, uint32_t width, uint32_t height, pumice_error *err) {
    pumice_status status = PUMICE_OK;
    for (size_t i = 0; status == PUMICE_OK && i < prompts->count; i++) {
        pumice_prompt loaded;
        cli_image painted;
        status = cli_prompt_load(&prompts->items[i], width, height, &loaded, &painted, err);
        free(painted.pixels);
    }
    return status;
}

pumice_status cli_check_output(const char *path, const char *source, const cli_prompts *prompts, pumice_error *err) {
    bool is_input = cli_would_overwrite(path, source);
    for (size_t i = 0; i < prompts->count; i++)
        is_input |= prompts->items[i].mask_path && cli_would_overwrite(path, prompts->items[i].mask_path);
    if (is_input)
        return cli_usage_error(err, "%s is an input, so it will not be overwritten", path);
    return cli_check_writable(path, err);
}

pumice_status cli_check_format(const cli_arguments *arguments, const char *option, const char *extensions,
                               pumice_error *err) {
    const char *path = cli_text(arguments, option);
    if (path && !cli_has_extension(path, extensions))
        return cli_usage_error(err, "--%s takes a file that ends in %s, not '%s'", option, extensions, path);
    if (path && !CLI_HAS_CODECS && !cli_has_extension(path, "npy"))
        return cli_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: this build has no FFmpeg, so it writes only .npy files",
                        path);
    return PUMICE_OK;
}
