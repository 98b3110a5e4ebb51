/* Which of a repository's files make up the model. */
#include "internal.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WEIGHTS "model.safetensors"
#define SHARD_INDEX "model.safetensors.index.json"
#define DEFAULT_TAG "Q4_K_M"
#define FIVE_DIGITS "[0-9][0-9][0-9][0-9][0-9]"
#define SHARD_ENDING "-00001-of-00002.gguf"

enum { LARGEST_INDEX_BYTES = 32 << 20 };

static bool lists(const hub_listing *listing, const char *name) {
    return json_object_get(listing->files, name) != NULL;
}

static bool lists_weights(const hub_listing *listing) {
    return lists(listing, WEIGHTS) || lists(listing, SHARD_INDEX);
}

bool hub_has_weights_folder(const hub_request *request, const hub_listing *listing) {
    return !request->tag && lists_weights(listing) && lists(listing, "config.json");
}

static pumice_status add(const hub_request *request, const hub_listing *listing, const char *name, json_t *chosen) {
    if (!lists(listing, name) || !hub_is_safe_name(name))
        return hub_fail(request, PUMICE_ERR_FORMAT, "the model needs %s, which the repository lacks", name);
    return json_object_set_new(chosen, name, json_true()) == 0 ? PUMICE_OK : hub_fail_memory(request);
}

static pumice_status add_shard(const hub_request *request, const hub_listing *listing, const char *tensor,
                               const char *name, json_t *chosen) {
    if (!name || strchr(name, '/'))
        return hub_fail(request, PUMICE_ERR_FORMAT, SHARD_INDEX ": the file of tensor %s is not one of its folder",
                        tensor);
    return add(request, listing, name, chosen);
}

static pumice_status add_indexed_shards(const hub_request *request, const hub_listing *listing, json_t *chosen) {
    uint64_t size = hub_file_size(json_object_get(listing->files, SHARD_INDEX));
    if (size > LARGEST_INDEX_BYTES)
        return hub_fail(request, PUMICE_ERR_UNSUPPORTED, SHARD_INDEX " has %" PRIu64 " bytes, and the limit is %d",
                        size, LARGEST_INDEX_BYTES);
    HUB_TRY(add(request, listing, SHARD_INDEX, chosen));
    if (!hub_has_file(request, listing, SHARD_INDEX))
        return PUMICE_OK;
    hub_path path;
    hub_cache_path(request, path, "snapshots/%s/" SHARD_INDEX, listing->commit);
    json_t *index = json_load_file(path, 0, NULL);
    json_t *shards = json_object_get(index, "weight_map");
    pumice_status status = PUMICE_OK;
    if (json_object_size(shards) == 0)
        status = hub_fail(request, PUMICE_ERR_FORMAT, "%s names no weights", path);
    const char *tensor;
    json_t *shard;
    json_object_foreach(shards, tensor, shard) {
        if (status == PUMICE_OK)
            status = add_shard(request, listing, tensor, json_string_value(shard), chosen);
    }
    json_decref(index);
    return status;
}

static pumice_status choose_folder(const hub_request *request, const hub_listing *listing, json_t *chosen) {
    static const char *const companions[] = {
        "generation_config.json", "tokenizer_config.json",    "special_tokens_map.json",
        "chat_template.jinja",    "preprocessor_config.json", "additional_chat_templates/tool_use.jinja",
    };
    for (size_t i = 0; i < sizeof companions / sizeof *companions; i++)
        if (lists(listing, companions[i]))
            HUB_TRY(add(request, listing, companions[i], chosen));
    const char *tokenizer = lists(listing, "tokenizer.json") ? "tokenizer.json" : "tokenizer.model";
    if (lists(listing, tokenizer))
        HUB_TRY(add(request, listing, tokenizer, chosen));
    bool is_tokenizer_alone = request->desc.skip_weights && lists(listing, "tokenizer.json");
    if (lists(listing, "config.json") || !is_tokenizer_alone)
        HUB_TRY(add(request, listing, "config.json", chosen));
    if (request->desc.skip_weights)
        return PUMICE_OK;
    if (lists(listing, WEIGHTS))
        return add(request, listing, WEIGHTS, chosen);
    return add_indexed_shards(request, listing, chosen);
}

static bool is_shard(const char *name) {
    return fnmatch("*-" FIVE_DIGITS "-of-" FIVE_DIGITS ".gguf", name, 0) == 0;
}

/* The size of a GGUF file's name without its shard numbers and extension. */
static size_t stem_size(const char *name) {
    return strlen(name) - strlen(is_shard(name) ? SHARD_ENDING : ".gguf");
}

