/* Cases for views, and for loads and stores, where a back end may do without a copy. */
#include "check/suites.h"

#include <string.h>

/* Leads that suit any binding, only whole quads, and nothing. */
#define LEADS 64, 4, 1

static pm_view matrix_at(uint32_t offset, uint32_t rows, uint32_t columns) {
    return (pm_view){2, offset, {rows, columns}, {columns, 1}};
}

static pm_value load(pm_trial *t, pm_storage storage, pm_view view) {
    return pm_graph_load(&t->graph, storage, &view);
}

static void store(pm_trial *t, pm_value x, pm_storage storage, pm_view view) {
    pm_graph_store(&t->graph, x, storage, &view);
}

static pm_value view_of(pm_trial *t, pm_value x, pm_view view) {
    return pm_graph_view(&t->graph, x, &view);
}

static pm_value doubled(pm_trial *t, pm_value x) {
    return pm_graph_scale(&t->graph, x, 2);
}

/* `rows` is even. */
void pm_check_views(pm_trial *t, uint32_t rows, uint32_t columns) {
    pm_graph *graph = pm_trial_begin(t, "views and concatenations of %u x %u", rows, columns);
    pm_value x = doubled(t, pm_trial_input(t, (pm_rows){rows}, columns));
    const pm_view views[] = {
        matrix_at(0, rows, columns),
        matrix_at(0, rows / 2, 2 * columns),
        matrix_at(0, rows / 2, columns),
        matrix_at(columns, rows - 1, columns),
        {1, 0, {rows * columns}, {1}},
        {2, 0, {columns, rows}, {1, columns}},
        {2, columns / 2, {rows, columns - columns / 2}, {columns, 1}},
        {3, 0, {rows / 2, 3, columns}, {2 * columns, 0, 1}},
        {2, columns - 1, {rows, 5}, {columns, 0}},
    };
    for (size_t i = 0; i < PM_COUNT(views); i++) {
        pm_trial_output(t, view_of(t, x, views[i]));
        pm_trial_output(t, doubled(t, view_of(t, x, views[i])));
    }
    PM_EACH(other_columns, 1, 4, 7) {
        pm_value other = pm_trial_input(t, (pm_rows){rows}, *other_columns);
        pm_trial_output(t, pm_graph_concatenate(graph, x, other));
        pm_trial_output(t, doubled(t, pm_graph_concatenate(graph, other, x)));
    }
    pm_trial_compare(t, 0);
}

static void views(pm_trial *t) {
    PM_EACH(rows, 2, 126, 128, 130)
        PM_EACH(columns, 1, 2, 4, 7, 40)
            pm_check_views(t, *rows, *columns);
}

/* Moves elements through an op, and straight from a load to a store. */
static void check_move(pm_trial *t, pm_view from, pm_view to, uint32_t lead) {
    pm_trial_begin(t, "moving rank %u, stride %u to rank %u, stride %u, after %u elements", from.rank, from.strides[0],
                   to.rank, to.strides[0], lead);
    pm_storage source = pm_trial_storage(t, (uint32_t)pm_view_end(&from), lead);
    store(t, doubled(t, load(t, source, from)), pm_trial_storage(t, (uint32_t)pm_view_end(&to), lead), to);
    store(t, load(t, source, from), pm_trial_storage(t, (uint32_t)pm_view_end(&to), 0), to);
    pm_trial_output(t, load(t, source, from));
    pm_trial_compare(t, 0);
}

static void loads_and_stores(pm_trial *t) {
    /* Each has 720 elements. The last two can only be read. */
    const pm_view layouts[] = {
        matrix_at(0, 30, 24),
        matrix_at(64, 48, 15),
        {2, 8, {30, 24}, {28, 1}},
        {2, 3, {30, 24}, {25, 1}},
        {2, 0, {24, 30}, {1, 24}},
        {3, 0, {5, 12, 12}, {12, 60, 1}},
        {6, 1, {2, 3, 2, 3, 4, 5}, {2, 400, 1200, 4, 100, 13}},
        {3, 0, {6, 10, 12}, {12, 0, 1}},
        {2, 0, {90, 8}, {3, 1}},
    };
    PM_EACH(lead, LEADS)
        for (size_t from = 0; from < PM_COUNT(layouts); from++)
            for (size_t to = 0; to < PM_COUNT(layouts) - 2; to++)
                check_move(t, layouts[from], layouts[to], *lead);
    PM_EACH(count, 1, 3, 127, 128, 129, 508, 512, 516)
        check_move(t, (pm_view){1, 0, {*count}, {1}}, (pm_view){1, 0, {*count}, {1}}, 0);
}

