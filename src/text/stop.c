/* Each stop string is matched byte by byte, by Knuth, Morris and Pratt's method. */
#include "text/stop.h"

#include "base/memory.h"
#include "text/unicode.h"

#include <pumice/generate.h>

typedef struct stop_string {
    pm_span text;
    uint16_t *fallback; /* for each length matched, the longest shorter one that is matched too */
    size_t matched;
} stop_string;

struct pm_stopper {
    stop_string strings[PUMICE_MAX_STOP_STRINGS];
    size_t count;
    char *held, *taken;
    size_t held_size;
    pm_arena arena;
};

static size_t advance(const stop_string *string, size_t matched, char byte) {
    while (matched > 0 && string->text.bytes[matched] != byte)
        matched = string->fallback[matched];
    return matched + (string->text.bytes[matched] == byte);
}

static pumice_status add_string(pm_stopper *stopper, const char *given, pumice_error *err) {
    pm_span text = pm_span_of(given ? given : "");
    if (text.size == 0 || text.size > PUMICE_MAX_STOP_SIZE)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a stop string has %zu bytes, but must have 1 to %d", text.size,
                       PUMICE_MAX_STOP_SIZE);
    for (size_t offset = 0; offset < text.size; offset += pm_character_at(text, offset).size)
        if (pm_character_at(text, offset).code == PM_NOT_UTF8)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "a stop string is not UTF-8 at byte %zu", offset);
    stop_string *string = &stopper->strings[stopper->count++];
    string->text = (pm_span){pm_arena_copy(&stopper->arena, text.bytes, text.size), text.size};
    string->fallback = PM_ARENA_NEW(&stopper->arena, uint16_t, text.size);
    if (!string->text.bytes || !string->fallback)
        return pm_fail_memory(err);
    for (size_t length = 2; length < text.size; length++)
        string->fallback[length] = (uint16_t)advance(string, string->fallback[length - 1], text.bytes[length - 1]);
    return PUMICE_OK;
}

static pumice_status initialize(pm_stopper *stopper, const char *const *strings, size_t count, size_t most_bytes,
                                pumice_error *err) {
    if (count > PUMICE_MAX_STOP_STRINGS)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%zu stop strings are beyond the limit of %d", count,
                       PUMICE_MAX_STOP_STRINGS);
    for (size_t i = 0; i < count; i++)
        PM_TRY(add_string(stopper, strings[i], err));
    stopper->held = PM_ARENA_NEW(&stopper->arena, char, PUMICE_MAX_STOP_SIZE + most_bytes);
    stopper->taken = PM_ARENA_NEW(&stopper->arena, char, PUMICE_MAX_STOP_SIZE + most_bytes);
    return stopper->held && stopper->taken ? PUMICE_OK : pm_fail_memory(err);
}

pumice_status pm_stopper_create(const char *const *strings, size_t count, size_t most_bytes, pm_stopper **stopper,
                                pumice_error *err) {
    pm_stopper *created = PM_NEW(pm_stopper, 1);
    if (!created)
        return pm_fail_memory(err);
    pumice_status status = initialize(created, strings, count, most_bytes, err);
    if (status == PUMICE_OK)
        *stopper = created;
    else
        pm_stopper_destroy(created);
    return status;
}

void pm_stopper_destroy(pm_stopper *stopper) {
    if (stopper)
        pm_arena_free(&stopper->arena);
    pm_free(stopper);
}

static void match_afresh(pm_stopper *stopper) {
    for (size_t i = 0; i < stopper->count; i++)
        stopper->strings[i].matched = 0;
}

bool pm_stopper_push(pm_stopper *stopper, pm_span text) {
    for (size_t i = 0; i < text.size; i++) {
        stopper->held[stopper->held_size++] = text.bytes[i];
        size_t longest_complete = 0;
        for (stop_string *string = stopper->strings; string < stopper->strings + stopper->count; string++) {
            string->matched = advance(string, string->matched, text.bytes[i]);
            if (string->matched == string->text.size)
                longest_complete = PM_MAX(longest_complete, string->matched);
        }
        if (longest_complete > 0) {
            stopper->held_size -= longest_complete;
            match_afresh(stopper);
            return true;
        }
    }
    return false;
}

pm_span pm_stopper_take(pm_stopper *stopper, bool all) {
    if (all)
        match_afresh(stopper);
    size_t kept = 0;
    for (size_t i = 0; i < stopper->count; i++)
        kept = PM_MAX(kept, stopper->strings[i].matched);
    size_t size = stopper->held_size - kept;
    memcpy(stopper->taken, stopper->held, size);
    stopper->taken[size] = '\0';
    memmove(stopper->held, stopper->held + size, kept);
    stopper->held_size = kept;
    return (pm_span){stopper->taken, size};
}

bool pm_stopper_lists(const pm_stopper *stopper, pm_span text) {
    for (size_t i = 0; i < stopper->count; i++)
        if (pm_span_is(text, stopper->strings[i].text.bytes))
            return true;
    return false;
}
