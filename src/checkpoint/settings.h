/* Typed reading of a model's settings. */
#pragma once

#include "base/status.h"

#include <jansson.h>

/* The first failure is kept in `error`, and reads that fail give their fallback, so a run of reads needs one check. A
 * null setting counts as absent. */
typedef struct pm_settings {
    const json_t *object; /* may be NULL */
    const char *prefix;   /* goes before each key */
    pumice_error *error;
} pm_settings;

/* The fallback of a setting that must be there. */
#define PM_REQUIRED 0

const json_t *pm_setting(pm_settings settings, const char *key);
/* A whole number from 1 to 2^24. */
uint32_t pm_setting_size(pm_settings settings, const char *key, uint32_t fallback);
/* The same, or 0. It is never required. */
uint32_t pm_setting_count(pm_settings settings, const char *key, uint32_t fallback);
/* A number above 0. */
float pm_setting_real(pm_settings settings, const char *key, float fallback);
bool pm_setting_flag(pm_settings settings, const char *key, bool fallback);
const char *pm_setting_text(pm_settings settings, const char *key, const char *fallback);

/* Refuses the setting by name and value if it is there. */
void pm_setting_refuse(pm_settings settings, const char *key);
/* Refuses the setting if it is there with another value than this number; false and true count as 0 and 1. */
void pm_setting_expect(pm_settings settings, const char *key, double value);
/* Refuses every setting under the prefix that is not in `known`, which ends in NULL. */
void pm_settings_refuse_unknown(pm_settings settings, const char *const *known);