/* The rows of such storage start at every place in a quad. */
static void ragged_results(pm_trial *t) {
    PM_EACH(rows, 1, 37)
        PM_EACH(columns, 1, 6, 39, 133)
            PM_EACH(parts, 1, 2) {
                if (*parts > 1 && *columns != 39)
                    continue;
                t->actual.options.parts = *parts;
                pm_graph *graph = pm_trial_begin(t, "storing %u x %u from %u parts", *rows, *columns, *parts);
                pm_view whole = matrix_at(0, *rows, *columns);
                pm_value other = pm_trial_input(t, (pm_rows){*rows}, *columns);
                pm_value sums = pm_trial_product(t, pm_trial_input(t, (pm_rows){*rows}, 256), PM_TYPE_F16, *columns);
                store(t, pm_graph_binary(graph, PM_BINARY_ADD, sums, other),
                      pm_trial_storage(t, *rows * *columns + 5, 64), whole);
                store(t, doubled(t, other), pm_trial_storage(t, *rows * *columns + 5, 64), whole);
                pm_trial_compare(t, pm_product_tolerance(t));
            }
}

static void loaded_indices(pm_trial *t) {
    enum { COUNT = 24, TABLE_ROWS = 9 };
    const pm_view layouts[] = {{1, 0, {COUNT - 1}, {1}}, {2, 1, {3, 5}, {1, 4}}, {1, 2, {1}, {1}}};
    PM_EACH(lead, LEADS) {
        pm_graph *graph = pm_trial_begin(t, "indices after %u elements", *lead);
        pm_storage storage = pm_trial_storage(t, COUNT, *lead);
        for (uint32_t i = 0; storage.host && i < COUNT; i++)
            memcpy((float *)storage.host + i, &(uint32_t){i * 7 % (TABLE_ROWS + 1)}, sizeof i);
        pm_value table = load(t, pm_trial_storage(t, TABLE_ROWS * 12, 0), matrix_at(0, TABLE_ROWS, 12));
        for (size_t i = 0; i < PM_COUNT(layouts); i++)
            pm_trial_output(t, pm_graph_gather(graph, table, pm_graph_load_indices(graph, storage, &layouts[i])));
        pm_trial_compare(t, 0);
    }
}

/* The sizes of the cases that write over what they read. They take many workgroups, so that a race shows. */
enum { ROWS = 600, COLUMNS = 32, COUNT = ROWS * COLUMNS };

typedef enum rewrite {
    ACTIVATED,
    SQUARED,
    BY_ITS_FIRST_ROW,
    NORMALISED,
    SOFTMAX,
    TURNED,
    TRANSPOSED,
    MULTIPLIED,
    RESIDUAL,
    ATTENDED,
    REWRITES
} rewrite;

