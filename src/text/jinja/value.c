/* Containers, comparison, iteration and indexing. */
#include "text/jinja/value.h"

#include "text/unicode.h"

#include <math.h>

enum { BYTES_PER_STEP = 16 };

jinja_value pm_jinja_container(jinja_run *run, jinja_type type) {
    return (jinja_value){type, .list = JINJA_NEW(run, jinja_list, 1)};
}

void pm_jinja_push(jinja_run *run, jinja_list *list, jinja_value item) {
    list->items = pm_jinja_grow(run, list->items, list->count, &list->capacity, sizeof item);
    list->items[list->count++] = item;
}

jinja_value *pm_jinja_find(jinja_run *run, const jinja_list *entries, jinja_value key) {
    for (size_t i = 0; i < entries->count; i += 2)
        if (pm_jinja_equal(run, entries->items[i], key))
            return &entries->items[i + 1];
    return NULL;
}

void pm_jinja_put(jinja_run *run, jinja_list *entries, jinja_value key, jinja_value value) {
    jinja_value *place = pm_jinja_find(run, entries, key);
    if (place) {
        *place = value;
        return;
    }
    pm_jinja_push(run, entries, key);
    pm_jinja_push(run, entries, value);
}

noreturn void pm_jinja_refuse(jinja_run *run, const char *action, jinja_value value) {
    static const char *const NAMES[] = {"an undefined value", "none",   "a boolean", "an integer",  "a float",
                                        "a string",           "a list", "a tuple",   "a generator", "a dict",
                                        "a namespace",        "a loop", "a macro"};
    if (value.type == JINJA_UNDEFINED && value.missing.size)
        JINJA_WRONG(run, "\"%.*s\" is undefined", PM_SPAN_ARGS(value.missing));
    JINJA_WRONG(run, "cannot %s %s", action, NAMES[value.type]);
}

pm_marked pm_jinja_expect_string(jinja_run *run, jinja_value value) {
    if (value.type != JINJA_STRING)
        pm_jinja_refuse(run, "replace a string with", value);
    return value.text;
}

int64_t pm_jinja_expect_integer(jinja_run *run, jinja_value value) {
    if (!jinja_is_whole(value))
        pm_jinja_refuse(run, "replace an integer with", value);
    if (fabs(jinja_real_of(value)) > JINJA_MAX_INTEGER)
        JINJA_UNSUPPORTED(run, "the number %g is out of range", jinja_real_of(value));
    return value.integer;
}

void pm_jinja_spend_on(jinja_run *run, jinja_value value) {
    if (value.type == JINJA_STRING)
        pm_jinja_spend(run, value.text.span.size / BYTES_PER_STEP);
    else if (jinja_is_list(value))
        pm_jinja_spend(run, value.list->count);
}

bool pm_jinja_truth(jinja_value value) {
    if (jinja_is_number(value))
        return jinja_real_of(value) != 0;
    if (value.type == JINJA_STRING)
        return value.text.span.size > 0;
    if (value.type == JINJA_LIST || value.type == JINJA_TUPLE || value.type == JINJA_DICT)
        return value.list->count > 0;
    return jinja_is_given(value);
}

static bool contents_equal(jinja_run *run, jinja_value a, jinja_value b) {
    bool equal = a.list->count == b.list->count, keyed = a.type == JINJA_DICT;
    for (size_t i = keyed; equal && i < a.list->count; i += 1 + keyed) {
        const jinja_value *other = keyed ? pm_jinja_find(run, b.list, a.list->items[i - 1]) : &b.list->items[i];
        equal = other && pm_jinja_equal(run, a.list->items[i], *other);
    }
    return equal;
}

bool pm_jinja_equal(jinja_run *run, jinja_value a, jinja_value b) {
    pm_jinja_enter(run);
    bool equal = a.type == b.type;
    if (jinja_is_whole(a) && jinja_is_whole(b)) {
        equal = a.integer == b.integer;
    } else if (jinja_is_number(a) && jinja_is_number(b)) {
        equal = jinja_real_of(a) == jinja_real_of(b);
    } else if (equal && a.type == JINJA_STRING) {
        equal = a.text.span.size == b.text.span.size && pm_jinja_search(run, a.text.span, b.text.span, 0) == 0;
    } else if (equal && (jinja_is_list(a) || a.type == JINJA_DICT)) {
        equal = contents_equal(run, a, b);
    } else if (equal && jinja_is_given(a)) {
        equal = a.type == JINJA_MACRO ? a.macro == b.macro : a.list == b.list;
    }
    pm_jinja_leave(run);
    return equal;
}

