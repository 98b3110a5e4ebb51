/* The work that the readers of all formats share. */
#include "checkpoint/contents.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

pumice_status pm_contents_map(pm_checkpoint *checkpoint, const char *path, pm_mapping *file, pumice_error *err) {
    const char *kept = pm_arena_copy(&checkpoint->strings, path, strlen(path));
    size_t count = checkpoint->files.count + 1;
    if (!kept || !PM_RESERVE(&checkpoint->files, count) || !PM_RESERVE(&checkpoint->file_paths, count))
        return pm_fail_memory(err);
    PM_TRY(pm_file_map(path, file, err));
    checkpoint->files.items[checkpoint->files.count++] = *file;
    checkpoint->file_paths.items[checkpoint->file_paths.count++] = kept;
    return PUMICE_OK;
}

pumice_status pm_contents_name_file(pumice_status status, const char *path, pumice_error *err) {
    if (status != PUMICE_OK)
        pm_error_prefix(err, "%s", path);
    return status;
}

static bool equals_in_any_case(const char *text, const char *lower) {
    for (; *text && *lower; text++, lower++)
        if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *lower)
            return false;
    return *text == *lower;
}

pm_type pm_contents_type_named(const char *name) {
    for (int type = 0; type < PM_TYPE_COUNT; type++)
        if (equals_in_any_case(name, pm_type_get_info((pm_type)type)->name))
            return (pm_type)type;
    return PM_TYPE_COUNT;
}

bool pm_contents_add_dimension(pm_stored_tensor *tensor, uint64_t length) {
    const uint64_t most_values = (uint64_t)1 << 56;
    if (tensor->shape.rank == PUMICE_MAX_RANK || length > UINT32_MAX)
        return false;
    tensor->shape.sizes[tensor->shape.rank++] = (uint32_t)length;
    tensor->rows *= tensor->columns;
    tensor->columns = length;
    return length <= most_values / PM_MAX(tensor->rows, 1);
}

pumice_status pm_contents_check_name(pm_span name, size_t end, pumice_error *err) {
    enum { MOST_NAME_BYTES = 65535 };
    bool printable = name.size <= MOST_NAME_BYTES;
    for (size_t i = 0; printable && i < name.size; i++)
        printable = name.bytes[i] >= ' ' && name.bytes[i] <= '~';
    return printable
               ? PUMICE_OK
               : pm_fail(err, PUMICE_ERR_FORMAT, "the file is damaged: the name before byte %zu is not text", end);
}

pumice_status pm_contents_measure(pm_span name, pm_stored_tensor *tensor, pumice_error *err) {
    if (tensor->type == PM_TYPE_COUNT)
        return PUMICE_OK;
    uint32_t block_values = pm_type_get_info(tensor->type)->block_values;
    if (tensor->columns % block_values != 0)
        return pm_fail(err, PUMICE_ERR_FORMAT, "tensor %.*s has %" PRIu64 " columns, but %s comes in blocks of %u",
                       PM_SPAN_ARGS(name), tensor->columns, tensor->type_name, block_values);
    tensor->size = pm_matrix_bytes(tensor->type, tensor->rows, (uint32_t)tensor->columns);
    return PUMICE_OK;
}

pumice_status pm_contents_add_tensor(pm_checkpoint *checkpoint, pm_span name, pm_stored_tensor tensor,
                                     pumice_error *err) {
    if (checkpoint->tensors.count == PM_MOST_TENSORS)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the model has more than %d tensors", PM_MOST_TENSORS);
    size_t index = 0;
    if (pm_map_get(&checkpoint->tensor_indices, name, &index))
        return pm_fail(err, PUMICE_ERR_FORMAT, "tensor %.*s appears twice", PM_SPAN_ARGS(name));
    tensor.name = pm_arena_copy(&checkpoint->strings, name.bytes, name.size);
    if (!tensor.name ||
        !pm_map_put(&checkpoint->tensor_indices, (pm_span){tensor.name, name.size}, checkpoint->tensors.count) ||
        !PM_PUSH(&checkpoint->tensors, tensor))
        return pm_fail_memory(err);
    return PUMICE_OK;
}

