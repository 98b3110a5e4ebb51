/* The names and shapes of a decoder's tensors in each format. */
#include "llm/finder.h"

#include <stdio.h>
#include <string.h>

typedef struct spelling {
    const char *name; /* '#' stands for an expert's number; without it, the experts follow each other */
    pm_parts parts;   /* the rows of several follow each other */
    pm_parts unless;  /* the name means something else in a model that has one of these */
} spelling;

#define GATE_AND_UP (PM_PART(GATE) | PM_PART(UP))
#define EXPERT_GATE_AND_UP (PM_PART(EXPERT_GATE) | PM_PART(EXPERT_UP))

static const spelling GGUF_SPELLINGS[] = {
    {"token_embd", PM_PART(EMBEDDING)},
    {"attn_norm", PM_PART(ATTENTION_NORM)},
    {"attn_q", PM_PART(QUERY)},
    {"attn_k", PM_PART(KEY)},
    {"attn_v", PM_PART(VALUE)},
    {"attn_qkv", PM_QUERY_KEY_VALUE},
    {"attn_q_norm", PM_PART(QUERY_NORM)},
    {"attn_k_norm", PM_PART(KEY_NORM)},
    {"attn_output", PM_PART(ATTENTION_OUTPUT)},
    {"post_attention_norm", PM_PART(ATTENTION_OUTPUT_NORM)},
    {"ffn_norm", PM_PART(FEED_FORWARD_NORM)},
    {"ffn_gate", PM_PART(GATE)},
    {"ffn_up", PM_PART(UP)},
    {"ffn_up", GATE_AND_UP},
    {"ffn_down", PM_PART(DOWN)},
    {"ffn_gate_inp", PM_PART(ROUTER)},
    {"ffn_gate_exps", PM_PART(EXPERT_GATE)},
    {"ffn_up_exps", PM_PART(EXPERT_UP)},
    {"ffn_down_exps", PM_PART(EXPERT_DOWN)},
    {"ffn_gate.#", PM_PART(EXPERT_GATE)},
    {"ffn_up.#", PM_PART(EXPERT_UP)},
    {"ffn_down.#", PM_PART(EXPERT_DOWN)},
    {"post_ffw_norm", PM_PART(DOWN_NORM)},
    {"output_norm", PM_PART(OUTPUT_NORM)},
    {"output", PM_PART(OUTPUT)},
    {NULL},
};

static const spelling FOLDER_SPELLINGS[] = {
    {"embed_tokens", PM_PART(EMBEDDING)},
    {"input_layernorm", PM_PART(ATTENTION_NORM)},
    {"self_attn.q_proj", PM_PART(QUERY)},
    {"self_attn.k_proj", PM_PART(KEY)},
    {"self_attn.v_proj", PM_PART(VALUE)},
    {"self_attn.qkv_proj", PM_QUERY_KEY_VALUE},
    {"self_attn.q_norm", PM_PART(QUERY_NORM)},
    {"self_attn.k_norm", PM_PART(KEY_NORM)},
    {"self_attn.dense", PM_PART(ATTENTION_OUTPUT), .unless = PM_PART(FEED_FORWARD_NORM)},
    {"self_attn.o_proj", PM_PART(ATTENTION_OUTPUT)},
    {"post_attention_layernorm", PM_PART(ATTENTION_OUTPUT_NORM)},
    {"post_attention_layernorm", PM_PART(FEED_FORWARD_NORM), .unless = PM_PART(ATTENTION_OUTPUT_NORM)},
    {"pre_feedforward_layernorm", PM_PART(FEED_FORWARD_NORM)},
    {"mlp.fc1", PM_PART(UP), .unless = PM_PART(GATE)},
    {"mlp.fc2", PM_PART(DOWN), .unless = PM_PART(GATE)},
    {"mlp.gate_proj", PM_PART(GATE)},
    {"mlp.up_proj", PM_PART(UP)},
    {"mlp.down_proj", PM_PART(DOWN)},
    {"mlp.gate_up_proj", GATE_AND_UP},
    {"mlp.gate", PM_PART(ROUTER)},
    {"mlp.experts.#.gate_proj", PM_PART(EXPERT_GATE)},
    {"mlp.experts.#.up_proj", PM_PART(EXPERT_UP)},
    {"mlp.experts.#.down_proj", PM_PART(EXPERT_DOWN)},
    {"mlp.experts.gate_up_proj", EXPERT_GATE_AND_UP},
    {"mlp.experts.down_proj", PM_PART(EXPERT_DOWN)},
    {"block_sparse_moe.gate", PM_PART(ROUTER)},
    {"block_sparse_moe.experts.#.w1", PM_PART(EXPERT_GATE)},
    {"block_sparse_moe.experts.#.w3", PM_PART(EXPERT_UP)},
    {"block_sparse_moe.experts.#.w2", PM_PART(EXPERT_DOWN)},
    {"post_feedforward_layernorm", PM_PART(DOWN_NORM)},
    {"final_layernorm", PM_PART(OUTPUT_NORM), .unless = PM_PART(FEED_FORWARD_NORM)},
    {"norm", PM_PART(OUTPUT_NORM)},
    {"lm_head", PM_PART(OUTPUT)},
    {NULL},
};

