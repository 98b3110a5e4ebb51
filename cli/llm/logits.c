/* The `logits` command: a model's raw output for given token ids. */
#include "commands.h"
#include "model.h"
#include "npy.h"
#include "paths.h"

#include <stdlib.h>
#include <string.h>

static const cli_option OPTIONS[] = {
    {"tokens", 0, CLI_INTEGERS, "1,2,3", "the token ids", 0, INT32_MAX},
    {"output", 'o', CLI_TEXT, "F.npy", "receives f32 [tokens, vocabulary]"},
    {"batch", 0, CLI_INTEGER, "N", "feed N tokens a step (default: as many as the device takes)", 1, UINT32_MAX},
    {"fetch", 0, CLI_TEXT, "NAME", "write this value from inside the model instead, such as layers.3.attention"},
    {"names", 0, CLI_FLAG, NULL, "only list the names that --fetch takes"},
    {0},
};

typedef struct job {
    cli_model model;
    int32_t *tokens;
    size_t count;
    const char *name;
    cli_npy result;
} job;

static pumice_status read_tokens(job *run, const char *list, pumice_error *err) {
    run->tokens = calloc(cli_count_integers(list), sizeof *run->tokens);
    if (!run->tokens)
        return cli_memory_error(err);
    for (uint64_t id = 0; cli_next_integer(&list, &id);)
        run->tokens[run->count++] = (int32_t)id;
    return PUMICE_OK;
}

/* Keeps the value's rows for the `count` tokens that were just fed. */
static pumice_status keep_rows(job *run, size_t first, size_t count, pumice_error *err) {
    pumice_watched value;
    CLI_TRY(pumice_session_fetch(run->model.session, run->name, &value, err));
    size_t row_bytes = value.columns * sizeof(float);
    if (!run->result.data)
        run->result = (cli_npy){'f', sizeof(float), 2, {run->count, value.columns}, calloc(run->count, row_bytes)};
    if (!run->result.data)
        return cli_memory_error(err);
    for (size_t i = 0; i < count; i++)
        memcpy((char *)run->result.data + (first + i) * row_bytes,
               value.values + (value.rows - count + i) * value.pitch, row_bytes);
    return PUMICE_OK;
}

static pumice_status feed_all(job *run, pumice_error *err) {
    size_t step = pumice_session_get_info(run->model.session)->step;
    for (size_t done = 0; done < run->count;) {
        size_t count = run->count - done < step ? run->count - done : step;
        CLI_TRY(pumice_session_feed(run->model.session, run->tokens + done, count, NULL, err));
        CLI_TRY(keep_rows(run, done, count, err));
        done += count;
        CLI_TRY(cli_report("reading", done, run->count, err));
    }
    return PUMICE_OK;
}

static pumice_status open_model(cli_model *model, const cli_arguments *arguments, pumice_error *err) {
    CLI_TRY(cli_model_locate(model, arguments, true, err));
    CLI_TRY(cli_model_open_device(model, arguments, err));
    return cli_model_load_weights(model, err);
}

static pumice_status list_names(const cli_arguments *arguments, pumice_error *err) {
    cli_model model = {0};
    pumice_status status = open_model(&model, arguments, err);
    char name[PUMICE_NAME_SIZE];
    for (uint32_t i = 0; status == PUMICE_OK && pumice_model_get_value_name(model.model, i, name); i++)
        puts(name);
    cli_model_close(&model);
    return status;
}

static pumice_status compute(job *run, const cli_arguments *arguments, pumice_error *err) {
    CLI_TRY(read_tokens(run, cli_text(arguments, "tokens"), err));
    run->model.context = (uint32_t)run->count;
    CLI_TRY(open_model(&run->model, arguments, err));
    pumice_session_desc *desc = PUMICE_DESC(pumice_session_desc, .context = (uint32_t)run->count, .all_logits = true,
                                            .step = (uint32_t)cli_integer(arguments, "batch", 0));
    CLI_TRY(cli_model_create_session(&run->model, arguments, desc, err));
    CLI_TRY(pumice_session_watch(run->model.session, run->name, err));
    return feed_all(run, err);
}

static pumice_status write_logits(const cli_arguments *arguments, pumice_error *err) {
    if (cli_flag(arguments, "names"))
        return list_names(arguments, err);
    const char *output = cli_text(arguments, "output");
    if (!cli_flag(arguments, "tokens") || !output)
        return cli_usage_error(err, "logits needs --tokens and -o");
    if (cli_would_overwrite(output, arguments->operands[0]))
        return cli_usage_error(err, "-o would overwrite the model, %s", output);
    /* A model may be many files, and none of them is named so. */
    if (!cli_has_extension(output, "npy") && !cli_is_stream(output))
        return cli_usage_error(err, "-o takes a name that ends in .npy, not '%s'", output);
    job run = {.name = cli_flag(arguments, "fetch") ? cli_text(arguments, "fetch") : "logits"};
    pumice_status status = compute(&run, arguments, err);
    cli_model_close(&run.model);
    if (status == PUMICE_OK)
        status = cli_npy_write(output, &run.result, err);
    free(run.result.data);
    free(run.tokens);
    return status;
}

const cli_command CLI_LOGITS = {
    .name = "logits",
    .usage = "MODEL --tokens 1,2,3 [--batch N] [--fetch NAME] -o F.npy",
    .summary = "Write the logits that follow each of some token ids.\nThe model needs no tokenizer.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {OPTIONS, CLI_SESSION_OPTIONS, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = write_logits,
    .examples = {"model.gguf --tokens 1,15043,3186 -o logits.npy",
                 "model.gguf --tokens 1,15043 --fetch layers.0.keys -o keys.npy"},
};
