/* Tensors, weights, and graphs of ops over them, with the same calls on a GPU and on the CPU.
 *
 *     pumice_value hidden = pumice_linear(pumice_load(graph, input), pumice_load_weights(graph, weights));
 *     pumice_store(graph, output, pumice_gelu(pumice_add(hidden, pumice_load(graph, bias))));
 *     pumice_status status = pumice_graph_run(graph, NULL, &error);
 *
 * A call that takes a stream is ordered with that stream's other work. Given NULL, as it always is on the CPU, it waits
 * for no stream and returns when it is done. */
#ifndef PUMICE_TENSOR_H
#define PUMICE_TENSOR_H

#include <pumice/compute.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { PUMICE_MAX_RANK = 6 };

/* Outermost axis first. Any size may be 0, and rank 0 is one element. There are fewer than 2^32 elements. Calls count a
 * negative axis from the end. */
typedef struct pumice_shape {
    uint32_t rank;
    uint32_t sizes[PUMICE_MAX_RANK];
} pumice_shape;
/* In C: PUMICE_SHAPE(2, 3). */
#define PUMICE_SHAPE(...) ((pumice_shape){sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t), {__VA_ARGS__}})

/* Element (i, j, ...) is element offset + i * strides[0] + j * strides[1] + ... of the memory. */
typedef struct pumice_layout {
    pumice_shape shape;
    uint32_t strides[PUMICE_MAX_RANK];
    uint32_t offset;
} pumice_layout;

/* ---- Tensors: memory and a layout. The memory lasts as long as any tensor or graph uses it. */

typedef struct pumice_tensor pumice_tensor;

typedef struct pumice_tensor_desc {
    size_t struct_size;
    pumice_shape shape;
    pumice_scalar type; /* f32, or u32 for indices */
    const void *data;   /* the elements in row-major order; default: zeros */
    pumice_range range; /* becomes the tensor's memory as it is, with no copy; it starts at a multiple of 4 */
} pumice_tensor_desc;

/* Owned by the tensor. The library may add fields at the end. */
typedef struct pumice_tensor_info {
    pumice_scalar type;
    pumice_layout layout;
    uint32_t count;     /* of elements */
    pumice_range range; /* on a GPU, from the first element to the last */
} pumice_tensor_info;

PUMICE_API pumice_status pumice_tensor_create(pumice_device *device, const pumice_tensor_desc *desc,
                                              pumice_tensor **tensor, pumice_error *err);
PUMICE_API void pumice_tensor_destroy(pumice_tensor *tensor);
PUMICE_API const pumice_tensor_info *pumice_tensor_get_info(const pumice_tensor *tensor);
/* `data` has the tensor's elements in row-major order, whatever its strides. A read returns when they have arrived. */
PUMICE_API pumice_status pumice_tensor_write(const pumice_tensor *tensor, pumice_stream *stream, const void *data,
                                             pumice_error *err);
PUMICE_API pumice_status pumice_tensor_read(const pumice_tensor *tensor, pumice_stream *stream, void *data,
                                            pumice_error *err);

/* Each makes another tensor on the same memory. A reshape that strides cannot express is refused. */
PUMICE_API pumice_status pumice_tensor_slice(const pumice_tensor *tensor, int axis, uint32_t start, uint32_t count,
                                             pumice_tensor **view, pumice_error *err);
PUMICE_API pumice_status pumice_tensor_transpose(const pumice_tensor *tensor, int axis, int other_axis,
                                                 pumice_tensor **view, pumice_error *err);
PUMICE_API pumice_status pumice_tensor_reshape(const pumice_tensor *tensor, pumice_shape shape, pumice_tensor **view,
                                               pumice_error *err);
PUMICE_API pumice_status pumice_tensor_broadcast(const pumice_tensor *tensor, pumice_shape shape, pumice_tensor **view,
                                                 pumice_error *err);
/* Any layout that stays inside the memory. */
PUMICE_API pumice_status pumice_tensor_view(const pumice_tensor *tensor, pumice_layout layout, pumice_tensor **view,
                                            pumice_error *err);

/* ---- Weights: a constant matrix [outputs, inputs], kept in the order that the device multiplies fastest. */

typedef struct pumice_weights pumice_weights;

/* The quantised types have the bytes that GGUF files, or from q4tp on CMF files, give a matrix. Of these, q8_0, q4_0
 * and q4tp can be encoded. */
