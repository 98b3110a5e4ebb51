/* Errors, limits, memory and growing strings. */
#include "text/jinja/run.h"

#include "text/unicode.h"

#include <stdio.h>

noreturn void pm_jinja_fail(jinja_run *run, pumice_status status, const char *format, ...) {
    char message[sizeof run->err->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    run->status = pm_fail(run->err, status, "line %u: %s", run->line, message);
    longjmp(run->way_out, 1);
}

void pm_jinja_require_memory(jinja_run *run, uint64_t count, size_t size) {
    if (count > (PM_JINJA_MAX_MEMORY - run->memory) / size)
        JINJA_UNSUPPORTED(run, "the template needs more than %d MiB of memory", PM_JINJA_MAX_MEMORY >> 20);
}

void *pm_jinja_alloc(jinja_run *run, size_t count, size_t size) {
    pm_jinja_require_memory(run, count, size);
    run->memory += count * size;
    void *memory = pm_arena_alloc(&run->arena, count, size);
    if (!memory)
        pm_jinja_fail(run, PUMICE_ERR_MEMORY, "out of memory");
    return memory;
}

void *pm_jinja_grow(jinja_run *run, void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity)
        return items;
    *capacity = PM_MAX(2 * count, 2);
    void *grown = pm_jinja_alloc(run, *capacity, item_size);
    return count ? memcpy(grown, items, count * item_size) : grown;
}

void pm_jinja_spend(jinja_run *run, size_t steps) {
    if (steps > PM_JINJA_MAX_STEPS - run->steps)
        JINJA_UNSUPPORTED(run, "the template takes more than %d steps", PM_JINJA_MAX_STEPS);
    run->steps += steps;
}

void pm_jinja_enter(jinja_run *run) {
    pm_jinja_spend(run, 1);
    if (++run->depth > PM_JINJA_MAX_DEPTH)
        JINJA_UNSUPPORTED(run, "the template nests more than %d levels deep", PM_JINJA_MAX_DEPTH);
}

void pm_jinja_leave(jinja_run *run) {
    run->depth--;
}

void pm_jinja_append(jinja_run *run, jinja_builder *builder, pm_marked text) {
    size_t size = builder->size + text.span.size;
    if (text.span.size == 0)
        return;
    if (size > PM_JINJA_MAX_STRING)
        JINJA_UNSUPPORTED(run, "the text is longer than %d MiB", PM_JINJA_MAX_STRING >> 20);
    if (size > builder->capacity) {
        pm_marked old = pm_jinja_contents(builder);
        size_t capacity = PM_MAX(PM_MAX(size, 16), 2 * builder->capacity);
        char *bytes = pm_jinja_alloc(run, capacity, 2);
        *builder = (jinja_builder){bytes, bytes + capacity, 0, capacity};
        pm_jinja_append(run, builder, old);
    }
    memcpy(builder->bytes + builder->size, text.span.bytes, text.span.size);
    if (text.marks)
        memcpy(builder->marks + builder->size, text.marks, text.span.size);
    builder->size = size;
}

void pm_jinja_append_span(jinja_run *run, jinja_builder *builder, pm_span text, bool marked) {
    pm_jinja_append(run, builder, (pm_marked){text, NULL});
    if (marked && text.size)
        memset(builder->marks + builder->size - text.size, 1, text.size);
}

void pm_jinja_append_code(jinja_run *run, jinja_builder *builder, int32_t code, bool marked) {
    uint8_t bytes[4];
    size_t size = (size_t)utf8proc_encode_char(code, bytes);
    pm_jinja_append_span(run, builder, (pm_span){(const char *)bytes, size}, marked);
}

void pm_jinja_append_text(jinja_run *run, jinja_builder *builder, const char *text) {
    pm_jinja_append_span(run, builder, pm_span_of(text), false);
}

pm_marked pm_jinja_contents(const jinja_builder *builder) {
    return (pm_marked){{builder->size ? builder->bytes : "", builder->size}, builder->marks};
}

bool pm_jinja_is_space(int32_t code) {
    return pm_is_white_space(code) || (code >= 0x1C && code <= 0x1F);
}
