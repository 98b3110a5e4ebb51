/* Collects the times of commands, and gives them out as a summary or a trace. */
#include "gpu/profile.h"

#include "base/file.h"
#include "base/json.h"
#include "gpu/state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SPANS = 1000000 };

typedef struct pm_profile_data profile_data;

static void clear(profile_data *data) {
    pm_free(data->rows.items);
    pm_free(data->spans.items);
    pm_map_free(&data->row_by_name);
    pm_arena_free(&data->names);
    *data = (profile_data){0};
}

pumice_status pm_profile_init(pm_profile *profile, pumice_error *err) {
    profile->lock = pm_mutex_create();
    return profile->lock ? PUMICE_OK : pm_fail_memory(err);
}

void pm_profile_release(pm_profile *profile) {
    clear(&profile->data);
    pm_mutex_destroy(profile->lock);
}

void pumice_device_set_profiling(pumice_device *device, bool on) {
    atomic_store(&device->profile.on, on);
}

/* Brings in the commands that have finished, and locks the profile. The CPU's is always empty, and has no lock. */
static profile_data *enter(pumice_device *device) {
    if (device->handle) {
        (void)pm_queue_poll(device, NULL);
        pm_mutex_lock(device->profile.lock);
    }
    return &device->profile.data;
}

static void leave(pumice_device *device) {
    if (device->handle)
        pm_mutex_unlock(device->profile.lock);
}

void pumice_profile_reset(pumice_device *device) {
    clear(enter(device));
    leave(device);
}

static void merge(pumice_profile_entry *into, const pumice_profile_entry *more) {
    into->shortest = into->count ? PM_MIN(into->shortest, more->shortest) : more->shortest;
    into->longest = PM_MAX(into->longest, more->longest);
    into->count += more->count;
    into->seconds += more->seconds;
}

/* `name` is scratch space. */
static bool find_row(profile_data *data, const pm_command_label *label, pm_string *name, size_t *row) {
    name->size = 0;
    pm_string_append(name, label->text, strlen(label->text));
    if (label->groups[0])
        pm_string_printf(name, " %ux%ux%u", label->groups[0], label->groups[1], label->groups[2]);
    if (name->failed)
        return false;
    if (pm_map_get(&data->row_by_name, (pm_span){name->bytes, name->size}, row))
        return true;
    const char *kept = pm_arena_copy(&data->names, name->bytes, name->size);
    *row = data->rows.count;
    return kept && PM_RESERVE(&data->rows, *row + 1) &&
           pm_map_put(&data->row_by_name, (pm_span){kept, name->size}, *row) &&
           PM_PUSH(&data->rows, (pm_profile_row){{kept}, {label->name_size, strlen(label->text), name->size}});
}

int64_t pm_profile_unwrap(pm_profile *profile, uint64_t ticks, uint64_t mask) {
    pm_mutex_lock(profile->lock);
    uint64_t ahead = (ticks - profile->last_ticks) & mask, behind = (profile->last_ticks - ticks) & mask;
    if (profile->has_ticks)
        profile->unwrapped += behind < mask / 16 ? -(int64_t)behind : (int64_t)(ahead & INT64_MAX);
    profile->has_ticks = true;
    profile->last_ticks = ticks;
    int64_t unwrapped = profile->unwrapped;
    pm_mutex_unlock(profile->lock);
    return unwrapped;
}

void pm_profile_add(pm_profile *profile, const pm_command_label *labels, size_t count, double start,
                    const double *ends) {
    profile_data *data = &profile->data;
    pm_string name = {0};
    pm_mutex_lock(profile->lock);
    for (size_t i = 0; i < count; i++) {
        double began = i ? ends[i - 1] : 0, seconds = PM_MAX(ends[i] - began, 0);
        size_t row;
        if (!find_row(data, &labels[i], &name, &row)) {
            data->incomplete = true;
            break;
        }
        merge(&data->rows.items[row].totals, &(pumice_profile_entry){NULL, 1, seconds, seconds, seconds});
        if (data->spans.count < MOST_SPANS && !PM_PUSH(&data->spans, (pm_profile_span){row, start + began, seconds}))
            data->incomplete = true;
    }
    pm_mutex_unlock(profile->lock);
    pm_free(name.bytes);
}

