/* Opening a checkpoint of any format, and looking up its tensors. */
#include "checkpoint/contents.h"

#include <inttypes.h>

/* Where the file is a later part of a split model, it only gives the path of the first. */
static pumice_status read_any_format(pm_checkpoint *checkpoint, const char **first_part, pumice_error *err) {
    const char *path = checkpoint->path;
    if (pm_path_kind_of(path) == PM_PATH_FOLDER)
        return pm_folder_read(checkpoint, NULL, err);
    pm_mapping file;
    PM_TRY(pm_contents_map(checkpoint, path, &file, err));
    if (pm_gguf_recognize(file)) {
        pm_gguf_part part;
        PM_TRY(pm_contents_name_file(pm_gguf_read(checkpoint, file, &part, err), path, err));
        if (part.number == 0)
            return pm_gguf_read_later_parts(checkpoint, part, err);
        if (!first_part)
            return pm_fail(err, PUMICE_ERR_FORMAT, "%s: it is part %u of %u, and not part 1", path, part.number + 1,
                           part.count);
        return pm_gguf_part_path(checkpoint, part, 0, first_part, err);
    }
    if (pm_cmf_recognize(file))
        return pm_contents_name_file(pm_cmf_read(checkpoint, file, err), path, err);
    if (pm_safetensors_recognize(file))
        return pm_folder_read(checkpoint, &file, err);
    return pm_contents_name_file(pm_contents_refuse_foreign(file, "a GGUF, safetensors or CMF file", err), path, err);
}

static pumice_status open_path(const char *path, pm_checkpoint **checkpoint, const char **first_part,
                               pumice_error *err) {
    *checkpoint = NULL;
    pm_checkpoint *opened = PM_NEW(pm_checkpoint, 1);
    if (!opened)
        return pm_fail_memory(err);
    opened->path = pm_arena_copy(&opened->strings, path, pm_span_of(path).size);
    pumice_status status = opened->path ? read_any_format(opened, first_part, err) : pm_fail_memory(err);
    if (status == PUMICE_OK)
        *checkpoint = opened;
    else
        pm_checkpoint_close(opened);
    return status;
}

pumice_status pm_checkpoint_open(const char *path, pm_checkpoint **checkpoint, pumice_error *err) {
    const char *first_part = NULL;
    PM_TRY(open_path(path, checkpoint, &first_part, err));
    if (!first_part)
        return PUMICE_OK;
    pm_checkpoint *later_part = *checkpoint;
    pumice_status status = open_path(first_part, checkpoint, NULL, err);
    pm_checkpoint_close(later_part);
    return status;
}

void pm_checkpoint_close(pm_checkpoint *checkpoint) {
    if (!checkpoint)
        return;
    for (size_t i = 0; i < checkpoint->files.count; i++)
        pm_file_unmap(&checkpoint->files.items[i]);
    json_decref(checkpoint->settings);
    json_decref(checkpoint->made_files);
    pm_free(checkpoint->files.items);
    pm_free((void *)checkpoint->file_paths.items);
    pm_free(checkpoint->tensors.items);
    pm_map_free(&checkpoint->tensor_indices);
    pm_map_free(&checkpoint->array_positions);
    pm_arena_free(&checkpoint->strings);
    pm_free(checkpoint);
}

pumice_status pm_checkpoint_require_unchanged(const pm_checkpoint *checkpoint, pumice_error *err) {
    for (size_t i = 0; i < checkpoint->file_paths.count; i++)
        if (pm_file_was_rewritten(&checkpoint->files.items[i]))
            return pm_fail(err, PUMICE_ERR_IO, "%s was written to while in use; open the model again",
                           checkpoint->file_paths.items[i]);
    return PUMICE_OK;
}

pm_checkpoint_kind pm_checkpoint_kind_of(const pm_checkpoint *checkpoint) {
    return checkpoint->kind;
}

const char *pm_checkpoint_path(const pm_checkpoint *checkpoint) {
    return checkpoint->path;
}

pumice_status pm_checkpoint_require_model(const pm_checkpoint *checkpoint, pumice_error *err) {
    return checkpoint->lacking ? pm_fail(err, PUMICE_ERR_IO, "%s: %s", checkpoint->path, checkpoint->lacking)
                               : PUMICE_OK;
}

const json_t *pm_checkpoint_settings(const pm_checkpoint *checkpoint) {
    return checkpoint->settings;
}

size_t pm_checkpoint_tensor_count(const pm_checkpoint *checkpoint) {
    return checkpoint->tensors.count;
}

const char *pm_checkpoint_tensor_name(const pm_checkpoint *checkpoint, size_t index) {
    return checkpoint->tensors.items[index].name;
}

bool pm_checkpoint_find_tensor(const pm_checkpoint *checkpoint, const char *name, size_t *index) {
    return pm_map_get(&checkpoint->tensor_indices, pm_span_of(name), index);
}

pumice_shape pm_checkpoint_shape(const pm_checkpoint *checkpoint, size_t index) {
    return checkpoint->tensors.items[index].shape;
}

pumice_status pm_checkpoint_matrix(const pm_checkpoint *checkpoint, size_t index, pm_host_matrix *matrix,
                                   pumice_error *err) {
    const pm_stored_tensor *tensor = &checkpoint->tensors.items[index];
    if (tensor->type == PM_TYPE_COUNT)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "tensor %s has type %s, which Pumice does not support",
                       tensor->name, tensor->type_name);
    if (tensor->rows > UINT32_MAX || tensor->columns > UINT32_MAX)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "tensor %s is %" PRIu64 " x %" PRIu64 ", which is too large",
                       tensor->name, tensor->rows, tensor->columns);
    *matrix =
        (pm_host_matrix){tensor->name, tensor->type, (uint32_t)tensor->rows, (uint32_t)tensor->columns, tensor->data};
    return PUMICE_OK;
}
