/* Typed members of JSON objects. */
#include "fields.h"

#include "statistics.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

json_t *serve_member(const json_t *object, const char *name) {
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

const char *serve_text_of(const json_t *value) {
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

bool serve_is_text(const json_t *value, const char *text) {
    const char *own = serve_text_of(value);
    return own && strcmp(own, text) == 0;
}

pumice_status serve_read_flag(const json_t *object, const char *name, bool *value, pumice_error *err) {
    const json_t *given = serve_member(object, name);
    if (given && !json_is_boolean(given))
        return serve_refuse(err, "'%s' must be true or false", name);
    *value = given ? json_is_true(given) : *value;
    return PUMICE_OK;
}

pumice_status serve_read_count(const json_t *object, const char *name, uint32_t least, uint32_t most, uint32_t *value,
                               pumice_error *err) {
    const json_t *given = serve_member(object, name);
    double number = json_number_value(given);
    if (given && (!json_is_number(given) || number != floor(number) || number < least || number > most))
        return serve_refuse(err, "'%s' must be an integer from %u to %u", name, least, most);
    *value = given ? (uint32_t)number : *value;
    return PUMICE_OK;
}

pumice_status serve_read_real(const json_t *object, const char *name, double least, double most, float *value,
                              pumice_error *err) {
    const json_t *given = serve_member(object, name);
    double number = json_number_value(given);
    if (given && (!json_is_number(given) || number < least || number > most))
        return serve_refuse(err, "'%s' must be a number from %g to %g", name, least, most);
    *value = given ? (float)number : *value;
    return PUMICE_OK;
}

pumice_status serve_read_member(const json_t *object, const char *name, json_type type, json_t **value,
                                pumice_error *err) {
    json_t *given = serve_member(object, name);
    if (type == JSON_OBJECT && json_is_array(given) && json_array_size(given) == 0)
        return PUMICE_OK;
    if (given && json_typeof(given) != type)
        return serve_refuse(err, "'%s' must be %s", name,
                            type == JSON_OBJECT  ? "an object"
                            : type == JSON_ARRAY ? "an array"
                                                 : "a string");
    *value = given ? given : *value;
    return PUMICE_OK;
}

pumice_status serve_blame(const char *name, pumice_status status, pumice_error *err) {
    if (status == PUMICE_OK || status == PUMICE_ERR_MEMORY)
        return status;
    const pumice_error cause = *err;
    return serve_refuse(err, "'%s': %s", name, cause.message);
}

uint64_t serve_random(void) {
    static atomic_uint calls;
    struct timespec now = {0};
    timespec_get(&now, TIME_UTC);
    return ((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec) ^ (uint64_t)calls++ << 44;
}

void serve_write_id(uint64_t state, size_t length, char *id) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    for (size_t i = 0; i < length; i++)
        id[i] = letters[cli_random(&state) % (sizeof letters - 1)];
    id[length] = '\0';
}
