/* Reading users' files whole, pipes included. */
#include "files.h"

#include "system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

const char *cli_display_name(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

pumice_status cli_open_input(const char *path, FILE **stream, pumice_error *err) {
    cli_await_input(true);
    *stream = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    return *stream ? PUMICE_OK : cli_fail(err, PUMICE_ERR_IO, "%s: %s", path, strerror(errno));
}

void cli_close_input(FILE *stream) {
    cli_await_input(false);
    if (stream && stream != stdin)
        fclose(stream);
}

pumice_status cli_read_stream(FILE *stream, const char *name, size_t most_bytes, cli_bytes *content,
                              pumice_error *err) {
    size_t capacity = 1 << 16;
    do {
        char *grown = realloc(content->bytes, capacity + 1);
        if (!grown)
            return cli_memory_error(err);
        content->bytes = grown;
        content->size += fread(grown + content->size, 1, capacity - content->size, stream);
        grown[content->size] = '\0';
        if (ferror(stream))
            return cli_fail(err, PUMICE_ERR_IO, "%s: %s", name, strerror(errno));
        if (content->size > most_bytes)
            return cli_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: it is longer than the limit of %zu bytes", name,
                            most_bytes);
        capacity *= 2;
    } while (!feof(stream));
    return PUMICE_OK;
}

static pumice_status free_on_failure(pumice_status status, cli_bytes *content) {
    if (status != PUMICE_OK) {
        free(content->bytes);
        *content = (cli_bytes){0};
    }
    return status;
}

pumice_status cli_read_file(const char *path, size_t most_bytes, cli_bytes *content, pumice_error *err) {
    *content = (cli_bytes){0};
    FILE *stream = NULL;
    CLI_TRY(cli_open_input(path, &stream, err));
    pumice_status status = cli_read_stream(stream, cli_display_name(path), most_bytes, content, err);
    cli_close_input(stream);
    return free_on_failure(status, content);
}

pumice_status cli_check_utf8(const char *name, cli_bytes text, pumice_error *err) {
    for (size_t position = 0; position < text.size;) {
        utf8proc_int32_t letter = 0;
        utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text.bytes + position,
                                                 (utf8proc_ssize_t)(text.size - position), &letter);
        if (size < 0 || letter == 0)
            return cli_fail(err, PUMICE_ERR_FORMAT, "%s: byte %zu (0x%02x) is not UTF-8 text; save it as UTF-8", name,
                            position + 1, (unsigned char)text.bytes[position]);
        position += (size_t)size;
    }
    return PUMICE_OK;
}

size_t cli_byte_order_mark_size(const char *text, size_t size) {
    return size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

pumice_status cli_read_text(const char *path, size_t most_bytes, cli_bytes *text, pumice_error *err) {
    CLI_TRY(cli_read_file(path, most_bytes, text, err));
    CLI_TRY(free_on_failure(cli_check_utf8(cli_display_name(path), *text, err), text));
    const char *from = text->bytes + cli_byte_order_mark_size(text->bytes, text->size);
    char *to = text->bytes;
    for (; *from; from++) {
        if (*from != '\r')
            *to++ = *from;
        else if (from[1] != '\n')
            *to++ = '\n';
    }
    *to = '\0';
    text->size = (size_t)(to - text->bytes);
    return PUMICE_OK;
}
