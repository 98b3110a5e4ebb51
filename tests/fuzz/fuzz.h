/* The fuzz targets, one for each parser. Each ends the program on a fault, and returns whether it accepted the input.
 * seeds.py has a function of the same name for each. */
#pragma once

#include "base/file.h"
#include "base/string.h"
#include "support/check.h"

#include <pumice/text.h>

typedef bool fuzz_target(pm_mapping input);
fuzz_target fuzz_gguf, fuzz_safetensors, fuzz_cmf, fuzz_hwc, fuzz_wgsl, fuzz_spirv;
fuzz_target fuzz_tokenizer, fuzz_template, fuzz_schema, fuzz_npy, fuzz_csv, fuzz_request, fuzz_answer;

fuzz_target *fuzz_find_target(const char *name);

/* Whether the call succeeded. A refusal must be in `test_error`, with a message, and a small input must not exhaust
 * the memory. */
bool fuzz_accepted(pumice_status status);
/* Cuts a copy of the input at its form feeds. Parts that it lacks are empty. Free parts[0] with pm_free. */
void fuzz_split(pm_mapping input, char **parts, size_t count);

/* A checkpoint that is yet to be read from `file`, which it borrows. */
struct pm_checkpoint *fuzz_checkpoint(pm_mapping file);
void fuzz_close_checkpoint(struct pm_checkpoint *checkpoint);
/* It has a token for each byte, and control tokens. It lasts as long as the program. */
const pumice_tokenizer *fuzz_byte_tokenizer(void);
