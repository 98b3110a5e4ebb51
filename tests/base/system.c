/* Files, the environment and the machine. */
#include "base/system.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/thread.h"
#include "support/check.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "модели 🌋"
#define PATH FOLDER "/file"

/* Each version of the file is N thousand bytes of the value N. */
static void replace_and_read(void *context, size_t index, uint32_t thread) {
    (void)context, (void)thread;
    uint8_t bytes[20000];
    memset(bytes, (int)(index % 20), sizeof bytes);
    CHECK_OK(pm_file_replace(PATH, bytes, index % 20 * 1000, &test_error));
    pm_mapping mapping;
    CHECK_OK(pm_file_map(PATH, &mapping, &test_error));
    pm_mapping_prefetch(mapping.bytes, mapping.size);
    for (size_t i = 0; i < mapping.size; i++)
        CHECK(mapping.bytes[i] * (size_t)1000 == mapping.size);
    pm_file_unmap(&mapping);
}

static void files_appear_whole(void) {
    pm_pool *pool;
    CHECK_OK(pm_pool_create(4, &pool, &test_error));
    pm_pool_run(pool, 100, replace_and_read, NULL);
    pm_pool_destroy(pool);
    CHECK(pm_path_kind_of(PATH) == PM_PATH_FILE && pm_path_kind_of(FOLDER) == PM_PATH_FOLDER);
    CHECK_FAILS(pm_file_replace(PATH "/child", "", 0, &test_error), PUMICE_ERR_IO, PATH "/child");
    CHECK_FAILS(pm_file_replace(FOLDER, "", 0, &test_error), PUMICE_ERR_IO, "cannot write " FOLDER);
    CHECK(unlink(PATH) == 0 && rmdir(FOLDER) == 0 && pm_path_kind_of(PATH) == PM_PATH_ABSENT);
}

static void a_full_disk_keeps_the_old_file(void) {
    struct rlimit before;
    CHECK_OK(pm_file_replace("kept", "old", 3, &test_error));
    CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, before.rlim_max}) == 0);
    pumice_status status = pm_file_replace("kept", "the new one", 11, &test_error);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    CHECK_FAILS(status, PUMICE_ERR_IO, "cannot write kept: File too large");
    pm_mapping mapping;
    CHECK_OK(pm_file_map("kept", &mapping, &test_error));
    pm_file_remove("kept");
    CHECK(mapping.size == 3 && memcmp(mapping.bytes, "old", 3) == 0);
    pm_file_unmap(&mapping);
}

static void only_files_are_mapped_or_replaced(void) {
    pm_mapping mapping;
    CHECK(mkfifo("pipe", 0600) == 0);
    CHECK_FAILS(pm_file_map("pipe", &mapping, &test_error), PUMICE_ERR_IO, "pipe: it is a pipe");
    CHECK_FAILS(pm_file_replace("pipe", "", 0, &test_error), PUMICE_ERR_IO, "pipe: it is a pipe");
    CHECK(unlink("pipe") == 0);
    CHECK_FAILS(pm_file_map("absent", &mapping, &test_error), PUMICE_ERR_IO, "absent: No such file");
    CHECK_FAILS(pm_file_map(".", &mapping, &test_error), PUMICE_ERR_IO, "it is a folder");
    pm_file_unmap(&mapping);
}

static void check_cache_folder(const char *cache_home, const char *home, const char *expected) {
    CHECK(setenv("XDG_CACHE_HOME", cache_home, 1) == 0 && setenv("HOME", home, 1) == 0);
    char *folder = pm_cache_folder();
    CHECK(expected ? folder && strcmp(folder, expected) == 0 : !folder);
    pm_free(folder);
}

static void cache_folder_follows_xdg(void) {
    check_cache_folder("/cache", "/home", "/cache/pumice");
    check_cache_folder("relative", "/home", "/home/.cache/pumice");
    check_cache_folder("", "", NULL);
}

static void machine_is_described(void) {
    char name[8];
    pm_cpu_name(name, sizeof name);
    CHECK(name[0] && name[0] != ' ');
    CHECK(pm_cpu_cores() >= 1 && pm_cpu_cores() <= sysconf(_SC_NPROCESSORS_ONLN));
    CHECK(pm_host_memory_bytes() > 64 << 20);
}

static void libraries_open_by_name(void) {
    CHECK(!pm_library_open("libpumice-absent.so"));
    void *library = pm_library_open("libm.so.6");
    CHECK(library && !pm_library_symbol(library, "absent"));
    CHECK(((double (*)(double))pm_library_symbol(library, "sqrt"))(9) == 3);
    pm_library_close(library);
}

int main(int argc, char **argv) {
    char scratch[] = "scratch-XXXXXX";
    CHECK(mkdtemp(scratch) && chdir(scratch) == 0);
    int status = RUN_TESTS(argc, argv, TEST(files_appear_whole), TEST(a_full_disk_keeps_the_old_file),
                           TEST(only_files_are_mapped_or_replaced), TEST(cache_folder_follows_xdg),
                           TEST(machine_is_described), TEST(libraries_open_by_name));
    CHECK_THAT(chdir("..") == 0 && rmdir(scratch) == 0, "a draft was left in %s", scratch);
    return status;
}
