/* Model files behind one interface: named tensors and settings. */
#pragma once

#include "base/string.h"
#include "tensor/type.h"

#include <jansson.h>
#include <pumice/tensor.h>

/* Read-only once open, so threads may share it. */
typedef struct pm_checkpoint pm_checkpoint;

typedef enum pm_checkpoint_kind { PM_CHECKPOINT_GGUF, PM_CHECKPOINT_FOLDER } pm_checkpoint_kind;

/* Opens a GGUF file or any part of a split one, a Hugging Face folder or a safetensors file in one, or a CMF file,
 * which looks like a folder from here on. It checks that every tensor lies inside its file. A tokenizer alone and a
 * safetensors file alone open too: see pm_checkpoint_require_model. */
pumice_status pm_checkpoint_open(const char *path, pm_checkpoint **checkpoint, pumice_error *err);
void pm_checkpoint_close(pm_checkpoint *checkpoint);
pm_checkpoint_kind pm_checkpoint_kind_of(const pm_checkpoint *checkpoint);
const char *pm_checkpoint_path(const pm_checkpoint *checkpoint);
/* Fails where a folder lacks its config.json or its weights. */
pumice_status pm_checkpoint_require_model(const pm_checkpoint *checkpoint, pumice_error *err);

/* Call this before reading tensors again after a pause: a file that has been cut short would end the process. */
pumice_status pm_checkpoint_require_unchanged(const pm_checkpoint *checkpoint, pumice_error *err);

/* A folder's config.json, or a GGUF file's metadata under its dotted keys, with each array left empty. Borrowed. */
const json_t *pm_checkpoint_settings(const pm_checkpoint *checkpoint);

/* GGUF arrays, which are too long to hold as JSON. The caller frees the result with pm_free; spans point into the
 * file. An absent key gives NULL and 0, and another element type is an error. */
pumice_status pm_checkpoint_strings(const pm_checkpoint *checkpoint, const char *key, pm_span **strings, size_t *count,
                                    pumice_error *err);
pumice_status pm_checkpoint_numbers(const pm_checkpoint *checkpoint, const char *key, double **numbers, size_t *count,
                                    pumice_error *err);

/* Another JSON file of a folder, such as "tokenizer.json", for json_decref. An absent file gives NULL. Every number in
 * it is a real, as transformers writes integers that no integer type holds. */
pumice_status pm_checkpoint_json(const pm_checkpoint *checkpoint, const char *file_name, json_t **json,
                                 pumice_error *err);
/* A text file of a folder, such as "chat_template.jinja", less any byte-order mark, for pm_free. An absent file gives
 * NULL. */
pumice_status pm_checkpoint_text(const pm_checkpoint *checkpoint, const char *file_name, char **text,
                                 pumice_error *err);

size_t pm_checkpoint_tensor_count(const pm_checkpoint *checkpoint);
const char *pm_checkpoint_tensor_name(const pm_checkpoint *checkpoint, size_t index);
bool pm_checkpoint_find_tensor(const pm_checkpoint *checkpoint, const char *name, size_t *index);
pumice_shape pm_checkpoint_shape(const pm_checkpoint *checkpoint, size_t index);
/* The tensor with its innermost dimension as columns and the others as rows. It borrows from the checkpoint. A type
 * that Pumice lacks is refused by name. */
pumice_status pm_checkpoint_matrix(const pm_checkpoint *checkpoint, size_t index, pm_host_matrix *matrix,
                                   pumice_error *err);
