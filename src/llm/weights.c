/* The names and shapes of a decoder's tensors in each format. */
#include "llm/weights.h"

#include <stdio.h>
#include <string.h>

/* Names are indexed by pm_checkpoint_kind. */
typedef const char *const names[2];

static names LAYER_PREFIX = {"blk", "model.layers"};
static names EMBEDDING = {"token_embd.weight", "model.embed_tokens.weight"};
static names OUTPUT_NORM = {"output_norm.weight", "model.norm.weight"};
static names OUTPUT = {"output.weight", "lm_head.weight"};
static const char ROPE_DIVISORS[] = "rope_freqs.weight";
/* Old folders hold this table, which transformers makes again from the settings. */
static const char DERIVED_SUFFIX[] = ".rotary_emb.inv_freq";

typedef enum dimension { GAIN, WIDTH, QUERY_WIDTH, KV_WIDTH, FEED_FORWARD_WIDTH, VOCABULARY } dimension;

static const struct {
    names name;
    dimension rows, columns;
} LAYER_WEIGHTS[PM_LAYER_WEIGHT_COUNT] = {
    [PM_ATTENTION_NORM] = {{"attn_norm", "input_layernorm"}, GAIN, WIDTH},
    [PM_QUERY] = {{"attn_q", "self_attn.q_proj"}, QUERY_WIDTH, WIDTH},
    [PM_KEY] = {{"attn_k", "self_attn.k_proj"}, KV_WIDTH, WIDTH},
    [PM_VALUE] = {{"attn_v", "self_attn.v_proj"}, KV_WIDTH, WIDTH},
    [PM_ATTENTION_OUTPUT] = {{"attn_output", "self_attn.o_proj"}, WIDTH, QUERY_WIDTH},
    [PM_FEED_FORWARD_NORM] = {{"ffn_norm", "post_attention_layernorm"}, GAIN, WIDTH},
    [PM_GATE] = {{"ffn_gate", "mlp.gate_proj"}, FEED_FORWARD_WIDTH, WIDTH},
    [PM_UP] = {{"ffn_up", "mlp.up_proj"}, FEED_FORWARD_WIDTH, WIDTH},
    [PM_DOWN] = {{"ffn_down", "mlp.down_proj"}, WIDTH, FEED_FORWARD_WIDTH},
};

typedef struct loader {
    const pm_checkpoint *checkpoint;
    pm_checkpoint_kind kind;
    pm_architecture *architecture;
    bool *used; /* by the checkpoint's tensor index */
    PM_LIST(pm_tensor_desc) descs;
    pm_arena scratch;
} loader;

static uint32_t length_of(const pm_architecture *model, dimension which) {
    const uint32_t lengths[] = {[GAIN] = 1,
                                [WIDTH] = model->width,
                                [QUERY_WIDTH] = model->heads * model->head_size,
                                [KV_WIDTH] = model->kv_heads * model->head_size,
                                [FEED_FORWARD_WIDTH] = model->feed_forward_width,
                                [VOCABULARY] = model->vocabulary};
    return lengths[which];
}

static uint64_t bytes_of(const pm_host_matrix *matrix) {
    return pm_matrix_bytes(matrix->type, matrix->rows, matrix->columns);
}

static bool has(const loader *load, const char *name) {
    size_t index = 0;
    return pm_checkpoint_find_tensor(load->checkpoint, name, &index);
}

/* `rows` of 0 takes any number. */
static pumice_status take(loader *load, const char *name, uint32_t rows, uint32_t columns, pm_host_matrix *matrix,
                          pumice_error *err) {
    size_t index = 0;
    if (!pm_checkpoint_find_tensor(load->checkpoint, name, &index))
        return pm_fail(err, PUMICE_ERR_FORMAT, "tensor %s is missing", name);
    PM_TRY(pm_checkpoint_matrix(load->checkpoint, index, matrix, err));
    rows = rows ? rows : PM_MAX(matrix->rows, 1);
    if (matrix->rows != rows || matrix->columns != columns)
        return pm_fail(err, PUMICE_ERR_FORMAT, "tensor %s is %u x %u, but the model's settings call for %u x %u", name,
                       matrix->rows, matrix->columns, rows, columns);
    load->used[index] = true;
    return PUMICE_OK;
}

static pumice_status take_f32_vector(loader *load, const char *name, uint32_t length, pm_host_matrix *vector,
                                     pumice_error *err) {
    PM_TRY(take(load, name, 1, length, vector, err));
    float *values = PM_ARENA_NEW(&load->scratch, float, length);
    if (!values)
        return pm_fail_memory(err);
    pm_matrix_decode_row(vector, 0, values);
    vector->type = PM_TYPE_F32;
    vector->data = values;
    return PUMICE_OK;
}

static pumice_status add(loader *load, const char *name, dimension rows, dimension columns, pumice_error *err) {
    pm_tensor_desc desc = {.layout = rows == GAIN ? PM_LAYOUT_ARRAY : PM_LAYOUT_MATRIX};
    uint32_t width = length_of(load->architecture, columns);
    PM_TRY(rows == GAIN ? take_f32_vector(load, name, width, &desc.source, err)
                        : take(load, name, length_of(load->architecture, rows), width, &desc.source, err));
    return PM_PUSH(&load->descs, desc) ? PUMICE_OK : pm_fail_memory(err);
}