typedef struct pm_naming {
    const spelling *spellings;
    const char *body, *layers, *head; /* what comes before the names, a layer's number and the output's name */
    const char *for_pictures[2];      /* how the names of the tensors that only see pictures start */
} pm_naming;

static const pm_naming GGUF_NAMING = {GGUF_SPELLINGS, "", "blk.", ""};
static const pm_naming FOLDER_NAMINGS[] = {
    {FOLDER_SPELLINGS, "model.", "layers.", ""},
    {FOLDER_SPELLINGS,
     "language_model.model.",
     "layers.",
     "language_model.",
     {"vision_tower.", "multi_modal_projector."}},
    {FOLDER_SPELLINGS, "model.language_model.", "layers.", "", {"model.vision_tower.", "model.multi_modal_projector."}},
};

/* Old folders hold this table, which transformers makes again from the settings. */
static const char DERIVED_SUFFIX[] = ".rotary_emb.inv_freq";

typedef enum dimension { ONE, WIDTH, HEAD, QUERIES, KEYS, INNER, EXPERTS, VOCABULARY } dimension;

static const struct {
    dimension rows, columns;
} SHAPES[PM_PART_COUNT] = {
    [PM_ATTENTION_NORM] = {ONE, WIDTH},
    [PM_QUERY] = {QUERIES, WIDTH},
    [PM_KEY] = {KEYS, WIDTH},
    [PM_VALUE] = {KEYS, WIDTH},
    [PM_QUERY_NORM] = {ONE, HEAD},
    [PM_KEY_NORM] = {ONE, HEAD},
    [PM_ATTENTION_OUTPUT] = {WIDTH, QUERIES},
    [PM_ATTENTION_OUTPUT_NORM] = {ONE, WIDTH},
    [PM_FEED_FORWARD_NORM] = {ONE, WIDTH},
    [PM_GATE] = {INNER, WIDTH},
    [PM_UP] = {INNER, WIDTH},
    [PM_DOWN] = {WIDTH, INNER},
    [PM_ROUTER] = {EXPERTS, WIDTH},
    [PM_EXPERT_GATE] = {INNER, WIDTH},
    [PM_EXPERT_UP] = {INNER, WIDTH},
    [PM_EXPERT_DOWN] = {WIDTH, INNER},
    [PM_DOWN_NORM] = {ONE, WIDTH},
    [PM_EMBEDDING] = {VOCABULARY, WIDTH},
    [PM_OUTPUT_NORM] = {ONE, WIDTH},
    [PM_OUTPUT] = {VOCABULARY, WIDTH},
};

enum { NAME_SIZE = 160 };

/* Where something lies in its tensor: among the rows, or a vector among the columns. */
typedef struct extent {
    uint64_t rows, columns; /* of the whole tensor */
    uint64_t first, count;
} extent;

static uint32_t length_of(const pm_architecture *model, dimension which) {
    const uint32_t lengths[] = {[ONE] = 1,
                                [WIDTH] = model->width,
                                [HEAD] = model->head_size,
                                [QUERIES] = model->heads * model->head_size,
                                [KEYS] = model->kv_heads * model->head_size,
                                [INNER] = model->feed_forward_width,
                                [EXPERTS] = model->experts,
                                [VOCABULARY] = model->vocabulary};
    return lengths[which];
}

static uint32_t outputs_of(const pm_architecture *model, pm_part part) {
    return length_of(model, SHAPES[part].rows == ONE ? SHAPES[part].columns : SHAPES[part].rows);
}