bool pm_jinja_less(jinja_run *run, jinja_value a, jinja_value b) {
    if (jinja_is_whole(a) && jinja_is_whole(b))
        return a.integer < b.integer;
    if (jinja_is_number(a) && jinja_is_number(b))
        return jinja_real_of(a) < jinja_real_of(b);
    if (a.type != b.type || (a.type != JINJA_STRING && !jinja_is_list(a)))
        pm_jinja_refuse(run, "order this value and", a.type == JINJA_UNDEFINED ? a : b);
    pm_jinja_spend_on(run, a);
    if (a.type == JINJA_STRING) {
        int order = memcmp(a.text.span.bytes, b.text.span.bytes, PM_MIN(a.text.span.size, b.text.span.size));
        return order ? order < 0 : a.text.span.size < b.text.span.size;
    }
    for (size_t i = 0; i < a.list->count && i < b.list->count; i++)
        if (!pm_jinja_equal(run, a.list->items[i], b.list->items[i]))
            return pm_jinja_less(run, a.list->items[i], b.list->items[i]);
    return a.list->count < b.list->count;
}

size_t pm_jinja_search(jinja_run *run, pm_span text, pm_span part, size_t offset) {
    for (size_t at = offset; at + part.size <= text.size; at++) {
        if (part.size == 0)
            return at;
        if (at % BYTES_PER_STEP == 0)
            pm_jinja_spend(run, 1);
        if (text.bytes[at] != part.bytes[0])
            continue;
        pm_jinja_spend(run, part.size / BYTES_PER_STEP);
        if (memcmp(text.bytes + at, part.bytes, part.size) == 0)
            return at;
    }
    return SIZE_MAX;
}

jinja_list *pm_jinja_iterate(jinja_run *run, jinja_value value) {
    if (jinja_is_list(value))
        return value.list;
    jinja_list *items = JINJA_NEW(run, jinja_list, 1);
    if (value.type == JINJA_DICT) {
        for (size_t i = 0; i < value.list->count; i += 2)
            pm_jinja_push(run, items, value.list->items[i]);
    } else if (value.type == JINJA_STRING) {
        for (size_t start = 0, end = 0; start < value.text.span.size; start = end) {
            end += pm_character_at(value.text.span, start).size;
            pm_jinja_push(run, items, jinja_string(pm_marked_slice(value.text, start, end)));
        }
    } else if (value.type != JINJA_UNDEFINED) {
        pm_jinja_refuse(run, "iterate over", value);
    }
    return items;
}

int64_t pm_jinja_length(jinja_run *run, jinja_value value) {
    if (value.type == JINJA_DICT)
        return (int64_t)value.list->count / 2;
    if (value.type != JINJA_STRING)
        return (int64_t)pm_jinja_iterate(run, value)->count;
    pm_jinja_spend_on(run, value);
    int64_t length = 0;
    for (size_t offset = 0; offset < value.text.span.size; length++)
        offset += pm_character_at(value.text.span, offset).size;
    return length;
}

/* The characters from `start` up to `stop`. */
static jinja_value substring(pm_marked text, int64_t start, int64_t stop) {
    size_t first = 0, offset = 0;
    for (int64_t index = 0; index < stop; index++) {
        offset += pm_character_at(text.span, offset).size;
        first = index < start ? offset : first;
    }
    return jinja_string(pm_marked_slice(text, first, offset));
}

