/* A libFuzzer target for the compiler. docs/wgsl.md says how to build and run it. */
#include "wgsl/wgsl.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input's length picks the mode and the features, so that it stays plain WGSL. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    pm_wgsl_options options = {
        .source = {(const char *)data, size}, .unchecked = size % 4 == 0, .features = size % 7 ? UINT32_MAX : 0};
    pm_wgsl_module module;
    pumice_error error = {0};
    pumice_status status = pm_wgsl_compile(&options, &module, &error);
    if (status == PUMICE_OK ? !module.word_count : error.status != status || !error.message[0] || module.words)
        abort();
    pm_wgsl_module_free(&module);
    return 0;
}
