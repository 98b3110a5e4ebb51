/* Cases for the image ops, and for the patterns of vision models. */
#include "check/suites.h"

#include <math.h>

static pm_value images_input(pm_trial *t, pm_images images) {
    uint32_t columns = pm_images_columns(images);
    return pm_trial_input(t, (pm_rows){images.count * images.height * images.width * images.channels / columns},
                          columns);
}

static pm_value convolve(pm_trial *t, pm_value x, pm_images images, pm_window window, uint32_t outputs) {
    bool depthwise = outputs == 0;
    outputs = depthwise ? images.channels : outputs;
    pm_value weights =
        pm_trial_input(t, (pm_rows){window.size * window.size * (depthwise ? 1 : images.channels)}, outputs);
    return pm_graph_convolve(&t->graph, x, weights, pm_trial_input(t, (pm_rows){1}, outputs), images, window,
                             depthwise);
}

static void windows(pm_trial *t) {
    PM_SWEEP(t, 3, channels, 1, 3, 8, 4, 13)
        PM_EACH(width, 5, 16, 19) {
            pm_images images = {2, 9, *width, *channels};
            pm_graph *graph = pm_trial_begin(t, "windows on 9 x %u x %u", *width, *channels);
            pm_value x = images_input(t, images);
            pm_trial_output(t, pm_graph_patches(graph, x, images, (pm_window){7, 4, 3}));
            pm_trial_output(t, pm_graph_max_pool(graph, x, images, (pm_window){2, 2}));
            pm_trial_output(t, convolve(t, x, images, (pm_window){3, 2, 1}, *channels == 3 ? 1 : 6));
            pm_trial_output(t, convolve(t, x, images, (pm_window){7, 1, 3}, 0));
            pm_trial_compare(t, pm_f32_tolerance(t));
        }
}

static void resizes(pm_trial *t) {
    PM_EACH(channels, 1, 5)
        PM_EACH(size, 1, 4, 13, 50) {
            pm_images images = {2, 13, 22, *channels};
            pm_graph *graph = pm_trial_begin(t, "13 x 22 x %u resized to %u x %u", *channels, *size, *size + 1);
            pm_value x = images_input(t, images);
            PM_EACH(antialias, false, true)
                pm_trial_output(t, pm_graph_resize(graph, x, images, *size, *size + 1, *antialias));
            pm_trial_compare(t, pm_f32_tolerance(t));
        }
}

/* The storage's random floats serve as bytes too. */
static void pictures(pm_trial *t) {
    PM_EACH(sample, PM_SAMPLE_U8, PM_SAMPLE_U16, PM_SAMPLE_F32)
        PM_EACH(samples, 3, 4) {
            pm_picture picture = {11, 23, (23 * *samples + 1) * *sample, (pm_sample)*sample, *samples, *samples == 4};
            pm_graph *graph = pm_trial_begin(t, "a picture of %u samples of %u bytes", *samples, *sample);
            pm_storage storage = pm_trial_storage(t, (uint32_t)PM_DIVIDE_UP(pm_picture_bytes(picture), 4), 1);
            pm_trial_output(t, pm_graph_load_picture(graph, storage, picture, 16, 8));
            pm_trial_compare(t, pm_f32_tolerance(t));
        }
}

/* Every fourth byte is small, so that no word is a NaN, which would match any other. */
static void bytes(pm_trial *t) {
    PM_EACH(columns, 4, 16, 20, 23) {
        pm_graph *graph = pm_trial_begin(t, "%u values as bytes", *columns);
        pm_value x = pm_trial_input(t, (pm_rows){5}, *columns);
        for (size_t i = 0; i < (size_t)5 * *columns; i++)
            pm_trial_set(t, x, i, 1, i % *columns % 4 == 3 ? 0.31F : ((float)(i * 37 % 300) - 20.3F) / UINT8_MAX);
        pm_trial_output(t, pm_graph_pack_bytes(graph, x));
        pm_trial_compare(t, 0);
    }
}