static int earliest_first(const void *left, const void *right) {
    const pm_stored_tensor *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* No writer gives a byte to two tensors, so an overlap means a damaged offset. */
static pumice_status check_overlaps(const pm_checkpoint *checkpoint, size_t first, pumice_error *err) {
    pm_stored_tensor *sorted = PM_NEW(pm_stored_tensor, checkpoint->tensors.count - first);
    if (!sorted)
        return pm_fail_memory(err);
    size_t count = 0;
    for (size_t i = first; i < checkpoint->tensors.count; i++)
        if (checkpoint->tensors.items[i].size)
            sorted[count++] = checkpoint->tensors.items[i];
    qsort(sorted, count, sizeof *sorted, earliest_first);
    pumice_status status = PUMICE_OK;
    for (size_t i = 1; i < count && status == PUMICE_OK; i++)
        if (sorted[i].offset - sorted[i - 1].offset < sorted[i - 1].size)
            status = pm_fail(err, PUMICE_ERR_FORMAT, "its header is damaged: tensors %s and %s overlap",
                             sorted[i - 1].name, sorted[i].name);
    pm_free(sorted);
    return status;
}

pumice_status pm_contents_place_tensors(pm_checkpoint *checkpoint, size_t first, pm_cursor *cursor, pumice_error *err) {
    PM_TRY(check_overlaps(checkpoint, first, err));
    uint64_t end = 0;
    for (size_t i = first; i < checkpoint->tensors.count; i++) {
        const pm_stored_tensor *tensor = &checkpoint->tensors.items[i];
        uint64_t tensor_end = tensor->offset > UINT64_MAX - tensor->size ? UINT64_MAX : tensor->offset + tensor->size;
        end = PM_MAX(end, tensor_end);
    }
    const uint8_t *data = pm_cursor_take(cursor, end, 1);
    PM_TRY(pm_cursor_check(cursor, "tensors", err));
    for (size_t i = first; i < checkpoint->tensors.count; i++)
        checkpoint->tensors.items[i].data = data + checkpoint->tensors.items[i].offset;
    return PUMICE_OK;
}

/* What people end up with in place of a model, by its first bytes. */
static const struct {
    const char *start, *description;
} FOREIGN_FILES[] = {
    {"version https://git-lfs", "a Git LFS pointer (`git lfs pull` fetches the real file)"},
    {"<", "an HTML or XML page (the download probably failed)"},
    {"{", PM_JSON_TEXT},
    {"PK\3\4", "a zip archive, such as a PyTorch pickle"},
    {"\x80\2", "a Python pickle"},
    {"\x80\3", "a Python pickle"},
    {"\x80\4", "a Python pickle"},
    {"\x80\5", "a Python pickle"},
    {"\x1f\x8b", "a gzip archive"},
    {"lmgg", "in the GGML format that came before GGUF"},
    {"fmgg", "in the GGML format that came before GGUF"},
    {"tjgg", "in the GGML format that came before GGUF"},
    {"\xff\xfe", "UTF-16 text (save it as UTF-8)"},
    {"\xfe\xff", "UTF-16 text (save it as UTF-8)"},
};

const char *pm_contents_identify(pm_mapping file) {
    if (file.size == 0)
        return "empty";
    size_t blanks = 0;
    while (blanks < PM_MIN(file.size, 64) && file.bytes[blanks] && strchr(" \t\r\n", file.bytes[blanks]))
        blanks++;
    for (size_t i = 0; i < PM_COUNT(FOREIGN_FILES); i++) {
        size_t size = strlen(FOREIGN_FILES[i].start);
        if (size <= file.size - blanks && memcmp(file.bytes + blanks, FOREIGN_FILES[i].start, size) == 0)
            return FOREIGN_FILES[i].description;
    }
    return NULL;
}

pumice_status pm_contents_refuse_foreign(pm_mapping file, const char *wanted, pumice_error *err) {
    const char *identity = pm_contents_identify(file);
    if (identity)
        return pm_fail(err, PUMICE_ERR_FORMAT, "not %s: it is %s", wanted, identity);
    return pm_fail(err, PUMICE_ERR_FORMAT, "not %s: its %zu bytes do not start as one does", wanted, file.size);
}
