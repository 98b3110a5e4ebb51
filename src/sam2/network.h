/* SAM 2's weights on a device, and the calls that add each of its stages to a graph.
 *
 * Shapes are given as rows x columns, in the names of pm_sam2_sizes, and every number of rows is fixed. A value of
 * several objects holds all rows of the first, then those of the second. Cells and pixels are in reading order. */
#pragma once

#include "tensor/backend.h"

#include <pumice/device.h>

enum {
    PM_SAM2_CANDIDATES = 4,   /* masks that the decoder offers; 0 is the one for an unambiguous prompt */
    PM_SAM2_OUTPUT_TOKENS = 6 /* the tokens that come before a prompt's */
};

/* The published models' numbers are in brackets. */
typedef struct pm_sam2_sizes {
    uint32_t image;         /* the side of the square input [1024] */
    uint32_t mask;          /* the side of mask logits: image / 4 */
    uint32_t grid, cells;   /* the side of the features, image / 16, and its square */
    uint32_t width;         /* of features, tokens and pointers [256] */
    uint32_t memory_width;  /* divides the width [64] */
    uint32_t memory_frames; /* temporal rows, of which the last is that of conditioning frames [7] */
    uint32_t pointers;      /* one more than the farthest distance of a tracked frame's pointer [16] */
} pm_sam2_sizes;

static inline uint32_t pm_sam2_mask_words(const pm_sam2_sizes *sizes) {
    return sizes->mask * sizes->mask;
}

/* Read-only once open, so threads may share it. */
typedef struct pm_sam2_network {
    pm_sam2_sizes sizes;
    const char *variant; /* "tiny", "small", "base-plus", "large" or "custom" */
    const char *version; /* "2.1", or "2" without the tensors that 2.1 added */
    bool tracks;         /* false if it was saved for pictures alone; the stages for video then fail their graph */
    uint64_t bytes;      /* on the device */
    pm_backend *backend; /* its own, which compiles the graphs; programs are destroyed before the network */
    const float *absent_pointer; /* `width` values on the host: a hidden object's pointer. NULL unless it tracks */
    struct pm_sam2_weights *weights;
} pm_sam2_network;

/* With a NULL device it only checks the checkpoint, and the result has no stages. Messages start with the path. */
pumice_status pm_sam2_network_open(pumice_device *device, const char *path, pumice_precision precision,
                                   const pumice_progress *progress, pm_sam2_network **network, pumice_error *err);
/* Loads a network of a GPU with a standby again on that. It works once, as the twin takes the checkpoint. */
pumice_status pm_sam2_network_twin(pm_sam2_network *network, pumice_device *cpu, pumice_precision precision,
                                   pm_sam2_network **twin, pumice_error *err);
/* For a network that still reads its files: one on the CPU, or one that may get a twin. */
pumice_status pm_sam2_require_unchanged(const pm_sam2_network *network, pumice_error *err);
void pm_sam2_network_close(pm_sam2_network *network);

/* Pictures and prompts */

/* What is kept of a frame. The skips are in the order that the decoder likes. */
typedef struct pm_sam2_encoding {
    pm_value features;    /* cells x width */
    pm_value coarse_skip; /* 4 cells x width / 4 */
    pm_value fine_skip;   /* 4 cells x width / 2 */
} pm_sam2_encoding;

/* `pixels` is image^2 x 3: red, green and blue from 0 to 1, as pm_graph_load_picture gives them. */
pm_sam2_encoding pm_sam2_encode_image(pm_graph *graph, const pm_sam2_network *network, pm_value pixels);
/* The features that the decoder takes for a picture or a conditioning frame: cells x width, like the encoding's. */
pm_value pm_sam2_without_memory(pm_graph *graph, const pm_sam2_network *network, pm_value features);

typedef enum pm_sam2_label {
    PM_SAM2_OUTSIDE,
    PM_SAM2_INSIDE,
    PM_SAM2_BOX_START, /* the top left corner */
    PM_SAM2_BOX_END
} pm_sam2_label;

/* In pixels of the square input, with the first pixel's centre at 0. */
typedef struct pm_sam2_point {
    float x, y;
    pm_sam2_label label;
} pm_sam2_point;

