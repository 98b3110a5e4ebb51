/* Filters of lists, and the methods of dicts. */
#include "text/jinja/builtin.h"

static const jinja_arguments NO_ARGUMENTS = {0};

static jinja_list *items_of(const jinja_call *call) {
    return pm_jinja_iterate(call->run, call->subject);
}

/* Follows a path such as "function.name" or "0", if one is given. */
static jinja_value follow(jinja_run *run, jinja_value item, jinja_value path) {
    if (path.type != JINJA_STRING)
        return jinja_is_given(path) ? pm_jinja_member(run, item, path) : item;
    pm_span text = path.text.span;
    for (size_t start = 0, end = 0; start <= text.size; start = end + 1) {
        end = pm_jinja_search(run, text, pm_span_of("."), start);
        end = PM_MIN(end, text.size);
        jinja_value key = jinja_word((pm_span){text.bytes + start, end - start});
        if (jinja_is_list(item))
            key = pm_jinja_apply(run, JINJA_FILTER, pm_span_of("int"), key, &(jinja_arguments){{&key, 1}});
        item = pm_jinja_member(run, item, key);
    }
    return item;
}

/* What each item is compared or joined by. Jinja ignores the case of strings unless it is told otherwise. */
static jinja_list *keys_of(jinja_run *run, const jinja_list *items, jinja_value path, bool keeps_case) {
    jinja_list *keys = JINJA_NEW(run, jinja_list, 1);
    for (size_t i = 0; i < items->count; i++) {
        jinja_value key = follow(run, items->items[i], path);
        if (!keeps_case && key.type == JINJA_STRING)
            key = pm_jinja_apply(run, JINJA_FILTER, pm_span_of("lower"), key, &NO_ARGUMENTS);
        pm_jinja_push(run, keys, key);
    }
    return keys;
}

static jinja_value length(const jinja_call *call) {
    return jinja_integer(pm_jinja_length(call->run, call->subject));
}

static jinja_value to_list(const jinja_call *call) {
    return (jinja_value){JINJA_LIST, .list = items_of(call)};
}

/* The variant is the index. */
static jinja_value item_at(const jinja_call *call) {
    return pm_jinja_member(call->run, call->subject.type == JINJA_STRING ? call->subject : to_list(call),
                           jinja_integer(call->variant));
}

static jinja_value reverse(const jinja_call *call) {
    jinja_value forwards = call->subject;
    if (forwards.type != JINJA_STRING)
        forwards = (jinja_value){JINJA_GENERATOR, .list = items_of(call)};
    return pm_jinja_slice(call->run, forwards, (jinja_value[3]){[2] = jinja_integer(-1)});
}

jinja_value pm_jinja_join(jinja_run *run, const jinja_list *items, jinja_value separator) {
    jinja_builder out = {0};
    for (size_t i = 0; i < items->count; i++) {
        if (i)
            pm_jinja_print(run, &out, separator);
        pm_jinja_print(run, &out, items->items[i]);
    }
    return jinja_string(pm_jinja_contents(&out));
}

static jinja_value join(const jinja_call *call) {
    return pm_jinja_join(call->run, keys_of(call->run, items_of(call), call->at[1], true), call->at[0]);
}

static jinja_value sum(const jinja_call *call) {
    const jinja_list *terms = keys_of(call->run, items_of(call), call->at[0], true);
    jinja_value total = jinja_is_given(call->at[1]) ? call->at[1] : jinja_integer(0);
    for (size_t i = 0; i < terms->count; i++)
        total = pm_jinja_operate(call->run, JINJA_ADD, total, terms->items[i]);
    return total;
}

static jinja_value sort(const jinja_call *call) {
    const jinja_list *items = items_of(call);
    const jinja_list *keys = keys_of(call->run, items, call->at[2], pm_jinja_truth(call->at[1]));
    return pm_jinja_sort(call->run, items, keys, pm_jinja_truth(call->at[0]));
}

/* The variant is the comparison that a better key passes. */
static jinja_value extreme(const jinja_call *call) {
    const jinja_list *items = items_of(call);
    const jinja_list *keys = keys_of(call->run, items, call->at[1], pm_jinja_truth(call->at[0]));
    size_t best = 0;
    for (size_t i = 1; i < items->count; i++)
        if (pm_jinja_operate(call->run, (jinja_operator)call->variant, keys->items[i], keys->items[best]).integer)
            best = i;
    return items->count ? items->items[best] : (jinja_value){0};
}

static jinja_value unique(const jinja_call *call) {
    const jinja_list *items = items_of(call);
    const jinja_list *keys = keys_of(call->run, items, call->at[1], pm_jinja_truth(call->at[0]));
    jinja_value result = pm_jinja_container(call->run, JINJA_GENERATOR);
    for (size_t i = 0; i < items->count; i++) {
        jinja_value earlier = {JINJA_LIST, .list = &(jinja_list){keys->items, i}};
        if (!pm_jinja_operate(call->run, JINJA_IN, keys->items[i], earlier).integer)
            pm_jinja_push(call->run, result.list, items->items[i]);
    }
    return result;
}

/* Applies the filter or test that the argument at `index` names, with the arguments after it. */
static jinja_value apply_named(const jinja_call *call, unsigned kind, size_t index, jinja_value subject) {
    const jinja_list *given = &call->arguments->positional;
    jinja_arguments rest = {{given->items + index + 1, given->count - index - 1}, call->arguments->named};
    return pm_jinja_apply(call->run, kind, pm_jinja_expect_string(call->run, given->items[index]).span, subject, &rest);
}