static pm_value rewritten(pm_trial *t, rewrite how, pm_value x) {
    pm_graph *graph = &t->graph;
    pm_value other = load(t, pm_trial_storage(t, COUNT, 0), matrix_at(0, ROWS, COLUMNS));
    switch (how) {
    case ACTIVATED:
        return pm_graph_unary(graph, PM_UNARY_GELU, x);
    case SQUARED:
        return pm_graph_binary(graph, PM_BINARY_MULTIPLY, x, x);
    case BY_ITS_FIRST_ROW:
        return pm_graph_binary(graph, PM_BINARY_MULTIPLY, x, view_of(t, x, matrix_at(0, 1, COLUMNS)));
    case NORMALISED:
        return pm_graph_layer_norm(graph, x, PM_NO_VALUE, PM_NO_VALUE, 1e-5F);
    case SOFTMAX:
        return pm_graph_softmax(graph, x);
    case TURNED:
        return pm_graph_rope(graph, x, other, PM_PAIR_HALVES);
    case TRANSPOSED:
        return view_of(t, x, (pm_view){2, 0, {COLUMNS, ROWS}, {1, COLUMNS}});
    case MULTIPLIED:
        return pm_trial_product(t, x, PM_TYPE_F16, COLUMNS);
    case RESIDUAL:
        return pm_graph_binary(graph, PM_BINARY_ADD, pm_trial_product(t, other, PM_TYPE_F16, COLUMNS), x);
    default:
        return pm_graph_dense_attention(graph, x, x, x, (pm_attention){COLUMNS, 0.25F, 20});
    }
}

static void in_place(pm_trial *t) {
    t->actual.options.enqueued = true;
    for (rewrite how = 0; how < REWRITES; how++)
        PM_EACH(shift, 0, 64, 1) {
            pm_trial_begin(t, "rewrite %d, stored %u elements after its input", (int)how, *shift);
            pm_storage storage = pm_trial_storage(t, COUNT + *shift, 64);
            pm_value x = load(t, storage, matrix_at(0, ROWS, COLUMNS));
            store(t, rewritten(t, how, x), storage, matrix_at(*shift, ROWS, COLUMNS));
            pm_trial_compare(t, how >= MULTIPLIED ? pm_product_tolerance(t) : pm_f32_tolerance(t));
        }
}

static void check_order(pm_trial *t, uint32_t lead) {
    pm_view whole = matrix_at(0, ROWS, COLUMNS);
    pm_graph *graph = pm_trial_begin(t, "loads and stores in order, after %u elements", lead);
    pm_storage a = pm_trial_storage(t, COUNT, lead);
    pm_storage b = pm_trial_storage(t, COUNT, lead);
    pm_value first = load(t, a, whole);
    pm_value second = load(t, b, whole);
    store(t, first, b, whole);
    store(t, second, a, whole);

    /* Loads, a view of one, and an op that fuses with a later one all keep the value from before a store. */
    pm_value before = load(t, a, whole);
    pm_value reshaped = view_of(t, load(t, a, whole), matrix_at(0, ROWS / 2, 2 * COLUMNS));
    pm_value waiting = doubled(t, load(t, a, whole));
    store(t, doubled(t, before), a, whole);
    pm_value after = load(t, a, whole);
    pm_trial_output(t, pm_graph_unary(graph, PM_UNARY_RELU, waiting));
    pm_trial_output(t, pm_graph_binary(graph, PM_BINARY_ADD, before, after));
    pm_trial_output(t, doubled(t, reshaped));

    /* So does a result that is read again after its own store was written over, here through a second storage. */
    pm_value result = doubled(t, load(t, b, whole));
    store(t, result, b, whole);
    pm_storage half = {.host = b.host ? (float *)b.host + COUNT / 2 : NULL, .count = COUNT / 2};
    pm_value kept = load(t, b, whole);
    store(t, doubled(t, view_of(t, first, matrix_at(0, ROWS / 2, COLUMNS))), half, matrix_at(0, ROWS / 2, COLUMNS));
    pm_trial_output(t, pm_graph_binary(graph, PM_BINARY_ADD, result, kept));
    pm_trial_compare(t, 0);
}

static void order(pm_trial *t) {
    PM_EACH(unfused, false, true) {
        t->actual.options.unfused = *unfused;
        PM_EACH(lead, LEADS)
            check_order(t, *lead);
    }
}

const pm_suite pm_storage_suites[] = {
    {"views", PM_ON_BOTH, views},
    {"loads and stores", PM_ON_BOTH, loads_and_stores},
    {"ragged results", PM_ON_BOTH, ragged_results},
    {"loaded indices", PM_ON_BOTH, loaded_indices},
    {"in place", PM_ON_BOTH, in_place},
    {"order of loads and stores", PM_ON_BOTH, order},
    {0},
};
