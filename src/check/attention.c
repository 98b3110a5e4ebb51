/* Cases for attention, and for whole layers. */
#include "check/suites.h"

#include <math.h>

/* Sharper than a model's scale, so that each position's weight matters. */
static float scale_of(pm_attention_case shape) {
    return 4 / sqrtf((float)shape.head_size);
}

typedef struct operands {
    pm_value queries, keys, values;
} operands;

/* Where a case's positions lie. */
typedef struct layout {
    pm_value table, positions, slots;
    uint32_t cache_rows;
    bool *is_cached; /* by cache row */
} layout;

/* Gives a sequence its pages for the rows from `first_row` on, which follow `past` positions. The table's entries that
 * they do not see keep pointing far outside the cache. */
static void lay_out_sequence(pm_trial *t, pm_attention_case shape, const layout *at, uint32_t *table,
                             const uint32_t **free_pages, uint32_t first_row, uint32_t past) {
    uint32_t first = shape.window > 0 && past >= shape.window ? past - shape.window + 1 : 0;
    for (uint32_t position = first; position < past + (shape.separate ? 1 : shape.rows); position++) {
        if (position == first || position % PM_PAGE_ROWS == 0)
            table[position / PM_PAGE_ROWS] = *(*free_pages)++;
        uint32_t slot = table[position / PM_PAGE_ROWS] * PM_PAGE_ROWS + position % PM_PAGE_ROWS;
        at->is_cached[slot] = position < past;
        if (position >= past) {
            ((uint32_t *)pm_trial_data(t, at->positions))[first_row + position - past] = position;
            ((uint32_t *)pm_trial_data(t, at->slots))[first_row + position - past] = slot;
        }
    }
}

static layout lay_out(pm_trial *t, pm_attention_case shape) {
    uint32_t most = PM_MAX(shape.rows, shape.most);
    uint32_t sequences = shape.separate ? shape.rows : 1;
    uint32_t table_length = PM_DIVIDE_UP(shape.past + most, PM_PAGE_ROWS) + 2;
    uint32_t entries = table_length * (shape.separate ? most : 1);
    uint32_t page_count = sequences * table_length;
    layout at = {pm_trial_indices(t, (pm_rows){entries}, 1), .cache_rows = page_count * PM_PAGE_ROWS};
    at.positions = pm_trial_indices(t, pm_trial_rows(t, shape.rows, shape.most), 1);
    at.slots = pm_trial_indices(t, pm_trial_rows(t, shape.rows, shape.most), 1);
    at.is_cached = pm_trial_alloc(t, at.cache_rows, sizeof(bool));
    uint32_t *shuffled = pm_trial_alloc(t, page_count, sizeof(uint32_t));
    uint32_t *tables = pm_trial_data(t, at.table);
    if (pm_trial_failed(t))
        return (layout){0};
    for (uint32_t i = 0; i < page_count; i++) {
        uint32_t other = pm_random_bits(&t->random) % (i + 1);
        shuffled[i] = shuffled[other];
        shuffled[other] = i;
    }
    for (uint32_t i = 0; i < entries; i++)
        tables[i] = UINT32_MAX / PM_PAGE_ROWS;
    const uint32_t *free_pages = shuffled;
    for (uint32_t i = 0; i < sequences; i++) {
        uint32_t past = i == 0 ? shape.past : i == 1 ? 0 : pm_random_bits(&t->random) % (shape.past + 1);
        lay_out_sequence(t, shape, &at, tables + (size_t)i * table_length, &free_pages, i, past);
    }
    return at;
}

static pm_value written_cache(pm_trial *t, pm_attention_case shape, const layout *at, pm_value x) {
    pm_value cache =
        pm_trial_tensor(t, shape.cache_type, at->cache_rows, shape.key_heads * shape.head_size, PM_LAYOUT_ARRAY);
    for (uint32_t row = 0; row < at->cache_rows; row++)
        if (!at->is_cached[row])
            pm_trial_poison_row(t, cache, row);
    return pm_graph_cache_write(&t->graph, cache, x, at->slots);
}