static int costliest_first(const void *left, const void *right) {
    const pumice_profile_entry *a = left, *b = right;
    if (a->seconds != b->seconds)
        return a->seconds > b->seconds ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* One allocation: the entries, then their names. NULL when out of memory. */
static pumice_profile_entry *summarize(const profile_data *data, pumice_profile_detail detail, size_t *count) {
    size_t bytes = data->rows.count * sizeof(pumice_profile_entry);
    for (size_t i = 0; i < data->rows.count; i++)
        bytes += data->rows.items[i].name_sizes[detail] + 1;
    pumice_profile_entry *entries = pm_alloc(bytes, 1);
    if (!entries)
        return NULL;
    char *names = (char *)(entries + data->rows.count);
    pm_map entry_by_name = {0};
    bool failed = data->incomplete;
    for (size_t i = 0; i < data->rows.count && !failed; i++) {
        const pm_profile_row *row = &data->rows.items[i];
        pm_span name = {row->totals.name, row->name_sizes[detail]};
        size_t index;
        if (!pm_map_get(&entry_by_name, name, &index)) {
            index = (*count)++;
            entries[index].name = memcpy(names, name.bytes, name.size);
            names += name.size + 1;
            failed = !pm_map_put(&entry_by_name, name, index);
        }
        merge(&entries[index], &row->totals);
    }
    pm_map_free(&entry_by_name);
    qsort(entries, *count, sizeof *entries, costliest_first);
    if (!failed)
        return entries;
    *count = 0;
    pm_free(entries);
    return NULL;
}

pumice_status pumice_profile_summarize(pumice_device *device, pumice_profile_detail detail,
                                       pumice_profile_entry **entries, size_t *count, pumice_error *err) {
    *entries = NULL;
    *count = 0;
    if ((unsigned)detail > PUMICE_PROFILE_BY_GRID)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%d is not a level of detail", (int)detail);
    *entries = summarize(enter(device), detail, count);
    leave(device);
    return *entries ? PUMICE_OK : pm_fail_memory(err);
}

/* One event at a time, since a million of them as one JSON value would take a gigabyte. */
static pumice_status format_trace(const profile_data *data, pm_string *text, pumice_error *err) {
    pm_string_printf(text, "{\"traceEvents\": [");
    for (size_t i = 0; i < data->spans.count; i++) {
        const pm_profile_span *span = &data->spans.items[i];
        const pm_profile_row *row = &data->rows.items[span->row];
        json_error_t problem;
        errno = 0; /* Jansson does not always say that memory was the cause */
        json_t *event = json_pack_ex(&problem, 0, "{s:s%, s:s, s:i, s:i, s:f, s:f, s:{s:s}}", "name", row->totals.name,
                                     row->name_sizes[PUMICE_PROFILE_BY_NAME], "ph", "X", "pid", 1, "tid", 1, "ts",
                                     (span->start - data->spans.items[0].start) * 1e6, "dur", span->seconds * 1e6,
                                     "args", "dispatch", row->totals.name);
        if (!event && errno == ENOMEM)
            return pm_fail_memory(err);
        if (!event)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "cannot put a kernel's name in a trace: %s", problem.text);
        pm_string_printf(text, "%s\n", i ? "," : "");
        pm_json_append(text, event, JSON_REAL_PRECISION(12));
        json_decref(event);
    }
    pm_string_printf(text, "\n]}\n");
    return text->failed || data->incomplete ? pm_fail_memory(err) : PUMICE_OK;
}

pumice_status pumice_profile_write_trace(pumice_device *device, const char *path, pumice_error *err) {
    pm_string text = {0};
    pumice_status status = format_trace(enter(device), &text, err);
    leave(device);
    if (status == PUMICE_OK)
        status = pm_file_replace(path, text.bytes, text.size, err);
    pm_free(text.bytes);
    return status;
}
