/* Errors, progress, and checks of what the server says. */
#include "internal.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Messages quote the server and may be cut short. They stay one line, and Jansson says whether they are UTF-8. */
static void make_printable(char *message) {
    json_t *valid = json_string(message);
    for (unsigned char *byte = (unsigned char *)message; *byte; byte++)
        if (*byte < ' ' || *byte == 0x7f || (*byte > 0x7f && !valid))
            *byte = '?';
    json_decref(valid);
}

void hub_set_error(const hub_request *request, pumice_status status, const char *format, ...) {
    pumice_error *err = request->err;
    err->status = status;
    size_t used =
        (size_t)snprintf(err->message, sizeof err->message, "%.600s%s", request->model, *request->model ? ": " : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message + used, sizeof err->message - used, format, arguments);
    va_end(arguments);
    make_printable(err->message);
}

pumice_status hub_fail_file(const hub_request *request, const char *action, const char *path) {
    return hub_fail(request, PUMICE_ERR_IO, "cannot %s %.600s: %s", action, path, strerror(errno));
}

pumice_status hub_report(const hub_request *request) {
    const pumice_progress *progress = &request->desc.progress;
    if (progress->report && !progress->report(progress->user, "downloading", request->done, request->total))
        return hub_fail(request, PUMICE_ERR_CANCELLED, "cancelled while downloading");
    return PUMICE_OK;
}

bool hub_is_hex(const char *text, size_t digits) {
    return text && strspn(text, "0123456789abcdef") == digits && !text[digits];
}

bool hub_is_safe_name(const char *name) {
    if (strlen(name) >= HUB_FILE_NAME_BYTES)
        return false;
    for (const char *byte = name; *byte; byte++)
        if ((unsigned char)*byte < ' ' || *byte == '\\' || *byte == ':')
            return false;
    for (const char *part = name;; part++) {
        size_t size = strcspn(part, "/");
        if (strspn(part, ".") == size)
            return false;
        part += size;
        if (!*part)
            return true;
    }
}

bool hub_ends_with(const char *text, const char *suffix) {
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcasecmp(text + size - suffix_size, suffix) == 0;
}

void hub_read_line(const char *path, char *line, size_t capacity) {
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, (int)capacity, file))
        line[0] = '\0';
    if (file)
        fclose(file);
    const char *start = line + strspn(line, " \t");
    size_t size = strlen(start);
    while (size && strchr(" \t\r\n", start[size - 1]))
        size--;
    memmove(line, start, size);
    line[size] = '\0';
}

uint64_t hub_file_size(const json_t *file) {
    return (uint64_t)json_integer_value(json_object_get(file, "size"));
}

const char *hub_file_hash(const json_t *file) {
    const json_t *large = json_object_get(file, "lfs_sha256");
    const char *hash = json_string_value(large ? large : json_object_get(file, "blob_id"));
    return hub_is_hex(hash, large ? HUB_SHA256_DIGITS : HUB_SHA1_DIGITS) ? hash : NULL;
}