static jinja_value loop_member(jinja_value loop, pm_span name) {
    int64_t turn = (int64_t)loop.turn, length = (int64_t)loop.list->count;
    const struct {
        const char *name;
        jinja_value value;
    } members[] = {{"index", jinja_integer(turn + 1)},
                   {"index0", jinja_integer(turn)},
                   {"revindex", jinja_integer(length - turn)},
                   {"revindex0", jinja_integer(length - turn - 1)},
                   {"first", jinja_boolean(turn == 0)},
                   {"last", jinja_boolean(turn == length - 1)},
                   {"length", jinja_integer(length)},
                   {"depth", jinja_integer(1)},
                   {"depth0", jinja_integer(0)},
                   {"previtem", turn > 0 ? loop.list->items[turn - 1] : (jinja_value){0}},
                   {"nextitem", turn + 1 < length ? loop.list->items[turn + 1] : (jinja_value){0}}};
    for (size_t i = 0; i < PM_COUNT(members); i++)
        if (pm_span_is(name, members[i].name))
            return members[i].value;
    return (jinja_value){JINJA_UNDEFINED, .missing = name};
}

jinja_value pm_jinja_member(jinja_run *run, jinja_value object, jinja_value key) {
    if (object.type == JINJA_UNDEFINED)
        pm_jinja_refuse(run, "look into", object);
    if (object.type == JINJA_DICT || object.type == JINJA_NAMESPACE) {
        const jinja_value *found = pm_jinja_find(run, object.list, key);
        if (found)
            return *found;
    } else if (object.type == JINJA_LOOP && key.type == JINJA_STRING) {
        return loop_member(object, key.text.span);
    } else if ((object.type == JINJA_STRING || jinja_is_list(object)) && jinja_is_whole(key)) {
        int64_t length = pm_jinja_length(run, object), index = key.integer < 0 ? key.integer + length : key.integer;
        if (index >= 0 && index < length)
            return jinja_is_list(object) ? object.list->items[index] : substring(object.text, index, index + 1);
    }
    return (jinja_value){JINJA_UNDEFINED, .missing = key.type == JINJA_STRING ? key.text.span : (pm_span){0}};
}

static int64_t slice_bound(jinja_run *run, jinja_value bound, int64_t length, bool backwards, int64_t otherwise) {
    if (!jinja_is_given(bound))
        return otherwise;
    int64_t index = pm_jinja_expect_integer(run, bound);
    return index < 0 ? PM_MAX(index + length, -(int64_t)backwards) : PM_MIN(index, length - backwards);
}

jinja_value pm_jinja_slice(jinja_run *run, jinja_value object, const jinja_value bounds[3]) {
    if (object.type != JINJA_STRING && !jinja_is_list(object))
        pm_jinja_refuse(run, "slice", object);
    int64_t length = pm_jinja_length(run, object);
    int64_t step = jinja_is_given(bounds[2]) ? pm_jinja_expect_integer(run, bounds[2]) : 1;
    if (step == 0)
        JINJA_WRONG(run, "a slice's step cannot be zero");
    int64_t start = slice_bound(run, bounds[0], length, step < 0, step < 0 ? length - 1 : 0);
    int64_t stop = slice_bound(run, bounds[1], length, step < 0, step < 0 ? -1 : length);
    if (object.type == JINJA_STRING && step == 1)
        return substring(object.text, start, stop);
    const jinja_list *items = pm_jinja_iterate(run, object);
    jinja_value result = pm_jinja_container(run, object.type);
    jinja_builder characters = {0};
    for (int64_t i = start; step < 0 ? i > stop : i < stop; i += step) {
        if (object.type == JINJA_STRING)
            pm_jinja_append(run, &characters, items->items[i].text);
        else
            pm_jinja_push(run, result.list, items->items[i]);
    }
    return object.type == JINJA_STRING ? jinja_string(pm_jinja_contents(&characters)) : result;
}

/* An insertion sort: templates sort a few keys, and the limit on steps stops anything else. */
jinja_value pm_jinja_sort(jinja_run *run, const jinja_list *items, const jinja_list *keys, bool descending) {
    size_t *order = JINJA_NEW(run, size_t, items->count);
    for (size_t i = 0; i < items->count; i++) {
        size_t place = i;
        for (; place > 0; place--) {
            jinja_value key = keys->items[i], previous = keys->items[order[place - 1]];
            pm_jinja_spend(run, 1);
            if (!pm_jinja_less(run, descending ? previous : key, descending ? key : previous))
                break;
            order[place] = order[place - 1];
        }
        order[place] = i;
    }
    jinja_value sorted = pm_jinja_container(run, JINJA_LIST);
    for (size_t i = 0; i < items->count; i++)
        pm_jinja_push(run, sorted.list, items->items[order[i]]);
    return sorted;
}