static pm_value biased_product(pm_trial *t, pm_value x, uint32_t outputs) {
    pm_value product = pm_trial_product(t, x, PM_TYPE_F16, outputs);
    return pm_graph_binary(&t->graph, PM_BINARY_ADD, product, pm_trial_input(t, (pm_rows){1}, outputs));
}

/* A norm and a gather with zero rows before products, turns after a bias, and keys that only attention reads. */
static void check_window_attention(pm_trial *t, uint32_t rows, uint32_t head_size, pm_pairing pairing) {
    enum { WIDTH = 40, HEADS = 2, BATCHES = 3, SOURCE_ROWS = 50, TURNS = 7 };
    pm_graph *graph = pm_trial_begin(t, "attention in windows of %u, with heads of %u", rows, head_size);
    pm_value x = pm_trial_input(t, (pm_rows){SOURCE_ROWS}, WIDTH);
    pm_value gain = pm_trial_input(t, (pm_rows){1}, WIDTH);
    pm_value bias = pm_trial_input(t, (pm_rows){1}, WIDTH);
    pm_trial_scale(t, gain, 0, WIDTH, 0.3F);
    pm_trial_scale(t, bias, 0, WIDTH, 0.1F);
    pm_value places = pm_trial_indices(t, (pm_rows){BATCHES * rows}, SOURCE_ROWS + 10);
    pm_value turns = pm_trial_input(t, (pm_rows){TURNS}, head_size);
    pm_value choices = pm_trial_indices(t, (pm_rows){BATCHES * rows}, TURNS + 1);
    pm_value window = pm_graph_gather(graph, pm_graph_layer_norm(graph, x, gain, bias, 1e-6F), places);
    pm_value queries = biased_product(t, window, HEADS * head_size);
    pm_value keys = pm_graph_chosen_rope(graph, biased_product(t, window, HEADS * head_size), turns, choices, pairing);
    pm_value values = biased_product(t, window, HEADS * head_size);
    pm_attention attention = {head_size, 1 / sqrtf((float)head_size), BATCHES};
    pm_trial_output(t, pm_graph_dense_attention(graph, queries, keys, values, attention));
    pm_trial_compare(t, pm_narrows_to_f16(t) ? PM_LAYER_TOLERANCE : 1e-4F);
}

static void pooled_products(pm_trial *t) {
    PM_SWEEP(t, 1, squares, 11, 1, 1300) {
        pm_graph *graph = pm_trial_begin(t, "a product of %u squares of rows, pooled", *squares);
        pm_value x = pm_trial_input(t, (pm_rows){4 * *squares}, 40);
        pm_trial_scale(t, x, 40, 40, 3); /* a row with a scale of its own */
        pm_trial_output(
            t, pm_graph_max_pool(graph, biased_product(t, x, 50), (pm_images){*squares, 2, 2, 50}, (pm_window){2, 2}));
        pm_trial_compare(t, pm_product_tolerance(t));
    }
}

static void window_attention(pm_trial *t) {
    check_window_attention(t, 49, 24, PM_PAIR_ADJACENT);
    check_window_attention(t, 4, 32, PM_PAIR_HALVES);
    pm_graph *graph = pm_trial_begin(t, "a norm and a gather before one row's product");
    pm_value normed = pm_graph_layer_norm(graph, pm_trial_input(t, (pm_rows){9}, 40), PM_NO_VALUE, PM_NO_VALUE, 1e-6F);
    pm_trial_output(t, biased_product(t, pm_graph_gather(graph, normed, pm_trial_indices(t, (pm_rows){1}, 9)), 17));
    pm_trial_compare(t, pm_product_tolerance(t));
}

