/* Reading a tokenizer from GGUF metadata. */
#include "text/parts.h"
#include "text/unicode.h"

#define KEY(name) "tokenizer.ggml." name

enum { TYPE_NORMAL = 1, TYPE_UNKNOWN, TYPE_CONTROL, TYPE_USER_DEFINED, TYPE_UNUSED, TYPE_BYTE };

/* GGUF only names a byte-level tokenizer's family. This is what each family's tokenizer.json says. */
typedef struct family {
    const char *names[4];
    const char *patterns[4];
    bool composes, whole_words_first, adds_start;
} family;

#define CONTRACTIONS "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define WORD_LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SIGNS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define LLAMA3_PATTERN CONTRACTIONS "|" WORD_LEAD "\\p{L}+|\\p{N}{1,3}|" SIGNS "[\\r\\n]*|" SPACES
#define QWEN2_PATTERN CONTRACTIONS "|" WORD_LEAD "\\p{L}+|\\p{N}|" SIGNS "[\\r\\n]*|" SPACES
#define TEKKEN_PATTERN WORD_LEAD UPPER "*" LOWER "+|" WORD_LEAD UPPER "+" LOWER "*|\\p{N}|" SIGNS "[\\r\\n/]*|" SPACES

static const family FAMILIES[] = {
    {{"default"}, {"[\\p{P}\\$\\+<=>\\^~\\|]+", PM_GPT2_PATTERN, "\\p{N}+", "[0-9][0-9][0-9]"}},
    {{"gpt-2", "phi-2"}, {PM_GPT2_PATTERN}},
    {{"smollm", "starcoder", "refact"}, {"\\p{N}", PM_GPT2_PATTERN}},
    {{"llama-bpe", "llama3", "llama-v3"}, {LLAMA3_PATTERN}, .whole_words_first = true, .adds_start = true},
    {{"smaug-bpe", "dbrx"}, {LLAMA3_PATTERN}},
    {{"qwen2", "deepseek-r1-qwen"}, {QWEN2_PATTERN}, .composes = true},
    {{"tekken", "pixtral"}, {TEKKEN_PATTERN}, .whole_words_first = true, .adds_start = true},
};

typedef struct arrays {
    pm_span *tokens, *merges;
    double *types, *scores;
    size_t token_count, merge_count, type_count, score_count;
} arrays;

static bool flag(const json_t *settings, const char *key, bool otherwise) {
    const json_t *value = json_object_get(settings, key);
    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

static bool has_architecture(const json_t *settings, const char *name) {
    return pm_span_is(pm_json_span(json_object_get(settings, "general.architecture")), name);
}

/* Files from before May 2024 name no family. Two architectures of that time were published with one tokenizer only. */
static pm_span family_name(const json_t *settings) {
    if (json_object_get(settings, KEY("pre")))
        return pm_json_span(json_object_get(settings, KEY("pre")));
    return pm_span_of(has_architecture(settings, "phi2")    ? "phi-2"
                      : has_architecture(settings, "qwen2") ? "qwen2"
                                                            : "");
}

static const family *find_family(pm_span name) {
    for (const family *at = FAMILIES; at < FAMILIES + PM_COUNT(FAMILIES); at++)
        for (size_t i = 0; i < PM_COUNT(at->names) && at->names[i]; i++)
            if (pm_span_is(name, at->names[i]))
                return at;
    return NULL;
}

static pumice_status set_up_byte_level(pm_tokenizer *tokenizer, const json_t *settings, bool *adds_start,
                                       pumice_error *err) {
    pm_span name = family_name(settings);
    if (name.size == 0)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                       KEY("pre") " is missing, so the way to split text is unknown; convert the model again");
    const family *found = find_family(name);
    if (!found)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the pre-tokenizer \"%.*s\" is not supported", PM_SPAN_ARGS(name));
    *adds_start = found->adds_start;
    tokenizer->vocabulary.whole_words_first = found->whole_words_first;
    if (found->composes)
        PM_TRY(pm_steps_add(&tokenizer->normalizer, (pm_step){.kind = PM_STEP_NORMALIZE, .composed = true}, err));
    pm_steps *steps = &tokenizer->pre_tokenizer;
    for (size_t i = 0; i < PM_COUNT(found->patterns) && found->patterns[i]; i++)
        PM_TRY(pm_steps_add_split(steps, pm_span_of(found->patterns[i]), false, PM_SPLIT_ISOLATED, err));
    return pm_steps_add(steps, (pm_step){.kind = PM_STEP_BYTE_LEVEL}, err);
}

static pumice_status set_up_sentencepiece(pm_tokenizer *tokenizer, const json_t *settings, pumice_error *err) {
    if (flag(settings, KEY("remove_extra_whitespaces"), false))
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, KEY("remove_extra_whitespaces") " is not supported");
    if (json_object_get(settings, KEY("precompiled_charsmap")))
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, KEY("precompiled_charsmap") " is not supported");
    pm_vocabulary *vocabulary = &tokenizer->vocabulary;
    vocabulary->scored = vocabulary->byte_fallback = vocabulary->fuses_unknown = true;
    pm_span metaspace = pm_span_of(PM_METASPACE);
    if (flag(settings, KEY("add_space_prefix"), true))
        PM_TRY(pm_steps_add(&tokenizer->normalizer, (pm_step){.kind = PM_STEP_PREFIX, .text = metaspace}, err));
    return pm_steps_add(&tokenizer->normalizer, (pm_step){PM_STEP_REPLACE, .from = {" ", 1}, .text = metaspace}, err);
}

