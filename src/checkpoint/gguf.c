/* GGUF versions 1 to 3: a header, metadata, a table of tensors, then their aligned data. */
#include "checkpoint/contents.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef enum value_kind { UNSIGNED, SIGNED, REAL, BOOLEAN, STRING, ARRAY } value_kind;

typedef struct value_type {
    value_kind kind;
    size_t size; /* 0 where it varies */
} value_type;

/* By the file's type code. */
static const value_type VALUE_TYPES[] = {
    {UNSIGNED, 1}, {SIGNED, 1}, {UNSIGNED, 2}, {SIGNED, 2},   {UNSIGNED, 4}, {SIGNED, 4}, {REAL, 4},
    {BOOLEAN, 1},  {STRING, 0}, {ARRAY, 0},    {UNSIGNED, 8}, {SIGNED, 8},   {REAL, 8},
};

static const char *const TENSOR_TYPES[] = {
    [0] = "F32",     [1] = "F16",    [2] = "Q4_0",     [3] = "Q4_1",    [6] = "Q5_0",     [7] = "Q5_1",
    [8] = "Q8_0",    [9] = "Q8_1",   [10] = "Q2_K",    [11] = "Q3_K",   [12] = "Q4_K",    [13] = "Q5_K",
    [14] = "Q6_K",   [15] = "Q8_K",  [16] = "IQ2_XXS", [17] = "IQ2_XS", [18] = "IQ3_XXS", [19] = "IQ1_S",
    [20] = "IQ4_NL", [21] = "IQ3_S", [22] = "IQ2_S",   [23] = "IQ4_XS", [24] = "I8",      [25] = "I16",
    [26] = "I32",    [27] = "I64",   [28] = "F64",     [29] = "IQ1_M",  [30] = "BF16",    [34] = "TQ1_0",
    [35] = "TQ2_0",  [39] = "MXFP4", [40] = "NVFP4",   [41] = "Q1_0",
};

enum { MAX_DIMENSIONS = 4, MAX_ARRAY_DEPTH = 16, MAX_SETTINGS = 1 << 16, MAX_PARTS = 99999, DEFAULT_ALIGNMENT = 32 };
enum { MAX_HEADER_BYTES = 256 << 20, MAX_ARRAY_LENGTH = 1 << 24 };

typedef struct reader {
    pm_cursor cursor;
    size_t count_bytes; /* version 1 has 32-bit counts and lengths */
    json_t *settings;
    pm_map *array_positions; /* NULL where the arrays are not wanted */
} reader;

static pumice_status check_header(const reader *in, pumice_error *err) {
    PM_TRY(pm_cursor_check(&in->cursor, "header", err));
    if (in->cursor.position > MAX_HEADER_BYTES)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "its header has at least %zu bytes, and the limit is %d",
                       in->cursor.position, MAX_HEADER_BYTES);
    return PUMICE_OK;
}

static uint64_t read_count(reader *in) {
    return pm_cursor_integer(&in->cursor, in->count_bytes);
}

static pm_span read_string(reader *in) {
    uint64_t size = read_count(in);
    const uint8_t *bytes = pm_cursor_take(&in->cursor, size, 1);
    return bytes ? (pm_span){(const char *)bytes, (size_t)size} : pm_span_of("");
}

static pumice_status read_name(reader *in, pm_span *name, pumice_error *err) {
    *name = read_string(in);
    PM_TRY(check_header(in, err));
    return pm_contents_check_name(*name, in->cursor.position, err);
}

static pumice_status read_value_type(reader *in, value_type *type, pumice_error *err) {
    uint64_t code = pm_cursor_integer(&in->cursor, 4);
    if (code >= PM_COUNT(VALUE_TYPES))
        return pm_fail(err, PUMICE_ERR_FORMAT, "the file is damaged: no value has type %" PRIu64 " (before byte %zu)",
                       code, in->cursor.position);
    *type = VALUE_TYPES[code];
    return PUMICE_OK;
}

