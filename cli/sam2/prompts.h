/* The clicks, boxes and masks on a command line. */
#pragma once

#include "arguments.h"
#include "media/image.h"

/* --point, --box, --mask and --soft. */
extern const cli_option CLI_MASK_OPTIONS[];

/* All that is said about one object in one frame. */
typedef struct cli_prompt {
    uint32_t object;
    int64_t frame;
    pumice_click clicks[PUMICE_MAX_CLICKS];
    uint32_t click_count;
    pumice_box box;
    bool has_box;
    const char *mask_path;
} cli_prompt;

/* In the order of the command line. There is at least one. */
typedef struct cli_prompts {
    cli_prompt *items; /* for free(), also after a failure */
    size_t count;
} cli_prompts;

/* --object and --frame apply to the prompts after them. Before that, they are 1 and `first_frame`. */
pumice_status cli_prompts_parse(const cli_arguments *arguments, int64_t first_frame, cli_prompts *prompts,
                                pumice_error *err);
/* False if it has only negative clicks. */
bool cli_prompt_shows_object(const cli_prompt *prompt);
/* Refuses what does not fit a picture of this size, before any long work. */
pumice_status cli_prompts_check(const cli_prompts *prompts, uint32_t width, uint32_t height, pumice_error *err);
/* The prompt as the library takes it. It borrows the pixels of `painted`, which are for free(), also after a failure.
 */
pumice_status cli_prompt_load(const cli_prompt *prompt, uint32_t width, uint32_t height, pumice_prompt *loaded,
                              cli_image *painted, pumice_error *err);
/* Refuses an output that is the source, a prompt's mask or a file that cannot be written. */
pumice_status cli_check_output(const char *path, const char *source, const cli_prompts *prompts, pumice_error *err);
/* Refuses an option's file name unless it has one of the extensions, and the build can write it. */
pumice_status cli_check_format(const cli_arguments *arguments, const char *option, const char *extensions,
                               pumice_error *err);
