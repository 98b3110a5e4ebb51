/* Binary operators. */
#include "text/jinja/value.h"

#include <math.h>

static bool contains(jinja_run *run, jinja_value container, jinja_value item) {
    if (container.type == JINJA_STRING)
        return pm_jinja_search(run, container.text.span, pm_jinja_expect_string(run, item).span, 0) != SIZE_MAX;
    if (container.type == JINJA_DICT)
        return pm_jinja_find(run, container.list, item) != NULL;
    const jinja_list *items = pm_jinja_iterate(run, container);
    for (size_t i = 0; i < items->count; i++)
        if (pm_jinja_equal(run, items->items[i], item))
            return true;
    return false;
}

static jinja_value join_strings(jinja_run *run, jinja_value a, jinja_value b) {
    jinja_builder *builder = a.builder;
    if (!builder || builder->size != a.text.span.size) {
        builder = JINJA_NEW(run, jinja_builder, 1);
        pm_jinja_append(run, builder, a.text);
    }
    pm_jinja_append(run, builder, b.text);
    return (jinja_value){JINJA_STRING, .text = pm_jinja_contents(builder), .builder = builder};
}

static jinja_value as_markup(jinja_run *run, jinja_value string) {
    static const char SIGNS[] = "&<>'\"";
    static const char *const ENTITIES[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    if (string.is_markup)
        return string;
    jinja_builder out = {0};
    for (size_t i = 0; i < string.text.span.size; i++) {
        pm_marked byte = pm_marked_slice(string.text, i, i + 1);
        const char *sign = memchr(SIGNS, byte.span.bytes[0], PM_COUNT(ENTITIES));
        pm_jinja_append_span(run, &out, sign ? pm_span_of(ENTITIES[sign - SIGNS]) : byte.span, pm_marked_any(byte));
    }
    return jinja_string(pm_jinja_contents(&out));
}

static jinja_value add_strings(jinja_run *run, jinja_value a, jinja_value b) {
    if (!a.is_markup && !b.is_markup)
        return join_strings(run, a, b);
    jinja_value sum = join_strings(run, as_markup(run, a), as_markup(run, b));
    sum.is_markup = true;
    return sum;
}

static void push_all(jinja_run *run, jinja_list *list, const jinja_list *items) {
    for (size_t i = 0; i < items->count; i++)
        pm_jinja_push(run, list, items->items[i]);
}

static jinja_value repeat(jinja_run *run, jinja_value sequence, int64_t times) {
    jinja_value result =
        sequence.type == JINJA_STRING ? jinja_word(pm_span_of("")) : pm_jinja_container(run, sequence.type);
    size_t size = sequence.type == JINJA_STRING ? sequence.text.span.size : sequence.list->count * sizeof sequence;
    if (times > 0 && size > 0)
        pm_jinja_require_memory(run, (uint64_t)times, size);
    for (; times > 0 && pm_jinja_truth(sequence); times--) {
        pm_jinja_spend(run, 1);
        if (sequence.type == JINJA_STRING)
            result = join_strings(run, result, sequence);
        else
            push_all(run, result.list, sequence.list);
    }
    return result;
}

static double real_result(jinja_operator operation, double a, double b) {
    switch (operation) {
    case JINJA_ADD:
        return a + b;
    case JINJA_SUBTRACT:
        return a - b;
    case JINJA_MULTIPLY:
        return a * b;
    case JINJA_DIVIDE:
        return a / b;
    case JINJA_POWER:
        return pow(a, b);
    default: {
        double remainder = fmod(a, b);
        remainder += remainder != 0 && (remainder < 0) != (b < 0) ? b : 0;
        return operation == JINJA_REMAINDER ? remainder : round((a - remainder) / b);
    }
    }
}

/* The result is known to fit. */
static int64_t integer_result(jinja_operator operation, int64_t a, int64_t b) {
    if (operation == JINJA_POWER)
        return b == 0 ? 1 : (b % 2 ? a : 1) * (b == 1 ? 1 : integer_result(JINJA_POWER, a * a, b / 2));
    if (operation != JINJA_FLOOR_DIVIDE && operation != JINJA_REMAINDER)
        return operation == JINJA_MULTIPLY ? a * b : operation == JINJA_ADD ? a + b : a - b;
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return operation == JINJA_REMAINDER ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
}

static jinja_value calculate(jinja_run *run, jinja_operator operation, jinja_value a, jinja_value b) {
    if (!jinja_is_number(a) || !jinja_is_number(b))
        pm_jinja_refuse(run, "use this operator on the other value and", a.type == JINJA_UNDEFINED ? a : b);
    if (operation >= JINJA_DIVIDE && operation <= JINJA_REMAINDER && jinja_real_of(b) == 0)
        JINJA_WRONG(run, "division by zero");
    double real = real_result(operation, jinja_real_of(a), jinja_real_of(b));
    bool whole = jinja_is_whole(a) && jinja_is_whole(b) && operation != JINJA_DIVIDE &&
                 (operation != JINJA_POWER || b.integer >= 0);
    if (!isfinite(real) || (whole && fabs(real) > JINJA_MAX_INTEGER))
        JINJA_UNSUPPORTED(run, "the result %g is out of range", real);
    if (!whole)
        return jinja_float(real);
    return jinja_integer(integer_result(operation, pm_jinja_expect_integer(run, a), pm_jinja_expect_integer(run, b)));
}

jinja_value pm_jinja_operate(jinja_run *run, jinja_operator operation, jinja_value a, jinja_value b) {
    switch (operation) {
    case JINJA_EQUAL:
    case JINJA_NOT_EQUAL:
        return jinja_boolean(pm_jinja_equal(run, a, b) == (operation == JINJA_EQUAL));
    case JINJA_LESS:
    case JINJA_GREATER_EQUAL:
        return jinja_boolean(pm_jinja_less(run, a, b) == (operation == JINJA_LESS));
    case JINJA_GREATER:
    case JINJA_LESS_EQUAL:
        return jinja_boolean(pm_jinja_less(run, b, a) == (operation == JINJA_GREATER));
    case JINJA_IN:
        return jinja_boolean(contains(run, b, a));
    case JINJA_JOIN:
        return join_strings(run, pm_jinja_to_string(run, a), pm_jinja_to_string(run, b));
    default:
        break;
    }
    if (operation == JINJA_ADD && a.type == JINJA_STRING && b.type == JINJA_STRING)
        return add_strings(run, a, b);
    if (operation == JINJA_ADD && jinja_is_list(a) && a.type == b.type) {
        jinja_value result = repeat(run, a, 1);
        push_all(run, result.list, b.list);
        return result;
    }
    if (operation == JINJA_MULTIPLY && jinja_is_whole(a) != jinja_is_whole(b)) {
        jinja_value sequence = jinja_is_whole(a) ? b : a;
        if (sequence.type == JINJA_STRING || jinja_is_list(sequence))
            return repeat(run, sequence, jinja_is_whole(a) ? a.integer : b.integer);
    }
    if (operation == JINJA_REMAINDER && a.type == JINJA_STRING)
        JINJA_UNSUPPORTED(run, "formatting with %% is not supported");
    return calculate(run, operation, a, b);
}