typedef enum pumice_weight_type {
    PUMICE_WEIGHTS_F32,
    PUMICE_WEIGHTS_F16,
    PUMICE_WEIGHTS_BF16,
    PUMICE_WEIGHTS_Q8_0,
    PUMICE_WEIGHTS_Q4_0,
    PUMICE_WEIGHTS_Q4_1,
    PUMICE_WEIGHTS_Q5_0,
    PUMICE_WEIGHTS_Q5_1,
    PUMICE_WEIGHTS_Q2_K,
    PUMICE_WEIGHTS_Q3_K,
    PUMICE_WEIGHTS_Q4_K,
    PUMICE_WEIGHTS_Q5_K,
    PUMICE_WEIGHTS_Q6_K,
    PUMICE_WEIGHTS_IQ4_NL,
    PUMICE_WEIGHTS_IQ4_XS,
    PUMICE_WEIGHTS_Q4TP,
    PUMICE_WEIGHTS_Q4T,
    PUMICE_WEIGHTS_Q8_ROW,
    PUMICE_WEIGHTS_Q8_2F
} pumice_weight_type;

typedef struct pumice_weights_format {
    pumice_weight_type type;
    /* The columns fill whole blocks: of 256 for q2_k to q6_k and iq4_xs, and of 32 for the other types from q8_0 to
     * q4t. */
    uint32_t rows, columns;
} pumice_weights_format;

/* The data is not needed after the call. */
typedef struct pumice_weights_desc {
    size_t struct_size;
    pumice_weights_format format;
    const float *values; /* row-major, to be encoded; f16 becomes f32 if a value is beyond its range */
    const void *encoded; /* in place of `values` */
    size_t encoded_bytes;
} pumice_weights_desc;

PUMICE_API pumice_status pumice_weights_create(pumice_device *device, const pumice_weights_desc *desc,
                                               pumice_weights **weights, pumice_error *err);
/* Graphs that use the weights keep them. */
PUMICE_API void pumice_weights_destroy(pumice_weights *weights);
PUMICE_API pumice_weights_format pumice_weights_get_format(const pumice_weights *weights);

/* On the host. Free `*encoded` with pumice_free. */
PUMICE_API pumice_status pumice_weights_encode(pumice_weights_format format, const float *values, void **encoded,
                                               size_t *encoded_bytes, pumice_error *err);
PUMICE_API pumice_status pumice_weights_decode(pumice_weights_format format, const void *encoded, size_t encoded_bytes,
                                               float *values, pumice_error *err);
/* Such as "q4tp". NULL past the last type. */
PUMICE_API const char *pumice_weight_type_name(pumice_weight_type type);

/* ---- Graphs: ops that are fused and compiled once, and run many times. One thread and one stream at a time. */

typedef struct pumice_graph pumice_graph;

typedef struct pumice_graph_desc {
    size_t struct_size;
    /* Lets products and attention round their operands to f16, where that brings in the matrix units. Sums stay f32. */
    bool f16_operands;
} pumice_graph_desc;

PUMICE_API pumice_status pumice_graph_create(pumice_device *device, const pumice_graph_desc *desc, pumice_graph **graph,
                                             pumice_error *err);
PUMICE_API void pumice_graph_destroy(pumice_graph *graph);
/* Both report the first building call that failed. A run compiles the graph if it is new or has grown. */
PUMICE_API pumice_status pumice_graph_compile(pumice_graph *graph, pumice_error *err);
PUMICE_API pumice_status pumice_graph_run(pumice_graph *graph, pumice_stream *stream, pumice_error *err);
/* Makes a tensor that every later run fills with the named value. The caller destroys it. */
PUMICE_API pumice_status pumice_graph_watch(pumice_graph *graph, const char *name, pumice_tensor **tensor,
                                            pumice_error *err);
/* Whether `f16_operands` reaches this device's matrix units. Opening it without PUMICE_FEATURE_MATRIX turns that off.
 */
PUMICE_API pumice_status pumice_probe_matrix_kernels(pumice_device *device, bool *usable, pumice_error *err);

/* ---- Building a graph. These calls need no checks: the graph keeps the first error. */

/* An array inside a graph. Copy it freely and never free it. A zeroed one stands for an operand that is left out. */
typedef struct pumice_value {
    pumice_graph *graph;
    uint32_t index;
} pumice_value;
#define PUMICE_NONE ((pumice_value){NULL, 0})

