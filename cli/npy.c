/* A .npy file is a magic string, a version, the length of a Python dictionary's text, that text, and the data. */
#include "npy.h"

#include "files.h"
#include "paths.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
enum {
    MAGIC_BYTES = sizeof MAGIC - 1,
    LENGTH_POSITION = MAGIC_BYTES + 2,
    LATEST_VERSION = 3,
    ALIGNMENT = 64,
    MOST_READ_HEADER_BYTES = 10000,
    MOST_COUNTED_EXCESS = 1 << 20 /* of bytes after the array, for the message */
};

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

static pumice_status read_bytes(FILE *stream, const char *name, void *bytes, size_t size, pumice_error *err) {
    if (fread(bytes, 1, size, stream) == size)
        return PUMICE_OK;
    return ferror(stream) ? cli_fail(err, PUMICE_ERR_IO, "%s: %s", name, strerror(errno))
                          : cli_fail(err, PUMICE_ERR_FORMAT, "%s: the file is cut short in its header", name);
}

pumice_status cli_npy_read_header(FILE *stream, const char *name, cli_npy *array, pumice_error *err) {
    *array = (cli_npy){0};
    unsigned char start[LENGTH_POSITION] = {0}, length[4] = {0};
    pumice_status status = read_bytes(stream, name, start, sizeof start, err);
    if (status != PUMICE_ERR_IO && memcmp(start, MAGIC, MAGIC_BYTES) != 0)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: not a .npy file", name);
    CLI_TRY(status);
    if (start[MAGIC_BYTES] < 1 || start[MAGIC_BYTES] > LATEST_VERSION)
        return cli_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: it is .npy version %d, and Pumice reads 1 to %d", name,
                        start[MAGIC_BYTES], LATEST_VERSION);
    CLI_TRY(read_bytes(stream, name, length, start[MAGIC_BYTES] == 1 ? 2 : 4, err));
    char header[MOST_READ_HEADER_BYTES + 1];
    size_t size = length[0] | (size_t)length[1] << 8 | (size_t)length[2] << 16 | (size_t)length[3] << 24;
    if (size > MOST_READ_HEADER_BYTES)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: its header has %zu bytes, and the limit is %d", name, size,
                        MOST_READ_HEADER_BYTES);
    CLI_TRY(read_bytes(stream, name, header, size, err));
    header[size] = '\0';
    return parse_header(name, header, array, err);
}

pumice_status cli_npy_check_size(const char *name, const cli_npy *array, size_t bytes, pumice_error *err) {
    if (bytes == cli_npy_bytes(array))
        return PUMICE_OK;
    return cli_fail(err, PUMICE_ERR_FORMAT, "%s: it has %zu bytes of data, and its shape calls for %zu", name, bytes,
                    cli_npy_bytes(array));
}

pumice_status cli_npy_read(const char *path, cli_npy *array, pumice_error *err) {
    *array = (cli_npy){0};
    const char *name = cli_display_name(path);
    FILE *stream = NULL;
    cli_bytes data = {0};
    CLI_TRY(cli_open_input(path, &stream, err));
    pumice_status status = cli_npy_read_header(stream, name, array, err);
    if (status == PUMICE_OK)
        status = cli_read_stream(stream, name, cli_npy_bytes(array) + MOST_COUNTED_EXCESS, &data, err);
    if (status == PUMICE_OK)
        status = cli_npy_check_size(name, array, data.size, err);
    if (status == PUMICE_OK)
        array->data = data.bytes;
    else
        free(data.bytes);
    cli_close_input(stream);
    return status;
}

size_t cli_npy_format_header(const cli_npy *array, char header[CLI_NPY_HEADER_BYTES]) {
    const size_t start = LENGTH_POSITION + 2;
    size_t size = start;
    size += (size_t)snprintf(header + size, CLI_NPY_HEADER_BYTES - size,
                             "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                             array->item_size == 1 ? '|' : '<', array->kind, array->item_size);
    for (size_t i = 0; i < array->rank; i++)
        size += (size_t)snprintf(header + size, CLI_NPY_HEADER_BYTES - size, "%zu, ", array->shape[i]);
    int padding = (int)(ALIGNMENT - (size + strlen(")}\n")) % ALIGNMENT);
    size += (size_t)snprintf(header + size, CLI_NPY_HEADER_BYTES - size, ")}%*s\n", padding, "");
    const unsigned char version_and_length[] = {1, 0, (size - start) & 0xff, (size - start) >> 8 & 0xff};
    memcpy(header, MAGIC, MAGIC_BYTES);
    memcpy(header + MAGIC_BYTES, version_and_length, sizeof version_and_length);
    return size;
}

pumice_status cli_npy_write(const char *path, const cli_npy *array, pumice_error *err) {
    char header[CLI_NPY_HEADER_BYTES];
    const cli_piece pieces[] = {{header, cli_npy_format_header(array, header)}, {array->data, cli_npy_bytes(array)}};
    return cli_write_whole(path, pieces, CLI_COUNT(pieces), err);
}
