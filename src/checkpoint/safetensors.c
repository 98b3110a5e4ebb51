/* Safetensors: the length of a JSON table of tensors, the table, then their data. */
#include "checkpoint/contents.h"

#include "base/json.h"

#include <inttypes.h>

enum { LENGTH_BYTES = 8, MAX_TABLE_BYTES = 100000000 }; /* both are the format's own */

bool pm_safetensors_recognize(pm_mapping file) {
    pm_cursor cursor = {.file = file};
    uint64_t table_bytes = pm_cursor_integer(&cursor, LENGTH_BYTES);
    return pm_cursor_integer(&cursor, 1) == '{' && table_bytes <= UINT32_MAX;
}

static bool read_shape(const json_t *shape, pm_stored_tensor *tensor) {
    for (size_t i = 0; i < json_array_size(shape); i++) {
        const json_t *length = json_array_get(shape, i);
        if (!json_is_integer(length) || !pm_contents_add_dimension(tensor, (uint64_t)json_integer_value(length)))
            return false;
    }
    return json_is_array(shape);
}

static pumice_status read_tensor(pm_checkpoint *checkpoint, const char *name, json_t *entry, pumice_error *err) {
    const char *type_name = json_string_value(json_object_get(entry, "dtype"));
    const json_t *offsets = json_object_get(entry, "data_offsets"), *first = json_array_get(offsets, 0),
                 *last = json_array_get(offsets, 1);
    json_int_t start = json_integer_value(first), end = json_integer_value(last);
    bool has_offsets = json_array_size(offsets) == 2 && json_is_integer(first) && json_is_integer(last);
    pm_stored_tensor tensor = {.rows = 1, .columns = 1};
    if (!type_name || !has_offsets || start < 0 || end < start || !read_shape(json_object_get(entry, "shape"), &tensor))
        return pm_fail(err, PUMICE_ERR_FORMAT, "tensor %s lacks a valid dtype, shape or data_offsets", name);
    tensor.offset = (uint64_t)start;
    tensor.size = (uint64_t)(end - start);
    tensor.type_name = pm_arena_copy(&checkpoint->strings, type_name, pm_span_of(type_name).size);
    if (!tensor.type_name)
        return pm_fail_memory(err);
    tensor.type = pm_contents_type_named(type_name);
    if (tensor.type != PM_TYPE_COUNT && pm_is_quantised(tensor.type))
        tensor.type = PM_TYPE_COUNT;
    if (tensor.type != PM_TYPE_COUNT && tensor.size != pm_type_bytes(tensor.type, tensor.rows * tensor.columns))
        return pm_fail(err, PUMICE_ERR_FORMAT, "tensor %s has %" PRIu64 " bytes for %" PRIu64 " %s values", name,
                       tensor.size, tensor.rows * tensor.columns, type_name);
    return pm_contents_add_tensor(checkpoint, pm_span_of(name), tensor, err);
}

static pumice_status read_table(pm_checkpoint *checkpoint, json_t *table, pumice_error *err) {
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach(table, name, entry) {
        if (!pm_span_is(pm_span_of(name), "__metadata__"))
            PM_TRY(read_tensor(checkpoint, name, entry, err));
    }
    return PUMICE_OK;
}

/* The format gives each byte of data to a tensor. So this finds a download that was resumed in the wrong place. */
static pumice_status check_filled(const pm_checkpoint *checkpoint, size_t first, size_t data_start, size_t file_size,
                                  pumice_error *err) {
    uint64_t wanted = data_start;
    for (size_t i = first; i < checkpoint->tensors.count; i++)
        wanted += checkpoint->tensors.items[i].size;
    if (wanted == file_size)
        return PUMICE_OK;
    return pm_fail(err, PUMICE_ERR_FORMAT,
                   "the file is damaged: it has %zu bytes, and its header and tensors take %" PRIu64, file_size,
                   wanted);
}

pumice_status pm_safetensors_read(pm_checkpoint *checkpoint, pm_mapping file, pumice_error *err) {
    if (!pm_safetensors_recognize(file))
        return pm_contents_refuse_foreign(file, "a safetensors file", err);
    pm_cursor cursor = {.file = file};
    uint64_t table_bytes = pm_cursor_integer(&cursor, LENGTH_BYTES);
    if (table_bytes > MAX_TABLE_BYTES)
        return pm_fail(err, PUMICE_ERR_FORMAT, "its header has %" PRIu64 " bytes, and the limit is %d", table_bytes,
                       MAX_TABLE_BYTES);
    const uint8_t *text = pm_cursor_take(&cursor, table_bytes, 1);
    PM_TRY(pm_cursor_check(&cursor, "header", err));

    json_error_t fault;
    json_t *table;
    PM_TRY(
        pm_json_parse((pm_span){(const char *)text, (size_t)table_bytes}, JSON_REJECT_DUPLICATES, &table, &fault, err));
    if (!table)
        return pm_fail(err, PUMICE_ERR_FORMAT, "its header is damaged: %s", fault.text);
    size_t first = checkpoint->tensors.count;
    pumice_status status = read_table(checkpoint, table, err);
    json_decref(table);
    PM_TRY(status);
    PM_TRY(pm_contents_place_tensors(checkpoint, first, &cursor, err));
    return check_filled(checkpoint, first, LENGTH_BYTES + (size_t)table_bytes, file.size, err);
}
