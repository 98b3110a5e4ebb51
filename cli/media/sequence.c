/* Lists a folder's frames in the order of their numbers. */
#define _XOPEN_SOURCE 700
#include "sequence.h"

#include "paths.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FRAME_EXTENSIONS "png|jpg|jpeg|webp|tif|tiff|bmp|npy"

static int is_frame(const struct dirent *entry) {
    const char *name = entry->d_name;
    return name[0] != '.' && cli_has_extension(name, FRAME_EXTENSIONS) && strpbrk(name, "0123456789");
}

static pumice_status add_file(cli_sequence *sequence, const char *folder, const char *name, pumice_error *err) {
    cli_path path;
    CLI_TRY(cli_path_format(&path, err, "%s/%s", folder, name));
    const char *digits = name + strlen(name);
    while (!isdigit((unsigned char)*digits))
        digits--;
    while (digits > name && isdigit((unsigned char)digits[-1]))
        digits--;
    int64_t number = strtoll(digits, NULL, 10);
    if (number > CLI_MAX_FRAME_NUMBER)
        return cli_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: its number is above %" PRId64, path.text,
                        CLI_MAX_FRAME_NUMBER);
    cli_numbered_file *file = &sequence->files[sequence->count++];
    *file = (cli_numbered_file){number, strdup(path.text)};
    return file->path ? PUMICE_OK : cli_memory_error(err);
}

static int compare_numbers(const void *left, const void *right) {
    int64_t a = ((const cli_numbered_file *)left)->number;
    int64_t b = ((const cli_numbered_file *)right)->number;
    return (a > b) - (a < b);
}

static pumice_status add_files(cli_sequence *sequence, const char *folder, struct dirent **entries, size_t count,
                               pumice_error *err) {
    if (count == 0)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: it holds no numbered frames (" FRAME_EXTENSIONS ")", folder);
    if (!(sequence->files = calloc(count, sizeof *sequence->files)))
        return cli_memory_error(err);
    for (size_t i = 0; i < count; i++)
        CLI_TRY(add_file(sequence, folder, entries[i]->d_name, err));
    qsort(sequence->files, count, sizeof *sequence->files, compare_numbers);
    for (const cli_numbered_file *file = sequence->files + 1; file < sequence->files + count; file++)
        if (file->number == file[-1].number)
            return cli_fail(err, PUMICE_ERR_FORMAT, "%s and %s are both frame %" PRId64, file[-1].path, file->path,
                            file->number);
    return PUMICE_OK;
}

pumice_status cli_sequence_list(const char *folder, cli_sequence *sequence, pumice_error *err) {
    *sequence = (cli_sequence){0};
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_frame, alphasort);
    if (count < 0)
        return cli_fail(err, PUMICE_ERR_IO, "%s: %s", folder, strerror(errno));
    pumice_status status = add_files(sequence, folder, entries, (size_t)count, err);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    return status;
}

void cli_sequence_free(cli_sequence *sequence) {
    for (size_t i = 0; i < sequence->count; i++)
        free(sequence->files[i].path);
    free(sequence->files);
}
