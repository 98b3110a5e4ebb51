/* Reading tokenizer.json. Whatever would change the ids and is not implemented is refused by name. */
#include "base/json.h"
#include "text/parts.h"
#include "text/skim.h"
#include "text/unicode.h"

enum { MOST_TOKENS_AROUND = 256 }; /* before a text, and after it */

/* The file, with its two long members kept as text. */
typedef struct description {
    json_t *root; /* has null for those two */
    pm_span pieces, merges;
} description;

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
            if (side->count == MOST_TOKENS_AROUND)
                return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the post-processor adds over %d tokens",
                               MOST_TOKENS_AROUND);
            if (!PM_PUSH(side, id))
                return pm_fail_memory(err);
        }
    }
    return PUMICE_OK;
}

static pumice_status check_model(const description *file, const json_t *model, pumice_error *err) {
    static const char *const AFFIXES[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    pm_span type = text_of(model, "type");
    if (type.size && !pm_span_is(type, "BPE"))
        return refuse("tokenizer model", type, err);
    if (!pm_starts_with(file->pieces, pm_span_of("{")) || !pm_starts_with(file->merges, pm_span_of("[")))
        return pm_fail(err, PUMICE_ERR_FORMAT, "there is no BPE model with a vocab and merges");
    if (json_number_value(json_object_get(model, "dropout")) != 0)
        return refuse("BPE option", pm_span_of("dropout"), err);
    for (size_t i = 0; i < PM_COUNT(AFFIXES); i++)
        if (text_of(model, AFFIXES[i]).size)
            return refuse("BPE option", pm_span_of(AFFIXES[i]), err);
    return PUMICE_OK;
}

static pumice_status check_skimmed(const pm_skimmer *skimmer, const char *member, size_t count, pumice_error *err) {
    if (skimmer->status == PUMICE_ERR_FORMAT)
        return pm_fail(err, PUMICE_ERR_FORMAT, "\"%s\" is damaged near entry %zu", member, count);
    return skimmer->status == PUMICE_OK ? PUMICE_OK : pm_fail_memory(err);
}

static pumice_status read_pieces(pm_tokenizer *tokenizer, pm_skimmer *skimmer, pumice_error *err) {
    size_t count = 0;
    for (pm_skim_expect(skimmer, '{'); pm_skim_more(skimmer, count, '}'); count++) {
        pm_span text = pm_skim_string(skimmer);
        pm_skim_expect(skimmer, ':');
        int32_t id = pm_skim_index(skimmer);
        PM_TRY(check_skimmed(skimmer, "vocab", count, err));
        if (id < 0)
            return pm_fail(err, PUMICE_ERR_FORMAT, "the token \"%.*s\" has no valid id", PM_SPAN_ARGS(text));
        if (!pm_is_utf8(text))
            return pm_fail(err, PUMICE_ERR_FORMAT, "the token with id %d is not UTF-8", (int)id);
        PM_TRY(keep(tokenizer, &text, err));
        PM_TRY(pm_vocabulary_set(&tokenizer->vocabulary, (size_t)id, text, PM_PIECE_NORMAL, err));
    }
    PM_TRY(check_skimmed(skimmer, "vocab", count, err));
    return count > 0 ? PUMICE_OK : pm_fail(err, PUMICE_ERR_FORMAT, "the vocab is empty");
}

/* A merge is a pair of strings, or one string with a space in it. */
static pumice_status read_merges(pm_vocabulary *vocabulary, pm_skimmer *skimmer, pumice_error *err) {
    size_t count = 0;
    for (pm_skim_expect(skimmer, '['); pm_skim_more(skimmer, count, ']'); count++) {
        bool is_pair = pm_skim_take(skimmer, '[');
        pm_span left = pm_skim_string(skimmer), right = {0};
        if (is_pair) {
            pm_skim_expect(skimmer, ',');
            right = pm_skim_string(skimmer);
            pm_skim_expect(skimmer, ']');
        }
        PM_TRY(check_skimmed(skimmer, "merges", count, err));
        PM_TRY(is_pair ? pm_vocabulary_add_merge(vocabulary, left, right, err)
                       : pm_vocabulary_add_merge_line(vocabulary, left, err));
    }
    return check_skimmed(skimmer, "merges", count, err);
}

static pumice_status read_model(pm_tokenizer *tokenizer, const description *file, pumice_error *err) {
    const json_t *model = json_object_get(file->root, "model");
    PM_TRY(check_model(file, model, err));
    pm_vocabulary *vocabulary = &tokenizer->vocabulary;
    pm_arena unescaped = {0};
    pm_skimmer pieces = {file->pieces.bytes, file->pieces.bytes + file->pieces.size, &unescaped};
    pm_skimmer merges = {file->merges.bytes, file->merges.bytes + file->merges.size, &unescaped};
    pumice_status status = read_pieces(tokenizer, &pieces, err);
    if (status == PUMICE_OK)
        status = read_merges(vocabulary, &merges, err);
    pm_arena_free(&unescaped);
    PM_TRY(status);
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

static pumice_status read_description(pm_tokenizer *tokenizer, const description *file, pumice_error *err) {
    const json_t *root = file->root;
    PM_TRY(read_model(tokenizer, file, err));
    const json_t *added = json_object_get(root, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        PM_TRY(pm_tokenizer_add_json_token(tokenizer, pm_json_token(json_object_get(token, "id")), token, err));
    }
    PM_TRY(read_parts(tokenizer, json_object_get(root, "normalizer"), "normalizers", read_normalizer, err));
    PM_TRY(read_parts(tokenizer, json_object_get(root, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer, err));
    return read_parts(tokenizer, json_object_get(root, "post_processor"), "processors", read_post_processor, err);
}

/* Leaves the root NULL if the text is not JSON. */
static pumice_status parse_description(pm_span text, description *file, pumice_error *err) {
    pm_span model = pm_skim_member(text, "model");
    *file = (description){NULL, pm_skim_member(model, "vocab"), pm_skim_member(model, "merges")};
    bool in_order = file->pieces.bytes < file->merges.bytes;
    const pm_span gaps[] = {in_order ? file->pieces : file->merges, in_order ? file->merges : file->pieces};
    pm_string rest = {0};
    const char *copied = text.bytes;
    for (size_t i = 0; i < PM_COUNT(gaps); i++) {
        if (gaps[i].size == 0)
            continue;
        pm_string_append(&rest, copied, (size_t)(gaps[i].bytes - copied));
        pm_string_append(&rest, "null", 4);
        copied = gaps[i].bytes + gaps[i].size;
    }
    pm_string_append(&rest, copied, (size_t)(text.bytes + text.size - copied));
    pumice_status status = rest.failed
                               ? pm_fail_memory(err)
                               : pm_json_parse((pm_span){rest.bytes, rest.size},
                                               JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &file->root, NULL, err);
    pm_free(rest.bytes);
    return status;
}

pumice_status pm_tokenizer_read_json(pm_tokenizer *tokenizer, const pm_checkpoint *checkpoint, pumice_error *err) {
    static const char NAME[] = "tokenizer.json";
    char *text = NULL;
    PM_TRY(pm_checkpoint_text(checkpoint, NAME, &text, err));
    if (!text)
        return PUMICE_OK;
    description file;
    pumice_status status = parse_description(pm_span_of(text), &file, err);
    /* Reading the whole file tells what it is instead, or on which line it is damaged. */
    if (status != PUMICE_OK)
        pm_error_prefix(err, "%s: %s", pm_checkpoint_path(checkpoint), NAME);
    else if (!file.root)
        status = pm_checkpoint_json(checkpoint, NAME, &file.root, err);
    if (status == PUMICE_OK && (status = read_description(tokenizer, &file, err)) != PUMICE_OK)
        pm_error_prefix(err, "%s: %s", pm_checkpoint_path(checkpoint), NAME);
    json_decref(file.root);
    pm_free(text);
    return status;
}
