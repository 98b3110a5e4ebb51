/* Hugging Face folders: config.json, one or several safetensors files, and the text files beside them. */
#include "checkpoint/contents.h"

#include "base/json.h"

#include <stdio.h>
#include <string.h>

#define WHOLE_FILE "model.safetensors"
#define SHARD_INDEX "model.safetensors.index.json"

enum { MAX_PATH_BYTES = 4096, MAX_FILE_NAME_BYTES = 255, MAX_TEXT_BYTES = 128 << 20 };

typedef struct path {
    char text[MAX_PATH_BYTES + MAX_FILE_NAME_BYTES + 2];
} path;

static path path_of(const pm_checkpoint *checkpoint, const char *file_name) {
    path joined;
    (void)snprintf(joined.text, sizeof joined.text, "%s%s", checkpoint->folder, file_name);
    return joined;
}

static bool has_file(const pm_checkpoint *checkpoint, const char *file_name) {
    return checkpoint->folder && pm_path_kind_of(path_of(checkpoint, file_name).text) != PM_PATH_ABSENT;
}

static pm_mapping without_byte_order_mark(pm_mapping file) {
    size_t mark = file.size >= 3 && memcmp(file.bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return mark ? (pm_mapping){file.bytes + mark, file.size - mark} : file;
}

static pumice_status parse_json(pm_mapping text, void *result, pumice_error *err) {
    json_t **json = result;
    const char *identity = pm_contents_identify(text);
    if (identity && strcmp(identity, PM_JSON_TEXT) != 0)
        return pm_contents_refuse_foreign(text, "a JSON object in UTF-8", err);
    json_error_t fault;
    PM_TRY(pm_json_parse((pm_span){(const char *)text.bytes, text.size}, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, json,
                         &fault, err));
    if (!*json)
        return pm_fail(err, PUMICE_ERR_FORMAT, "not valid JSON at line %d, column %d: %s", fault.line, fault.column,
                       fault.text);
    return PUMICE_OK;
}

static pumice_status copy_text(pm_mapping content, void *result, pumice_error *err) {
    char **text = result;
    if (content.size > 0 && memchr(content.bytes, 0, content.size))
        return pm_contents_refuse_foreign(content, "a UTF-8 text file", err);
    *text = PM_NEW(char, content.size + 1);
    if (!*text)
        return pm_fail_memory(err);
    if (content.size > 0)
        memcpy(*text, content.bytes, content.size);
    return PUMICE_OK;
}

typedef pumice_status (*text_reader)(pm_mapping text, void *result, pumice_error *err);

static pumice_status read_text(pm_mapping file, text_reader read, void *result, pumice_error *err) {
    if (file.size > MAX_TEXT_BYTES)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "it has %zu bytes, and the limit is %d", file.size, MAX_TEXT_BYTES);
    return read(without_byte_order_mark(file), result, err);
}

/* Does nothing if the file is absent. */
static pumice_status read_text_file(const pm_checkpoint *checkpoint, const char *file_name, text_reader read,
                                    void *result, pumice_error *err) {
    if (checkpoint->tokenizer.size > 0 && strcmp(file_name, "tokenizer.json") == 0) {
        pumice_status status =
            pm_contents_name_file(read_text(checkpoint->tokenizer, read, result, err), "its tokenizer", err);
        return pm_contents_name_file(status, checkpoint->path, err);
    }
    if (!has_file(checkpoint, file_name))
        return PUMICE_OK;
    path where = path_of(checkpoint, file_name);
    pm_mapping file;
    PM_TRY(pm_file_map(where.text, &file, err));
    pumice_status status = read_text(file, read, result, err);
    pm_file_unmap(&file);
    return pm_contents_name_file(status, where.text, err);
}

pumice_status pm_checkpoint_json(const pm_checkpoint *checkpoint, const char *file_name, json_t **json,
                                 pumice_error *err) {
    *json = json_incref(json_object_get(checkpoint->made_files, file_name));
    return *json ? PUMICE_OK : read_text_file(checkpoint, file_name, parse_json, (void *)json, err);
}

pumice_status pm_checkpoint_text(const pm_checkpoint *checkpoint, const char *file_name, char **text,
                                 pumice_error *err) {
    *text = NULL;
    return read_text_file(checkpoint, file_name, copy_text, (void *)text, err);
}

static pumice_status read_weights_file(pm_checkpoint *checkpoint, const char *file_name, pumice_error *err) {
    path where = path_of(checkpoint, file_name);
    pm_mapping file;
    PM_TRY(pm_contents_map(checkpoint, where.text, &file, err));
    return pm_contents_name_file(pm_safetensors_read(checkpoint, file, err), where.text, err);
}

