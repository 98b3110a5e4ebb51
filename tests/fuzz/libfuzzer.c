/* Hands libFuzzer the target that $PUMICE_FUZZ_TARGET names. scripts/fuzz builds and runs it. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* These two stand in for the harness's, as libFuzzer keeps an input only if the program aborts. */
_Thread_local pumice_error test_error;

void fail_test(const char *file, int line, const char *format, ...) {
    fprintf(stderr, "%s:%d: ", file, line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static fuzz_target *feed;
    if (!feed) {
        const char *name = getenv("PUMICE_FUZZ_TARGET");
        feed = fuzz_find_target(name ? name : "");
    }
    feed((pm_mapping){data, size});
    return 0;
}
