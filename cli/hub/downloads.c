/* The `pull` and `list` commands. */
#include "commands.h"

#include <pumice/hub.h>

#include <string.h>

static pumice_status pull(const cli_arguments *arguments, pumice_error *err) {
    const pumice_hub_desc *desc = PUMICE_DESC(pumice_hub_desc, .progress = cli_progress(), .update = true);
    for (const char **name = arguments->operands; *name; name++) {
        char *path = NULL;
        CLI_TRY(pumice_hub_resolve(*name, desc, &path, err));
        cli_clear_progress();
        puts(path);
        pumice_free(path);
        CLI_TRY(cli_flush_output(err));
    }
    return PUMICE_OK;
}

typedef struct inventory {
    json_t *models;
    int widest_name;
    bool failed;
} inventory;

static void note_model(void *user, const pumice_hub_model *model) {
    inventory *found = user;
    json_t *entry = json_pack("{s:s, s:I, s:o}", "name", model->name, "bytes", (json_int_t)model->bytes, "path",
                              json_string_nocheck(model->path));
    found->failed |= json_array_append_new(found->models, entry) != 0;
    if ((int)strlen(model->name) > found->widest_name)
        found->widest_name = (int)strlen(model->name);
}

static void print_table(const inventory *found) {
    for (size_t i = 0; i < json_array_size(found->models); i++) {
        const json_t *model = json_array_get(found->models, i);
        double bytes = json_number_value(json_object_get(model, "bytes"));
        printf("%-*s  %6.1f %s\n", found->widest_name, json_string_value(json_object_get(model, "name")),
               bytes / (bytes < 1e9 ? 1e6 : 1e9), bytes < 1e9 ? "MB" : "GB");
    }
    if (json_array_size(found->models) == 0)
        cli_notice("the cache holds no models; 'pumice pull owner/name' downloads one");
}

static pumice_status list(const cli_arguments *arguments, pumice_error *err) {
    inventory found = {json_array()};
    pumice_status status = pumice_hub_list(note_model, &found, err);
    if (status == PUMICE_OK && found.failed)
        status = cli_memory_error(err);
    if (status == PUMICE_OK && cli_flag(arguments, "json"))
        return cli_print_json(found.models, err);
    if (status == PUMICE_OK)
        print_table(&found);
    json_decref(found.models);
    return status;
}

const cli_command CLI_PULL = {
    .name = "pull",
    .usage = "MODEL...",
    .summary = "Download models from the hub, or bring them up to date.\nMODEL is owner/name, or owner/name:TAG for "
               "one of a repository's GGUF files. Prints each model's path.",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = pull,
    .examples = {"HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen3-8B-GGUF:Q4_K_M"},
};

static const cli_option LIST_OPTIONS[] = {
    {"json", 0, CLI_FLAG, NULL, "print each model's name, bytes and path as JSON"},
    {0},
};

const cli_command CLI_LIST = {
    .name = "list",
    .usage = "[--json]",
    .summary = "List the downloaded models, under the names that other commands take.",
    .options = {LIST_OPTIONS},
    .run = list,
    .examples = {"--json"},
};