static double read_number(reader *in, value_type type) {
    uint64_t bits = pm_cursor_integer(&in->cursor, type.size);
    if (type.kind == REAL && type.size == sizeof(float)) {
        uint32_t narrow_bits = (uint32_t)bits;
        float value = 0;
        memcpy(&value, &narrow_bits, sizeof value);
        return value;
    }
    if (type.kind == REAL) {
        double value = 0;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (type.kind != SIGNED)
        return (double)bits;
    uint64_t sign = (uint64_t)1 << (8 * PM_MAX(type.size, 1) - 1);
    return (double)(int64_t)((bits ^ sign) - sign);
}

/* Reads an array's element type and length, which the rest of the file is able to hold. */
static pumice_status read_array_start(reader *in, value_type *type, size_t *count, pumice_error *err) {
    PM_TRY(read_value_type(in, type, err));
    uint64_t length = read_count(in);
    pm_cursor_has(&in->cursor, length, type->size ? type->size : in->count_bytes);
    *count = (size_t)length;
    PM_TRY(check_header(in, err));
    if (length > MAX_ARRAY_LENGTH)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "its metadata has an array of %zu values, and the limit is %d",
                       *count, MAX_ARRAY_LENGTH);
    return PUMICE_OK;
}

static pumice_status skip_array(reader *in, int depth, pumice_error *err) {
    if (depth > MAX_ARRAY_DEPTH)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "its metadata nests arrays more than %d deep", MAX_ARRAY_DEPTH);
    value_type type;
    size_t count = 0;
    PM_TRY(read_array_start(in, &type, &count, err));
    pm_cursor_take(&in->cursor, count, type.size);
    for (size_t i = 0; type.kind == STRING && i < count && !in->cursor.needed; i++)
        read_string(in);
    for (size_t i = 0; type.kind == ARRAY && i < count; i++)
        PM_TRY(skip_array(in, depth + 1, err));
    return PUMICE_OK;
}

/* NULL when out of memory. */
static json_t *json_of_number(double number, value_kind kind) {
    if (kind == BOOLEAN)
        return json_boolean(number != 0);
    if (!isfinite(number))
        return json_string("not finite");
    return kind == REAL || fabs(number) > 0x1p53 ? json_real(number) : json_integer((json_int_t)number);
}

static pumice_status read_value(reader *in, pm_span key, value_type type, json_t **value, pumice_error *err) {
    if (type.kind == ARRAY) {
        if (in->array_positions && !pm_map_put(in->array_positions, key, in->cursor.position))
            return pm_fail_memory(err);
        PM_TRY(skip_array(in, 1, err));
    }
    pm_span text = type.kind == STRING ? read_string(in) : (pm_span){0};
    double number = type.size ? read_number(in, type) : 0;
    PM_TRY(check_header(in, err));
    if (type.kind == BOOLEAN && number > 1)
        return pm_fail(err, PUMICE_ERR_FORMAT, "the file is damaged: the setting %.*s is neither true nor false",
                       PM_SPAN_ARGS(key));
    *value = type.kind == ARRAY    ? json_array()
             : type.kind == STRING ? json_stringn_nocheck(text.bytes, text.size)
                                   : json_of_number(number, type.kind);
    return PUMICE_OK;
}

static pumice_status read_setting(reader *in, pumice_error *err) {
    pm_span key;
    value_type type;
    PM_TRY(read_name(in, &key, err));
    PM_TRY(read_value_type(in, &type, err));
    if (json_object_getn(in->settings, key.bytes, key.size))
        return pm_fail(err, PUMICE_ERR_FORMAT, "the setting %.*s appears twice", PM_SPAN_ARGS(key));
    json_t *value = NULL;
    PM_TRY(read_value(in, key, type, &value, err));
    return json_object_setn_new_nocheck(in->settings, key.bytes, key.size, value) == 0 ? PUMICE_OK
                                                                                       : pm_fail_memory(err);
}

