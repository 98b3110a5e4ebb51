/* Calling builtins; and the tests, the global functions and the filters that take any value. */
#include "text/jinja/builtin.h"

#include <math.h>

const jinja_builtin *pm_jinja_find_builtin(unsigned kinds, pm_span name) {
    const jinja_builtin *const tables[] = {pm_jinja_other_builtins, pm_jinja_string_builtins,
                                           pm_jinja_sequence_builtins};
    for (size_t table = 0; table < PM_COUNT(tables); table++)
        for (const jinja_builtin *builtin = tables[table]; builtin->name; builtin++)
            if (builtin->kinds & kinds && pm_span_is(name, builtin->name))
                return builtin;
    return NULL;
}

static void bind(const jinja_builtin *builtin, jinja_call *call) {
    const jinja_arguments *arguments = call->arguments;
    size_t bound = 0;
    for (size_t i = 0; i < JINJA_MAX_PARAMETERS && builtin->parameters[i]; i++) {
        if (builtin->parameters[i][0] == '*')
            return;
        const jinja_value *given =
            i < arguments->positional.count
                ? &arguments->positional.items[i]
                : pm_jinja_find(call->run, &arguments->named, jinja_word(pm_span_of(builtin->parameters[i])));
        if (!given)
            continue;
        call->at[i] = *given;
        pm_jinja_spend_on(call->run, *given);
        bound++;
    }
    if (bound != arguments->positional.count + arguments->named.count / 2)
        JINJA_UNSUPPORTED(call->run, "\"%s\" does not support these arguments", builtin->name);
}

jinja_value pm_jinja_apply(jinja_run *run, unsigned kind, pm_span name, jinja_value subject,
                           const jinja_arguments *arguments) {
    const jinja_builtin *builtin = pm_jinja_find_builtin(kind == JINJA_FILTER ? kind | JINJA_TEXT_FILTER : kind, name);
    if (!builtin)
        JINJA_UNSUPPORTED(run, "the %s \"%.*s\" is not supported",
                          kind == JINJA_FILTER     ? "filter"
                          : kind == JINJA_TEST     ? "test"
                          : kind == JINJA_FUNCTION ? "function"
                                                   : "method",
                          PM_SPAN_ARGS(name));
    if (builtin->kinds & JINJA_TEXT_FILTER)
        subject = pm_jinja_to_string(run, subject);
    jinja_call call = {run, subject, .arguments = arguments, .variant = builtin->variant};
    bind(builtin, &call);
    pm_jinja_enter(run);
    /* Counting a list takes no time, and some templates do it in every turn of a loop over that list. */
    if (kind != JINJA_TEST && !pm_span_is(name, "length"))
        pm_jinja_spend_on(run, subject);
    jinja_value result = builtin->function(&call);
    pm_jinja_leave(run);
    return result;
}

/* The variant has a bit for each type that passes. */
static jinja_value has_type(const jinja_call *call) {
    return jinja_boolean((unsigned)call->variant >> call->subject.type & 1);
}

static jinja_value is_boolean_value(const jinja_call *call) {
    return jinja_boolean(call->subject.type == JINJA_BOOLEAN && call->subject.integer == call->variant);
}

/* Python's identity is defined for booleans and none alone. */
static jinja_value is_same(const jinja_call *call) {
    if (call->at[0].type != JINJA_BOOLEAN && call->at[0].type != JINJA_NONE)
        JINJA_UNSUPPORTED(call->run, "\"sameas\" supports only true, false and none");
    return jinja_boolean(call->subject.type == call->at[0].type &&
                         pm_jinja_equal(call->run, call->subject, call->at[0]));
}

static jinja_value compare(const jinja_call *call) {
    return pm_jinja_operate(call->run, (jinja_operator)call->variant, call->subject, call->at[0]);
}

/* The variant is the remainder, and the divisor is 2 unless it is given. */
static jinja_value has_remainder(const jinja_call *call) {
    jinja_value divisor = jinja_is_given(call->at[0]) ? call->at[0] : jinja_integer(2);
    jinja_value remainder = pm_jinja_operate(call->run, JINJA_REMAINDER, call->subject, divisor);
    return jinja_boolean(jinja_real_of(remainder) == call->variant);
}

static jinja_value or_default(const jinja_call *call) {
    bool missing =
        call->subject.type == JINJA_UNDEFINED || (pm_jinja_truth(call->at[1]) && !pm_jinja_truth(call->subject));
    return !missing ? call->subject : call->at[0].type == JINJA_UNDEFINED ? jinja_word(pm_span_of("")) : call->at[0];
}