/* Writes the new keys and values to the caches, and attends. */
static pm_value attend(pm_trial *t, pm_attention_case shape, operands new) {
    layout at = lay_out(t, shape);
    pm_value keys = written_cache(t, shape, &at, new.keys);
    pm_value values = written_cache(t, shape, &at, new.values);
    return pm_graph_attention(&t->graph, new.queries, keys, values, at.positions, at.table,
                              (pm_attention){shape.head_size, scale_of(shape), .window = shape.window, .cap = shape.cap,
                                             .separate = shape.separate});
}

static pm_graph *begin(pm_trial *t, const char *what, pm_attention_case shape) {
    return pm_trial_begin(t, "%s: %u (at most %u) %s after %u, %u heads of %u on %u of %s, window %u%s", what,
                          shape.rows, PM_MAX(shape.rows, shape.most), shape.separate ? "sequences" : "rows", shape.past,
                          shape.heads, shape.head_size, shape.key_heads, pm_type_name(shape.cache_type), shape.window,
                          shape.cap > 0 ? ", capped" : "");
}

static operands inputs(pm_trial *t, pm_attention_case shape, pm_rows query_rows, pm_rows key_rows) {
    operands made = {pm_trial_input(t, query_rows, shape.heads * shape.head_size)};
    made.keys = pm_trial_input(t, key_rows, shape.key_heads * shape.head_size);
    made.values = pm_trial_input(t, key_rows, shape.key_heads * shape.head_size);
    return made;
}

void pm_check_attention(pm_trial *t, pm_attention_case shape, float tolerance) {
    begin(t, "attention", shape);
    pm_rows rows = pm_trial_rows(t, shape.rows, shape.most);
    pm_trial_output(t, attend(t, shape, inputs(t, shape, rows, rows)));
    pm_trial_compare(t, tolerance);
}

static void check_attention(pm_trial *t, pm_attention_case shape) {
    pm_check_attention(t, shape, shape.cache_type == PM_TYPE_F16 ? pm_product_tolerance(t) : pm_f32_tolerance(t));
}

static void one_row(pm_trial *t) {
    PM_EACH(past, 0, 1, 63, 64, 127, 128, 255, 256, 700)
        check_attention(t, (pm_attention_case){PM_TYPE_F16, 1, 0, *past, 4, 2, 64});
    /* More turns than workgroups. */
    check_attention(t, (pm_attention_case){PM_TYPE_F16, 1, 0, 9000, 2, 1, 8});
    check_attention(t, (pm_attention_case){PM_TYPE_F32, 1, 0, 300, 3, 3, 100});
    check_attention(t, (pm_attention_case){PM_TYPE_F16, 1, 0, 300, 8, 1, 128});
    /* Heads that do not fill their last set, and head sizes that do not fill their last load. */
    check_attention(t, (pm_attention_case){PM_TYPE_F16, 1, 0, 600, 22, 2, 24});
    PM_SWEEP(t, 0, head_size, 256, 80, 96, 12)
        check_attention(t, (pm_attention_case){PM_TYPE_F16, 1, 0, 600, 4, 2, *head_size});
}

static void many_rows(pm_trial *t) {
    PM_EACH(rows, 1, 15, 31, 32, 33, 63, 64, 65)
        PM_EACH(past, 0, 50)
            check_attention(t, (pm_attention_case){PM_TYPE_F16, *rows, 70, *past, 4, 2, 32});
    check_attention(t, (pm_attention_case){PM_TYPE_F16, 20, 32, 130, 2, 1, 128});
    check_attention(t, (pm_attention_case){PM_TYPE_F16, 20, 32, 3, 3, 1, 80});
    check_attention(t, (pm_attention_case){PM_TYPE_F16, 20, 32, 3, 2, 2, 12});
}

static void large_heads(pm_trial *t) {
    PM_EACH(head_size, 96, 256, 512)
        PM_EACH(rows, 20, 70)
            check_attention(t, (pm_attention_case){PM_TYPE_F16, *rows, 70, 100, 2, 1, *head_size});
}