/* Loads, stores and calls take effect in order, so a store to what was loaded works in place. */
PUMICE_API pumice_value pumice_load(pumice_graph *graph, const pumice_tensor *tensor);
/* For a product or a gather, which take the matrix whole. */
PUMICE_API pumice_value pumice_load_weights(pumice_graph *graph, pumice_weights *weights);
/* x is broadcast to the tensor's shape. */
PUMICE_API void pumice_store(pumice_graph *graph, const pumice_tensor *tensor, pumice_value x);
/* On a GPU, has each run queue your own commands at this point. They may read and write any tensor. */
PUMICE_API void pumice_call(pumice_graph *graph, pumice_status (*enqueue)(void *user, pumice_stream *, pumice_error *),
                            void *user);
/* For pumice_graph_watch. It costs nothing until then. Gives x back. */
PUMICE_API pumice_value pumice_name(pumice_value x, const char *name);
/* Rank 0 once the graph has failed. */
PUMICE_API pumice_shape pumice_shape_of(pumice_value x);

/* Any chain of views costs one copy at most, unless it has a reshape that strides cannot express. */
PUMICE_API pumice_value pumice_slice(pumice_value x, int axis, uint32_t start, uint32_t count);
PUMICE_API pumice_value pumice_transpose(pumice_value x, int axis, int other_axis);
PUMICE_API pumice_value pumice_reshape(pumice_value x, pumice_shape shape);
PUMICE_API pumice_value pumice_broadcast(pumice_value x, pumice_shape shape);
/* A layout over x's elements in row-major order. */
PUMICE_API pumice_value pumice_view(pumice_value x, pumice_layout layout);
PUMICE_API pumice_value pumice_concatenate(pumice_value a, pumice_value b, int axis);
/* y[i..., j...] = table[indices[i...], j...], or 0 for an index past the table. */
PUMICE_API pumice_value pumice_gather(pumice_value table, pumice_value indices);

/* a [..., M, K] times b [..., K, N], as NumPy's matmul: batches broadcast, and either may be a vector. What follows
 * runs in the product's own kernel as far as it keeps this order: scale, add a bias [N], activate, add a residual. */
PUMICE_API pumice_value pumice_matmul(pumice_value a, pumice_value b);
/* x times the transpose of w [..., N, K]. */
PUMICE_API pumice_value pumice_linear(pumice_value x, pumice_value w);

/* The operands broadcast, as in NumPy. */
PUMICE_API pumice_value pumice_add(pumice_value a, pumice_value b);
PUMICE_API pumice_value pumice_multiply(pumice_value a, pumice_value b);
PUMICE_API pumice_value pumice_divide(pumice_value a, pumice_value b);
PUMICE_API pumice_value pumice_scale(pumice_value x, float factor);
PUMICE_API pumice_value pumice_relu(pumice_value x);
PUMICE_API pumice_value pumice_silu(pumice_value x);
/* x * Phi(x), the form with erf. */
PUMICE_API pumice_value pumice_gelu(pumice_value x);

/* Along the last axis. The gain and the bias are vectors, or PUMICE_NONE. */
PUMICE_API pumice_value pumice_rms_norm(pumice_value x, pumice_value gain, float epsilon);
PUMICE_API pumice_value pumice_layer_norm(pumice_value x, pumice_value gain, pumice_value bias, float epsilon);
/* Minus infinity gives 0, also in a row that holds nothing else. */
PUMICE_API pumice_value pumice_softmax(pumice_value x);

/* Which elements of a head are pair i: 2i and 2i + 1, or i and i + head_size / 2. */
typedef enum pumice_pairing { PUMICE_PAIR_ADJACENT, PUMICE_PAIR_HALVES } pumice_pairing;
/* Rotates each pair of x [..., tokens, heads, head_size]. `turns` [..., tokens, head_size] has the cosine and then the
 * sine of each pair's angle. */
PUMICE_API pumice_value pumice_rope(pumice_value x, pumice_value turns, pumice_pairing pairing);
/* Fills turns[tokens, head_size] on the host, with the angles position / base^(2i / head_size). */
PUMICE_API void pumice_rope_turns(float base, uint32_t first_position, uint32_t tokens, uint32_t head_size,
                                  float *turns);

typedef struct pumice_attention_desc {
    size_t struct_size;
    float scale; /* of the scores; default: 1 / sqrt(head_size) */
    bool causal; /* the last query sees every key, and each earlier one sees one fewer */
} pumice_attention_desc;
/* All are [..., tokens, heads, head_size], and batches broadcast. Keys and values may have fewer heads, each of which
 * serves consecutive query heads. */
PUMICE_API pumice_value pumice_attend(pumice_value queries, pumice_value keys, pumice_value values,
                                      const pumice_attention_desc *desc);

#ifdef __cplusplus
}
#endif
#endif