/* Of a prompt with this many points, which may be 0. */
static inline uint32_t pm_sam2_token_count(uint32_t points) {
    return PM_SAM2_OUTPUT_TOKENS + PM_MAX(points, 1) + 1;
}
/* The least of a few sizes that holds that many tokens, so that few graphs serve all prompts: 8, 16, 32 and so on. */
uint32_t pm_sam2_token_bucket(uint32_t tokens);
/* On the host, fills one object's `rows` x width tokens: pm_sam2_token_count(count) of them, and then zeros. */
void pm_sam2_write_tokens(const pm_sam2_network *network, const pm_sam2_point *points, uint32_t count, uint32_t rows,
                          pm_port tokens);
/* Earlier logits, (objects mask) x mask, as the decoder's dense prompt: (objects cells) x width. */
pm_value pm_sam2_embed_mask(pm_graph *graph, const pm_sam2_network *network, pm_value logits, uint32_t objects);

typedef struct pm_sam2_query {
    uint32_t objects;
    /* Its features come from pm_sam2_without_memory or pm_sam2_attend_memory: cells x width for all objects, or
     * (objects cells) x width. */
    pm_sam2_encoding encoding;
    pm_value tokens;       /* (objects rows) x width, from pm_sam2_write_tokens */
    pm_value token_counts; /* an index for each object, or PM_NO_VALUE if every row is a token */
    pm_value dense;        /* from pm_sam2_embed_mask, or PM_NO_VALUE */
} pm_sam2_query;

typedef struct pm_sam2_candidates {
    pm_value logits;   /* (objects PM_SAM2_CANDIDATES mask) x mask, whatever the presence */
    pm_value scores;   /* objects x PM_SAM2_CANDIDATES: the predicted IoU, from 0 to 1 */
    pm_value presence; /* objects x 1: a logit, above 0 if the object is in sight */
    pm_value tokens;   /* (objects PM_SAM2_CANDIDATES) x width, for pm_sam2_make_pointers */
} pm_sam2_candidates;

pm_sam2_candidates pm_sam2_decode(pm_graph *graph, const pm_sam2_network *network, const pm_sam2_query *query);

/* Video */

/* A pointer for each row of candidates' tokens: any rows x width. As keys, a pointer is width / memory_width rows. */
pm_value pm_sam2_make_pointers(pm_graph *graph, const pm_sam2_network *network, pm_value tokens);
/* Painted masks of 0 and 1, (objects image) x image, as the logits for pm_sam2_embed_mask that give their pointers. */
pm_value pm_sam2_shrink_painted(pm_graph *graph, const pm_sam2_network *network, pm_value masks, uint32_t objects);

/* `features` are the encoding's. `masks` is (objects image) x image, from 0 to 1: after the sigmoid or the threshold.
 * `hidden` is objects x 1: 1 for an object that is out of sight, else 0. The result is (objects cells) x memory_width,
 * and the bank keeps it rounded to bf16. */
pm_value pm_sam2_encode_memory(pm_graph *graph, const pm_sam2_network *network, pm_value features, pm_value masks,
                               pm_value hidden, uint32_t objects);

/* On the host, the cells x memory_width positions of a memory in temporal row `row`, packed. */
void pm_sam2_write_memory_positions(const pm_sam2_network *network, uint32_t row, float *positions);
/* On the host, the memory_width values that are the position of each of a pointer's keys. `age` is its distance in
 * frames, divided by the farthest. */
void pm_sam2_write_pointer_position(const pm_sam2_network *network, float age, float *position);

/* Each object has the same number of rows, `keys`, and uses the first of them, in any order. */
typedef struct pm_sam2_bank {
    uint32_t objects;
    pm_value memories;  /* (objects keys) x memory_width: cells of memories, and parts of pointers */
    pm_value positions; /* of the same shape */
    pm_value cells;     /* (objects keys) indices, unused rows too: the key's cell, or sizes.cells in a pointer */
    pm_value counts;    /* an index for each object: the keys that it uses, at least 1 */
} pm_sam2_bank;

/* The encoding's features in the light of each object's bank: (objects cells) x width. */
pm_value pm_sam2_attend_memory(pm_graph *graph, const pm_sam2_network *network, pm_value features,
                               const pm_sam2_bank *bank);
