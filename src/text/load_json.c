/* Reading tokenizer.json. Whatever would change the ids and is not implemented is refused by name. */
#include "text/parts.h"

static pm_span text_of(const json_t *object, const char *key) {
    return pm_json_span(json_object_get(object, key));
}

static bool is_set(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static bool is_absent(const json_t *value) {
    return !value || json_is_null(value);
}

static pumice_status refuse(const char *what, pm_span name, pumice_error *err) {
    return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the %s \"%.*s\" is not supported", what, PM_SPAN_ARGS(name));
}

/* Copies text that must outlive the JSON. */
static pumice_status keep(pm_tokenizer *tokenizer, pm_span *text, pumice_error *err) {
    text->bytes = pm_arena_copy(&tokenizer->strings, text->bytes, text->size);
    return text->bytes ? PUMICE_OK : pm_fail_memory(err);
}

typedef pumice_status part_reader(pm_tokenizer *tokenizer, const json_t *part, pm_span type, pumice_error *err);

/* Reads a part that may be absent, or a sequence of parts under `sequence_key`. */
static pumice_status read_parts(pm_tokenizer *tokenizer, const json_t *part, const char *sequence_key,
                                part_reader *read, pumice_error *err) {
    if (is_absent(part))
        return PUMICE_OK;
    if (!pm_span_is(text_of(part, "type"), "Sequence"))
        return read(tokenizer, part, text_of(part, "type"), err);
    const json_t *sequence = json_object_get(part, sequence_key);
    for (size_t i = 0; i < json_array_size(sequence); i++)
        PM_TRY(read_parts(tokenizer, json_array_get(sequence, i), sequence_key, read, err));
    return PUMICE_OK;
}

static pumice_status read_normalizer(pm_tokenizer *tokenizer, const json_t *part, pm_span type, pumice_error *err) {
    pm_step step = {.kind = PM_STEP_NORMALIZE};
    if (pm_span_is(type, "Prepend")) {
        step = (pm_step){.kind = PM_STEP_PREFIX, .text = text_of(part, "prepend")};
        PM_TRY(keep(tokenizer, &step.text, err));
    } else if (pm_span_is(type, "Replace")) {
        const json_t *pattern = json_object_get(part, "pattern");
        step = (pm_step){PM_STEP_REPLACE, .from = text_of(pattern, "String"), .text = text_of(part, "content")};
        if (step.from.size == 0)
            return refuse("Replace normalizer's pattern", text_of(pattern, "Regex"), err);
        PM_TRY(keep(tokenizer, &step.from, err));
        PM_TRY(keep(tokenizer, &step.text, err));
    } else {
        step.composed = pm_span_is(type, "NFC") || pm_span_is(type, "NFKC");
        step.compatibility = pm_span_is(type, "NFKD") || pm_span_is(type, "NFKC");
        if (!step.composed && !step.compatibility && !pm_span_is(type, "NFD"))
            return refuse("normalizer", type, err);
    }
    return pm_steps_add(&tokenizer->normalizer, step, err);
}

static pumice_status read_split(pm_steps *steps, const json_t *part, pumice_error *err) {
    static const char *const RULES[] = {[PM_SPLIT_ISOLATED] = "Isolated",
                                        [PM_SPLIT_REMOVED] = "Removed",
                                        [PM_SPLIT_JOINS_PREVIOUS] = "MergedWithPrevious",
                                        [PM_SPLIT_JOINS_NEXT] = "MergedWithNext",
                                        [PM_SPLIT_CONTIGUOUS] = "Contiguous"};
    const json_t *pattern = json_object_get(part, "pattern");
    bool literal = json_object_get(pattern, "String") != NULL;
    for (size_t rule = 0; rule < PM_COUNT(RULES); rule++) {
        if (!pm_span_is(text_of(part, "behavior"), RULES[rule]))
            continue;
        PM_TRY(pm_steps_add_split(steps, text_of(pattern, literal ? "String" : "Regex"), literal, rule, err));
        steps->items[steps->count - 1].inverted = is_set(part, "invert");
        return PUMICE_OK;
    }
    return refuse("Split behavior", text_of(part, "behavior"), err);
}

