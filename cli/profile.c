/* The options --profile, --trace and --dump-kernels. */
#include "profile.h"

#include "paths.h"

#include <pumice/profile.h>

#include <inttypes.h>
#include <string.h>

const cli_option CLI_PROFILE_OPTIONS[] = {
    {"profile", 0, CLI_FLAG, NULL, "print each kernel's time on the GPU"},
    {"profile-by", 0, CLI_CHOICE, "name|constants|grid", "the same, in more detail"},
    {"trace", 0, CLI_TEXT, "F.json", "write the GPU's commands as a Chrome trace"},
    {"dump-kernels", 0, CLI_TEXT, "DIR", "write each kernel's WGSL and SPIR-V"},
    {0},
};

static bool wants_summary(const cli_arguments *arguments) {
    return cli_flag(arguments, "profile") || cli_flag(arguments, "profile-by");
}

pumice_status cli_open_device(const cli_arguments *arguments, pumice_device_desc desc, pumice_device **device,
                              pumice_error *err) {
    const char *trace = cli_text(arguments, "trace");
    /* This keeps a slip from replacing a model, a kernel or a picture. */
    if (trace && !cli_has_extension(trace, "json"))
        return cli_usage_error(err, "--trace takes a name that ends in .json, not '%s'", trace);
    desc.dump_folder = cli_text(arguments, "dump-kernels");
    CLI_TRY(pumice_device_open(&desc, device, err));
    if (!trace && !wants_summary(arguments))
        return PUMICE_OK;
    if (pumice_device_get_info(*device)->kind == PUMICE_DEVICE_CPU)
        cli_notice("profiles cover only Vulkan devices, and this is the CPU");
    pumice_device_set_profiling(*device, true);
    /* An empty trace now finds a path that cannot be written, before the work is done. */
    return trace ? pumice_profile_write_trace(*device, trace, err) : PUMICE_OK;
}

static pumice_status print_summary(pumice_device *device, const char *by, pumice_error *err) {
    pumice_profile_detail detail = !by || strcmp(by, "name") == 0 ? PUMICE_PROFILE_BY_NAME
                                   : strcmp(by, "grid") == 0      ? PUMICE_PROFILE_BY_GRID
                                                                  : PUMICE_PROFILE_BY_CONSTANTS;
    pumice_profile_entry *entries = NULL;
    size_t count = 0;
    CLI_TRY(pumice_profile_summarize(device, detail, &entries, &count, err));
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += entries[i].seconds;
    if (count)
        fprintf(stderr, "%10s %6s %8s %10s %10s %10s  %s\n", "total ms", "share", "count", "mean us", "least us",
                "most us", "kernel");
    for (const pumice_profile_entry *entry = entries; entry < entries + count; entry++)
        fprintf(stderr, "%10.3f %5.1f%% %8" PRIu64 " %10.2f %10.2f %10.2f  %s\n", entry->seconds * 1e3,
                total > 0 ? entry->seconds / total * 100 : 0, entry->count, entry->seconds / (double)entry->count * 1e6,
                entry->shortest * 1e6, entry->longest * 1e6, entry->name);
    pumice_free(entries);
    return PUMICE_OK;
}

void cli_close_device(const cli_arguments *arguments, pumice_device *device) {
    if (!device)
        return;
    pumice_error err;
    const char *trace = cli_text(arguments, "trace");
    cli_clear_progress();
    if (wants_summary(arguments) && print_summary(device, cli_text(arguments, "profile-by"), &err) != PUMICE_OK)
        cli_notice("no profile: %s", err.message);
    if (trace && pumice_profile_write_trace(device, trace, &err) != PUMICE_OK)
        cli_notice("no trace: %s", err.message);
    pumice_device_close(device);
}