static jinja_value absolute(const jinja_call *call) {
    bool negative = pm_jinja_less(call->run, call->subject, jinja_integer(0));
    return pm_jinja_operate(call->run, JINJA_MULTIPLY, call->subject, jinja_integer(negative ? -1 : 1));
}

/* NaN unless the value is a number, or a string that holds a decimal one. */
static double read_number(jinja_run *run, jinja_value value) {
    if (value.type == JINJA_UNDEFINED)
        pm_jinja_refuse(run, "make a number of", value);
    if (value.type != JINJA_STRING)
        return jinja_is_number(value) ? jinja_real_of(value) : NAN;
    pm_span text = pm_jinja_apply(run, JINJA_FILTER, pm_span_of("trim"), value, &(jinja_arguments){0}).text.span;
    char *copy = memcpy(JINJA_NEW(run, char, text.size + 1), text.bytes, text.size), *end = NULL;
    double real = pm_parse_double(copy, &end);
    return text.size && end == copy + text.size && !strpbrk(copy, "xX") ? real : NAN;
}

static jinja_value to_number(const jinja_call *call) {
    if (call->variant == JINJA_INTEGER && jinja_is_whole(call->subject))
        return jinja_integer(call->subject.integer);
    double real = read_number(call->run, call->subject);
    if (isnan(real) && call->at[0].type != JINJA_UNDEFINED)
        return call->at[0];
    real = isnan(real) ? 0 : real;
    if (fabs(real) > (call->variant == JINJA_INTEGER ? 0x1p53 : 1e308))
        JINJA_UNSUPPORTED(call->run, "the number %g is out of range", real);
    return call->variant == JINJA_INTEGER ? jinja_integer((int64_t)real) : jinja_float(real);
}

static jinja_value to_json(const jinja_call *call) {
    jinja_run *run = call->run;
    jinja_json_style style = {.indent = call->at[1],
                              .item_separator = {pm_span_of(jinja_is_given(call->at[1]) ? "," : ", ")},
                              .key_separator = {pm_span_of(": ")},
                              .ascii_only = pm_jinja_truth(call->at[0]),
                              .sorts_keys = pm_jinja_truth(call->at[3])};
    if (jinja_is_given(style.indent) && style.indent.type != JINJA_STRING)
        style.indent = pm_jinja_operate(run, JINJA_MULTIPLY, jinja_word(pm_span_of(" ")), style.indent);
    if (jinja_is_given(call->at[2])) {
        style.item_separator = pm_jinja_expect_string(run, pm_jinja_member(run, call->at[2], jinja_integer(0)));
        style.key_separator = pm_jinja_expect_string(run, pm_jinja_member(run, call->at[2], jinja_integer(1)));
    }
    jinja_builder out = {0};
    pm_jinja_print_json(run, &out, call->subject, &style);
    return jinja_string(pm_jinja_contents(&out));
}

static jinja_value range(const jinja_call *call) {
    enum { LONGEST = 100000 }; /* as in Jinja's sandbox */
    jinja_run *run = call->run;
    bool has_start = jinja_is_given(call->at[1]);
    int64_t start = has_start ? pm_jinja_expect_integer(run, call->at[0]) : 0;
    int64_t stop = pm_jinja_expect_integer(run, call->at[has_start]);
    int64_t step = jinja_is_given(call->at[2]) ? pm_jinja_expect_integer(run, call->at[2]) : 1;
    if (step == 0)
        JINJA_WRONG(run, "a range's step cannot be zero");
    jinja_value result = pm_jinja_container(run, JINJA_LIST);
    for (int64_t i = start; step < 0 ? i > stop : i < stop; i += step) {
        if (result.list->count == LONGEST)
            JINJA_WRONG(run, "a range cannot have more than %d items", LONGEST);
        pm_jinja_push(run, result.list, jinja_integer(i));
    }
    return result;
}

static void put_all(jinja_run *run, jinja_list *entries, const jinja_list *others) {
    for (size_t i = 0; i < others->count; i += 2)
        pm_jinja_put(run, entries, others->items[i], others->items[i + 1]);
}

