/* Typed reading of a model's settings. */
#include "checkpoint/settings.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

const json_t *pm_setting(pm_settings settings, const char *key) {
    char full_key[256];
    (void)snprintf(full_key, sizeof full_key, "%s%s", settings.prefix, key);
    const json_t *value = json_object_get(settings.object, full_key);
    return json_is_null(value) ? NULL : value;
}

static void reject(pm_settings settings, const char *key, pumice_status status, const char *reason) {
    if (settings.error->status != PUMICE_OK)
        return;
    const json_t *value = pm_setting(settings, key);
    char text[200] = "";
    size_t size = value ? json_dumpb(value, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9)) : 0;
    if (!value)
        pm_error_set(settings.error, status, "the setting %s%s is missing", settings.prefix, key);
    else
        pm_error_set(settings.error, status, "the setting %s%s is %s, %s", settings.prefix, key,
                     size > 0 && size < sizeof text ? text : "set", reason);
}

uint32_t pm_setting_size(pm_settings settings, const char *key, uint32_t fallback) {
    const json_t *value = pm_setting(settings, key);
    double number = json_number_value(value);
    if (number >= 1 && number <= 0x1p24 && number == floor(number))
        return (uint32_t)number;
    if (value || fallback == PM_REQUIRED)
        reject(settings, key, PUMICE_ERR_FORMAT, "but must be a whole number from 1 to 16777216");
    return PM_MAX(fallback, 1);
}

uint32_t pm_setting_count(pm_settings settings, const char *key, uint32_t fallback) {
    const json_t *value = pm_setting(settings, key);
    if (!value)
        return fallback;
    return json_is_number(value) && json_number_value(value) == 0 ? 0 : pm_setting_size(settings, key, fallback);
}

float pm_setting_real(pm_settings settings, const char *key, float fallback) {
    const json_t *value = pm_setting(settings, key);
    double number = json_number_value(value);
    if (number >= FLT_MIN && number <= FLT_MAX)
        return (float)number;
    if (value || fallback == PM_REQUIRED)
        reject(settings, key, PUMICE_ERR_FORMAT, "but must be a number above 0");
    return fallback;
}

bool pm_setting_flag(pm_settings settings, const char *key, bool fallback) {
    const json_t *value = pm_setting(settings, key);
    if (json_is_boolean(value))
        return json_is_true(value);
    if (value)
        reject(settings, key, PUMICE_ERR_FORMAT, "but must be true or false");
    return fallback;
}

const char *pm_setting_text(pm_settings settings, const char *key, const char *fallback) {
    const json_t *value = pm_setting(settings, key);
    if (json_is_string(value))
        return json_string_value(value);
    if (value || !fallback)
        reject(settings, key, PUMICE_ERR_FORMAT, "but must be text");
    return fallback ? fallback : "";
}

void pm_setting_refuse(pm_settings settings, const char *key) {
    if (pm_setting(settings, key))
        reject(settings, key, PUMICE_ERR_UNSUPPORTED, "which Pumice does not support");
}

void pm_setting_expect(pm_settings settings, const char *key, double value) {
    const json_t *found = pm_setting(settings, key);
    if (json_is_boolean(found) ? json_is_true(found) != value
                               : !json_is_number(found) || json_number_value(found) != value)
        pm_setting_refuse(settings, key);
}

void pm_settings_refuse_unknown(pm_settings settings, const char *const *known) {
    size_t prefix_size = strlen(settings.prefix);
    json_t *object = (json_t *)settings.object;
    for (void *entry = json_object_iter(object); entry; entry = json_object_iter_next(object, entry)) {
        const char *key = json_object_iter_key(entry);
        if (strncmp(key, settings.prefix, prefix_size) != 0)
            continue;
        const char *const *name = known;
        while (*name && strcmp(*name, key + prefix_size) != 0)
            name++;
        if (!*name)
            pm_setting_refuse(settings, key + prefix_size);
    }
}