/* A converter that had no SentencePiece model to read gives all pieces one score. */
static bool has_scores(const arrays *read) {
    const double *first = NULL;
    for (size_t id = 0; read->scores && id < read->score_count; id++) {
        if (read->types && read->types[id] != TYPE_NORMAL)
            continue;
        if (first && *first != read->scores[id])
            return true;
        first = &read->scores[id];
    }
    return false;
}

/* SentencePiece numbers its pieces in the order that they merge, but for runs of spaces, which merge last. */
static float score_from_id(pm_span text, size_t id) {
    return -(float)(pm_skip_spaces(text, 0) == text.size ? PM_MAX_VOCABULARY : id);
}

static pumice_status read_token(pm_tokenizer *tokenizer, const arrays *read, size_t id, pumice_error *err) {
    pm_vocabulary *vocabulary = &tokenizer->vocabulary;
    pm_span text = read->tokens[id];
    double type = read->types ? read->types[id] : TYPE_NORMAL;
    if (type == TYPE_NORMAL && vocabulary->scored && pm_spells_a_marker(text))
        type = TYPE_CONTROL;
    /* A listed merge may make a piece of any type. */
    if (type == TYPE_NORMAL || type == TYPE_BYTE || !vocabulary->scored)
        PM_TRY(pm_vocabulary_set(vocabulary, id, text, PM_PIECE_NORMAL, err));
    if (type == TYPE_NORMAL && vocabulary->scored)
        pm_vocabulary_score(vocabulary, id, read->scores ? (float)read->scores[id] : score_from_id(text, id));
    if (type == TYPE_NORMAL || type == TYPE_BYTE)
        return PUMICE_OK;
    if (type != TYPE_UNKNOWN && type != TYPE_CONTROL && type != TYPE_USER_DEFINED)
        return pm_vocabulary_set(vocabulary, id, text, PM_PIECE_UNUSED, err);
    if (type == TYPE_UNKNOWN && vocabulary->scored && vocabulary->unknown == PM_NO_TOKEN)
        tokenizer->roles[PM_TOKEN_UNK] = vocabulary->unknown = (int32_t)id;
    return pm_tokenizer_add_token(tokenizer, (pm_added_token){text, (int32_t)id, .control = type != TYPE_USER_DEFINED},
                                  err);
}

static pumice_status read_vocabulary(pm_tokenizer *tokenizer, arrays *read, pumice_error *err) {
    if (read->token_count == 0)
        return pm_fail(err, PUMICE_ERR_FORMAT, KEY("tokens") " is missing");
    if ((read->types && read->type_count != read->token_count) ||
        (read->scores && read->score_count != read->token_count))
        return pm_fail(err, PUMICE_ERR_FORMAT, "the tokenizer has %zu tokens, but %zu types and %zu scores",
                       read->token_count, read->type_count, read->score_count);
    if (!tokenizer->vocabulary.scored && !read->merges)
        return pm_fail(err, PUMICE_ERR_FORMAT, KEY("merges") " is missing");
    if (!has_scores(read)) {
        pm_free(read->scores);
        read->scores = NULL;
    }
    for (size_t id = 0; id < read->token_count; id++) {
        pm_span *text = &read->tokens[id]; /* copied, as the file may change */
        text->bytes = pm_arena_copy(&tokenizer->strings, text->bytes, text->size);
        PM_TRY(text->bytes ? read_token(tokenizer, read, id, err) : pm_fail_memory(err));
    }
    for (size_t i = 0; i < read->merge_count && !tokenizer->vocabulary.scored; i++)
        PM_TRY(pm_vocabulary_add_merge_line(&tokenizer->vocabulary, read->merges[i], err));
    return PUMICE_OK;
}

/* Leaves `token` alone if the key is absent, or holds the -1 that some converters write for "none". */
static pumice_status read_id(const pm_tokenizer *tokenizer, const json_t *settings, const char *key, int32_t *token,
                             pumice_error *err) {
    int32_t id = pm_json_token(json_object_get(settings, key));
    if (id == PM_NO_TOKEN)
        return PUMICE_OK;
    if ((size_t)id >= pm_tokenizer_size(tokenizer))
        return pm_fail(err, PUMICE_ERR_FORMAT, "%s is %d, but there are %zu tokens", key, id,
                       pm_tokenizer_size(tokenizer));
    *token = id;
    return PUMICE_OK;
}

/* Some converters list a start or end token as a normal piece, which a template could then not spell. */
static pumice_status make_control(pm_tokenizer *tokenizer, int32_t id, pumice_error *err) {
    if (id == PM_NO_TOKEN)
        return PUMICE_OK;
    pm_added_token token = {tokenizer->vocabulary.pieces.items[id].text, id, .control = true};
    return pm_tokenizer_add_token(tokenizer, token, err);
}

