/* The pipeline cache on disk. */
#define _XOPEN_SOURCE 700
#include "base/file.h"
#include "base/thread.h"
#include "stand_in.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char home[1024];

static void use_new_home(void) {
    char here[512];
    CHECK(getcwd(here, sizeof here));
    snprintf(home, sizeof home, "%s/cache-XXXXXX", here);
    CHECK(mkdtemp(home) && setenv("XDG_CACHE_HOME", home, 1) == 0);
}

/* Free the result with globfree. */
static glob_t cached_files(void) {
    char pattern[2048];
    glob_t found = {0};
    snprintf(pattern, sizeof pattern, "%s/pumice/pipelines/*", home);
    CHECK(glob(pattern, 0, NULL, &found) == 0);
    return found;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static void remove_home(void) {
    CHECK(nftw(home, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static void run_and_close(pumice_device *device) {
    pumice_stream *stream = make_stream(device);
    pumice_kernel *add = make_kernel(device, add_source), *increment = make_kernel(device, increment_source);
    pumice_buffer *sum = make_buffer(device, 4, NULL), *term = make_buffer(device, 4, NULL);
    CHECK_OK(DISPATCH(stream, increment, 1, 3, {term}));
    CHECK_OK(DISPATCH(stream, add, 1, 4, {sum}, {term}));
    CHECK(read_word(stream, sum, 0) == 7);
    pumice_buffer_destroy(sum);
    pumice_buffer_destroy(term);
    pumice_kernel_destroy(add);
    pumice_kernel_destroy(increment);
    pumice_stream_destroy(stream);
    pumice_device_close(device);
}

static uint64_t hits_of_a_run(void) {
    run_and_close(open_plain_stand_in());
    return stand_in.pipelines_from_cache;
}

typedef enum damage { EMPTIED, HALVED, FIRST_BYTE_CHANGED, LAST_BYTE_CHANGED, SWAPPED, DAMAGE_COUNT } damage;

static void damage_file(const char *path, const char *other_path, damage kind) {
    pm_mapping file;
    CHECK_OK(pm_file_map(kind == SWAPPED ? other_path : path, &file, &test_error));
    uint8_t *bytes = malloc(file.size);
    CHECK(bytes);
    memcpy(bytes, file.bytes, file.size);
    bytes[0] ^= kind == FIRST_BYTE_CHANGED;
    bytes[file.size - 1] ^= kind == LAST_BYTE_CHANGED;
    CHECK_OK(pm_file_replace(path, bytes,
                             kind == EMPTIED  ? 0
                             : kind == HALVED ? file.size / 2
                                              : file.size,
                             &test_error));
    free(bytes);
    pm_file_unmap(&file);
}

static void damage_is_a_miss_and_is_mended(void) {
    use_new_home();
    CHECK(hits_of_a_run() == 0);
    glob_t files = cached_files();
    CHECK(files.gl_pathc == 2);
    for (int kind = 0; kind < DAMAGE_COUNT; kind++) {
        CHECK(hits_of_a_run() == 2);
        damage_file(files.gl_pathv[0], files.gl_pathv[1], (damage)kind);
        CHECK(hits_of_a_run() == 1);
    }
    globfree(&files);
    remove_home();
}

static void a_folder_that_cannot_be_written_is_no_error(void) {
    char blocker[2048];
    use_new_home();
    snprintf(blocker, sizeof blocker, "%s/pumice", home);
    CHECK_OK(pm_file_replace(blocker, "", 0, &test_error));
    CHECK(hits_of_a_run() + hits_of_a_run() == 0);
    remove_home();
}

static void run_writer(void *devices, size_t index, uint32_t thread) {
    (void)thread;
    run_and_close(((pumice_device **)devices)[index]);
}

static void writers_do_not_disturb_each_other(void) {
    use_new_home();
    pumice_device *devices[] = {open_test_device(NULL), open_test_device(NULL), open_test_device(NULL)};
    pm_pool *pool = NULL;
    CHECK_OK(pm_pool_create(3, &pool, &test_error));
    pm_pool_run(pool, 3, run_writer, devices);
    pm_pool_destroy(pool);
    glob_t files = cached_files();
    CHECK(files.gl_pathc == 2);
    globfree(&files);
    run_and_close(open_test_device(NULL));
    remove_home();
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(damage_is_a_miss_and_is_mended),
                     TEST(a_folder_that_cannot_be_written_is_no_error), TEST(writers_do_not_disturb_each_other));
}
