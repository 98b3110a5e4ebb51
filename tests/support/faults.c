/* The linker sends the program's own calls of calloc and realloc here. */
#include "support/faults.h"

#include <stdatomic.h>
#include <stdint.h>

static atomic_size_t allocations, first_failure = SIZE_MAX, last_failure;

void fail_allocation_after(size_t count, bool persistently) {
    first_failure = allocations + count;
    last_failure = persistently ? SIZE_MAX : first_failure;
}

bool stop_failing_allocations(void) {
    return allocations > atomic_exchange(&first_failure, SIZE_MAX);
}

size_t allocation_count(void) {
    return allocations;
}

static bool must_fail(void) {
    size_t number = allocations++;
    return number >= first_failure && number <= last_failure;
}

void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__real_realloc");
void *wrapped_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *wrapped_realloc(void *memory, size_t size) __asm__("__wrap_realloc");

void *wrapped_calloc(size_t count, size_t size) {
    return must_fail() ? NULL : real_calloc(count, size);
}

void *wrapped_realloc(void *memory, size_t size) {
    return must_fail() ? NULL : real_realloc(memory, size);
}
