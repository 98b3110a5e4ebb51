/* Reading a tokenizer from a Hugging Face folder: tokenizer.json, and the roles that other files give its tokens. */
#include "base/file.h"
#include "text/parts.h"

#include <stdlib.h>

/* Makes a control token of one that is named by a string, by an object with "content", or by its id. */
static pumice_status read_special(pm_tokenizer *tokenizer, const json_t *special, int32_t *id, pumice_error *err) {
    pm_span text = pm_json_span(json_is_object(special) ? json_object_get(special, "content") : special);
    if ((size_t)pm_json_token(special) < pm_tokenizer_size(tokenizer))
        text = tokenizer->vocabulary.pieces.items[pm_json_token(special)].text;
    *id = text.size ? pm_tokenizer_find_added(tokenizer, text) : PM_NO_TOKEN;
    if (*id != PM_NO_TOKEN) {
        tokenizer->vocabulary.pieces.items[*id].kind = PM_PIECE_CONTROL;
        return PUMICE_OK;
    }
    *id = text.size ? pm_vocabulary_find(&tokenizer->vocabulary, text) : PM_NO_TOKEN;
    if (*id == PM_NO_TOKEN)
        return PUMICE_OK;
    text = tokenizer->vocabulary.pieces.items[*id].text;
    return pm_tokenizer_add_token(tokenizer, (pm_added_token){text, *id, .control = true}, err);
}

/* tokenizer_config.json and special_tokens_map.json name tokens alike, and the first to name one counts. */
static pumice_status read_special_tokens(pm_tokenizer *tokenizer, const json_t *root, pumice_error *err) {
    static const char *const LISTS[] = {"additional_special_tokens", "extra_special_tokens"};
    json_t *added = json_object_get(root, "added_tokens_decoder");
    for (void *at = json_object_iter(added); at; at = json_object_iter_next(added, at)) {
        char *end = NULL;
        long id = strtol(json_object_iter_key(at), &end, 10);
        bool valid = end != json_object_iter_key(at) && *end == '\0' && id >= 0 && id <= INT32_MAX;
        PM_TRY(
            pm_tokenizer_add_json_token(tokenizer, valid ? (int32_t)id : PM_NO_TOKEN, json_object_iter_value(at), err));
    }
    for (pm_token_role role = 0; role < PM_TOKEN_ROLES; role++)
        if (tokenizer->roles[role] == PM_NO_TOKEN)
            PM_TRY(
                read_special(tokenizer, json_object_get(root, pm_token_role_name(role)), &tokenizer->roles[role], err));
    for (size_t list = 0; list < PM_COUNT(LISTS); list++) {
        const json_t *specials = json_object_get(root, LISTS[list]);
        int32_t id = PM_NO_TOKEN;
        for (size_t i = 0; i < json_array_size(specials); i++)
            PM_TRY(read_special(tokenizer, json_array_get(specials, i), &id, err));
    }
    return PUMICE_OK;
}

/* config.json and generation_config.json give one id or a list. */
static pumice_status read_end_ids(pm_tokenizer *tokenizer, const json_t *root, pumice_error *err) {
    const json_t *ids = json_object_get(root, "eos_token_id");
    size_t count = json_is_array(ids) ? json_array_size(ids) : ids && !json_is_null(ids);
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_is_array(ids) ? json_array_get(ids, i) : ids;
        if (!json_is_number(entry))
            return pm_fail(err, PUMICE_ERR_FORMAT, "eos_token_id must be a number or a list of numbers");
        if ((size_t)pm_json_token(entry) < pm_tokenizer_size(tokenizer))
            tokenizer->vocabulary.pieces.items[pm_json_token(entry)].ends_generation = true;
    }
    return PUMICE_OK;
}

static pumice_status read_file(pm_tokenizer *tokenizer, const pm_checkpoint *checkpoint, const char *name,
                               pumice_status (*read)(pm_tokenizer *, const json_t *, pumice_error *),
                               pumice_error *err) {
    json_t *root = NULL;
    PM_TRY(pm_checkpoint_json(checkpoint, name, &root, err));
    pumice_status status = root ? read(tokenizer, root, err) : PUMICE_OK;
    json_decref(root);
    if (status != PUMICE_OK)
        pm_error_prefix(err, "%s: %s", pm_checkpoint_path(checkpoint), name);
    return status;
}

static pumice_status refuse_older_formats(const pm_checkpoint *checkpoint, pumice_error *err) {
    static const char *const NAMES[] = {"tokenizer.model", "vocab.json", "tekken.json"};
    for (size_t i = 0; i < PM_COUNT(NAMES); i++) {
        char *path = pm_format("%s/%s", pm_checkpoint_path(checkpoint), NAMES[i]);
        if (!path)
            return pm_fail_memory(err);
        bool present = pm_path_kind_of(path) == PM_PATH_FILE;
        pm_free(path);
        if (present)
            return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                           "%s: there is a %s but no tokenizer.json; transformers' save_pretrained writes one",
                           pm_checkpoint_path(checkpoint), NAMES[i]);
    }
    return PUMICE_OK;
}

pumice_status pm_tokenizer_read_folder(pm_tokenizer *tokenizer, const pm_checkpoint *checkpoint, pumice_error *err) {
    PM_TRY(pm_tokenizer_read_json(tokenizer, checkpoint, err));
    if (pm_tokenizer_size(tokenizer) == 0)
        return refuse_older_formats(checkpoint, err);
    PM_TRY(read_file(tokenizer, checkpoint, "tokenizer_config.json", read_special_tokens, err));
    PM_TRY(read_file(tokenizer, checkpoint, "special_tokens_map.json", read_special_tokens, err));
    PM_TRY(read_file(tokenizer, checkpoint, "generation_config.json", read_end_ids, err));
    return read_file(tokenizer, checkpoint, "config.json", read_end_ids, err);
}
