/* Compiles one file for a device with every feature, and prints the time taken and what the kernel uses:
 *
 *     test_wgsl_compile FILE.wgsl OUT.spv [--unchecked] [--entry NAME] [--features BITS] [NAME=VALUE]... */
#include "base/file.h"
#include "base/memory.h"
#include "base/system.h"
#include "wgsl/wgsl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool read_options(int argc, char **argv, pm_wgsl_options *options, pumice_constant *constants) {
    for (int i = 3; i < argc; i++) {
        char *equals = strchr(argv[i], '=');
        if (!strcmp(argv[i], "--unchecked")) {
            options->unchecked = true;
        } else if (!strcmp(argv[i], "--entry") && i + 1 < argc) {
            options->entry = argv[++i];
        } else if (!strcmp(argv[i], "--features") && i + 1 < argc) {
            options->features = (uint32_t)strtoul(argv[++i], NULL, 0);
        } else if (equals) {
            *equals = 0;
            constants[options->constant_count++] = (pumice_constant){argv[i], pm_parse_double(equals + 1, NULL)};
        } else {
            return false;
        }
    }
    return argc >= 3;
}

static void describe(const pm_wgsl_module *module) {
    printf("workgroup %u %u %u, %u bytes; immediates %u bytes; features %#x\n", module->workgroup_size[0],
           module->workgroup_size[1], module->workgroup_size[2], module->workgroup_bytes, module->immediate_bytes,
           module->features);
    for (uint32_t i = 0; i < module->binding_count; i++) {
        const pm_wgsl_binding *binding = &module->bindings[i];
        printf("%u:%u %s%s%s, at least %llu bytes\n", binding->group, binding->binding,
               binding->uniform ? "uniform" : "storage", binding->read ? " read" : "",
               binding->written ? " written" : "", (unsigned long long)binding->least_bytes);
    }
}

static pumice_status compile(pm_wgsl_options *options, const char *output, pumice_error *err) {
    pm_mapping file;
    PM_TRY(pm_file_map(options->name, &file, err));
    options->source = (pm_span){(const char *)file.bytes, file.size};
    pm_wgsl_module module;
    double start = pm_seconds();
    pumice_status status = pm_wgsl_compile(options, &module, err);
    double seconds = pm_seconds() - start;
    pm_file_unmap(&file);
    PM_TRY(status);
    printf("%zu words in %.2f ms\n", module.word_count, seconds * 1e3);
    describe(&module);
    status = pm_file_replace(output, module.words, module.word_count * sizeof(uint32_t), err);
    pm_wgsl_module_free(&module);
    return status;
}

int main(int argc, char **argv) {
    pumice_constant *constants = PM_NEW(pumice_constant, (size_t)argc);
    pm_wgsl_options options = {.name = argv[1], .constants = constants, .features = UINT32_MAX};
    pumice_error error = {.message =
                              "usage: FILE.wgsl OUT.spv [--unchecked] [--entry NAME] [--features BITS] [N=V]..."};
    bool done = constants && read_options(argc, argv, &options, constants) && !compile(&options, argv[2], &error);
    if (!done)
        (void)fprintf(stderr, "%s\n", error.message);
    pm_free(constants);
    return !done;
}
