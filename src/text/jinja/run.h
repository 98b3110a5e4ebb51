/* One rendering: its memory, its limits and its way out. All memory lives in one arena, so an error can jump straight
 * back to pm_jinja_render, and no other function here returns a status. */
#pragma once

#include "base/memory.h"
#include "text/jinja/jinja.h"

#include <setjmp.h>
#include <stdnoreturn.h>

typedef struct jinja_run {
    pm_arena arena;
    size_t memory, steps, depth; /* used so far */
    uint32_t line;               /* of the source that is being read or run */
    pumice_status status;
    pumice_error *err;
    jmp_buf way_out;
} jinja_run;

noreturn void pm_jinja_fail(jinja_run *run, pumice_status status, const char *format, ...) PM_PRINTF(3);
#define JINJA_WRONG(run, ...) pm_jinja_fail(run, PUMICE_ERR_FORMAT, __VA_ARGS__)
#define JINJA_UNSUPPORTED(run, ...) pm_jinja_fail(run, PUMICE_ERR_UNSUPPORTED, __VA_ARGS__)

/* Zeroed. */
void *pm_jinja_alloc(jinja_run *run, size_t count, size_t size);
/* Fails at once if that much more would pass the limit. */
void pm_jinja_require_memory(jinja_run *run, uint64_t count, size_t size);
#define JINJA_NEW(run, type, count) ((type *)pm_jinja_alloc(run, count, sizeof(type)))
/* An array that holds `count` items and has room for one more; `items` itself if it does. */
void *pm_jinja_grow(jinja_run *run, void *items, size_t count, size_t *capacity, size_t item_size);

void pm_jinja_spend(jinja_run *run, size_t steps);
/* Every recursion passes through this pair. Entering also spends a step. */
void pm_jinja_enter(jinja_run *run);
void pm_jinja_leave(jinja_run *run);

/* A growing string. Zero is empty. Bytes never change once written, so strings may point into it. */
typedef struct jinja_builder {
    char *bytes, *marks;
    size_t size, capacity;
} jinja_builder;
void pm_jinja_append(jinja_run *run, jinja_builder *builder, pm_marked text);
/* Appends bytes that are all marked, or all not. */
void pm_jinja_append_span(jinja_run *run, jinja_builder *builder, pm_span text, bool marked);
void pm_jinja_append_code(jinja_run *run, jinja_builder *builder, int32_t code, bool marked);
void pm_jinja_append_text(jinja_run *run, jinja_builder *builder, const char *text);
pm_marked pm_jinja_contents(const jinja_builder *builder);

/* Python's white space. */
bool pm_jinja_is_space(int32_t code);
