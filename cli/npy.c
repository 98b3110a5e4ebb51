/* A .npy file is a magic string, a version, the length of a Python dictionary's text, that text, and the data. */
#include "npy.h"

#include "files.h"
#include "paths.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof MAGIC - 1, LENGTH_POSITION = MAGIC_BYTES + 2, ALIGNMENT = 64, MAX_HEADER_BYTES = 1024 };

size_t cli_npy_bytes(const cli_npy *array) {
    size_t bytes = array->item_size;
    for (size_t i = 0; i < array->rank; i++)
        bytes *= array->shape[i];
    return bytes;
}

/* The text of the key's value and all that follows it; empty if the key is absent. */
static const char *value_of(const char *header, const char *key) {
    const char *found = strstr(header, key);
    const char *colon = found ? strchr(found, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

static bool parse_type(const char *text, cli_npy *array) {
    if (!text[0] || !text[1] || !strchr("<|=", text[1]) || !text[2] || !strchr("fiubc", text[2]))
        return false;
    char *end = NULL;
    array->kind = text[2];
    array->item_size = strtoul(text + 3, &end, 10);
    return *end == text[0] && array->item_size >= 1 && array->item_size <= 16;
}

static bool parse_shape(const char *text, cli_npy *array) {
    if (*text++ != '(')
        return false;
    size_t bytes = array->item_size;
    while (isdigit((unsigned char)*text) && array->rank < CLI_NPY_MAX_RANK) {
        char *end = NULL;
        unsigned long long length = strtoull(text, &end, 10);
        if (bytes > 0 && length > SIZE_MAX / 2 / bytes)
            return false;
        bytes *= length;
        array->shape[array->rank++] = length;
        text = end + strspn(end, "L, ");
    }
    return *text == ')';
}

static pumice_status parse_header(const char *path, const char *header, cli_npy *array, pumice_error *err) {
    const char *type = value_of(header, "descr");
    if (!parse_type(type, array))
        return cli_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: its type, %.*s, is not a plain little-endian number", path,
                        (int)strcspn(type, ","), type);
    if (!parse_shape(value_of(header, "shape"), array))
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: its header has no valid shape", path);
    if (strncmp(value_of(header, "fortran_order"), "False", strlen("False")) != 0)
        return cli_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: it is in Fortran order; save numpy.ascontiguousarray of it",
                        path);
    return PUMICE_OK;
}

/* Moves the data to the start of `file`. */
static pumice_status parse(const char *path, cli_bytes file, cli_npy *array, pumice_error *err) {
    if (file.size < LENGTH_POSITION + 4 || memcmp(file.bytes, MAGIC, MAGIC_BYTES) != 0)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: not a .npy file", path);
    size_t length_bytes = file.bytes[MAGIC_BYTES] == 1 ? 2 : 4;
    size_t header_start = LENGTH_POSITION + length_bytes;
    size_t header_bytes = 0;
    for (size_t i = 0; i < length_bytes; i++)
        header_bytes |= (size_t)(unsigned char)file.bytes[LENGTH_POSITION + i] << (8 * i);
    if (header_bytes == 0 || header_bytes > file.size - header_start)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: the file is cut short in its header", path);
    size_t data_start = header_start + header_bytes;
    file.bytes[data_start - 1] = '\0';
    CLI_TRY(parse_header(path, file.bytes + header_start, array, err));
    if (cli_npy_bytes(array) != file.size - data_start)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: it has %zu bytes of data, and its shape calls for %zu", path,
                        file.size - data_start, cli_npy_bytes(array));
    array->data = memmove(file.bytes, file.bytes + data_start, file.size - data_start);
    return PUMICE_OK;
}

pumice_status cli_npy_read(const char *path, cli_npy *array, pumice_error *err) {
    *array = (cli_npy){0};
    cli_bytes file;
    CLI_TRY(cli_read_file(path, SIZE_MAX / 4, &file, err));
    pumice_status status = parse(path, file, array, err);
    if (status != PUMICE_OK)
        free(file.bytes);
    return status;
}

/* Returns its size. */
static size_t format_header(const cli_npy *array, char header[MAX_HEADER_BYTES]) {
    const size_t start = LENGTH_POSITION + 2;
    size_t size = start;
    size += (size_t)snprintf(header + size, MAX_HEADER_BYTES - size,
                             "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                             array->item_size == 1 ? '|' : '<', array->kind, array->item_size);
    for (size_t i = 0; i < array->rank; i++)
        size += (size_t)snprintf(header + size, MAX_HEADER_BYTES - size, "%zu, ", array->shape[i]);
    int padding = (int)(ALIGNMENT - (size + strlen(")}\n")) % ALIGNMENT);
    size += (size_t)snprintf(header + size, MAX_HEADER_BYTES - size, ")}%*s\n", padding, "");
    const unsigned char version_and_length[] = {1, 0, (size - start) & 0xff, (size - start) >> 8 & 0xff};
    memcpy(header, MAGIC, MAGIC_BYTES);
    memcpy(header + MAGIC_BYTES, version_and_length, sizeof version_and_length);
    return size;
}

pumice_status cli_npy_write(const char *path, const cli_npy *array, pumice_error *err) {
    char header[MAX_HEADER_BYTES];
    const cli_piece pieces[] = {{header, format_header(array, header)}, {array->data, cli_npy_bytes(array)}};
    return cli_write_whole(path, pieces, CLI_COUNT(pieces), err);
}
