/* What all stages of one compilation share: memory, limits, and the way out on an error.
 *
 * Everything lives in one arena, and the first error jumps straight back to pm_wgsl_compile, so no stage checks for
 * failure or frees anything. */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "wgsl/wgsl.h"

#include <setjmp.h>
#include <stdnoreturn.h>

enum {
    WGSL_NESTING_LIMIT = 500, /* blocks, expressions, calls, and declarations that depend on one another */
    WGSL_TYPE_NESTING_LIMIT = 64,
    WGSL_MEMBER_LIMIT = 1023,
    WGSL_PARAMETER_LIMIT = 255,
    WGSL_INSTANCE_LIMIT = 1024,
    WGSL_CASE_LIMIT = 16383,
    WGSL_INVOCATION_KIBIBYTES = 256,
    WGSL_SOURCE_MEBIBYTES = 16,
    WGSL_MEMORY_MEBIBYTES = 512
};

/* A byte offset into the source. */
typedef uint32_t wgsl_position;
#define WGSL_NOWHERE UINT32_MAX

typedef struct wgsl_compiler {
    const pm_wgsl_options *options;
    pumice_error *err;
    pumice_status status;
    jmp_buf escape;
    pm_arena arena;
    size_t allocated;
    uint32_t depth;
    uint32_t unevaluated; /* above 0 in an operand that `&&` or `||` skips */
    pm_map names;         /* identifier to wgsl_name */
    pm_map declarations;  /* the words of a SPIR-V type or constant to its id */
    struct wgsl_type *scalars;
} wgsl_compiler;

noreturn void pm_wgsl_stop(wgsl_compiler *compiler, pumice_status status, wgsl_position at, const char *format, ...)
    PM_PRINTF(4);
/* The source is wrong. */
#define pm_wgsl_fail(compiler, at, ...) pm_wgsl_stop(compiler, PUMICE_ERR_COMPILE, at, __VA_ARGS__)
/* The source may be right, but it cannot run here. */
#define pm_wgsl_refuse(compiler, at, ...) pm_wgsl_stop(compiler, PUMICE_ERR_UNSUPPORTED, at, __VA_ARGS__)
/* A constant expression has no value. That is no error where the expression is never evaluated. */
#define pm_wgsl_fail_value(compiler, at, ...) \
    ((compiler)->unevaluated ? (void)0 : pm_wgsl_fail(compiler, at, __VA_ARGS__))

/* Zeroed, and never NULL. */
void *pm_wgsl_alloc(wgsl_compiler *compiler, size_t count, size_t size);
#define WGSL_NEW(compiler, type, count) ((type *)pm_wgsl_alloc(compiler, count, sizeof(type)))
/* As above, but outside the arena, for the module that the caller gets. */
void *pm_wgsl_hand_over(wgsl_compiler *compiler, size_t count, size_t size);
char *pm_wgsl_format(wgsl_compiler *compiler, const char *format, ...) PM_PRINTF(2);
void pm_wgsl_remember(wgsl_compiler *compiler, pm_map *map, pm_span key, size_t value);

/* PM_LISTs in the arena. The item must not itself add to the list. */
void pm_wgsl_grow(wgsl_compiler *compiler, void *items_pointer, size_t *capacity, size_t needed, size_t item_size);
#define WGSL_ITEM_SIZE(list) (sizeof *(list)->items) /* NOLINT(bugprone-sizeof-expression): items may be pointers */
#define WGSL_RESERVE(compiler, list, needed) \
    pm_wgsl_grow(compiler, (void *)&(list)->items, &(list)->capacity, needed, WGSL_ITEM_SIZE(list))
#define WGSL_PUSH(compiler, list, ...) \
    (WGSL_RESERVE(compiler, list, (list)->count + 1), (void)((list)->items[(list)->count++] = (__VA_ARGS__)))

/* Every recursion over the source passes through this pair, which bounds the stack. */
void pm_wgsl_enter(wgsl_compiler *compiler, wgsl_position at);
void pm_wgsl_leave(wgsl_compiler *compiler);

/* Whether `word` is among the space-separated `words`. */
bool pm_wgsl_listed(const char *words, const char *word);
