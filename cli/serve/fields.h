/* Reading the members of a request. A member that is null counts as absent, and an absent one leaves `value` alone. A
 * message about a member starts with its name in quotes, which is how an error reply learns its "param". */
#pragma once

#include "report.h"

#define serve_refuse(err, ...) cli_fail(err, PUMICE_ERR_ARGUMENT, __VA_ARGS__)

json_t *serve_member(const json_t *object, const char *name);
bool serve_is_text(const json_t *value, const char *text);
/* The text of a string that holds no NUL, or else NULL. */
const char *serve_text_of(const json_t *value);

pumice_status serve_read_flag(const json_t *object, const char *name, bool *value, pumice_error *err);
pumice_status serve_read_count(const json_t *object, const char *name, uint32_t least, uint32_t most, uint32_t *value,
                               pumice_error *err);
pumice_status serve_read_real(const json_t *object, const char *name, double least, double most, float *value,
                              pumice_error *err);
/* `type` is JSON_OBJECT, JSON_ARRAY or JSON_STRING. The value is borrowed. Some clients send [] for an empty object, so
 * that counts as absent. */
pumice_status serve_read_member(const json_t *object, const char *name, json_type type, json_t **value,
                                pumice_error *err);
/* Puts a member's name before the message in `err` if that tells of a fault in the request. */
pumice_status serve_blame(const char *name, pumice_status status, pumice_error *err);
/* Differs with each call and each run. It is no secret. */
uint64_t serve_random(void);
/* Writes `length` letters and digits that follow from `state`, and a NUL. */
void serve_write_id(uint64_t state, size_t length, char *id);
