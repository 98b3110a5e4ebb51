/* Linked into every program of a sanitized build, so that a run by hand behaves as one under ctest. */
#define HOOK(name, symbol) name __asm__(symbol) __attribute__((visibility("default")))

HOOK(const char *address_options(void), "__asan_default_options");
HOOK(const char *undefined_options(void), "__ubsan_default_options");
HOOK(const char *leak_options(void), "__lsan_default_options");
HOOK(const char *leak_suppressions(void), "__lsan_default_suppressions");
HOOK(const char *thread_options(void), "__tsan_default_options");
HOOK(const char *thread_suppressions(void), "__tsan_default_suppressions");
HOOK(int keep_library(void *library), "dlclose");

/* A finding gets an exit status of its own, so that no test takes it for an expected failure. Tracking the thread-local
 * storage of loaded drivers can crash the leak checker. */
const char *address_options(void) {
    return "exitcode=86:allocator_may_return_null=1:intercept_tls_get_addr=0";
}

const char *undefined_options(void) {
    return "exitcode=86:print_stacktrace=1";
}

const char *leak_options(void) {
    return "print_suppressions=0";
}

const char *leak_suppressions(void) {
    return "leak:libvulkan_lvp.so\nleak:libLLVM\n";
}

const char *thread_options(void) {
    return "exitcode=86:allocator_may_return_null=1:atexit_sleep_ms=0";
}

/* These libraries order their own threads with atomics, which cannot be seen in code that is not instrumented. */
const char *thread_suppressions(void) {
    return "called_from_lib:libvulkan_lvp.so\ncalled_from_lib:libLLVM\ncalled_from_lib:libgcc_s.so\n"
           "race:av_buffer_unref\n";
}

/* What an unloaded driver's globals held would count as leaked, by code that no suppression could name. */
int keep_library(void *library) {
    (void)library;
    return 0;
}