/* Jinja's map and select take any false value, such as none, for an empty list. */
static const jinja_list *items_if_any(const jinja_call *call) {
    return pm_jinja_truth(call->subject) ? items_of(call) : &NO_ARGUMENTS.positional;
}

static jinja_value map(const jinja_call *call) {
    jinja_run *run = call->run;
    const jinja_value *path = pm_jinja_find(run, &call->arguments->named, jinja_word(pm_span_of("attribute")));
    const jinja_value *fallback = pm_jinja_find(run, &call->arguments->named, jinja_word(pm_span_of("default")));
    bool filters = call->arguments->positional.count > 0;
    if (!filters && !path)
        JINJA_WRONG(run, "\"map\" needs a filter or an attribute");
    const jinja_list *items = items_if_any(call);
    jinja_value result = pm_jinja_container(run, JINJA_GENERATOR);
    for (size_t i = 0; i < items->count; i++) {
        jinja_value item =
            filters ? apply_named(call, JINJA_FILTER, 0, items->items[i]) : follow(run, items->items[i], *path);
        pm_jinja_push(run, result.list, item.type == JINJA_UNDEFINED && fallback ? *fallback : item);
    }
    return result;
}

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static jinja_value select_items(const jinja_call *call) {
    const jinja_list *items = items_if_any(call), *given = &call->arguments->positional;
    size_t test = call->variant & BY_ATTRIBUTE ? 1 : 0;
    if (given->count < test)
        JINJA_WRONG(call->run, "the attribute to select by is missing");
    jinja_value result = pm_jinja_container(call->run, JINJA_GENERATOR);
    for (size_t i = 0; i < items->count; i++) {
        jinja_value verdict = test ? follow(call->run, items->items[i], given->items[0]) : items->items[i];
        if (given->count > test)
            verdict = apply_named(call, JINJA_TEST, test, verdict);
        if (pm_jinja_truth(verdict) != (call->variant & REJECTS))
            pm_jinja_push(call->run, result.list, items->items[i]);
    }
    return result;
}

/* The variant is the type of the result. */
static jinja_value entries(const jinja_call *call) {
    jinja_value dict = call->subject;
    if (dict.type != JINJA_DICT && dict.type != JINJA_UNDEFINED)
        pm_jinja_refuse(call->run, "list the entries of", dict);
    jinja_value result = pm_jinja_container(call->run, call->variant == JINJA_GENERATOR ? JINJA_GENERATOR : JINJA_LIST);
    for (size_t i = 0; dict.type == JINJA_DICT && i < dict.list->count; i += 2) {
        jinja_value pair = pm_jinja_container(call->run, JINJA_TUPLE);
        *pair.list = (jinja_list){dict.list->items + i, 2, 2};
        pm_jinja_push(call->run, result.list, pair);
    }
    return result;
}

static jinja_value sorted_entries(const jinja_call *call) {
    const jinja_list *pairs = entries(call).list;
    bool by_value = pm_jinja_equal(call->run, call->at[1], jinja_word(pm_span_of("value")));
    const jinja_list *keys = keys_of(call->run, pairs, jinja_integer(by_value), pm_jinja_truth(call->at[0]));
    return pm_jinja_sort(call->run, pairs, keys, pm_jinja_truth(call->at[2]));
}

static jinja_value values(const jinja_call *call) {
    return (jinja_value){JINJA_LIST, .list = keys_of(call->run, entries(call).list, jinja_integer(1), true)};
}

static jinja_value get(const jinja_call *call) {
    const jinja_value *found = pm_jinja_find(call->run, call->subject.list, call->at[0]);
    return found ? *found : call->arguments->positional.count > 1 ? call->at[1] : (jinja_value){JINJA_NONE};
}

const jinja_builtin pm_jinja_sequence_builtins[] = {
    {"length", JINJA_FILTER, length},
    {"count", JINJA_FILTER, length},
    {"list", JINJA_FILTER, to_list},
    {"first", JINJA_FILTER, item_at, 0},
    {"last", JINJA_FILTER, item_at, -1},
    {"reverse", JINJA_FILTER, reverse},
    {"join", JINJA_FILTER, join, 0, {"d", "attribute"}},
    {"sum", JINJA_FILTER, sum, 0, {"attribute", "start"}},
    {"sort", JINJA_FILTER, sort, 0, {"reverse", "case_sensitive", "attribute"}},
    {"min", JINJA_FILTER, extreme, JINJA_LESS, {"case_sensitive", "attribute"}},
    {"max", JINJA_FILTER, extreme, JINJA_GREATER, {"case_sensitive", "attribute"}},
    {"unique", JINJA_FILTER, unique, 0, {"case_sensitive", "attribute"}},
    {"map", JINJA_FILTER, map, 0, {"*"}},
    {"select", JINJA_FILTER, select_items, 0, {"*"}},
    {"reject", JINJA_FILTER, select_items, REJECTS, {"*"}},
    {"selectattr", JINJA_FILTER, select_items, BY_ATTRIBUTE, {"*"}},
    {"rejectattr", JINJA_FILTER, select_items, BY_ATTRIBUTE | REJECTS, {"*"}},
    {"items", JINJA_FILTER, entries, JINJA_GENERATOR},
    {"dictsort", JINJA_FILTER, sorted_entries, 0, {"case_sensitive", "by", "reverse"}},
    {"items", JINJA_DICT_METHOD, entries, JINJA_LIST},
    {"keys", JINJA_DICT_METHOD, to_list},
    {"values", JINJA_DICT_METHOD, values},
    {"get", JINJA_DICT_METHOD, get, 0, {"key", "default"}},
    {0}};
