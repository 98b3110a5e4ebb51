/* The test harness. A test program lists its cases in main:
 *
 *     int main(int argc, char **argv) { return RUN_TESTS(argc, argv, TEST(adds), TEST(refuses_overflow)); }
 *
 * Arguments name the cases to run. The first failed check ends the program. */
#pragma once

#include "base/status.h"

#include <stdnoreturn.h>

typedef struct test_case {
    const char *name;
    void (*run)(void);
} test_case;

int run_tests(int argc, char **argv, const test_case *cases, size_t count);
#define TEST(function) ((test_case){#function, function})
#define RUN_TESTS(argc, argv, ...) \
    run_tests(argc, argv, (test_case[]){__VA_ARGS__}, sizeof((test_case[]){__VA_ARGS__}) / sizeof(test_case))

noreturn void fail_test(const char *file, int line, const char *format, ...) PM_PRINTF(3);
/* Ends the program with the status that ctest reports as a skip. */
noreturn void skip_tests(const char *reason);

/* Pass `&test_error` to the call inside CHECK_OK and CHECK_FAILS. */
extern _Thread_local pumice_error test_error;
void check_status(const char *file, int line, pumice_status status, pumice_status expected, const char *message_part);

#define CHECK_THAT(condition, ...) ((condition) ? (void)0 : fail_test(__FILE__, __LINE__, __VA_ARGS__))
#define CHECK(condition) CHECK_THAT(condition, "%s", #condition)
#define CHECK_OK(call) \
    ((call) == PUMICE_OK ? (void)0 : fail_test(__FILE__, __LINE__, "%s: %s", #call, test_error.message))
#define CHECK_FAILS(call, status, message_part) check_status(__FILE__, __LINE__, call, status, message_part)

/* A seeded generator that restarts with each case. $PUMICE_TEST_SEED changes the seed, and a failure prints it. */
uint32_t random_bits(void);
/* Uniform in [-1, 1). */
float random_float(void);
