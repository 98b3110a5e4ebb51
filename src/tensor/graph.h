/* A computation as a list of ops over matrices, free of any device. Each op is defined by its loop in
 * backend/cpu/reference.c. */
#pragma once

#include "base/memory.h"
#include "tensor/attention.h"
#include "tensor/image.h"
#include "tensor/routing.h"
#include "tensor/type.h"
#include "tensor/view.h"

#include <pumice/compute.h>

typedef enum pm_layout {
    PM_LAYOUT_MATRIX, /* for products and gathers, in whatever order the back end likes; any type */
    PM_LAYOUT_ARRAY   /* row-major, for caches; f32 or f16. One of f32 also serves wherever computed values do */
} pm_layout;

/* What every back end's tensors begin with: a matrix that stays on the device and outlives the graphs that use it. */
typedef struct pm_tensor {
    pm_type type;
    uint32_t rows, columns;
    pm_layout layout;
    uint32_t stacked; /* matrices of that shape, which only experts.h takes; 0 for a plain tensor */
} pm_tensor;

/* Someone else's 32-bit elements: a buffer range on a GPU, host memory on the CPU. It outlives its graphs' programs. */
typedef struct pm_storage {
    pumice_range range; /* its offset is a multiple of 4, and its size is not used */
    void *host;
    uint32_t count;
    bool has_spare_gaps; /* it has one view, and what follows each of that one's rows may be overwritten */
} pm_storage;

/* Queues someone else's commands, which may read and write any storage. */
typedef struct pm_callback {
    pumice_status (*enqueue)(void *user, pumice_stream *stream, pumice_error *err);
    void *user;
} pm_callback;

enum { PM_MAX_INPUTS = 5, PM_MAX_EXTENTS = 4 };

/* A number of rows. Where `extent` is not 0, the number is given with each run, from 1 to `most`. */
typedef struct pm_rows {
    uint32_t most;
    uint32_t extent; /* below PM_MAX_EXTENTS */
} pm_rows;

typedef enum pm_op {
    PM_OP_INDICES, /* u32 values from the host, one a row */
    PM_OP_INPUT,   /* f32 values from the host */
    PM_OP_TENSOR,
    PM_OP_LOAD,
    PM_OP_LOAD_INDICES,
    PM_OP_STORE,
    PM_OP_CALLBACK,
    PM_OP_VIEW,
    PM_OP_CONCATENATE,
    PM_OP_GATHER,
    PM_OP_RMS_NORM,
    PM_OP_LAYER_NORM,
    PM_OP_HEAD_NORM,
    PM_OP_SOFTMAX,
    PM_OP_PATCHES,
    PM_OP_CONVOLVE,
    PM_OP_MAX_POOL,
    PM_OP_RESIZE,
    PM_OP_LOAD_PICTURE,
    PM_OP_PACK_BYTES,
    PM_OP_MATMUL,
    PM_OP_SCALE,
    PM_OP_UNARY,
    PM_OP_BINARY,
    PM_OP_ROPE,
    PM_OP_CACHE_WRITE,
    PM_OP_ATTENTION,
    PM_OP_DENSE_ATTENTION,
    PM_OP_ROUTE,
    PM_OP_MIX,
    PM_OP_COUNT
} pm_op;

typedef enum pm_unary {
    PM_UNARY_SILU,
    PM_UNARY_RELU,
    PM_UNARY_GELU, /* x * Phi(x), with the normal distribution's Phi */
    PM_UNARY_SIGMOID,
    PM_UNARY_STEP,       /* 1 above 0, else 0 */
    PM_UNARY_ROUND_BF16, /* to the nearest bf16 value */
    PM_UNARY_GELU_TANH,  /* x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) */
    PM_UNARY_TANH
} pm_unary;
typedef enum pm_binary { PM_BINARY_ADD, PM_BINARY_MULTIPLY, PM_BINARY_DIVIDE } pm_binary;
/* Which columns of a head turn together: 2i with 2i + 1, or i with i + half of those that turn. */
typedef enum pm_pairing { PM_PAIR_ADJACENT, PM_PAIR_HALVES } pm_pairing;