/* A whole GGUF model or its first shard, as opposed to a vision projector or an importance matrix. */
static bool starts_gguf_model(const char *name) {
    if (!hub_ends_with(name, ".gguf") || strcasestr(name, "mmproj") || fnmatch("imatrix*", name, 0) == 0 ||
        hub_ends_with(name, ".imatrix.gguf"))
        return false;
    return !is_shard(name) || strncmp(name + stem_size(name), "-00001", 6) == 0;
}

bool hub_gguf_tag(const char *name, char tag[HUB_FILE_NAME_BYTES]) {
    if (!starts_gguf_model(name) || !hub_is_safe_name(name))
        return false;
    size_t end = stem_size(name), start = end;
    while (start > 0 && !strchr("-./", name[start - 1]))
        start--;
    snprintf(tag, HUB_FILE_NAME_BYTES, "%.*s", (int)(end - start), name + start);
    return true;
}

typedef enum fit { FIT_NONE, FIT_INSIDE, FIT_END, FIT_WHOLE } fit;

/* A tag fits whole words only: F16 is not BF16, and Q4_K is not Q4_K_M. */
static fit fit_of(const char *name, const char *tag) {
    if (strcasecmp(name, tag) == 0)
        return FIT_WHOLE;
    fit best = FIT_NONE;
    for (const char *start = name; (start = strcasestr(start, tag)); start++) {
        const char *end = start + strlen(tag);
        if ((start == name || strchr("-._/", start[-1])) && *end && strchr("-./", *end))
            best = end == name + stem_size(name) || best == FIT_END ? FIT_END : FIT_INSIDE;
    }
    return best;
}

/* Some repositories hold a model both whole and in shards. */
static bool is_also_whole(const hub_listing *listing, const char *name) {
    hub_path whole;
    snprintf(whole, sizeof whole, "%.*s.gguf", (int)stem_size(name), name);
    return is_shard(name) && lists(listing, whole);
}

typedef struct candidates {
    fit fit;
    size_t count;
    const char *last;
    char names[700];
} candidates;

/* The GGUF models that fit the tag best, or all of them if none fits. */
static candidates find_candidates(const hub_listing *listing, const char *tag) {
    candidates best = {0};
    const char *name;
    json_t *file;
    json_object_foreach(listing->files, name, file) {
        if (!starts_gguf_model(name))
            continue;
        fit found = fit_of(name, tag);
        if (found != FIT_WHOLE && is_also_whole(listing, name))
            continue;
        if (found > best.fit)
            best = (candidates){.fit = found};
        if (found < best.fit)
            continue;
        size_t used = strlen(best.names);
        snprintf(best.names + used, sizeof best.names - used, "%s%s", used ? ", " : "", name);
        best.last = name;
        best.count++;
    }
    return best;
}

static pumice_status add_gguf(const hub_request *request, const hub_listing *listing, const char *name,
                              json_t *chosen) {
    HUB_TRY(add(request, listing, name, chosen));
    if (!is_shard(name))
        return PUMICE_OK;
    unsigned long count = strtoul(strrchr(name, '-') + 1, NULL, 10);
    for (unsigned long i = 2; i <= count; i++) {
        hub_path shard;
        snprintf(shard, sizeof shard, "%.*s-%05lu-of-%05lu.gguf", (int)stem_size(name), name, i, count);
        HUB_TRY(add(request, listing, shard, chosen));
    }
    return PUMICE_OK;
}

pumice_status hub_choose(const hub_request *request, const hub_listing *listing, json_t *chosen, hub_path model) {
    candidates ggufs = find_candidates(listing, request->tag ? request->tag : DEFAULT_TAG);
    bool is_all_there_is = !request->tag && ggufs.count == 0 && (request->desc.skip_weights || lists_weights(listing));
    if (hub_has_weights_folder(request, listing) || is_all_there_is) {
        hub_cache_path(request, model, "snapshots/%s", listing->commit);
        return choose_folder(request, listing, chosen);
    }
    if (ggufs.count == 0)
        return hub_fail(request, PUMICE_ERR_UNSUPPORTED, "the repository has no GGUF file%s",
                        request->tag ? "" : " and no " WEIGHTS);
    if (request->tag && ggufs.fit == FIT_NONE)
        return hub_fail(request, PUMICE_ERR_ARGUMENT, "no GGUF file has that tag; there are %s", ggufs.names);
    if (ggufs.count > 1)
        return hub_fail(request, PUMICE_ERR_ARGUMENT, "several GGUF files fit; put a tag or name after a colon: %s",
                        ggufs.names);
    hub_cache_path(request, model, "snapshots/%s/%s", listing->commit, ggufs.last);
    return add_gguf(request, listing, ggufs.last, chosen);
}
