/* Building trials. */
#include "check/trial.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

pm_graph *pm_trial_begin(pm_trial *t, const char *name_format, ...) {
    va_list arguments;
    va_start(arguments, name_format);
    (void)vsnprintf(t->name, sizeof t->name, name_format, arguments);
    va_end(arguments);
    if (t->cancelled)
        t->graph.error.status = PUMICE_ERR_CANCELLED;
    return &t->graph;
}

static void report(pm_trial *t) {
    pumice_check_result result = {t->suite, t->name, pm_trial_failed(t) ? &t->graph.error : NULL};
    t->cases++;
    if (result.error && t->failures++ == 0) {
        t->first_failure = *result.error;
        pm_error_prefix(&t->first_failure, "%s", t->name);
    }
    t->cancelled = t->desc.report && !t->desc.report(t->desc.user, &result);
}

void pm_trial_end(pm_trial *t) {
    if (!t->cancelled)
        report(t);
    pm_graph_free(&t->graph);
    pm_arena_free(&t->arena);
    t->arena = (pm_arena){0};
    t->item_count = 0;
}

pm_rows pm_trial_rows(pm_trial *t, uint32_t rows, uint32_t most) {
    t->extents[1] = rows;
    return most ? (pm_rows){most, 1} : (pm_rows){rows};
}

uint32_t pm_trial_rows_now(const pm_trial *t, pm_rows rows) {
    return rows.extent ? t->extents[rows.extent] : rows.most;
}

uint32_t pm_trial_columns(const pm_trial *t, pm_value value) {
    return pm_trial_failed(t) ? 0 : t->graph.nodes.items[value].columns;
}

void *pm_trial_alloc(pm_trial *t, size_t count, size_t size) {
    if (pm_trial_failed(t))
        return NULL;
    void *memory = pm_arena_alloc(&t->arena, count, size);
    if (!memory)
        (void)pm_fail_memory(&t->graph.error);
    return memory;
}

static pm_trial_item *add_item(pm_trial *t, pm_value value, pm_host_matrix matrix) {
    if (t->item_count == PM_MOST_TRIAL_ITEMS && !pm_trial_failed(t))
        pm_error_set(&t->graph.error, PUMICE_ERR_ARGUMENT, "a case has at most %d items", PM_MOST_TRIAL_ITEMS);
    if (pm_trial_failed(t))
        return NULL;
    t->items[t->item_count] = (pm_trial_item){value, matrix};
    return &t->items[t->item_count++];
}

static pm_trial_item *add_random(pm_trial *t, pm_value value, pm_type type, uint32_t rows, uint32_t columns) {
    void *data = pm_trial_alloc(t, pm_matrix_bytes(type, rows, columns), 1);
    pm_trial_item *item = add_item(t, value, (pm_host_matrix){"random", type, rows, columns, data});
    if (item)
        pm_random_fill(&t->random, &item->matrix);
    return item;
}

pm_value pm_trial_input(pm_trial *t, pm_rows rows, uint32_t columns) {
    pm_value value = pm_graph_input(&t->graph, rows, columns);
    add_random(t, value, PM_TYPE_F32, pm_trial_rows_now(t, rows), columns);
    return value;
}

pm_value pm_trial_indices(pm_trial *t, pm_rows rows, uint32_t limit) {
    pm_value value = pm_graph_indices(&t->graph, rows);
    const pm_trial_item *item = add_random(t, value, PM_TYPE_F32, pm_trial_rows_now(t, rows), 1);
    for (size_t i = 0; item && i < item->matrix.rows; i++)
        ((uint32_t *)item->matrix.data)[i] = pm_random_bits(&t->random) % limit;
    return value;
}

pm_value pm_trial_tensor(pm_trial *t, pm_type type, uint32_t rows, uint32_t columns, pm_layout layout) {
    pm_trial_item *item = add_random(t, (pm_value)t->graph.nodes.count, type, rows, columns);
    if (!item)
        return 0;
    item->stand_in = (pm_tensor){type, rows, columns, layout};
    return pm_graph_tensor(&t->graph, &item->stand_in);
}

pm_tensor *pm_trial_stack(pm_trial *t, pm_type type, uint32_t count, uint32_t rows, uint32_t columns) {
    pm_trial_item *item = add_random(t, PM_NO_VALUE - 1, type, rows, columns);
    const void **stack = pm_trial_alloc(t, count, sizeof *stack);
    for (uint32_t i = 0; i < count && !pm_trial_failed(t); i++) {
        pm_host_matrix matrix = item->matrix;
        stack[i] = matrix.data = pm_trial_alloc(t, pm_matrix_bytes(type, rows, columns), 1);
        if (matrix.data)
            pm_random_fill(&t->random, &matrix);
    }
    if (pm_trial_failed(t))
        return NULL;
    item->stack = stack;
    item->stand_in = (pm_tensor){type, rows, columns, PM_LAYOUT_MATRIX, count};
    return &item->stand_in;
}

pm_storage pm_trial_storage(pm_trial *t, uint32_t count, uint32_t lead) {
    enum { TAIL = 64 };
    const pm_trial_item *item = add_random(t, PM_NO_VALUE, PM_TYPE_F32, 1, lead + count + TAIL);
    return (pm_storage){.host = item ? (float *)item->matrix.data + lead : NULL, .count = count};
}

void pm_trial_output(pm_trial *t, pm_value value) {
    pm_graph_output(&t->graph, value);
    if (pm_trial_failed(t))
        return;
    const pm_node *node = &t->graph.nodes.items[value];
    add_item(t, value, (pm_host_matrix){.rows = pm_trial_rows_now(t, node->rows), .columns = node->columns});
}

pm_trial_item *pm_trial_item_of(pm_trial *t, pm_value value) {
    for (size_t i = 0; i < t->item_count && !pm_trial_failed(t); i++)
        if (t->items[i].value == value)
            return &t->items[i];
    return NULL;
}

void *pm_trial_data(pm_trial *t, pm_value value) {
    const pm_trial_item *item = pm_trial_item_of(t, value);
    return item ? (void *)item->matrix.data : NULL;
}

void pm_trial_set(pm_trial *t, pm_value value, size_t first, size_t count, float number) {
    float *data = pm_trial_data(t, value);
    for (size_t i = 0; data && i < count; i++)
        data[first + i] = number;
}

void pm_trial_scale(pm_trial *t, pm_value value, size_t first, size_t count, float factor) {
    float *data = pm_trial_data(t, value);
    for (size_t i = 0; data && i < count; i++)
        data[first + i] *= factor;
}

void pm_trial_poison_row(pm_trial *t, pm_value value, size_t row) {
    const pm_trial_item *item = pm_trial_item_of(t, value);
    for (uint32_t plane = 0; item && plane < PM_MAX_PLANES; plane++)
        memset(pm_matrix_piece(&item->matrix, row, 0).planes[plane], 0xff,
               pm_plane_row_bytes(item->matrix.type, plane, item->matrix.columns));
}
