/* Paths and output files, over POSIX. */
#define _XOPEN_SOURCE 700
#include "paths.h"

#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

pumice_status cli_path_format(cli_path *path, pumice_error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    return (size_t)size < sizeof path->text
               ? PUMICE_OK
               : cli_fail(err, PUMICE_ERR_IO, "%.200s...: the path is too long", path->text);
}

bool cli_has_extension(const char *path, const char *extensions) {
    const char *dot = strrchr(path, '.');
    while (dot && *extensions) {
        size_t size = strcspn(extensions, "|");
        if (size == strlen(dot + 1) && strncasecmp(dot + 1, extensions, size) == 0)
            return true;
        extensions += size + (extensions[size] == '|');
    }
    return false;
}

bool cli_is_folder(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 && S_ISDIR(found.st_mode);
}

pumice_status cli_make_folder(const char *path, pumice_error *err) {
    size_t size = 0;
    do {
        size += strspn(path + size, "/");
        size += strcspn(path + size, "/");
        cli_path part;
        CLI_TRY(cli_path_format(&part, err, "%.*s", (int)size, path));
        int code = mkdir(part.text, 0777) == 0 ? 0 : errno;
        if (!cli_is_folder(part.text))
            return cli_fail(err, PUMICE_ERR_IO, "cannot make the folder %s: %s", part.text, strerror(code));
    } while (path[size]);
    return PUMICE_OK;
}

static const char *name_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static cli_path folder_of(const char *path) {
    cli_path folder;
    snprintf(folder.text, sizeof folder.text, "%.*s.", (int)(name_of(path) - path), path);
    return folder;
}

static bool is_named_in(const char *path, const char *folder) {
    cli_path parent = folder_of(path);
    return cli_is_same_file(parent.text, folder);
}

bool cli_is_in_folder(const char *path, const char *folder) {
    char *target = realpath(path, NULL);
    bool inside = target && (is_named_in(target, folder) || is_named_in(path, folder));
    free(target);
    return inside;
}

bool cli_is_same_place(const char *path, const char *other_path) {
    cli_path folder = folder_of(other_path);
    return cli_is_same_file(path, other_path) ||
           (strcmp(name_of(path), name_of(other_path)) == 0 && is_named_in(path, folder.text));
}

bool cli_would_overwrite(const char *output, const char *input) {
    struct stat target;
    return stat(output, &target) == 0 && S_ISREG(target.st_mode) &&
           cli_is_same_file(output, strcmp(input, "-") == 0 ? "/dev/stdin" : input);
}

pumice_status cli_check_writable(const char *path, pumice_error *err) {
    cli_path folder = folder_of(path);
    if (cli_is_folder(path))
        return cli_fail(err, PUMICE_ERR_IO, "cannot write %s: it is a folder", path);
    return access(folder.text, W_OK) == 0 ? PUMICE_OK : cli_write_error(err, path);
}

pumice_status cli_create_draft(const char *path, cli_path *draft, pumice_error *err) {
    const char *name = name_of(path);
    struct stat old;
    mode_t mode = stat(path, &old) == 0 ? (old.st_mode & 0666) | S_IWUSR : 0666;
    /* Containers that share a folder have the same process numbers. */
    for (long number = getpid();; number++) {
        cli_path tried;
        CLI_TRY(cli_path_format(&tried, err, "%.*s.%.200s.%ld.part", (int)(name - path), path, name, number));
        int file = open(tried.text, O_WRONLY | O_CREAT | O_EXCL, mode);
        if (file >= 0) {
            close(file);
            *draft = tried;
            return PUMICE_OK;
        }
        if (errno != EEXIST)
            return cli_write_error(err, path);
    }
}

pumice_status cli_publish(const cli_path *draft, const char *path, pumice_status status, pumice_error *err) {
    if (status == PUMICE_OK && rename(draft->text, path) != 0)
        status = cli_write_error(err, path);
    if (status != PUMICE_OK)
        remove(draft->text);
    return status;
}

static bool write_pieces(const char *path, const cli_piece *pieces, size_t count) {
    FILE *stream = fopen(path, "wb");
    bool written = stream != NULL;
    for (size_t i = 0; written && i < count; i++)
        written = pieces[i].size == 0 || fwrite(pieces[i].bytes, 1, pieces[i].size, stream) == pieces[i].size;
    return stream && fclose(stream) == 0 && written;
}

bool cli_is_stream(const char *path) {
    struct stat target;
    return stat(path, &target) == 0 && (!S_ISREG(target.st_mode) || is_named_in(path, "/dev"));
}

pumice_status cli_write_whole(const char *path, const cli_piece *pieces, size_t count, pumice_error *err) {
    if (cli_is_stream(path))
        return write_pieces(path, pieces, count) ? PUMICE_OK : cli_write_error(err, path);
    cli_path draft;
    CLI_TRY(cli_create_draft(path, &draft, err));
    pumice_status status = write_pieces(draft.text, pieces, count) ? PUMICE_OK : cli_write_error(err, path);
    return cli_publish(&draft, path, status, err);
}
