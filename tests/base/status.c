/* Messages, callbacks and option structs. */
#include "support/check.h"

#include <stdio.h>
#include <string.h>

static void messages_are_printable_utf8(void) {
    CHECK_FAILS(pm_fail(&test_error, PUMICE_ERR_IO, "é\xff\033[2J"), PUMICE_ERR_IO, "é??[2J");
    pm_error_set(&test_error, PUMICE_ERR_IO, "%1021s😀", "");
    CHECK(strcmp(test_error.message + 1021, "??") == 0);
    CHECK(pm_fail_memory(NULL) == PUMICE_ERR_MEMORY);
}

static void prefix_keeps_the_cause(void) {
    pm_error_set(&test_error, PUMICE_ERR_FORMAT, "cut short");
    pm_error_prefix(&test_error, "tensor %d", 3);
    CHECK(test_error.status == PUMICE_ERR_FORMAT && strcmp(test_error.message, "tensor 3: cut short") == 0);
    pm_error_prefix(&test_error, "%3000s", "");
    CHECK(strstr(test_error.message, ": tensor 3: cut short"));
}

static void keep_line(void *user, pumice_log_level level, const char *message) {
    snprintf(user, 32, "%d %s", level, message);
}

static bool stop_at_the_end(void *user, const char *activity, uint64_t done, uint64_t total) {
    (void)user, (void)activity;
    return done < total;
}

static void callbacks_are_called(void) {
    char line[32] = "";
    pm_log(NULL, PUMICE_LOG_NOTICE, "unheard");
    pm_log(&(pumice_logger){keep_line, line}, PUMICE_LOG_WARNING, "two\n%s", "lines");
    CHECK(strcmp(line, "2 two lines") == 0);
    pumice_progress progress = {stop_at_the_end};
    CHECK_OK(pm_report(NULL, "loading", 2, 2, &test_error));
    CHECK_OK(pm_report(&progress, "loading", 1, 2, &test_error));
    CHECK_FAILS(pm_report(&progress, "loading", 2, 2, &test_error), PUMICE_ERR_CANCELLED, "while loading");
}

static void descs_may_be_older_or_newer(void) {
    typedef struct {
        size_t struct_size, first;
    } older;
    typedef struct {
        size_t struct_size, first, second;
    } newer;
    older small;
    newer large = {1, 1, 1};
    CHECK_OK(PM_DESC_READ(newer, &large, PUMICE_DESC(older, .first = 5), &test_error));
    CHECK(large.first == 5 && large.second == 0);
    CHECK_OK(PM_DESC_READ(older, &small, PUMICE_DESC(newer, .first = 6), &test_error));
    CHECK(small.first == 6);
    CHECK_OK(PM_DESC_READ(older, &small, NULL, &test_error));
    CHECK(small.first == 0);
    CHECK_FAILS(PM_DESC_READ(older, &small, PUMICE_DESC(newer, .second = 1), &test_error), PUMICE_ERR_UNSUPPORTED,
                "older sets a field");
    CHECK_FAILS(PM_DESC_READ(older, &small, &(older){.first = 1}, &test_error), PUMICE_ERR_ARGUMENT,
                "older.struct_size is 0");
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(messages_are_printable_utf8), TEST(prefix_keeps_the_cause),
                     TEST(callbacks_are_called), TEST(descs_may_be_older_or_newer));
}
