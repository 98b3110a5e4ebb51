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

static pumice_error trace_failure;

/* Inputs such as a model's config.json end in .json too. */
static pumice_status check_trace(const char *path, pumice_error *err) {
    static const char opening[] = "{\"traceEvents\"";
    if (!cli_has_extension(path, "json"))
        return cli_usage_error(err, "--trace takes a name that ends in .json, not '%s'", path);
    CLI_TRY(cli_check_writable(path, err));
    char start[sizeof opening] = "";
    FILE *old = cli_is_stream(path) ? NULL : fopen(path, "rb");
    bool is_other = old && fread(start, 1, sizeof start - 1, old) > 0 && strcmp(start, opening) != 0;
    if (old)
        fclose(old);
    return is_other ? cli_usage_error(err, "%s is not a trace, so it will not be overwritten", path) : PUMICE_OK;
}

static bool wants_summary(const cli_arguments *arguments) {
    return cli_flag(arguments, "profile") || cli_flag(arguments, "profile-by");
}

pumice_status cli_open_device(const cli_arguments *arguments, pumice_device_desc desc, pumice_device **device,
                              pumice_error *err) {
    const char *trace = cli_text(arguments, "trace");
    if (trace)
        CLI_TRY(check_trace(trace, err));
    desc.dump_folder = cli_text(arguments, "dump-kernels");
    CLI_TRY(pumice_device_open(&desc, device, err));
    if (!trace && !wants_summary(arguments))
        return PUMICE_OK;
    if (pumice_device_get_info(*device)->kind == PUMICE_DEVICE_CPU)
        cli_notice("profiles cover only Vulkan devices, and this is the CPU");
    pumice_device_set_profiling(*device, true);
    return PUMICE_OK;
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
    /* The command may have written its results under that name since. */
    if (trace &&
        (check_trace(trace, &err) != PUMICE_OK || pumice_profile_write_trace(device, trace, &err) != PUMICE_OK))
        trace_failure = err;
    pumice_device_close(device);
}

pumice_status cli_trace_status(pumice_error *err) {
    return trace_failure.status == PUMICE_OK ? PUMICE_OK
                                             : cli_fail(err, trace_failure.status, "%s", trace_failure.message);
}
