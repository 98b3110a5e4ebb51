/* Runs the stages in order, and gives them memory and error messages. */
#include "wgsl/compiler.h"

#include "wgsl/checker.h"
#include "wgsl/emitter.h"

#include <stdio.h>
#include <string.h>

enum { EXCERPT_REACH = 100 }; /* bytes of a long line that are shown on each side of an error */

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static bool ends_line(char byte) {
    return byte == '\n' || byte == '\r';
}

/* Writes "NAME:LINE:COLUMN: message", the line, and a caret under the column. */
static void report_at(const wgsl_compiler *compiler, const char *name, wgsl_position at, const char *message) {
    pm_span source = compiler->options->source;
    const char *text = source.bytes;
    size_t start = pm_wgsl_first_byte(source), line = 1, column = 1;
    for (size_t i = start; i < at; i++) {
        column += !continues_character(text[i]);
        if (ends_line(text[i])) {
            line += !(text[i] == '\n' && i && text[i - 1] == '\r');
            column = 1;
            start = i + 1;
        }
    }
    while (start < at && (at - start > EXCERPT_REACH || continues_character(text[start])))
        start++;
    size_t end = at;
    while (end < source.size && !ends_line(text[end]) && end - at < EXCERPT_REACH)
        end++;
    while (end > at && end < source.size && continues_character(text[end]))
        end--;
    char indent[EXCERPT_REACH + 1] = {0};
    for (size_t i = start, width = 0; i < at; i++)
        if (!continues_character(text[i]))
            indent[width++] = text[i] == '\t' ? '\t' : ' ';
    pm_error_set(compiler->err, compiler->status, "%s:%zu:%zu: %s\n%.*s\n%s^", name, line, column, message,
                 (int)(end - start), end > start ? text + start : "", indent);
}

void pm_wgsl_stop(wgsl_compiler *compiler, pumice_status status, wgsl_position at, const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    const char *name = compiler->options->name ? compiler->options->name : "kernel";
    compiler->status = status;
    if (at == WGSL_NOWHERE)
        pm_error_set(compiler->err, status, "%s: %s", name, message);
    else
        report_at(compiler, name, at, message);
    longjmp(compiler->escape, 1);
}

static noreturn void run_out_of_memory(wgsl_compiler *compiler) {
    pm_wgsl_stop(compiler, PUMICE_ERR_MEMORY, WGSL_NOWHERE, "out of memory");
}

void *pm_wgsl_alloc(wgsl_compiler *compiler, size_t count, size_t size) {
    if (count > (((size_t)WGSL_MEMORY_MEBIBYTES << 20) - compiler->allocated) / size)
        pm_wgsl_refuse(compiler, WGSL_NOWHERE, "the kernel takes more than %d MiB to compile", WGSL_MEMORY_MEBIBYTES);
    compiler->allocated += count * size;
    void *memory = pm_arena_alloc(&compiler->arena, count, size);
    if (!memory)
        run_out_of_memory(compiler);
    return memory;
}

void *pm_wgsl_hand_over(wgsl_compiler *compiler, size_t count, size_t size) {
    void *memory = pm_alloc(count, size);
    if (!memory)
        run_out_of_memory(compiler);
    return memory;
}

char *pm_wgsl_format(wgsl_compiler *compiler, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = WGSL_NEW(compiler, char, size);
    va_start(arguments, format);
    (void)vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void pm_wgsl_remember(wgsl_compiler *compiler, pm_map *map, pm_span key, size_t value) {
    if (!pm_map_put(map, key, value))
        run_out_of_memory(compiler);
}

void pm_wgsl_grow(wgsl_compiler *compiler, void *items_pointer, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity)
        return;
    size_t larger = PM_MAX(needed + 1, *capacity * 2);
    void *items, *moved = pm_wgsl_alloc(compiler, larger, item_size);
    memcpy((void *)&items, items_pointer, sizeof items);
    if (items)
        memcpy(moved, items, *capacity * item_size);
    memcpy(items_pointer, (void *)&moved, sizeof moved);
    *capacity = larger;
}

void pm_wgsl_enter(wgsl_compiler *compiler, wgsl_position at) {
    if (++compiler->depth > WGSL_NESTING_LIMIT)
        pm_wgsl_fail(compiler, at, "nesting is deeper than the limit of %d", WGSL_NESTING_LIMIT);
}

void pm_wgsl_leave(wgsl_compiler *compiler) {
    compiler->depth--;
}

bool pm_wgsl_listed(const char *words, const char *word) {
    size_t size = strlen(word);
    for (const char *found = strstr(words, word); found; found = strstr(found + 1, word))
        if ((found == words || found[-1] == ' ') && (found[size] == ' ' || !found[size]))
            return true;
    return false;
}

static void run_stages(wgsl_compiler *compiler, pm_wgsl_module *module) {
    if (setjmp(compiler->escape))
        return;
    if (compiler->options->source.size > (size_t)WGSL_SOURCE_MEBIBYTES << 20)
        pm_wgsl_refuse(compiler, WGSL_NOWHERE, "the source is larger than the limit of %d MiB", WGSL_SOURCE_MEBIBYTES);
    pm_wgsl_make_scalars(compiler);
    wgsl_program *program = pm_wgsl_parse(compiler);
    pm_check_program(compiler, program);
    pm_emit_program(compiler, program, module);
}

pumice_status pm_wgsl_compile(const pm_wgsl_options *options, pm_wgsl_module *module, pumice_error *err) {
    wgsl_compiler compiler = {.options = options, .err = err};
    *module = (pm_wgsl_module){0};
    run_stages(&compiler, module);
    if (compiler.status != PUMICE_OK)
        pm_wgsl_module_free(module);
    pm_map_free(&compiler.names);
    pm_map_free(&compiler.declarations);
    pm_arena_free(&compiler.arena);
    return compiler.status;
}

void pm_wgsl_module_free(pm_wgsl_module *module) {
    if (!module)
        return;
    pm_free(module->words);
    pm_free(module->bindings);
    *module = (pm_wgsl_module){0};
}