/* With a cap, so that a GPU builds few kernels. */
static void windows(pm_trial *t) {
    PM_SWEEP(t, 2, window, 8, 600, 1, 64, 65) {
        PM_SWEEP(t, 4, past, 7, 8, 130, 1300, 0, 63, 64)
            check_attention(t, (pm_attention_case){PM_TYPE_F16, 1, 0, *past, 4, 2, 32, *window, 2});
        PM_SWEEP(t, 1, rows, 70, 3)
            PM_EACH(past, 0, 700)
                check_attention(t, (pm_attention_case){PM_TYPE_F16, *rows, 70, *past, 4, 2, 32, *window, 2});
    }
    PM_SWEEP(t, 0, rows, 1, 9, 40) {
        check_attention(t, (pm_attention_case){PM_TYPE_F32, *rows, *rows, 700, 4, 2, 32, 600});
        check_attention(t, (pm_attention_case){PM_TYPE_F32, *rows, 0, 70, 4, 2, 32, 0, 50});
    }
}

static void sequences(pm_trial *t) {
    PM_SWEEP(t, 2, rows, 2, 64, 1, 17)
        check_attention(
            t, (pm_attention_case){PM_TYPE_F16, *rows, 64, *rows < 17 ? 1100 : 130, 4, 2, 32, .separate = true});
    check_attention(t, (pm_attention_case){PM_TYPE_F32, 5, 16, 700, 3, 1, 16, 530, 2, true});
    PM_SWEEP(t, 0, head_size, 128, 256)
        check_attention(t, (pm_attention_case){PM_TYPE_F16, 5, 16, 700, 8, 2, *head_size, 530, 2, true});
}

static void cpu_tile_edges(pm_trial *t) {
    PM_EACH(each, PM_TYPE_F16, PM_TYPE_F32) {
        pm_type type = (pm_type)*each;
        PM_EACH(past, 0, 14, 15, 16, 62, 63, 64, 510, 511, 512, 8300) {
            check_attention(t, (pm_attention_case){type, 1, 0, *past, 4, 2, 16});
            check_attention(t, (pm_attention_case){type, 2, 8, *past, 3, 1, 16});
        }
        PM_EACH(rows, 5, 6, 7, 95, 96, 97, 200)
            check_attention(t, (pm_attention_case){type, *rows, 200, 0, 2, 2, 8});
        PM_EACH(head_size, 1, 7, 15, 16, 17, 64, 128, 264)
            check_attention(t, (pm_attention_case){type, 21, 0, 50, 5, 1, *head_size});
        /* The first queries see nothing of the last split of the pages. */
        check_attention(t, (pm_attention_case){type, 20, 0, 500, 4, 2, 32});
    }
}

/* A session relies on the NaN to switch to an f32 cache. */
static void cache_overflow(pm_trial *t) {
    PM_EACH(rows, 1, 3) {
        pm_attention_case shape = {PM_TYPE_F16, *rows, *rows, 9, 1, 1, 32};
        begin(t, "a key beyond f16", shape);
        operands new = inputs(t, shape, pm_trial_rows(t, *rows, *rows), pm_trial_rows(t, *rows, *rows));
        pm_trial_set(t, new.keys, 5, 1, -1e5F);
        pm_value y = attend(t, shape, new);
        pm_trial_output(t, y);
        pm_trial_run(t, &t->actual);
        for (size_t i = 0; i < (size_t)*rows * shape.head_size; i++)
            pm_trial_expect(t, y, i, NAN, 0);
        pm_trial_end(t);
    }
}

static void overflow_spares_earlier_rows(pm_trial *t) {
    PM_EACH(in_keys, false, true) {
        pm_attention_case shape = {PM_TYPE_F16, 9, 0, 3, 2, 1, 16};
        begin(t, *in_keys ? "a late key beyond f16" : "a late value beyond f16", shape);
        operands new = inputs(t, shape, (pm_rows){9}, (pm_rows){9});
        pm_trial_set(t, *in_keys ? new.keys : new.values, 4 * 16 + 1, 1, -1e5F);
        pm_value y = attend(t, shape, new);
        pm_trial_output(t, y);
        pm_trial_run(t, &t->actual);
        pm_trial_expect(t, y, 3 * 32 + 1, 0, 1);
        pm_trial_expect(t, y, 4 * 32 + 1, NAN, 0);
        pm_trial_compare(t, pm_f32_tolerance(t));
    }
}