static pumice_status add_layers(loader *load, pumice_error *err) {
    for (uint32_t layer = 0; layer < load->architecture->layers; layer++) {
        for (size_t i = 0; i < PM_LAYER_WEIGHT_COUNT; i++) {
            char name[128];
            (void)snprintf(name, sizeof name, "%s.%u.%s.weight", LAYER_PREFIX[load->kind], layer,
                           LAYER_WEIGHTS[i].name[load->kind]);
            PM_TRY(add(load, name, LAYER_WEIGHTS[i].rows, LAYER_WEIGHTS[i].columns, err));
        }
    }
    return PUMICE_OK;
}

/* Adds the embedding, and after it the output matrix unless that is the same. A tied pair may be stored under either
 * name, or twice. */
static pumice_status add_embedding_and_output(loader *load, pumice_error *err) {
    const char *embedding = EMBEDDING[load->kind];
    const char *output = OUTPUT[load->kind];
    bool may_tie = load->architecture->may_tie;
    bool stored_as_output = may_tie && load->kind == PM_CHECKPOINT_FOLDER && !has(load, embedding) && has(load, output);
    PM_TRY(add(load, stored_as_output ? output : embedding, VOCABULARY, WIDTH, err));
    load->architecture->vocabulary = load->descs.items[load->descs.count - 1].source.rows;
    if (stored_as_output || (may_tie && !has(load, output)))
        return PUMICE_OK;
    PM_TRY(add(load, output, VOCABULARY, WIDTH, err));
    const pm_host_matrix *first = &load->descs.items[load->descs.count - 2].source;
    const pm_host_matrix *second = &load->descs.items[load->descs.count - 1].source;
    if (may_tie && first->type == second->type && memcmp(first->data, second->data, bytes_of(first)) == 0)
        load->descs.count--;
    return PUMICE_OK;
}

static pumice_status make_rope_frequencies(loader *load, pm_weights *weights, pumice_error *err) {
    uint32_t pairs = load->architecture->head_size / 2;
    pm_host_matrix divisors = {0};
    if (load->kind == PM_CHECKPOINT_GGUF && has(load, ROPE_DIVISORS))
        PM_TRY(take_f32_vector(load, ROPE_DIVISORS, pairs, &divisors, err));
    weights->rope_frequencies = PM_NEW(float, pairs);
    if (!weights->rope_frequencies)
        return pm_fail_memory(err);
    pm_rope_frequencies(&load->architecture->rope, divisors.data, pairs, weights->rope_frequencies);
    return PUMICE_OK;
}

static pumice_status refuse_unused(const loader *load, pumice_error *err) {
    for (size_t i = 0; i < pm_checkpoint_tensor_count(load->checkpoint); i++) {
        const char *name = pm_checkpoint_tensor_name(load->checkpoint, i);
        const char *suffix = strstr(name, DERIVED_SUFFIX);
        if (!load->used[i] && !(suffix && strcmp(suffix, DERIVED_SUFFIX) == 0))
            return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "tensor %s has no place in a Llama model of %u layers", name,
                           load->architecture->layers);
    }
    return PUMICE_OK;
}

static pumice_status load_all(loader *load, pm_backend *backend, const pumice_progress *progress, pm_weights *weights,
                              pumice_error *err) {
    PM_TRY(add_layers(load, err));
    size_t output_norm = load->descs.count;
    PM_TRY(add(load, OUTPUT_NORM[load->kind], GAIN, WIDTH, err));
    PM_TRY(add_embedding_and_output(load, err));
    PM_TRY(make_rope_frequencies(load, weights, err));
    PM_TRY(refuse_unused(load, err));
    if (!backend)
        return PUMICE_OK;

    weights->tensors = PM_NEW(pm_tensor *, load->descs.count);
    if (!weights->tensors)
        return pm_fail_memory(err);
    PM_TRY(
        backend->ops->tensors_create(backend, load->descs.items, load->descs.count, progress, weights->tensors, err));
    weights->count = load->descs.count;
    weights->output_norm = weights->tensors[output_norm];
    weights->embedding = weights->tensors[output_norm + 1];
    weights->output = weights->tensors[weights->count - 1];
    for (size_t i = 0; i < weights->count; i++)
        weights->bytes += bytes_of(&load->descs.items[i].source);
    return PUMICE_OK;
}

pumice_status pm_weights_load(const pm_checkpoint *checkpoint, pm_architecture *architecture, pm_backend *backend,
                              const pumice_progress *progress, pm_weights *weights, pumice_error *err) {
    *weights = (pm_weights){0};
    loader load = {checkpoint, pm_checkpoint_kind_of(checkpoint), architecture};
    load.used = PM_ARENA_NEW(&load.scratch, bool, pm_checkpoint_tensor_count(checkpoint));
    pumice_status status = load.used ? load_all(&load, backend, progress, weights, err) : pm_fail_memory(err);
    pm_free(load.descs.items);
    pm_arena_free(&load.scratch);
    return status;
}

void pm_weights_free(pm_weights *weights, pm_backend *backend) {
    for (size_t i = 0; i < weights->count; i++)
        backend->ops->tensor_destroy(weights->tensors[i]);
    pm_free(weights->tensors);
    pm_free(weights->rope_frequencies);
}
