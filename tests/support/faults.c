/* The linker sends the program's own calls of calloc, realloc and free here. */
#include "support/faults.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>

static atomic_size_t allocations, first_failure = SIZE_MAX, last_failure;
static atomic_ptrdiff_t live;
static bool (*decide)(void);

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

void fail_allocations_by(bool (*fails)(void)) {
    decide = fails;
}

ptrdiff_t live_allocations(void) {
    return live;
}

static bool must_fail(void) {
    size_t number = allocations++;
    bool fails = decide ? decide() : number >= first_failure && number <= last_failure;
    if (fails)
        errno = ENOMEM;
    return fails;
}

void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__real_realloc");
void real_free(void *memory) __asm__("__real_free");
void *wrapped_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *wrapped_realloc(void *memory, size_t size) __asm__("__wrap_realloc");
void wrapped_free(void *memory) __asm__("__wrap_free");

void *wrapped_calloc(size_t count, size_t size) {
    void *memory = must_fail() ? NULL : real_calloc(count, size);
    live += memory != NULL;
    return memory;
}

void *wrapped_realloc(void *memory, size_t size) {
    bool is_new = !memory;
    void *moved = must_fail() ? NULL : real_realloc(memory, size);
    live += moved && is_new;
    return moved;
}

void wrapped_free(void *memory) {
    live -= memory != NULL;
    real_free(memory);
}