typedef struct pm_node {
    pm_op op;
    pm_rows rows;
    uint32_t columns;
    pm_value inputs[PM_MAX_INPUTS]; /* in the order of the building call's arguments, less those that are absent */
    uint32_t input_count;
    bool is_output;
    pm_storage storage; /* of the ops that load or store */
    union {
        pm_tensor *tensor;
        pm_view view; /* of a load, a store or a view */
        struct {
            pm_images from, to;
            pm_window window;
            bool depthwise, antialias;
            pm_picture picture;
        } image;
        pm_callback callback;
        struct {
            float epsilon;
            uint32_t norm_size; /* columns that a norm takes together */
        };
        struct {
            uint32_t batches;  /* of a matmul */
            bool reads_tokens; /* a routed matmul whose input is not yet in groups */
        };
        pm_routing routing; /* of a route and a mix */
        float factor;
        pm_unary unary;
        pm_binary binary;
        struct {
            uint32_t head_size, turned;
            pm_pairing pairing;
        } rope;
        pm_attention attention;
    };
} pm_node;

/* Zero is empty. Nodes run in order. The first building call that fails is kept in `error` and later calls do nothing,
 * so a model is written without checks; compiling reports it. A value has fewer than 2^32 elements. */
struct pm_graph {
    PM_LIST(pm_node) nodes;
    pumice_error error;
};

void pm_graph_free(pm_graph *graph);

pm_value pm_graph_indices(pm_graph *graph, pm_rows rows);
pm_value pm_graph_input(pm_graph *graph, pm_rows rows, uint32_t columns);
pm_value pm_graph_tensor(pm_graph *graph, pm_tensor *tensor);
/* Makes an op's result readable by the host after each run. */
void pm_graph_output(pm_graph *graph, pm_value value);

/* Loads and stores take effect in order: a loaded value keeps what the storage held at that point. */
pm_value pm_graph_load(pm_graph *graph, pm_storage storage, const pm_view *view);
/* One u32 a row, for each element of the view. */
pm_value pm_graph_load_indices(pm_graph *graph, pm_storage storage, const pm_view *view);
/* The view is writable, and takes x's elements in row-major order. */
void pm_graph_store(pm_graph *graph, pm_value x, pm_storage storage, const pm_view *view);
/* Only on a GPU. */
void pm_graph_callback(pm_graph *graph, pm_callback callback);
/* A view over x's elements in row-major order. Here, and in a store, x has a fixed number of rows. */
pm_value pm_graph_view(pm_graph *graph, pm_value x, const pm_view *view);
/* Each row of a, followed by that of b. The number of rows is fixed. */
pm_value pm_graph_concatenate(pm_graph *graph, pm_value a, pm_value b);
/* y[r] = table[indices[r]], or zeros for an index past the table's most rows. The table is a matrix tensor or values.
 */
pm_value pm_graph_gather(pm_graph *graph, pm_value table, pm_value indices);

/* y[r, c] = x[r, c] / sqrt(mean of x[r]^2 + epsilon) * gain[c]. The gain is one row, or PM_NO_VALUE. */
pm_value pm_graph_rms_norm(pm_graph *graph, pm_value x, pm_value gain, float epsilon);
/* The RMS norm of each row less its mean, plus bias[c]. The bias may be PM_NO_VALUE, and is where the gain is. */
pm_value pm_graph_layer_norm(pm_graph *graph, pm_value x, pm_value gain, pm_value bias, float epsilon);
/* The RMS norm of each head. The gain is one row as wide as a head, which is a multiple of 4. */
pm_value pm_graph_head_norm(pm_graph *graph, pm_value x, pm_value gain, float epsilon);
/* Along each row. Minus infinity gives 0, also in a row that holds nothing else. */
pm_value pm_graph_softmax(pm_graph *graph, pm_value x);