void pm_check_dense_attention(pm_trial *t, pm_attention_case shape, uint32_t batches, bool causal) {
    pm_graph *graph =
        pm_trial_begin(t, "%s: %u batches of %u queries and %u keys, %u heads of %u on %u", causal ? "causal" : "full",
                       batches, shape.rows, shape.rows + shape.past, shape.heads, shape.head_size, shape.key_heads);
    operands in = inputs(t, shape, (pm_rows){batches * shape.rows}, (pm_rows){batches * (shape.rows + shape.past)});
    pm_attention attention = {shape.head_size, scale_of(shape), batches, causal};
    pm_trial_output(t, pm_graph_dense_attention(graph, in.queries, in.keys, in.values, attention));
    pm_trial_compare(t, pm_product_tolerance(t));
}

static void dense(pm_trial *t) {
    PM_SWEEP(t, 1, head_size, 32, 12, 80, 128)
        PM_EACH(causal, false, true)
            PM_EACH(batches, 1, 3) {
                PM_SWEEP(t, 7, rows, 1, 15, 16, 17, 32, 33, 65, 2, 31, 48, 49, 63, 64)
                    PM_EACH(past, 0, 47)
                        pm_check_dense_attention(t, (pm_attention_case){0, *rows, 0, *past, 2, 1, *head_size}, *batches,
                                                 *causal);
                pm_check_dense_attention(t, (pm_attention_case){0, 1, 0, 700, 2, 1, *head_size}, *batches, *causal);
            }
    pm_check_dense_attention(t, (pm_attention_case){0, 33, 0, 47, 2, 1, 12}, 3, true);
    /* The keys are dealt into parts, some of which the first queries do not see. */
    PM_SWEEP(t, 1, rows, 530, 1100)
        pm_check_dense_attention(t, (pm_attention_case){0, *rows, 0, 5, 2, 1, 32}, 2, true);
    pm_graph *graph = pm_trial_begin(t, "more queries than keys");
    operands in =
        inputs(t, (pm_attention_case){.heads = 4, .key_heads = 2, .head_size = 32}, (pm_rows){80}, (pm_rows){6});
    pm_trial_output(t, pm_graph_dense_attention(graph, in.queries, in.keys, in.values, (pm_attention){32, 0.5F, 2}));
    pm_trial_compare(t, pm_product_tolerance(t));
}

void pm_check_layer(pm_trial *t, pm_type type, pm_attention_case shape, pm_pairing pairing, uint32_t hidden,
                    float tolerance) {
    pm_graph *graph = begin(t, pm_type_name(type), shape);
    uint32_t width = shape.heads * shape.head_size;
    uint32_t key_width = shape.key_heads * shape.head_size;
    float size = 2 / sqrtf((float)width);
    pm_rows rows = pm_trial_rows(t, shape.rows, shape.most);
    pm_value x = pm_trial_input(t, rows, width);
    pm_value turns = pm_trial_input(t, rows, shape.head_size);

    pm_value normed = pm_trial_norm(t, x, size);
    operands new = {pm_graph_rope(graph, pm_trial_product(t, normed, type, width), turns, pairing)};
    new.keys = pm_graph_rope(graph, pm_trial_product(t, normed, type, key_width), turns, pairing);
    new.values = pm_trial_product(t, normed, type, key_width);
    x = pm_graph_binary(graph, PM_BINARY_ADD, x, pm_trial_product(t, attend(t, shape, new), type, width));

    normed = pm_trial_norm(t, x, size);
    pm_value gate = pm_graph_unary(graph, PM_UNARY_SILU, pm_trial_product(t, normed, type, hidden));
    pm_value gated = pm_graph_binary(graph, PM_BINARY_MULTIPLY, gate, pm_trial_product(t, normed, type, hidden));
    pm_trial_output(t, pm_graph_binary(graph, PM_BINARY_ADD, x, pm_trial_product(t, gated, type, width)));
    pm_trial_compare(t, tolerance);
}

