/* Translating, compiling and running split patterns. */
#include "text/pattern.h"

#include "base/memory.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

struct pm_pattern {
    pcre2_code *code;
    bool has_machine_code;
};

struct pm_matcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
};

static void *allocate(size_t size, void *unused) {
    (void)unused;
    return pm_alloc(size, 1);
}

static void release(void *memory, void *unused) {
    (void)unused;
    pm_free(memory);
}

/* Copies the escape at `at`, and returns its size, or 0 if it cannot be translated. */
static size_t translate_escape(const char *at, size_t left, pm_string *out) {
    if (strchr("wWbBhH", at[1]))
        return 0;
    /* PCRE2's own \s also takes U+180E. */
    if (at[1] == 's' || at[1] == 'S') {
        pm_string_printf(out, "\\%c{White_Space}", at[1] == 's' ? 'p' : 'P');
        return 2;
    }
    const char *close = (at[1] == 'p' || at[1] == 'P') && left > 2 && at[2] == '{' ? memchr(at, '}', left) : NULL;
    if (!close) {
        pm_string_append(out, at, 2);
        return 2;
    }
    /* A name longer than a general category's is a script, which PCRE2 would widen to the script's extensions. */
    pm_span name = {at + 3, (size_t)(close - at) - 3};
    pm_string_printf(out, "\\%c{%s%.*s}", at[1], name.size > 2 ? "sc:" : "", PM_SPAN_ARGS(name));
    return name.size + 4;
}

static pumice_status translate(pm_span source, pm_string *out, pumice_error *err) {
    bool in_class = false;
    for (size_t offset = 0, size = 0; offset < source.size; offset += size) {
        const char *at = source.bytes + offset;
        size_t left = source.size - offset;
        if (left > 1 && *at == '\\') {
            size = translate_escape(at, left, out);
        } else {
            bool combines_classes = in_class && (*at == '[' || (left > 1 && memcmp(at, "&&", 2) == 0));
            bool repeats_count = !in_class && left > 1 && memcmp(at, "}+", 2) == 0;
            size = combines_classes || repeats_count ? 0 : 1;
            in_class = *at == '[' || (in_class && *at != ']');
            pm_string_append(out, at, 1);
        }
        if (size == 0)
            return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the split pattern \"%.*s\" is not supported, at \"%.*s\"",
                           PM_SPAN_ARGS(source), (int)PM_MIN(left, 2), at);
    }
    return out->failed ? pm_fail_memory(err) : PUMICE_OK;
}

static pumice_status compile(pm_span source, uint32_t options, pm_pattern *pattern, pumice_error *err) {
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
    int code = PCRE2_ERROR_HEAP_FAILED;
    size_t offset = 0;
    if (context)
        pattern->code = pcre2_compile((PCRE2_SPTR)source.bytes, source.size, options, &code, &offset, context);
    pcre2_compile_context_free(context);
    pcre2_general_context_free(memory);
    if (pattern->code) {
        pattern->has_machine_code = pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE) == 0;
        return PUMICE_OK;
    }
    if (code == PCRE2_ERROR_HEAP_FAILED)
        return pm_fail_memory(err);
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(code, reason, sizeof reason);
    return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the split pattern \"%.*s\" is not supported: %s", PM_SPAN_ARGS(source),
                   (const char *)reason);
}

pumice_status pm_pattern_compile(pm_span source, bool literal, pm_pattern **pattern, pumice_error *err) {
    if (source.size == 0)
        return pm_fail(err, PUMICE_ERR_FORMAT, "a split pattern is empty");
    pm_pattern *created = PM_NEW(pm_pattern, 1);
    if (!created)
        return pm_fail_memory(err);
    pm_string translated = {0};
    pumice_status status =
        literal ? compile(source, PCRE2_UTF | PCRE2_LITERAL, created, err) : translate(source, &translated, err);
    if (status == PUMICE_OK && !literal)
        status = compile((pm_span){translated.bytes, translated.size},
                         PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, created, err);
    pm_free(translated.bytes);
    if (status == PUMICE_OK)
        *pattern = created;
    else
        pm_pattern_destroy(created);
    return status;
}

void pm_pattern_destroy(pm_pattern *pattern) {
    if (pattern)
        pcre2_code_free(pattern->code);
    pm_free(pattern);
}

pm_matcher *pm_matcher_create(size_t text_size) {
    pm_matcher *matcher = PM_NEW(pm_matcher, 1);
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    if (matcher && memory) {
        matcher->data = pcre2_match_data_create(1, memory);
        matcher->context = pcre2_match_context_create(memory);
    }
    pcre2_general_context_free(memory);
    if (!matcher || !matcher->data || !matcher->context) {
        pm_matcher_destroy(matcher);
        return NULL;
    }
    /* One match may backtrack over the whole text a few times, but no more. */
    pcre2_set_match_limit(matcher->context, (uint32_t)PM_MIN(1000000 + 16 * (uint64_t)text_size, UINT32_MAX));
    return matcher;
}

void pm_matcher_destroy(pm_matcher *matcher) {
    if (!matcher)
        return;
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->context);
    pm_free(matcher);
}

pumice_status pm_pattern_find(const pm_pattern *pattern, pm_matcher *matcher, pm_span text, size_t offset,
                              pm_match *match, pumice_error *err) {
    int result = (pattern->has_machine_code ? pcre2_jit_match : pcre2_match)(
        pattern->code, (PCRE2_SPTR)text.bytes, text.size, offset, PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
    if (result == PCRE2_ERROR_NOMEMORY)
        return pm_fail_memory(err);
    if (result < PCRE2_ERROR_NOMATCH)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the tokenizer's split pattern backtracks too much on this text");
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(matcher->data);
    *match = result >= 0 ? (pm_match){true, bounds[0], bounds[1]} : (pm_match){false, text.size, text.size};
    return PUMICE_OK;
}