static jinja_value make_mapping(const jinja_call *call) {
    jinja_value result = pm_jinja_container(call->run, (jinja_type)call->variant);
    for (size_t i = 0; i < call->arguments->positional.count; i++) {
        jinja_value source = call->arguments->positional.items[i];
        if (source.type != JINJA_DICT)
            pm_jinja_refuse(call->run, "copy the entries of", source);
        put_all(call->run, result.list, source.list);
    }
    put_all(call->run, result.list, &call->arguments->named);
    return result;
}

static jinja_value raise_exception(const jinja_call *call) {
    pm_span message = pm_jinja_to_string(call->run, call->at[0]).text.span;
    pm_jinja_fail(call->run, PUMICE_ERR_ARGUMENT, "%.*s", PM_SPAN_ARGS(message));
}

#define TYPE(name) (1 << JINJA_##name)
#define SEQUENCES (TYPE(UNDEFINED) | TYPE(STRING) | TYPE(LIST) | TYPE(TUPLE) | TYPE(DICT))

const jinja_builtin pm_jinja_other_builtins[] = {
    {"defined", JINJA_TEST, has_type, ~TYPE(UNDEFINED)},
    {"undefined", JINJA_TEST, has_type, TYPE(UNDEFINED)},
    {"none", JINJA_TEST, has_type, TYPE(NONE)},
    {"boolean", JINJA_TEST, has_type, TYPE(BOOLEAN)},
    {"integer", JINJA_TEST, has_type, TYPE(INTEGER)},
    {"float", JINJA_TEST, has_type, TYPE(FLOAT)},
    {"number", JINJA_TEST, has_type, TYPE(BOOLEAN) | TYPE(INTEGER) | TYPE(FLOAT)},
    {"string", JINJA_TEST, has_type, TYPE(STRING)},
    {"mapping", JINJA_TEST, has_type, TYPE(DICT)},
    {"sequence", JINJA_TEST, has_type, SEQUENCES},
    {"iterable", JINJA_TEST, has_type, SEQUENCES | TYPE(GENERATOR) | TYPE(LOOP)},
    {"callable", JINJA_TEST, has_type, TYPE(UNDEFINED) | TYPE(LOOP) | TYPE(MACRO)},
    {"true", JINJA_TEST, is_boolean_value, true},
    {"false", JINJA_TEST, is_boolean_value, false},
    {"sameas", JINJA_TEST, is_same, 0, {"other"}},
    {"even", JINJA_TEST, has_remainder, 0},
    {"odd", JINJA_TEST, has_remainder, 1},
    {"divisibleby", JINJA_TEST, has_remainder, 0, {"num"}},
    {"equalto", JINJA_TEST, compare, JINJA_EQUAL, {"other"}},
    {"eq", JINJA_TEST, compare, JINJA_EQUAL, {"other"}},
    {"==", JINJA_TEST, compare, JINJA_EQUAL, {"other"}},
    {"ne", JINJA_TEST, compare, JINJA_NOT_EQUAL, {"other"}},
    {"!=", JINJA_TEST, compare, JINJA_NOT_EQUAL, {"other"}},
    {"lt", JINJA_TEST, compare, JINJA_LESS, {"other"}},
    {"le", JINJA_TEST, compare, JINJA_LESS_EQUAL, {"other"}},
    {"gt", JINJA_TEST, compare, JINJA_GREATER, {"other"}},
    {"ge", JINJA_TEST, compare, JINJA_GREATER_EQUAL, {"other"}},
    {"in", JINJA_TEST, compare, JINJA_IN, {"seq"}},

    {"default", JINJA_FILTER, or_default, 0, {"default_value", "boolean"}},
    {"d", JINJA_FILTER, or_default, 0, {"default_value", "boolean"}},
    {"abs", JINJA_FILTER, absolute},
    {"int", JINJA_FILTER, to_number, JINJA_INTEGER, {"default"}},
    {"float", JINJA_FILTER, to_number, JINJA_FLOAT, {"default"}},
    {"tojson", JINJA_FILTER, to_json, 0, {"ensure_ascii", "indent", "separators", "sort_keys"}},

    {"range", JINJA_FUNCTION, range, 0, {"start", "stop", "step"}},
    {"dict", JINJA_FUNCTION, make_mapping, JINJA_DICT, {"*"}},
    {"namespace", JINJA_FUNCTION, make_mapping, JINJA_NAMESPACE, {"*"}},
    {"raise_exception", JINJA_FUNCTION, raise_exception, 0, {"message"}},
    {"strftime_now", JINJA_FUNCTION, pm_jinja_strftime_now, 0, {"format"}},
    {0}};
