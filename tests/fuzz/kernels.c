/* The WGSL compiler, and the reader of SPIR-V interfaces. */
#include "base/memory.h"
#include "fuzz.h"
#include "gpu/reflect.h"

#include <string.h>

/* The input's length picks the mode and the features, so that it stays plain WGSL. */
bool fuzz_wgsl(pm_mapping input) {
    pm_wgsl_options options = {.source = {(const char *)input.bytes, input.size},
                               .unchecked = input.size % 4 == 0,
                               .features = input.size % 7 ? UINT32_MAX : 0};
    pm_wgsl_module module;
    bool accepted = fuzz_accepted(pm_wgsl_compile(&options, &module, &test_error));
    CHECK(accepted ? module.word_count > 0 : !module.words);
    pm_wgsl_module_free(&module);
    return accepted;
}

bool fuzz_spirv(pm_mapping input) {
    uint32_t *words = pm_alloc(input.size, 1);
    CHECK(words);
    memcpy(words, input.bytes, input.size);
    const char *entry = input.size % 12 ? NULL : "main";
    pm_wgsl_module module = {0};
    (void)pm_spirv_declares(words, input.size, 0);
    bool accepted = fuzz_accepted(pm_spirv_reflect(words, input.size, &entry, &module, &test_error));
    if (accepted) {
        CHECK(entry && strlen(entry) < input.size);
        CHECK(module.workgroup_size[0] && module.workgroup_size[1] && module.workgroup_size[2]);
        CHECK_OK(pm_spirv_flatten_bindings(&module, &test_error));
    }
    pm_wgsl_module_free(&module);
    pm_free(words);
    return accepted;
}
