/* The HF_ variables, read as huggingface_hub reads them. */
#include "internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The path in the variable `name`, or else `child` in Hugging Face's home folder. False if it is unknown or too long.
 */
static bool find_path(const char *name, const char *child, char path[HUB_SETTING_BYTES]) {
    const char *const places[][3] = {
        {variable(name), "", ""},
        {variable("HF_HOME"), "/", child},
        {variable("XDG_CACHE_HOME"), "/huggingface/", child},
        {"~/.cache", "/huggingface/", child},
    };
    size_t first = 0;
    while (!places[first][0])
        first++;
    const char *const *place = places[first];
    bool is_in_home = place[0][0] == '~' && (place[0][1] == '/' || !place[0][1]);
    const char *home = is_in_home ? variable("HOME") : "";
    return home && snprintf(path, HUB_SETTING_BYTES, "%s%s%s%s", home, place[0] + is_in_home, place[1], place[2]) <
                       HUB_SETTING_BYTES;
}

static bool is_true(const char *value) {
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 || strcasecmp(value, "yes") == 0 ||
                     strcasecmp(value, "true") == 0);
}

/* Keeps the first word, so that no line break can reach a header. */
static void read_token(char token[HUB_SETTING_BYTES]) {
    static const char space[] = " \t\r\n";
    const char *given = variable("HF_TOKEN");
    char path[HUB_SETTING_BYTES];
    if (given)
        snprintf(token, HUB_SETTING_BYTES, "%s", given + strspn(given, space));
    else if (find_path("HF_TOKEN_PATH", "token", path))
        hub_read_line(path, token, HUB_SETTING_BYTES);
    token[strcspn(token, space)] = '\0';
}

pumice_status hub_read_settings(hub_request *request) {
    const char *cache_variable = variable("HF_HUB_CACHE") ? "HF_HUB_CACHE" : "HUGGINGFACE_HUB_CACHE";
    if (!find_path(cache_variable, "hub", request->cache))
        return hub_fail(request, PUMICE_ERR_IO, "the cache has no usable path; set HF_HOME to a folder for it");

    const char *endpoint = variable("HF_ENDPOINT");
    int size = snprintf(request->endpoint, HUB_SETTING_BYTES, "%s", endpoint ? endpoint : "https://huggingface.co");
    if (size >= HUB_SETTING_BYTES)
        return hub_fail(request, PUMICE_ERR_ARGUMENT, "HF_ENDPOINT is longer than %d bytes", HUB_SETTING_BYTES - 1);
    while (size > 0 && request->endpoint[size - 1] == '/')
        request->endpoint[--size] = '\0';

    if (!is_true(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")))
        read_token(request->token);
    request->is_offline = is_true(variable("HF_HUB_OFFLINE"));
    return PUMICE_OK;
}
