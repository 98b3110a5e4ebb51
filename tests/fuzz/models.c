/* The readers of GGUF, safetensors and CMF. */
#include "checkpoint/contents.h"
#include "fuzz.h"

pm_checkpoint *fuzz_checkpoint(pm_mapping file) {
    pm_checkpoint *checkpoint = PM_NEW(pm_checkpoint, 1);
    CHECK(checkpoint && PM_PUSH(&checkpoint->files, file));
    checkpoint->path = "input";
    return checkpoint;
}

void fuzz_close_checkpoint(pm_checkpoint *checkpoint) {
    checkpoint->files.count = 0; /* the input is no mapping */
    pm_checkpoint_close(checkpoint);
}

/* A sanitizer sees it if the last row is not inside the input. */
static void read_last_rows(const pm_checkpoint *checkpoint) {
    for (size_t i = 0; i < pm_checkpoint_tensor_count(checkpoint); i++) {
        pm_host_matrix matrix;
        if (pm_checkpoint_matrix(checkpoint, i, &matrix, NULL) != PUMICE_OK || matrix.rows == 0)
            continue;
        float *values = PM_NEW(float, matrix.columns);
        CHECK(values);
        pm_matrix_decode_row(&matrix, matrix.rows - 1, values);
        pm_free(values);
    }
}

static void read_arrays_and_tokenizer(const pm_checkpoint *checkpoint) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(checkpoint->settings, key, value) {
        pm_span *strings = NULL;
        double *numbers = NULL;
        size_t count = 0;
        (void)pm_checkpoint_strings(checkpoint, key, &strings, &count, NULL);
        (void)pm_checkpoint_numbers(checkpoint, key, &numbers, &count, NULL);
        pm_free(strings);
        pm_free(numbers);
    }
    json_t *tokenizer = NULL;
    (void)pm_checkpoint_json(checkpoint, "tokenizer.json", &tokenizer, NULL);
    json_decref(tokenizer);
}

static bool use(pm_checkpoint *checkpoint, pumice_status status) {
    bool accepted = fuzz_accepted(status);
    if (accepted) {
        read_last_rows(checkpoint);
        read_arrays_and_tokenizer(checkpoint);
    }
    fuzz_close_checkpoint(checkpoint);
    return accepted;
}

bool fuzz_gguf(pm_mapping input) {
    pm_checkpoint *checkpoint = fuzz_checkpoint(input);
    return use(checkpoint, pm_gguf_read(checkpoint, input, &(pm_gguf_part){0}, &test_error));
}

bool fuzz_safetensors(pm_mapping input) {
    pm_checkpoint *checkpoint = fuzz_checkpoint(input);
    return use(checkpoint, pm_safetensors_read(checkpoint, input, &test_error));
}

bool fuzz_cmf(pm_mapping input) {
    pm_checkpoint *checkpoint = fuzz_checkpoint(input);
    return use(checkpoint, pm_cmf_read(checkpoint, input, &test_error));
}