static pumice_status read_metaspace(pm_steps *steps, const json_t *part, pumice_error *err) {
    pm_span metaspace = pm_span_of(PM_METASPACE), scheme = text_of(part, "prepend_scheme");
    if (!pm_span_is(text_of(part, "replacement"), PM_METASPACE))
        return refuse("Metaspace replacement", text_of(part, "replacement"), err);
    bool never = pm_span_is(scheme, "never"), first = pm_span_is(scheme, "first");
    if (scheme.size && !never && !first && !pm_span_is(scheme, "always"))
        return refuse("prepend_scheme", scheme, err);
    PM_TRY(pm_steps_add(steps, (pm_step){PM_STEP_REPLACE, .from = {" ", 1}, .text = metaspace}, err));
    if (!never && !json_is_false(json_object_get(part, "add_prefix_space")))
        PM_TRY(pm_steps_add(
            steps, (pm_step){PM_STEP_PREFIX, .text = metaspace, .unless_present = true, .only_at_start = first}, err));
    if (json_is_false(json_object_get(part, "split")))
        return PUMICE_OK;
    return pm_steps_add_split(steps, metaspace, true, PM_SPLIT_JOINS_NEXT, err);
}

static pumice_status read_pre_tokenizer(pm_tokenizer *tokenizer, const json_t *part, pm_span type, pumice_error *err) {
    pm_steps *steps = &tokenizer->pre_tokenizer;
    if (pm_span_is(type, "Split"))
        return read_split(steps, part, err);
    if (pm_span_is(type, "Metaspace"))
        return read_metaspace(steps, part, err);
    if (pm_span_is(type, "Digits"))
        return pm_steps_add_split(steps, pm_span_of(is_set(part, "individual_digits") ? "\\p{N}" : "\\p{N}+"), false,
                                  PM_SPLIT_ISOLATED, err);
    if (!pm_span_is(type, "ByteLevel"))
        return refuse("pre-tokenizer", type, err);
    if (is_set(part, "add_prefix_space"))
        PM_TRY(pm_steps_add(steps, (pm_step){PM_STEP_PREFIX, .text = {" ", 1}, .unless_present = true}, err));
    if (!json_is_false(json_object_get(part, "use_regex")))
        PM_TRY(pm_steps_add_split(steps, pm_span_of(PM_GPT2_PATTERN), false, PM_SPLIT_ISOLATED, err));
    return pm_steps_add(steps, (pm_step){.kind = PM_STEP_BYTE_LEVEL}, err);
}

static pumice_status read_post_processor(pm_tokenizer *tokenizer, const json_t *part, pm_span type, pumice_error *err) {
    if (pm_span_is(type, "ByteLevel"))
        return PUMICE_OK; /* it only moves offsets */
    if (!pm_span_is(type, "TemplateProcessing"))
        return refuse("post-processor", type, err);
    const json_t *items = json_object_get(part, "single"), *groups = json_object_get(part, "special_tokens");
    pm_token_list *side = &tokenizer->before;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *special = json_object_get(json_array_get(items, i), "SpecialToken");
        if (!special) {
            side = &tokenizer->after;
            continue;
        }
        pm_span name = text_of(special, "id");
        const json_t *ids = json_object_get(json_object_getn(groups, name.bytes, name.size), "ids");
        for (size_t j = 0; j < PM_MAX(json_array_size(ids), 1); j++) {
            int32_t id = pm_json_token(json_array_get(ids, j));
            if ((size_t)id >= pm_tokenizer_size(tokenizer))
                return pm_fail(err, PUMICE_ERR_FORMAT, "the post-processor's token \"%.*s\" is not in the vocabulary",
                               PM_SPAN_ARGS(name));
            if (!PM_PUSH(side, id))
                return pm_fail_memory(err);
        }
    }
    return PUMICE_OK;
}