static pumice_status read_shape(reader *in, pm_span name, pm_stored_tensor *tensor, pumice_error *err) {
    uint64_t rank = pm_cursor_integer(&in->cursor, 4);
    uint64_t lengths[MAX_DIMENSIONS];
    bool possible = rank <= MAX_DIMENSIONS;
    for (uint64_t i = 0; possible && i < rank; i++)
        lengths[i] = read_count(in);
    for (uint64_t i = rank; possible && i > 0; i--)
        possible = pm_contents_add_dimension(tensor, lengths[i - 1]);
    return possible ? PUMICE_OK
                    : pm_fail(err, PUMICE_ERR_FORMAT, "tensor %.*s has an impossible shape", PM_SPAN_ARGS(name));
}

static pumice_status read_tensor(pm_checkpoint *checkpoint, reader *in, pumice_error *err) {
    pm_span name;
    pm_stored_tensor tensor = {.rows = 1, .columns = 1};
    PM_TRY(read_name(in, &name, err));
    PM_TRY(read_shape(in, name, &tensor, err));
    uint64_t code = pm_cursor_integer(&in->cursor, 4);
    tensor.offset = pm_cursor_integer(&in->cursor, 8);
    PM_TRY(check_header(in, err));
    if (code >= PM_COUNT(TENSOR_TYPES) || !TENSOR_TYPES[code])
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "tensor %.*s has type number %" PRIu64 ", which is unknown",
                       PM_SPAN_ARGS(name), code);
    tensor.type_name = TENSOR_TYPES[code];
    tensor.type = pm_contents_type_named(tensor.type_name);
    PM_TRY(pm_contents_measure(name, &tensor, err));
    return pm_contents_add_tensor(checkpoint, name, tensor, err);
}

static pumice_status read_version(reader *in, pumice_error *err) {
    pm_cursor_take(&in->cursor, 4, 1);
    uint64_t version = pm_cursor_integer(&in->cursor, 4);
    PM_TRY(check_header(in, err));
    if (version != 0 && (version & 0xffff) == 0)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                       "it is a big-endian GGUF file, and Pumice reads little-endian ones");
    if (version < 1 || version > 3)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "it is GGUF version %" PRIu64 ", and Pumice reads 1 to 3", version);
    in->count_bytes = version == 1 ? 4 : 8;
    return PUMICE_OK;
}

/* Also checks that the tensors from `first` on start where the alignment lets them. */
static pumice_status skip_padding(const pm_checkpoint *checkpoint, size_t first, reader *in, pumice_error *err) {
    const json_t *setting = json_object_get(in->settings, "general.alignment");
    json_int_t alignment = setting ? json_integer_value(setting) : DEFAULT_ALIGNMENT;
    if (alignment <= 0 || alignment > UINT32_MAX)
        return pm_fail(err, PUMICE_ERR_FORMAT, "general.alignment is not a positive integer of 32 bits");
    for (size_t i = first; i < checkpoint->tensors.count; i++) {
        const pm_stored_tensor *tensor = &checkpoint->tensors.items[i];
        if (tensor->offset % (uint64_t)alignment != 0)
            return pm_fail(err, PUMICE_ERR_FORMAT,
                           "the file is damaged: the offset of tensor %s, %" PRIu64 ", is not a multiple of %lld",
                           tensor->name, tensor->offset, alignment);
    }
    pm_cursor_take(&in->cursor, PM_ROUND_UP(in->cursor.position, (uint64_t)alignment) - in->cursor.position, 1);
    return PUMICE_OK;
}

bool pm_gguf_recognize(pm_mapping file) {
    return file.size >= 4 && memcmp(file.bytes, "GGUF", 4) == 0;
}

static pumice_status read_part(const json_t *settings, pm_gguf_part *part, pumice_error *err) {
    json_int_t number = json_integer_value(json_object_get(settings, "split.no"));
    json_int_t count = json_integer_value(json_object_get(settings, "split.count"));
    if (count > MAX_PARTS || (count > 1 && (number < 0 || number >= count)))
        return pm_fail(err, PUMICE_ERR_FORMAT, "split.no is %lld and split.count is %lld, which is impossible", number,
                       count);
    if (count > 1)
        *part = (pm_gguf_part){(uint32_t)number, (uint32_t)count,
                               (uint64_t)json_integer_value(json_object_get(settings, "split.tensors.count"))};
    return PUMICE_OK;
}

