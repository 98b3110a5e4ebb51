/* The pipeline cache on disk. */
#define _XOPEN_SOURCE 700
#include "gpu/cache.h"
#include "base/file.h"
#include "base/thread.h"
#include "stand_in.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utime.h>

static char home[1024];

static void use_new_home(void) {
    strcpy(home, "/tmp/pumice-cache-XXXXXX");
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

static int forbid_writing(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return chmod(path, 0555);
}

static int allow_writing(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return chmod(path, 0700);
}

static void a_read_only_folder_is_still_read(void) {
    enum { NOBODY = 65534 };
    use_new_home();
    CHECK(hits_of_a_run() == 0);
    glob_t files = cached_files();
    damage_file(files.gl_pathv[0], NULL, HALVED);
    CHECK(nftw(home, forbid_writing, 8, FTW_PHYS) == 0);
    uid_t user = geteuid();
    for (int run = 0; run < 2; run++) {
        pumice_device *device = open_plain_stand_in();
        CHECK(user != 0 || seteuid(NOBODY) == 0); /* root may write anywhere */
        run_and_close(device);
        CHECK(seteuid(user) == 0 && stand_in.pipelines_from_cache == 1);
    }
    CHECK(nftw(home, allow_writing, 8, FTW_PHYS) == 0);
    globfree(&files);
    remove_home();
}

static void another_devices_files_are_left_alone(void) {
    static const posed_device other = {"Other", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, .device_id = 77};
    use_new_home();
    CHECK(hits_of_a_run() == 0);
    pumice_device *device = NULL;
    pose_as(&other, 1);
    CHECK_OK(open_stand_in("gpu", (pumice_logger){0}, &device));
    run_and_close(device);
    CHECK(stand_in.pipelines_from_cache == 0);
    CHECK(hits_of_a_run() == 2);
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

/* The files are sparse. The first is not the cache's, the second is a draft, and the third was read last. */
static void the_stalest_files_go_when_it_is_full(void) {
    static const struct {
        const char *ending;
        struct utimbuf times;
        bool stays;
    } files[] = {{"-notes", {1, 1}, true}, {"1.0000abcd", {2, 2}, false}, {"2", {9, 3}, true},
                 {"3", {4, 4}, false},     {"4", {5, 5}, true},           {"5", {6, 6}, true}};
    char paths[PM_COUNT(files)][2048];
    use_new_home();
    for (size_t i = 0; i < PM_COUNT(files); i++) {
        snprintf(paths[i], sizeof paths[i], "%s/pumice/pipelines/%031d%s", home, 0, files[i].ending);
        CHECK_OK(pm_file_replace(paths[i], "", 0, &test_error));
        CHECK(truncate(paths[i], PM_CACHE_MOST_BYTES / 4) == 0 && utime(paths[i], &files[i].times) == 0);
    }
    CHECK(hits_of_a_run() == 0);
    for (size_t i = 0; i < PM_COUNT(files); i++)
        CHECK_THAT((pm_path_kind_of(paths[i]) == PM_PATH_FILE) == files[i].stays, "%s", paths[i]);
    CHECK(hits_of_a_run() == 2);
    remove_home();
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(damage_is_a_miss_and_is_mended),
                     TEST(a_folder_that_cannot_be_written_is_no_error), TEST(a_read_only_folder_is_still_read),
                     TEST(another_devices_files_are_left_alone), TEST(writers_do_not_disturb_each_other),
                     TEST(the_stalest_files_go_when_it_is_full));
}
