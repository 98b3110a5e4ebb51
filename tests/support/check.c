#include "support/check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_SKIPPED = 77 };

_Thread_local pumice_error test_error;
static const char *running = "main";
static unsigned long long seed = 1;
static uint64_t random_state;

static bool is_named(int argc, char **argv, const char *name) {
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], name) == 0)
            return true;
    return argc == 1;
}

int run_tests(int argc, char **argv, const test_case *cases, size_t count) {
    const char *chosen_seed = getenv("PUMICE_TEST_SEED");
    if (chosen_seed)
        seed = strtoull(chosen_seed, NULL, 10);
    size_t ran = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_named(argc, argv, cases[i].name))
            continue;
        running = cases[i].name;
        random_state = seed;
        cases[i].run();
        printf("ok %s\n", running);
        fflush(stdout);
        ran++;
    }
    CHECK_THAT(ran > 0, "no case has that name");
    return EXIT_SUCCESS;
}

void fail_test(const char *file, int line, const char *format, ...) {
    fprintf(stderr, "%s:%d: %s failed with PUMICE_TEST_SEED=%llu: ", file, line, running, seed);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    fflush(NULL);
    _Exit(EXIT_FAILURE);
}

void skip_tests(const char *reason) {
    printf("skipped: %s\n", reason);
    fflush(NULL);
    _Exit(EXIT_SKIPPED);
}

void check_status(const char *file, int line, pumice_status status, pumice_status expected, const char *message_part) {
    if (status != expected || !strstr(test_error.message, message_part))
        fail_test(file, line, "expected status %d with \"%s\", got %d with \"%s\"", expected, message_part, status,
                  status == PUMICE_OK ? "" : test_error.message);
}

uint32_t random_bits(void) {
    uint64_t bits = random_state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return (uint32_t)(bits >> 32);
}

float random_float(void) {
    return (float)(random_bits() >> 8) * 0x1p-23F - 1;
}
