/* The `check` command. */
#include "commands.h"
#include "device.h"
#include "profile.h"
#include "system.h"

#include <pumice/check.h>

#include <string.h>

static const cli_option OPTIONS[] = {
    {"only", 0, CLI_TEXT, "TEXT", "run the suites that have this in their names"},
    {"thorough", 0, CLI_FLAG, NULL, "try more sizes"},
    {"seed", 0, CLI_INTEGER, "N", "seed of the inputs (default: 0)", 0, UINT32_MAX},
    {0},
};

typedef struct tally {
    char suite[64];
    unsigned cases, failures; /* in that suite */
} tally;

static void end_suite(tally *counts) {
    if (counts->failures > 0)
        printf("FAILED %s (%u of %u)\n", counts->suite, counts->failures, counts->cases);
    else if (counts->cases > 0)
        printf("ok     %s (%u)\n", counts->suite, counts->cases);
    *counts = (tally){0};
}

static bool note_result(void *user, const pumice_check_result *result) {
    tally *counts = user;
    if (strcmp(counts->suite, result->suite) != 0) {
        end_suite(counts);
        snprintf(counts->suite, sizeof counts->suite, "%s", result->suite);
    }
    counts->cases++;
    if (result->error) {
        counts->failures++;
        printf("       %s: %s\n", result->name, result->error->message);
    }
    /* A driver that crashes must not take the lines so far with it. */
    fflush(stdout);
    return !cli_interrupted();
}

static pumice_status check(const cli_arguments *arguments, pumice_error *err) {
    pumice_device_desc device = cli_device_desc(arguments);
    pumice_device_list *list = NULL;
    CLI_TRY(pumice_device_list_create(&device, &list, err));
    if (list->chosen) {
        printf("pumice %s\n", pumice_version());
        cli_print_device(list->chosen, true);
    }
    pumice_device_list_destroy(list);
    tally counts = {0};
    pumice_check_desc *desc =
        PUMICE_DESC(pumice_check_desc, .only = cli_text(arguments, "only"), .thorough = cli_flag(arguments, "thorough"),
                    .seed = (uint32_t)cli_integer(arguments, "seed", 0), .report = note_result, .user = &counts);
    pumice_status status = cli_open_device(arguments, device, &desc->opened, err);
    if (status == PUMICE_OK)
        status = pumice_check(&device, desc, err);
    if (status != PUMICE_ERR_CANCELLED)
        end_suite(&counts);
    cli_close_device(arguments, desc->opened);
    return status;
}

const cli_command CLI_CHECK = {
    .name = "check",
    .usage = "[--only TEXT] [--thorough]",
    .summary = "Run every kernel on the device, against the CPU's plain loops.\nPut the output in a bug report.",
    .options = {OPTIONS, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = check,
    .examples = {"--device gpu", "--only attention --thorough"},
};