bool pm_wanted_is_vector(pm_wanted wanted) {
    return wanted.is_bias || SHAPES[wanted.part].rows == ONE;
}

static extent extent_in(const pm_architecture *model, const spelling *spelt, pm_wanted wanted) {
    extent where = {.count = outputs_of(model, wanted.part)};
    uint64_t total = 0;
    for (pm_part part = 0; part < PM_PART_COUNT; part++) {
        if (part == wanted.part)
            where.first = total;
        if (pm_parts_have(spelt->parts, part))
            total += outputs_of(model, part);
    }
    if ((spelt->parts & PM_EXPERTS) && !strchr(spelt->name, '#')) {
        where.first += wanted.expert * total;
        total *= model->experts;
    }
    where.rows = pm_wanted_is_vector(wanted) ? 1 : total;
    where.columns = pm_wanted_is_vector(wanted) ? total : length_of(model, SHAPES[wanted.part].columns);
    return where;
}

static bool spells(const pm_architecture *model, const spelling *spelt, pm_part part) {
    return pm_parts_have(spelt->parts, part) && (spelt->parts & ~model->parts) == 0 && !(spelt->unless & model->parts);
}

/* Writes the tensor's name, and looks it up. */
static bool look_up(const pm_finder *finder, const spelling *spelt, pm_wanted wanted, char name[NAME_SIZE],
                    size_t *index) {
    const pm_naming *naming = finder->naming;
    int size = snprintf(name, NAME_SIZE, "%s", wanted.part == PM_OUTPUT ? naming->head : naming->body);
    if (wanted.part < PM_EMBEDDING)
        size += snprintf(name + size, NAME_SIZE - (size_t)size, "%s%u.", naming->layers, wanted.layer);
    const char *mark = strchr(spelt->name, '#');
    if (mark)
        size += snprintf(name + size, NAME_SIZE - (size_t)size, "%.*s%u", (int)(mark - spelt->name), spelt->name,
                         wanted.expert);
    size += snprintf(name + size, NAME_SIZE - (size_t)size, "%s", mark ? mark + 1 : spelt->name);
    /* transformers' stacks of experts are bare parameters. */
    if ((spelt->parts & PM_EXPERTS) && pm_checkpoint_find_tensor(finder->checkpoint, name, index))
        return true;
    (void)snprintf(name + size, NAME_SIZE - (size_t)size, "%s", wanted.is_bias ? ".bias" : ".weight");
    return pm_checkpoint_find_tensor(finder->checkpoint, name, index);
}

bool pm_finder_has(const pm_finder *finder, pm_wanted wanted) {
    char name[NAME_SIZE];
    size_t index = 0;
    for (const spelling *spelt = finder->naming->spellings; spelt->name; spelt++)
        if (spells(finder->architecture, spelt, wanted.part) && look_up(finder, spelt, wanted, name, &index))
            return true;
    return false;
}

pumice_status pm_finder_start(pm_finder *finder, const pm_checkpoint *checkpoint, const pm_architecture *architecture,
                              pm_arena *arena, pumice_error *err) {
    *finder = (pm_finder){checkpoint, architecture, arena, &GGUF_NAMING};
    if (pm_checkpoint_kind_of(checkpoint) != PM_CHECKPOINT_GGUF) {
        finder->naming = &FOLDER_NAMINGS[PM_COUNT(FOLDER_NAMINGS) - 1];
        while (finder->naming > FOLDER_NAMINGS && !pm_finder_has(finder, (pm_wanted){PM_ATTENTION_NORM}))
            finder->naming--;
    }
    finder->values_read = PM_ARENA_NEW(arena, uint64_t, pm_checkpoint_tensor_count(checkpoint));
    return finder->values_read ? PUMICE_OK : pm_fail_memory(err);
}

/* 0 rows in the extent stand for any number, which is then filled in. */
static pumice_status open_tensor(const pm_finder *finder, size_t index, extent *where, pm_host_matrix *matrix,
                                 pumice_error *err) {
    PM_TRY(pm_checkpoint_matrix(finder->checkpoint, index, matrix, err));
    if (where->rows == 0)
        where->rows = where->count = PM_MAX(matrix->rows, 1);
    if (matrix->rows != where->rows || matrix->columns != where->columns)
        return pm_fail(err, PUMICE_ERR_FORMAT, "tensor %s is %u x %u, but the model's settings call for %llu x %llu",
                       matrix->name, matrix->rows, matrix->columns, (unsigned long long)where->rows,
                       (unsigned long long)where->columns);
    return PUMICE_OK;
}

