/* The steps that rewrite text. */
#include "text/step.h"

#include "base/memory.h"
#include "text/unicode.h"

/* How many times as long the step may make a text. The factors of the normal forms are Unicode's, for UTF-8. */
static size_t growth_of(const pm_step *step) {
    if (step->kind == PM_STEP_NORMALIZE)
        return step->compatibility ? 11 : 3;
    if (step->kind == PM_STEP_BYTE_LEVEL)
        return 2;
    return PM_MAX(1, PM_DIVIDE_UP(step->text.size, PM_MAX(step->from.size, 1)));
}

pumice_status pm_steps_add(pm_steps *steps, pm_step step, pumice_error *err) {
    if (steps->count == PM_MAX_STEPS)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "a normalizer or pre-tokenizer has over %d steps", PM_MAX_STEPS);
    steps->items[steps->count++] = step;
    size_t growth = 1;
    for (const pm_step *at = steps->items; at < steps->items + steps->count; at++)
        growth *= growth_of(at);
    if (growth > PM_MAX_GROWTH)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "a normalizer or pre-tokenizer makes text over %d times as long",
                       PM_MAX_GROWTH);
    return PUMICE_OK;
}

pumice_status pm_steps_add_split(pm_steps *steps, pm_span pattern, bool literal, pm_split_rule rule,
                                 pumice_error *err) {
    PM_TRY(pm_steps_add(steps, (pm_step){.kind = PM_STEP_SPLIT, .rule = rule}, err));
    return pm_pattern_compile(pattern, literal, &steps->items[steps->count - 1].pattern, err);
}

void pm_steps_free(pm_steps *steps) {
    for (size_t i = 0; i < steps->count; i++)
        pm_pattern_destroy(steps->items[i].pattern);
}

/* Printable Latin-1 bytes stand for themselves, and the other 68 take the codes from 256 up, in order. */
static int32_t byte_level_code(uint8_t byte) {
    if (byte <= ' ')
        return 256 + byte;
    if (byte >= 127 && byte <= 160)
        return 289 + (byte - 127);
    return byte == 173 ? 323 : byte;
}

int pm_byte_level_byte(int32_t code) {
    int byte = code == 323 ? 173 : code >= 289 ? code - 289 + 127 : code >= 256 ? code - 256 : code;
    return byte >= 0 && byte <= 255 && byte_level_code((uint8_t)byte) == code ? byte : -1;
}

static void spell_bytes(pm_span text, pm_marked_buffer *buffer) {
    char chunk[256];
    for (size_t offset = 0; offset < text.size;) {
        size_t size = 0;
        for (; offset < text.size && size + 2 <= sizeof chunk; offset++) {
            int32_t code = byte_level_code((uint8_t)text.bytes[offset]);
            if (code >= 0x80)
                chunk[size++] = (char)(0xC0 | code >> 6);
            chunk[size++] = (char)(code >= 0x80 ? 0x80 | (code & 0x3F) : code);
        }
        pm_string_append(&buffer->bytes, chunk, size);
    }
}

static void replace(const pm_step *step, pm_marked text, pm_marked_buffer *buffer) {
    size_t copied = 0;
    for (size_t offset = 0; offset < text.span.size; offset++) {
        if (offset < copied || text.span.bytes[offset] != step->from.bytes[0] ||
            !pm_starts_with(pm_marked_slice(text, offset, text.span.size).span, step->from))
            continue;
        pm_marked_append(buffer, pm_marked_slice(text, copied, offset));
        copied = offset + step->from.size;
        pm_marked_append_span(buffer, step->text, pm_marked_any(pm_marked_slice(text, offset, copied)));
    }
    pm_marked_append(buffer, pm_marked_slice(text, copied, text.span.size));
}

typedef PM_LIST(int32_t) code_list;

static int combining_class(int32_t code) {
    return utf8proc_get_property(code)->combining_class;
}

/* Orders each run of combining marks by class. utf8proc's own ordering takes quadratic time on a long run. */
static bool order_marks(code_list *codes) {
    size_t count = codes->count;
    if (!PM_RESERVE(codes, 2 * count))
        return false;
    int32_t *items = codes->items, *copy = items + count;
    for (size_t start = 0, end = 0; start < count; start = end + 1) {
        bool ordered = true;
        for (end = start; end < count && combining_class(items[end]); end++)
            ordered = ordered && (end == start || combining_class(items[end - 1]) <= combining_class(items[end]));
        if (ordered)
            continue;
        size_t places[257] = {0};
        for (size_t i = start; i < end; i++)
            places[combining_class(items[i]) + 1]++;
        for (size_t i = 1; i < PM_COUNT(places); i++)
            places[i] += places[i - 1];
        for (size_t i = start; i < end; i++)
            copy[places[combining_class(items[i])]++] = items[i];
        memcpy(items + start, copy, (end - start) * sizeof *items);
    }
    return true;
}

