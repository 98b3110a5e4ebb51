#include "options.h"

#include <inttypes.h>
#include <string.h>

const cli_option CLI_CIRCUIT_OPTIONS[] = {
    {"engine", 0, CLI_CHOICE, "default|reference|interpreter|stages",
     "what does the work (default: the stages as soon as they are compiled)"},
    {"stage-statements", 0, CLI_INTEGER, "N", "the length of a GPU stage (default: 2000)", 1, UINT32_MAX},
    {"dispatch-records", 0, CLI_INTEGER, "N", "the most records in one dispatch", 1, UINT32_MAX},
    {0},
};

pumice_circuit_desc cli_circuit_desc(const cli_arguments *arguments) {
    return *PUMICE_DESC(pumice_circuit_desc,
                        .stage_statements = (uint32_t)cli_integer(arguments, "stage-statements", 0));
}

pumice_circuit_runner_desc cli_runner_desc(const cli_arguments *arguments) {
    static const char *const engines[] = {[PUMICE_ENGINE_DEFAULT] = "default",
                                          [PUMICE_ENGINE_REFERENCE] = "reference",
                                          [PUMICE_ENGINE_INTERPRETER] = "interpreter",
                                          [PUMICE_ENGINE_STAGES] = "stages"};
    pumice_circuit_runner_desc desc = {sizeof desc,
                                       .dispatch_records = (uint32_t)cli_integer(arguments, "dispatch-records", 0)};
    const char *chosen = cli_text(arguments, "engine");
    while (chosen && strcmp(chosen, engines[desc.engine]) != 0)
        desc.engine++;
    return desc;
}

json_t *cli_circuit_counts(const pumice_circuit_info *info) {
    return json_pack("{s:i, s:i, s:I, s:I, s:i, s:i, s:i}", "ops", (int)info->op_count, "layers",
                     (int)info->layer_count, "statements", (json_int_t)info->statement_count, "emulated_statements",
                     (json_int_t)info->emulated_count, "stages", (int)info->stage_count, "carried_values",
                     (int)info->carried_value_count, "carry_bytes", (int)info->carry_bytes);
}

void cli_print_circuit_counts(const pumice_circuit_info *info) {
    printf("%u ops in %u layers; %" PRIu64 " statements, %" PRIu64 " of them emulated on a GPU\n", info->op_count,
           info->layer_count, info->statement_count, info->emulated_count);
    printf("stages: %u; carried values: %u, in %u bytes a record\n", info->stage_count, info->carried_value_count,
           info->carry_bytes);
}