static void fused_layers(pm_trial *t) {
    PM_EACH(rows, 1, 37) {
        pm_attention_case shape = {PM_TYPE_F16, *rows, *rows > 1 ? 40 : 0, 30, 3, 1, 64};
        PM_SWEEP(t, 1, type, PM_TYPE_Q4_0, PM_TYPE_Q4TP)
            pm_check_layer(t, (pm_type)*type, shape, PM_PAIR_HALVES, 160, PM_LAYER_TOLERANCE);
        shape = (pm_attention_case){PM_TYPE_F16, *rows, shape.most, 30, 6, 3, 12};
        pm_check_layer(t, PM_TYPE_F16, shape, PM_PAIR_ADJACENT, 173, PM_LAYER_TOLERANCE);
    }
    t->actual.options.abreast = 1 << 14;
    pm_check_layer(t, PM_TYPE_Q4_0, (pm_attention_case){PM_TYPE_F16, 1, 0, 30, 3, 1, 32}, PM_PAIR_ADJACENT, 160,
                   PM_LAYER_TOLERANCE);
}

static void layers_in_parts(pm_trial *t) {
    t->actual.options.parts = 2;
    PM_SWEEP(t, 1, pairing, PM_PAIR_HALVES, PM_PAIR_ADJACENT)
        pm_check_layer(t, PM_TYPE_Q4_0, (pm_attention_case){PM_TYPE_F16, 37, 40, 30, 3, 1, 64}, (pm_pairing)*pairing,
                       160, PM_LAYER_TOLERANCE);
}

static void unfused_layers(pm_trial *t) {
    /* Half a head is no whole tile, so the turns cannot ride on the product. */
    pm_attention_case shape = {PM_TYPE_F16, 1, 0, 30, 6, 3, 12};
    pm_check_layer(t, PM_TYPE_F16, shape, PM_PAIR_HALVES, 173, PM_LAYER_TOLERANCE);
    t->actual.options.unfused = true;
    PM_EACH(rows, 1, 5) {
        shape = (pm_attention_case){PM_TYPE_F16, *rows, *rows, 30, 2, 1, 32};
        pm_check_layer(t, PM_TYPE_Q8_0, shape, PM_PAIR_HALVES, 64, PM_LAYER_TOLERANCE);
    }
}

/* The errors pass through a softmax and three products. */
static void layers_in_f32(pm_trial *t) {
    t->actual.options.precision = PUMICE_PRECISION_F32;
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++)
        PM_EACH(rows, 1, 7)
            pm_check_layer(t, type, (pm_attention_case){PM_TYPE_F32, *rows, 8, 60, 4, 2, 64}, PM_PAIR_HALVES, 256,
                           1e-4F);
}

const pm_suite pm_attention_suites[] = {
    {"attention for one row", PM_ON_BOTH, one_row},
    {"attention for many rows", PM_ON_BOTH, many_rows},
    {"attention with large heads", PM_ON_CPU | PM_ON_GPU_IF_THOROUGH, large_heads},
    {"attention with a window and a cap", PM_ON_BOTH, windows},
    {"attention for several sequences", PM_ON_BOTH, sequences},
    {"attention at tile edges", PM_ON_CPU, cpu_tile_edges},
    {"attention after an overflow", PM_ON_BOTH, cache_overflow},
    {"attention before an overflow", PM_ON_CPU, overflow_spares_earlier_rows},
    {"attention without a cache", PM_ON_BOTH, dense},
    {"layers that fuse", PM_ON_BOTH, fused_layers},
    {"layers in parts", PM_ON_GPU, layers_in_parts},
    {"layers that do not fuse", PM_ON_GPU, unfused_layers},
    {"layers in f32", PM_ON_CPU | PM_ON_GPU_IF_THOROUGH, layers_in_f32},
    {0},
};
