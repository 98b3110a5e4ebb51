/* Parsing JSON with Jansson, safely also where memory runs out. */
#pragma once

#include "base/string.h"

#include <jansson.h>

/* A value may take 300 bytes in the tree, and two in the text. */
enum { PM_JSON_MOST_VALUES = 1 << 21 };

/* As json_loadb, and fails only past that limit or for lack of memory. Where the text is not JSON, `*root` is NULL, and
 * `fault`, which may be NULL, says why. */
pumice_status pm_json_parse(pm_span text, size_t flags, json_t **root, json_error_t *fault, pumice_error *err);
/* In place of json_dumps, which leaves out a key for which it has no memory. */
void pm_json_append(pm_string *text, const json_t *value, size_t flags);