/* Keys past each batch's length are NaN. Few queries with many keys are dealt into parts, some of them empty. */
static void check_padded_attention(pm_trial *t, uint32_t rows, uint32_t keys, uint32_t head_size, uint32_t value_size) {
    enum { BATCHES = 3 };
    const uint32_t lengths[BATCHES] = {keys, 1, keys / 2 + 1};
    pm_graph *graph =
        pm_trial_begin(t, "%u queries on up to %u keys of %u, with values of %u", rows, keys, head_size, value_size);
    pm_value queries = pm_trial_input(t, (pm_rows){BATCHES * rows}, 2 * head_size);
    pm_value key_rows = pm_trial_input(t, (pm_rows){BATCHES * keys}, head_size);
    pm_value value_rows = pm_trial_input(t, (pm_rows){BATCHES * keys}, value_size);
    pm_value counts = pm_trial_indices(t, (pm_rows){BATCHES}, 1);
    for (size_t batch = 0; batch < BATCHES && !pm_trial_failed(t); batch++) {
        ((uint32_t *)pm_trial_data(t, counts))[batch] = lengths[batch];
        for (size_t key = lengths[batch]; key < keys; key++) {
            pm_trial_poison_row(t, key_rows, batch * keys + key);
            pm_trial_poison_row(t, value_rows, batch * keys + key);
        }
    }
    pm_attention attention = {head_size, 4 / sqrtf((float)head_size), BATCHES};
    pm_trial_output(t, pm_graph_padded_attention(graph, queries, key_rows, value_rows, counts, attention));
    pm_trial_compare(t, pm_product_tolerance(t));
}

static void padded_attention(pm_trial *t) {
    PM_EACH(keys, 7, 33, 800)
        check_padded_attention(t, 9, *keys, 32, 8);
    check_padded_attention(t, 1, 70, 8, 24);
    PM_SWEEP(t, 1, rows, 1025, 1023, 1024)
        check_padded_attention(t, *rows, 20, 8, 8);
    PM_SWEEP(t, 0, value_size, 64, 256)
        check_padded_attention(t, 40, 600, 256, *value_size);
}

/* One column makes the scores climb with each key, or fall, by far more than f16 weights could span. */
static void check_climbing_scores(pm_trial *t, uint32_t rows, uint32_t keys) {
    enum { HEAD = 16, HEADS = 2, WIDTH = HEADS * HEAD };
    pm_graph *graph = pm_trial_begin(t, "%u queries on %u keys whose scores climb, and a product", rows, keys);
    pm_value queries = pm_trial_input(t, (pm_rows){rows}, WIDTH);
    pm_value key_rows = pm_trial_input(t, (pm_rows){keys}, WIDTH);
    for (size_t key = 0; key < keys; key++)
        pm_trial_set(t, key_rows, key * WIDTH, 1, (float)key);
    pm_value values = pm_trial_input(t, (pm_rows){keys}, WIDTH);
    pm_value mixed = pm_graph_dense_attention(graph, queries, key_rows, values, (pm_attention){HEAD, 0.5F, 1});
    pm_trial_output(t, biased_product(t, mixed, 24));
    pm_trial_compare(t, pm_narrows_to_f16(t) ? PM_LAYER_TOLERANCE : 1e-4F);
}

static void climbing_scores(pm_trial *t) {
    check_climbing_scores(t, 21, 100);
    check_climbing_scores(t, 5, 1500);
    PM_SWEEP(t, 0, rows, 1100)
        check_climbing_scores(t, *rows, 300);
}

const pm_suite pm_image_suites[] = {
    {"image windows", PM_ON_BOTH, windows},
    {"image resizing", PM_ON_BOTH, resizes},
    {"image loading", PM_ON_BOTH, pictures},
    {"image bytes", PM_ON_BOTH, bytes},
    {"image pools after products", PM_ON_BOTH, pooled_products},
    {"attention in windows", PM_ON_BOTH, window_attention},
    {"attention with padding", PM_ON_BOTH, padded_attention},
    {"attention with climbing scores", PM_ON_BOTH, climbing_scores},
    {0},
};
