/* A libFuzzer target for the readers of GGUF, safetensors and CMF; the input's first bytes choose one. docs/formats.md
 * says how to build and run it. */
#include "fuzz.h"

#include "checkpoint/contents.h"

#include <stdlib.h>

static void require(bool condition) {
    if (!condition)
        abort();
}

/* A sanitizer sees it if the last row is not inside the input. */
static void read_last_rows(const pm_checkpoint *checkpoint) {
    for (size_t i = 0; i < pm_checkpoint_tensor_count(checkpoint); i++) {
        pm_host_matrix matrix;
        if (pm_checkpoint_matrix(checkpoint, i, &matrix, NULL) != PUMICE_OK || matrix.rows == 0)
            continue;
        float *values = PM_NEW(float, matrix.columns);
        require(values);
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

bool fuzz_checkpoint(const uint8_t *data, size_t size) {
    pm_mapping file = {data, size};
    pm_checkpoint *checkpoint = PM_NEW(pm_checkpoint, 1);
    require(checkpoint && PM_PUSH(&checkpoint->files, file));
    checkpoint->path = "input";
    pumice_error error = {0};
    pm_gguf_part part;
    pumice_status status = pm_gguf_recognize(file)  ? pm_gguf_read(checkpoint, file, &part, &error)
                           : pm_cmf_recognize(file) ? pm_cmf_read(checkpoint, file, &error)
                                                    : pm_safetensors_read(checkpoint, file, &error);
    if (status == PUMICE_OK) {
        read_last_rows(checkpoint);
        read_arrays_and_tokenizer(checkpoint);
    } else {
        require(error.status == status && status != PUMICE_ERR_MEMORY && error.message[0]);
    }
    checkpoint->files.count = 0; /* the input is no mapping */
    pm_checkpoint_close(checkpoint);
    return status == PUMICE_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_checkpoint(data, size);
    return 0;
}