static pumice_status check_model(const json_t *model, pumice_error *err) {
    static const char *const AFFIXES[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    pm_span type = text_of(model, "type");
    if (type.size && !pm_span_is(type, "BPE"))
        return refuse("tokenizer model", type, err);
    if (!json_object_size(json_object_get(model, "vocab")) || !json_is_array(json_object_get(model, "merges")))
        return pm_fail(err, PUMICE_ERR_FORMAT, "there is no BPE model with a vocab and merges");
    if (json_number_value(json_object_get(model, "dropout")) != 0)
        return refuse("BPE option", pm_span_of("dropout"), err);
    for (size_t i = 0; i < PM_COUNT(AFFIXES); i++)
        if (text_of(model, AFFIXES[i]).size)
            return refuse("BPE option", pm_span_of(AFFIXES[i]), err);
    return PUMICE_OK;
}

static pumice_status read_model(pm_tokenizer *tokenizer, const json_t *model, pumice_error *err) {
    PM_TRY(check_model(model, err));
    pm_vocabulary *vocabulary = &tokenizer->vocabulary;
    json_t *pieces = json_object_get(model, "vocab");
    for (void *at = json_object_iter(pieces); at; at = json_object_iter_next(pieces, at)) {
        pm_span text = {json_object_iter_key(at), json_object_iter_key_len(at)};
        int32_t id = pm_json_token(json_object_iter_value(at));
        if (id == PM_NO_TOKEN)
            return pm_fail(err, PUMICE_ERR_FORMAT, "the token \"%.*s\" has no valid id", PM_SPAN_ARGS(text));
        PM_TRY(keep(tokenizer, &text, err));
        PM_TRY(pm_vocabulary_set(vocabulary, (size_t)id, text, PM_PIECE_NORMAL, err));
    }
    const json_t *merges = json_object_get(model, "merges");
    for (size_t i = 0; i < json_array_size(merges); i++) {
        const json_t *merge = json_array_get(merges, i);
        if (json_array_size(merge) == 2)
            PM_TRY(pm_vocabulary_add_merge(vocabulary, pm_json_span(json_array_get(merge, 0)),
                                           pm_json_span(json_array_get(merge, 1)), err));
        else
            PM_TRY(pm_vocabulary_add_merge_line(vocabulary, pm_json_span(merge), err));
    }
    vocabulary->whole_words_first = is_set(model, "ignore_merges");
    vocabulary->byte_fallback = is_set(model, "byte_fallback");
    vocabulary->fuses_unknown = is_set(model, "fuse_unk");
    if (text_of(model, "unk_token").size)
        vocabulary->unknown = pm_vocabulary_find(vocabulary, text_of(model, "unk_token"));
    return PUMICE_OK;
}

pumice_status pm_tokenizer_add_json_token(pm_tokenizer *tokenizer, int32_t id, const json_t *token, pumice_error *err) {
    pm_added_token added = {.text = text_of(token, "content"),
                            .id = id,
                            .control = is_set(token, "special"),
                            .normalized = is_set(token, "normalized"),
                            .strips_left = is_set(token, "lstrip"),
                            .strips_right = is_set(token, "rstrip")};
    if (id == PM_NO_TOKEN)
        return pm_fail(err, PUMICE_ERR_FORMAT, "the added token \"%.*s\" has no valid id", PM_SPAN_ARGS(added.text));
    if (is_set(token, "single_word"))
        return refuse("single_word flag of the added token", added.text, err);
    PM_TRY(keep(tokenizer, &added.text, err));
    return pm_tokenizer_add_token(tokenizer, added, err);
}

pumice_status pm_tokenizer_read_json(pm_tokenizer *tokenizer, const json_t *root, pumice_error *err) {
    PM_TRY(read_model(tokenizer, json_object_get(root, "model"), err));
    const json_t *added = json_object_get(root, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        PM_TRY(pm_tokenizer_add_json_token(tokenizer, pm_json_token(json_object_get(token, "id")), token, err));
    }
    PM_TRY(read_parts(tokenizer, json_object_get(root, "normalizer"), "normalizers", read_normalizer, err));
    PM_TRY(read_parts(tokenizer, json_object_get(root, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer, err));
    return read_parts(tokenizer, json_object_get(root, "post_processor"), "processors", read_post_processor, err);
}
