/* The table of targets, and what they share. */
#include "fuzz.h"

#include "base/memory.h"

#include <string.h>

static const struct {
    const char *name;
    fuzz_target *feed;
} TARGETS[] = {
    {"gguf", fuzz_gguf},
    {"safetensors", fuzz_safetensors},
    {"cmf", fuzz_cmf},
    {"hwc", fuzz_hwc},
    {"wgsl", fuzz_wgsl},
    {"spirv", fuzz_spirv},
    {"tokenizer", fuzz_tokenizer},
    {"template", fuzz_template},
    {"schema", fuzz_schema},
    {"npy", fuzz_npy},
    {"csv", fuzz_csv},
    {"request", fuzz_request},
    {"answer", fuzz_answer},
};

fuzz_target *fuzz_find_target(const char *name) {
    for (size_t i = 0; i < PM_COUNT(TARGETS); i++)
        if (strcmp(name, TARGETS[i].name) == 0)
            return TARGETS[i].feed;
    fail_test(__FILE__, __LINE__, "there is no target '%s'", name);
}

bool fuzz_accepted(pumice_status status) {
    CHECK_THAT(status == PUMICE_OK ||
                   (status == test_error.status && status != PUMICE_ERR_MEMORY && test_error.message[0]),
               "status %d with the message '%s'", status, test_error.message);
    test_error = (pumice_error){0};
    return status == PUMICE_OK;
}

void fuzz_split(pm_mapping input, char **parts, size_t count) {
    parts[0] = PM_NEW(char, input.size + 1);
    CHECK(parts[0]);
    memcpy(parts[0], input.bytes, input.size);
    for (size_t i = 1; i < count; i++) {
        char *end = parts[i - 1] + strcspn(parts[i - 1], "\f");
        parts[i] = end + (*end != '\0');
        *end = '\0';
    }
}