/* Opens the first tensor that has one of the part's names and the shape that goes with it. Failing that, it reports the
 * likeliest name. */
static pumice_status locate(const pm_finder *finder, pm_wanted wanted, size_t *index, extent *where,
                            pm_host_matrix *matrix, pumice_error *err) {
    char name[NAME_SIZE];
    char usual_name[NAME_SIZE] = "";
    pumice_error first_failure = {0};
    for (const spelling *spelt = finder->naming->spellings; spelt->name; spelt++) {
        if (!spells(finder->architecture, spelt, wanted.part))
            continue;
        bool is_there = look_up(finder, spelt, wanted, name, index);
        if (!usual_name[0])
            memcpy(usual_name, name, NAME_SIZE);
        *where = extent_in(finder->architecture, spelt, wanted);
        if (is_there &&
            open_tensor(finder, *index, where, matrix, first_failure.status ? NULL : &first_failure) == PUMICE_OK)
            return PUMICE_OK;
    }
    if (first_failure.status)
        return pm_fail(err, first_failure.status, "%s", first_failure.message);
    return pm_fail(err, PUMICE_ERR_FORMAT, "tensor %s is missing", usual_name);
}

pumice_status pm_finder_take(pm_finder *finder, pm_wanted wanted, pm_host_matrix *matrix, pumice_error *err) {
    size_t index = 0;
    extent where = {0};
    PM_TRY(locate(finder, wanted, &index, &where, matrix, err));
    if (!pm_wanted_is_vector(wanted)) {
        finder->values_read[index] += where.count * where.columns;
        return where.count == where.rows
                   ? PUMICE_OK
                   : pm_matrix_take_rows(matrix, (uint32_t)where.first, (uint32_t)where.count, err);
    }
    finder->values_read[index] += where.count;
    float *values = PM_ARENA_NEW(finder->arena, float, matrix->columns);
    if (!values)
        return pm_fail_memory(err);
    pm_matrix_decode_row(matrix, 0, values);
    for (uint32_t i = 0; !wanted.is_bias && i < matrix->columns; i++)
        values[i] += finder->architecture->gain_offset;
    *matrix = (pm_host_matrix){matrix->name, PM_TYPE_F32, 1, (uint32_t)where.count, values + where.first};
    return PUMICE_OK;
}

pumice_status pm_finder_take_named(pm_finder *finder, const char *name, uint32_t length, float *values,
                                   pumice_error *err) {
    size_t index = 0;
    if (!pm_checkpoint_find_tensor(finder->checkpoint, name, &index))
        return pm_fail(err, PUMICE_ERR_FORMAT, "tensor %s is missing", name);
    pm_host_matrix vector;
    PM_TRY(open_tensor(finder, index, &(extent){1, length}, &vector, err));
    pm_matrix_decode_row(&vector, 0, values);
    finder->values_read[index] = length;
    return PUMICE_OK;
}

static bool bears_on_text(const pm_naming *naming, const char *name) {
    for (size_t i = 0; i < PM_COUNT(naming->for_pictures); i++)
        if (naming->for_pictures[i] && strncmp(name, naming->for_pictures[i], strlen(naming->for_pictures[i])) == 0)
            return false;
    const char *suffix = strstr(name, DERIVED_SUFFIX);
    return !suffix || strcmp(suffix, DERIVED_SUFFIX) != 0;
}

pumice_status pm_finder_refuse_rest(const pm_finder *finder, pumice_error *err) {
    for (size_t i = 0; i < pm_checkpoint_tensor_count(finder->checkpoint); i++) {
        const char *name = pm_checkpoint_tensor_name(finder->checkpoint, i);
        pm_host_matrix matrix = {0};
        if (finder->values_read[i] > 0)
            PM_TRY(pm_checkpoint_matrix(finder->checkpoint, i, &matrix, err));
        bool is_read = finder->values_read[i] > 0 && finder->values_read[i] == (uint64_t)matrix.rows * matrix.columns;
        if (!is_read && bears_on_text(finder->naming, name))
            return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "tensor %s has no place in a %s model of %u layers", name,
                           finder->architecture->family, finder->architecture->layers);
    }
    return PUMICE_OK;
}