static pumice_status read_roles(pm_tokenizer *tokenizer, const json_t *settings, bool adds_start, pumice_error *err) {
    static const char *const ROLE_KEYS[PM_TOKEN_ROLES] = {KEY("bos_token_id"), KEY("eos_token_id"),
                                                          KEY("unknown_token_id"), KEY("padding_token_id")};
    static const char *const END_KEYS[] = {KEY("eot_token_id"), KEY("eom_token_id")};
    int32_t *roles = tokenizer->roles;
    if (tokenizer->vocabulary.scored && pm_tokenizer_size(tokenizer) > 2) {
        roles[PM_TOKEN_BOS] = 1; /* SentencePiece's defaults */
        roles[PM_TOKEN_EOS] = 2;
    }
    for (size_t role = 0; role < PM_TOKEN_ROLES; role++)
        PM_TRY(read_id(tokenizer, settings, ROLE_KEYS[role], &roles[role], err));
    PM_TRY(make_control(tokenizer, roles[PM_TOKEN_BOS], err));
    PM_TRY(make_control(tokenizer, roles[PM_TOKEN_EOS], err));
    for (size_t i = 0; i < PM_COUNT(END_KEYS); i++) {
        int32_t end = PM_NO_TOKEN;
        PM_TRY(read_id(tokenizer, settings, END_KEYS[i], &end, err));
        PM_TRY(make_control(tokenizer, end, err));
        if (end != PM_NO_TOKEN)
            tokenizer->vocabulary.pieces.items[end].ends_generation = true;
    }
    adds_start = flag(settings, KEY("add_bos_token"), adds_start) && roles[PM_TOKEN_BOS] != PM_NO_TOKEN;
    bool adds_end = flag(settings, KEY("add_eos_token"), false) && roles[PM_TOKEN_EOS] != PM_NO_TOKEN;
    if ((adds_start && !PM_PUSH(&tokenizer->before, roles[PM_TOKEN_BOS])) ||
        (adds_end && !PM_PUSH(&tokenizer->after, roles[PM_TOKEN_EOS])))
        return pm_fail_memory(err);
    return PUMICE_OK;
}

/* GGUF has no flag for it, but Phi-3's added tokens swallow the white space after them, such as its template's. */
static void strip_after_added_tokens(pm_tokenizer *tokenizer) {
    for (size_t i = 0; i < tokenizer->added.count; i++) {
        pm_added_token *at = &tokenizer->added.items[i];
        at->strips_right =
            !pm_span_is(at->text, "<unk>") && !pm_span_is(at->text, "<s>") && !pm_span_is(at->text, "<|endoftext|>");
    }
}

static pumice_status read_arrays(const pm_checkpoint *checkpoint, arrays *read, pumice_error *err) {
    PM_TRY(pm_checkpoint_strings(checkpoint, KEY("tokens"), &read->tokens, &read->token_count, err));
    PM_TRY(pm_checkpoint_strings(checkpoint, KEY("merges"), &read->merges, &read->merge_count, err));
    PM_TRY(pm_checkpoint_numbers(checkpoint, KEY("token_type"), &read->types, &read->type_count, err));
    return pm_checkpoint_numbers(checkpoint, KEY("scores"), &read->scores, &read->score_count, err);
}

static pumice_status build(pm_tokenizer *tokenizer, const json_t *settings, pm_span model, arrays *read,
                           pumice_error *err) {
    bool adds_start = true;
    if (pm_span_is(model, "gpt2"))
        PM_TRY(set_up_byte_level(tokenizer, settings, &adds_start, err));
    else if (pm_span_is(model, "llama"))
        PM_TRY(set_up_sentencepiece(tokenizer, settings, err));
    else
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the tokenizer \"%.*s\" is not supported", PM_SPAN_ARGS(model));
    PM_TRY(read_vocabulary(tokenizer, read, err));
    PM_TRY(read_roles(tokenizer, settings, adds_start, err));
    if (tokenizer->vocabulary.scored && has_architecture(settings, "phi3"))
        strip_after_added_tokens(tokenizer);
    return PUMICE_OK;
}

pumice_status pm_tokenizer_read_gguf(pm_tokenizer *tokenizer, const pm_checkpoint *checkpoint, pumice_error *err) {
    const json_t *settings = pm_checkpoint_settings(checkpoint);
    pm_span model = pm_json_span(json_object_get(settings, KEY("model")));
    if (model.size == 0 || pm_span_is(model, "none") || pm_span_is(model, "no_vocab"))
        return PUMICE_OK;
    arrays read = {0};
    pumice_status status = read_arrays(checkpoint, &read, err);
    if (status == PUMICE_OK) {
        status = build(tokenizer, settings, model, &read, err);
        if (status != PUMICE_OK)
            pm_error_prefix(err, "%s", pm_checkpoint_path(checkpoint));
    }
    pm_free(read.tokens);
    pm_free(read.merges);
    pm_free(read.types);
    pm_free(read.scores);
    return status;
}
