/* The `memory` command. */
#include "commands.h"
#include "model.h"

static uint64_t total_of(pumice_memory_need need) {
    return need.weights + need.cache + need.other;
}

static json_t *need_as_json(pumice_memory_need need) {
    return json_pack("{s:I, s:I, s:I, s:I}", "weights", (json_int_t)need.weights, "cache", (json_int_t)need.cache,
                     "other", (json_int_t)need.other, "total", (json_int_t)total_of(need));
}

static void print_need(const char *where, pumice_memory_need need) {
    printf("%-5s %9.1f %9.1f %9.1f %9.1f\n", where, (double)need.weights / 1e6, (double)need.cache / 1e6,
           (double)need.other / 1e6, (double)total_of(need) / 1e6);
}

static pumice_status print_estimate(const cli_arguments *arguments, const pumice_device_info *device,
                                    const pumice_estimate *estimate, pumice_error *err) {
    if (cli_flag(arguments, "json"))
        return cli_print_json(json_pack("{s:s, s:i, s:i, s:i, s:i, s:o, s:o}", "device", device->name, "context",
                                        (int)estimate->context, "layers", (int)estimate->layers, "host_layers",
                                        (int)estimate->host_layers, "host_expert_layers",
                                        (int)estimate->host_expert_layers, "gpu_bytes", need_as_json(estimate->gpu),
                                        "host_bytes", need_as_json(estimate->host)),
                              err);
    printf("%s, with a context of %u tokens\n\n%-5s %9s %9s %9s %9s\n", device->name, estimate->context, "MB",
           "weights", "cache", "other", "total");
    if (device->kind != PUMICE_DEVICE_CPU)
        print_need("GPU", estimate->gpu);
    print_need("host", estimate->host);
    if (device->kind != PUMICE_DEVICE_CPU && estimate->host.weights > 0) {
        printf("\nIt is split: the CPU runs %u of %u layers", estimate->host_layers, estimate->layers);
        if (estimate->host_expert_layers > estimate->host_layers)
            printf(", and the experts of %u", estimate->host_expert_layers);
        printf(".\n");
    }
    return PUMICE_OK;
}

static pumice_status estimate_model(cli_model *model, const cli_arguments *arguments, pumice_error *err) {
    CLI_TRY(cli_model_locate(model, arguments, true, err));
    CLI_TRY(cli_model_open_device(model, arguments, err));
    pumice_model_desc desc = cli_model_desc(model);
    pumice_estimate estimate;
    CLI_TRY(pumice_model_estimate(model->device, model->path, &desc, &estimate, err));
    return print_estimate(arguments, pumice_device_get_info(model->device), &estimate, err);
}

static pumice_status memory(const cli_arguments *arguments, pumice_error *err) {
    cli_model model = {0};
    pumice_status status = estimate_model(&model, arguments, err);
    cli_model_close(&model);
    return status;
}

const cli_command CLI_MEMORY = {
    .name = "memory",
    .usage = "MODEL [OPTIONS]",
    .summary = "Estimate the memory that a language model needs, without loading it.\nIt also shows how a model that "
               "is too large for the GPU would be split with the CPU.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {CLI_SESSION_OPTIONS, CLI_JSON_OPTION, CLI_DEVICE_OPTIONS},
    .run = memory,
    .examples = {"MODEL.gguf", "MODEL.gguf --context 32768 --memory 6G"},
};