static pumice_status read_file(pm_checkpoint *checkpoint, reader *in, pm_gguf_part *part, pumice_error *err) {
    uint64_t tensor_count = read_count(in);
    uint64_t setting_count = read_count(in);
    PM_TRY(check_header(in, err));
    if (tensor_count > PM_MOST_TENSORS || setting_count > MAX_SETTINGS)
        return pm_fail(err, PUMICE_ERR_FORMAT,
                       "it claims %" PRIu64 " tensors and %" PRIu64 " settings; the limits are %d and %d", tensor_count,
                       setting_count, PM_MOST_TENSORS, MAX_SETTINGS);
    for (uint64_t i = 0; i < setting_count; i++)
        PM_TRY(read_setting(in, err));
    PM_TRY(read_part(in->settings, part, err));
    if (tensor_count == 0)
        return PUMICE_OK;
    size_t first = checkpoint->tensors.count;
    for (uint64_t i = 0; i < tensor_count; i++)
        PM_TRY(read_tensor(checkpoint, in, err));
    PM_TRY(skip_padding(checkpoint, first, in, err));
    return pm_contents_place_tensors(checkpoint, first, &in->cursor, err);
}

pumice_status pm_gguf_read(pm_checkpoint *checkpoint, pm_mapping file, pm_gguf_part *part, pumice_error *err) {
    *part = (pm_gguf_part){0};
    if (!pm_gguf_recognize(file))
        return pm_contents_refuse_foreign(file, "a GGUF file", err);
    reader in = {.cursor.file = file};
    PM_TRY(read_version(&in, err));
    in.settings = json_object();
    if (!in.settings)
        return pm_fail_memory(err);
    if (!checkpoint->settings) {
        checkpoint->kind = PM_CHECKPOINT_GGUF;
        checkpoint->count_bytes = in.count_bytes;
        checkpoint->settings = json_incref(in.settings);
        in.array_positions = &checkpoint->array_positions;
    }
    pumice_status status = read_file(checkpoint, &in, part, err);
    json_decref(in.settings);
    return status;
}

/* Gives an array of spans or of doubles. */
static pumice_status read_array(const pm_checkpoint *checkpoint, const char *key, bool of_strings, void **items,
                                size_t *count, pumice_error *err) {
    *count = 0;
    if (checkpoint->kind != PM_CHECKPOINT_GGUF || !json_object_get(checkpoint->settings, key))
        return PUMICE_OK;
    reader in = {.cursor.file = checkpoint->files.items[0], .count_bytes = checkpoint->count_bytes};
    value_type type = {ARRAY, 0};
    size_t length = 0;
    if (pm_map_get(&checkpoint->array_positions, pm_span_of(key), &in.cursor.position))
        PM_TRY(read_array_start(&in, &type, &length, err));
    if (type.kind == ARRAY || (type.kind == STRING) != of_strings)
        return pm_fail(err, PUMICE_ERR_FORMAT, "%s is not an array of %s", key, of_strings ? "strings" : "numbers");
    *items = pm_alloc(length, of_strings ? sizeof(pm_span) : sizeof(double));
    if (!*items)
        return pm_fail_memory(err);
    for (size_t i = 0; i < length; i++) {
        if (of_strings)
            ((pm_span *)*items)[i] = read_string(&in);
        else
            ((double *)*items)[i] = read_number(&in, type);
    }
    *count = length;
    return PUMICE_OK;
}

pumice_status pm_checkpoint_strings(const pm_checkpoint *checkpoint, const char *key, pm_span **strings, size_t *count,
                                    pumice_error *err) {
    void *items = NULL;
    pumice_status status = read_array(checkpoint, key, true, &items, count, err);
    *strings = items;
    return status;
}

pumice_status pm_checkpoint_numbers(const pm_checkpoint *checkpoint, const char *key, double **numbers, size_t *count,
                                    pumice_error *err) {
    void *items = NULL;
    pumice_status status = read_array(checkpoint, key, false, &items, count, err);
    *numbers = items;
    return status;
}