/* utf8proc 2.8 drops a U+11A7 that follows a Hangul syllable. It composes with nothing, so the text is cut before it.
 */
static void compose(code_list *codes) {
    size_t count = 0;
    for (size_t start = 0, end = 0; start < codes->count; start = end) {
        for (end = start + 1; end < codes->count && codes->items[end] != 0x11A7;)
            end++;
        memmove(codes->items + count, codes->items + start, (end - start) * sizeof *codes->items);
        count += (size_t)utf8proc_normalize_utf32(codes->items + count, (utf8proc_ssize_t)(end - start),
                                                  UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    }
    codes->count = count;
}

/* The normal form of valid UTF-8, in the memory of `codes`. */
static bool normal_form(const pm_step *step, pm_span text, code_list *codes, pm_span *result) {
    enum { LONGEST_DECOMPOSITION = 18 };
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (step->compatibility ? UTF8PROC_COMPAT : 0);
    codes->count = 0;
    for (size_t offset = 0; offset < text.size;) {
        pm_character character = pm_character_at(text, offset);
        offset += character.size;
        if (!PM_RESERVE(codes, codes->count + LONGEST_DECOMPOSITION))
            return false;
        codes->count += (size_t)utf8proc_decompose_char(character.code, codes->items + codes->count,
                                                        LONGEST_DECOMPOSITION, options, NULL);
    }
    if (!order_marks(codes))
        return false;
    if (step->composed)
        compose(codes);
    utf8proc_ssize_t size = utf8proc_reencode(codes->items, (utf8proc_ssize_t)codes->count, 0);
    *result = (pm_span){(const char *)codes->items, (size_t)size};
    return true;
}

/* Only a run of characters beyond ASCII can change, together with the ASCII one before it. */
static bool normalize(const pm_step *step, pm_marked text, pm_marked_buffer *buffer) {
    code_list codes = {0};
    size_t copied = 0;
    bool succeeded = true;
    for (size_t offset = 0; offset < text.span.size && succeeded; offset++) {
        size_t start = offset && (uint8_t)text.span.bytes[offset - 1] < 0x80 ? offset - 1 : offset, first = offset;
        for (pm_character next; offset < text.span.size && (next = pm_character_at(text.span, offset)).code >= 0x80;)
            offset += next.size;
        if (offset == first)
            continue;
        pm_span run = pm_marked_slice(text, start, offset).span, result = {0};
        succeeded = normal_form(step, run, &codes, &result);
        if (!succeeded || (result.size == run.size && pm_starts_with(result, run)))
            continue;
        size_t kept = start < first && result.bytes[0] == run.bytes[0];
        pm_marked_append(buffer, pm_marked_slice(text, copied, start + kept));
        pm_marked_append_span(buffer, (pm_span){result.bytes + kept, result.size - kept},
                              pm_marked_any(pm_marked_slice(text, start + kept, offset)));
        copied = offset;
    }
    pm_marked_append(buffer, pm_marked_slice(text, copied, text.span.size));
    pm_free(codes.items);
    return succeeded;
}

pumice_status pm_step_rewrite(const pm_step *step, bool at_start, pm_marked_buffer *buffer, pm_marked *text,
                              pumice_error *err) {
    pm_marked_clear(buffer);
    if (step->kind == PM_STEP_PREFIX) {
        if (text->span.size == 0 || (step->only_at_start && !at_start) ||
            (step->unless_present && pm_starts_with(text->span, step->text)))
            return PUMICE_OK;
        pm_marked_append_span(buffer, step->text, false);
        pm_marked_append(buffer, *text);
    } else if (step->kind == PM_STEP_REPLACE) {
        replace(step, *text, buffer);
    } else if (step->kind == PM_STEP_BYTE_LEVEL) {
        spell_bytes(text->span, buffer);
    } else if (!normalize(step, *text, buffer)) {
        return pm_fail_memory(err);
    }
    return pm_marked_view(buffer, text, err);
}

pumice_status pm_steps_rewrite(const pm_steps *steps, pm_marked_buffer *buffers, pm_marked *text, pumice_error *err) {
    for (size_t i = 0; i < steps->count; i++)
        PM_TRY(pm_step_rewrite(&steps->items[i], true, &buffers[i], text, err));
    return PUMICE_OK;
}