/* Each place of the window as a row of size * size * channels values, for a convolution by a matmul. */
pm_value pm_graph_patches(pm_graph *graph, pm_value x, pm_images images, pm_window window);
/* A convolution without the matrix units, for few channels or a depthwise one. The weights are values with a column for
 * each output channel, and a row for each of a patch's values or, if depthwise, for each of its pixels. The bias is one
 * row. */
pm_value pm_graph_convolve(pm_graph *graph, pm_value x, pm_value weights, pm_value bias, pm_images images,
                           pm_window window, bool depthwise);
/* The window has no padding. */
pm_value pm_graph_max_pool(pm_graph *graph, pm_value x, pm_images images, pm_window window);
/* Bilinear, with pixel centres at halves, as PyTorch's interpolate. `antialias` widens the filter when shrinking. */
pm_value pm_graph_resize(pm_graph *graph, pm_value x, pm_images images, uint32_t height, uint32_t width,
                         bool antialias);
/* One image of red, green and blue from 0 to 1, resized with antialiasing. The picture starts at the storage's start.
 */
pm_value pm_graph_load_picture(pm_graph *graph, pm_storage storage, pm_picture picture, uint32_t height,
                               uint32_t width);
/* Each value from 0 to 1, clamped, as the nearest byte, and rows padded with zeros to whole words. The result is raw
 * bits, fit only to be stored or output. */
pm_value pm_graph_pack_bytes(pm_graph *graph, pm_value x);

/* y[r, n] = sum over c of x[r, c] * weights[n, c]. The weights are a matrix tensor. */
pm_value pm_graph_matmul(pm_graph *graph, pm_value x, pm_value weights);
/* The same with values for weights. The rows of both are fixed, and fall into equal batches that pair up in order. */
pm_value pm_graph_batched_matmul(pm_graph *graph, pm_value x, pm_value weights, uint32_t batches);

pm_value pm_graph_scale(pm_graph *graph, pm_value x, float factor);
pm_value pm_graph_unary(pm_graph *graph, pm_unary unary, pm_value x);
/* y[r, c] = a[r, c] with b[r % its rows, c % its columns]. b has a's columns or one, and a's rows, one row, or a fixed
 * number that divides a's fixed number. */
pm_value pm_graph_binary(pm_graph *graph, pm_binary binary, pm_value a, pm_value b);
/* Turns pair i of every head: (a, b) becomes (a cos - b sin, a sin + b cos), with cos = turns[r, 2i] and
 * sin = turns[r, 2i + 1]. `turns` is as wide as a head. The host makes it, as devices' sines are poor far from 0. */
pm_value pm_graph_rope(pm_graph *graph, pm_value x, pm_value turns, pm_pairing pairing);
/* The same, where the turns may be narrower than a head, whose other columns stay. */
pm_value pm_graph_partial_rope(pm_graph *graph, pm_value x, pm_value turns, uint32_t head_size, pm_pairing pairing);
/* As pm_graph_rope, where row r takes row choices[r] of the turns, or their last if there is none. */
pm_value pm_graph_chosen_rope(pm_graph *graph, pm_value x, pm_value turns, pm_value choices, pm_pairing pairing);

/* cache[slots[r]] = x[r]. The cache is an array tensor; the result stands for it after the write. A value beyond f16's
 * range is stored as NaN, so that it shows in every result that depends on it. */
pm_value pm_graph_cache_write(pm_graph *graph, pm_value cache, pm_value x, pm_value slots);
/* The tensor that a PM_OP_TENSOR or PM_OP_CACHE_WRITE value stands for, else NULL. */
pm_tensor *pm_graph_tensor_of(const pm_graph *graph, pm_value value);
/* Whether it is a matmul whose batches take their weights and rows from a routing table, its third input. */
bool pm_is_routed(const pm_node *node);
/* False for the nodes that only bring a value in: indices, inputs and tensors. */
bool pm_node_runs(const pm_node *node);
bool pm_same_shape(const pm_node *a, const pm_node *b);