/* On no system does it lead out of a folder. */
static bool is_plain_name(const char *name) {
    return !strpbrk(name, "/\\:") && strspn(name, ".") < strlen(name) && strlen(name) <= MAX_FILE_NAME_BYTES;
}

/* Fills `shards` with the names of the files that the index lists, as keys. */
static pumice_status list_shards(const pm_checkpoint *checkpoint, json_t *index, json_t *shards, pumice_error *err) {
    const char *tensor_name = NULL;
    json_t *value = NULL;
    json_object_foreach(json_object_get(index, "weight_map"), tensor_name, value) {
        const char *file_name = json_string_value(value);
        if (!file_name || !is_plain_name(file_name))
            return pm_fail(err, PUMICE_ERR_FORMAT, "%s" SHARD_INDEX ": the file of tensor %s is not one of this folder",
                           checkpoint->folder, tensor_name);
        if (json_object_set_new(shards, file_name, json_null()) != 0)
            return pm_fail_memory(err);
    }
    if (index && json_object_size(shards) == 0)
        return pm_fail(err, PUMICE_ERR_FORMAT, "%s" SHARD_INDEX ": it has no weight_map", checkpoint->folder);
    return PUMICE_OK;
}

static pumice_status read_weights(pm_checkpoint *checkpoint, const pm_mapping *chosen, json_t *shards,
                                  pumice_error *err) {
    if (chosen && !json_object_get(shards, checkpoint->path + strlen(checkpoint->folder)))
        return pm_contents_name_file(pm_safetensors_read(checkpoint, *chosen, err), checkpoint->path, err);
    if (json_object_size(shards) == 0) {
        bool pickled =
            has_file(checkpoint, "pytorch_model.bin") || has_file(checkpoint, "pytorch_model.bin.index.json");
        checkpoint->lacking = pickled ? "its weights are a Python pickle (pytorch_model.bin); Pumice reads safetensors"
                                      : "the folder has no " WHOLE_FILE;
    }
    for (void *shard = json_object_iter(shards); shard; shard = json_object_iter_next(shards, shard))
        PM_TRY(read_weights_file(checkpoint, json_object_iter_key(shard), err));
    return PUMICE_OK;
}

static pumice_status find_and_read_weights(pm_checkpoint *checkpoint, const pm_mapping *chosen, pumice_error *err) {
    if (!chosen && has_file(checkpoint, WHOLE_FILE))
        return read_weights_file(checkpoint, WHOLE_FILE, err);
    json_t *index = NULL;
    PM_TRY(pm_checkpoint_json(checkpoint, SHARD_INDEX, &index, err));
    json_t *shards = json_object();
    pumice_status status = shards ? list_shards(checkpoint, index, shards, err) : pm_fail_memory(err);
    if (status == PUMICE_OK)
        status = read_weights(checkpoint, chosen, shards, err);
    json_decref(shards);
    json_decref(index);
    return status;
}

static pumice_status set_folder(pm_checkpoint *checkpoint, bool path_is_file, pumice_error *err) {
    size_t size = strlen(checkpoint->path);
    if (size > MAX_PATH_BYTES)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the path has %zu bytes, and the limit is %d", size, MAX_PATH_BYTES);
    char *folder = PM_ARENA_NEW(&checkpoint->strings, char, size + 2);
    if (!folder)
        return pm_fail_memory(err);
    while (path_is_file && size > 0 && !strchr(PM_PATH_SEPARATORS, checkpoint->path[size - 1]))
        size--;
    memcpy(folder, checkpoint->path, size);
    if (size > 0 && !strchr(PM_PATH_SEPARATORS, folder[size - 1]))
        folder[size] = '/';
    checkpoint->folder = folder;
    return PUMICE_OK;
}

pumice_status pm_folder_read(pm_checkpoint *checkpoint, const pm_mapping *chosen, pumice_error *err) {
    checkpoint->kind = PM_CHECKPOINT_FOLDER;
    PM_TRY(set_folder(checkpoint, chosen != NULL, err));
    PM_TRY(find_and_read_weights(checkpoint, chosen, err));
    PM_TRY(pm_checkpoint_json(checkpoint, "config.json", &checkpoint->settings, err));
    if (checkpoint->settings)
        return PUMICE_OK;
    checkpoint->lacking =
        chosen ? "there is no config.json beside it"
               : "the folder has no config.json; name a GGUF or CMF file, or a Hugging Face model's folder";
    if (!chosen && !has_file(checkpoint, "tokenizer.json"))
        return pm_checkpoint_require_model(checkpoint, err);
    checkpoint->settings = json_object();
    return checkpoint->settings ? PUMICE_OK : pm_fail_memory(err);
}
