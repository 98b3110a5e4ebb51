/* CMF version 2: an envelope that locates a JSON header, a directory of tensors, their data and a tokenizer. */
#include "checkpoint/contents.h"

#include "base/json.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { VERSION = 2, DATA_ALIGNMENT = 4096, RECORD_BYTES = 56 };
enum { MAX_HEADER_BYTES = 16 << 20, MAX_DIRECTORY_BYTES = 256 << 20 };
typedef enum section { HEADER, DIRECTORY, DATA, MASKS, TOKENIZER, SPARSE_INDEX, SECTION_COUNT } section;

/* A directory, task masks, the types q8_2f and vbit, and masks for loops. Masks are for a reader to apply or not. */
enum { KNOWN_FEATURES = 1 << 0 | 1 << 1 | 1 << 2 | 1 << 5, ONLY_A_SKILL = 1 << 6 };

static const char *const TENSOR_TYPES[] = {"f32", "f16",    "bf16", "q8_row", "q4_block", "mix8_4",
                                           "u8",  "q4_col", "vbit", "q8_2f",  "vbit_ro",  "q4t",
                                           "q1",  "q1s",    "q1t",  "q4tp",   "q2tp"};

typedef struct envelope {
    pm_mapping sections[SECTION_COUNT];
    uint64_t header_hash, directory_hash;
} envelope;

static uint64_t mixed(uint64_t bits) {
    bits = (bits ^ bits >> 33) * UINT64_C(0xff51afd7ed558ccd);
    bits = (bits ^ bits >> 33) * UINT64_C(0xc4ceb9fe1a85ec53);
    return bits ^ bits >> 33;
}

static uint64_t hash_of(pm_mapping bytes) {
    pm_cursor cursor = {.file = bytes};
    uint64_t hash = bytes.size;
    for (uint64_t i = 0; cursor.position < bytes.size; i++)
        hash ^= mixed(pm_cursor_integer(&cursor, PM_MIN(bytes.size - cursor.position, 8))) ^
                i * UINT64_C(0x9e3779b97f4a7c15);
    return mixed(hash);
}

static pumice_status refuse_hash(const char *part, pumice_error *err) {
    return pm_fail(err, PUMICE_ERR_FORMAT, "the file is damaged: its %s does not have the recorded hash", part);
}

static pumice_status read_version(pm_cursor *in, pumice_error *err) {
    pm_cursor_take(in, 4, 1);
    uint64_t version = pm_cursor_integer(in, 4);
    pm_cursor_take(in, 4, 1);
    uint64_t features = pm_cursor_integer(in, 4);
    PM_TRY(pm_cursor_check(in, "header", err));
    if (version != VERSION)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "it is CMF version %" PRIu64 ", and Pumice reads %d", version,
                       VERSION);
    if (features & ONLY_A_SKILL)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "it holds a skill for a model, and no model");
    if (features & ~(uint64_t)KNOWN_FEATURES)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                       "it requires the CMF features 0x%" PRIx64 ", which Pumice does not support",
                       features & ~(uint64_t)KNOWN_FEATURES);
    return PUMICE_OK;
}

static pumice_status read_envelope(pm_mapping file, envelope *found, pumice_error *err) {
    pm_cursor in = {.file = file};
    PM_TRY(read_version(&in, err));
    uint64_t offsets[SECTION_COUNT];
    uint64_t end = 0;
    for (section i = 0; i < SECTION_COUNT; i++) {
        offsets[i] = pm_cursor_integer(&in, 8);
        uint64_t size = pm_cursor_integer(&in, 8);
        size = offsets[i] == 0 ? 0 : size;
        found->sections[i].size = (size_t)size;
        end = PM_MAX(end, offsets[i] > UINT64_MAX - size ? UINT64_MAX : offsets[i] + size);
    }
    found->header_hash = pm_cursor_integer(&in, 8);
    found->directory_hash = pm_cursor_integer(&in, 8);
    PM_TRY(pm_cursor_check(&in, "header", err));
    in.position = 0;
    pm_cursor_has(&in, end, 1);
    PM_TRY(pm_cursor_check(&in, "sections", err));
    if (offsets[DATA] % DATA_ALIGNMENT != 0)
        return pm_fail(err, PUMICE_ERR_FORMAT, "its data starts at byte %" PRIu64 ", which is no multiple of %d",
                       offsets[DATA], DATA_ALIGNMENT);
    for (section i = 0; i < SECTION_COUNT; i++)
        found->sections[i].bytes = file.bytes + offsets[i];
    return PUMICE_OK;
}

/* The bytes from `offset` on, or NULL if they are not all inside. */
static const uint8_t *inside(pm_mapping whole, uint64_t offset, uint64_t size) {
    return offset <= whole.size && size <= whole.size - offset ? whole.bytes + offset : NULL;
}

static pumice_status read_type_and_shape(pm_cursor *in, pm_span name, pm_stored_tensor *tensor, pumice_error *err) {
    uint64_t code = pm_cursor_integer(in, 1);
    uint64_t rank = pm_cursor_integer(in, 1);
    if (code >= PM_COUNT(TENSOR_TYPES))
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "tensor %.*s has type number %" PRIu64 ", which is unknown",
                       PM_SPAN_ARGS(name), code);
    tensor->type_name = TENSOR_TYPES[code];
    tensor->type = pm_contents_type_named(tensor->type_name);
    bool possible = rank <= PUMICE_MAX_RANK;
    for (uint64_t i = 0; i < PUMICE_MAX_RANK; i++) {
        uint64_t length = pm_cursor_integer(in, 4);
        possible = possible && (i >= rank || pm_contents_add_dimension(tensor, length));
    }
    if (!possible)
        return pm_fail(err, PUMICE_ERR_FORMAT, "tensor %.*s has an impossible shape", PM_SPAN_ARGS(name));
    return pm_contents_measure(name, tensor, err);
}

static pumice_status read_tensor(pm_checkpoint *checkpoint, pm_cursor *in, pm_mapping names, pm_mapping data,
                                 pumice_error *err) {
    uint64_t name_offset = pm_cursor_integer(in, 4);
    size_t name_size = (size_t)pm_cursor_integer(in, 2);
    pm_span name = {(const char *)inside(names, name_offset, name_size), name_size};
    if (!name.bytes)
        return pm_fail(err, PUMICE_ERR_FORMAT, "the file is damaged: the name of tensor %zu is outside the directory",
                       checkpoint->tensors.count);
    PM_TRY(pm_contents_check_name(
        name, (size_t)((const uint8_t *)name.bytes - checkpoint->files.items[0].bytes) + name.size, err));
    pm_stored_tensor tensor = {.rows = 1, .columns = 1};
    PM_TRY(read_type_and_shape(in, name, &tensor, err));
    tensor.offset = pm_cursor_integer(in, 8);
    uint64_t size = pm_cursor_integer(in, 8);
    pm_cursor_take(in, 8, 1); /* its hash, which would take reading the whole file */
    if (tensor.type != PM_TYPE_COUNT && size != tensor.size)
        return pm_fail(err, PUMICE_ERR_FORMAT, "tensor %.*s has %" PRIu64 " bytes, and its shape in %s takes %" PRIu64,
                       PM_SPAN_ARGS(name), size, tensor.type_name, tensor.size);
    tensor.data = inside(data, tensor.offset, size);
    if (!tensor.data)
        return pm_fail(err, PUMICE_ERR_FORMAT, "the file is damaged: tensor %.*s is outside the %zu bytes of data",
                       PM_SPAN_ARGS(name), data.size);
    return pm_contents_add_tensor(checkpoint, name, tensor, err);
}

static pumice_status read_directory(pm_checkpoint *checkpoint, const envelope *found, pumice_error *err) {
    pm_mapping directory = found->sections[DIRECTORY];
    if (directory.size > MAX_DIRECTORY_BYTES)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "its directory has %zu bytes, and the limit is %d", directory.size,
                       MAX_DIRECTORY_BYTES);
    if (found->directory_hash != 0 && hash_of(directory) != found->directory_hash)
        return refuse_hash("directory", err);
    pm_cursor in = {.file = directory};
    uint64_t count = pm_cursor_integer(&in, 8);
    uint64_t names_offset = pm_cursor_integer(&in, 8);
    if (!pm_cursor_has(&in, count, RECORD_BYTES) || names_offset > directory.size)
        return pm_fail(err, PUMICE_ERR_FORMAT,
                       "the file is damaged: a directory of %zu bytes cannot hold %" PRIu64 " tensors and their names",
                       directory.size, count);
    if (count > PM_MOST_TENSORS)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "it claims %" PRIu64 " tensors, and the limit is %d", count,
                       PM_MOST_TENSORS);
    pm_mapping names = {directory.bytes + names_offset, directory.size - (size_t)names_offset};
    /* Names that share bytes could take a thousand times the file's size once they are copied. */
    for (size_t i = 0, name_bytes = 0; i < count; i++) {
        PM_TRY(read_tensor(checkpoint, &in, names, found->sections[DATA], err));
        name_bytes += strlen(pm_checkpoint_tensor_name(checkpoint, i));
        if (name_bytes > names.size)
            return pm_fail(err, PUMICE_ERR_FORMAT, "the file is damaged: the names of its tensors overlap");
    }
    return PUMICE_OK;
}

static pumice_status check_tokenizer(const json_t *header, pm_mapping tokenizer, pumice_error *err) {
    const char *recorded = json_string_value(json_object_get(json_object_get(header, "section_hashes"), "vocab"));
    if (!recorded || tokenizer.size == 0)
        return PUMICE_OK;
    char actual[17];
    (void)snprintf(actual, sizeof actual, "%016" PRIx64, hash_of(tokenizer));
    return strcmp(actual, recorded) == 0 ? PUMICE_OK : refuse_hash("tokenizer", err);
}

static pumice_status read_header(pm_checkpoint *checkpoint, const envelope *found, pumice_error *err) {
    pm_mapping text = found->sections[HEADER];
    if (text.size > MAX_HEADER_BYTES)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "its header has %zu bytes, and the limit is %d", text.size,
                       MAX_HEADER_BYTES);
    if (found->header_hash != 0 && hash_of(text) != found->header_hash)
        return refuse_hash("header", err);
    json_error_t fault;
    json_t *header;
    PM_TRY(
        pm_json_parse((pm_span){(const char *)text.bytes, text.size}, JSON_DECODE_INT_AS_REAL, &header, &fault, err));
    if (!header)
        return pm_fail(err, PUMICE_ERR_FORMAT, "its header is damaged: %s", fault.text);
    pumice_status status = check_tokenizer(header, found->sections[TOKENIZER], err);
    if (status == PUMICE_OK)
        status = pm_cmf_present_header(checkpoint, header, err);
    json_decref(header);
    return status;
}

bool pm_cmf_recognize(pm_mapping file) {
    return file.size >= 4 && memcmp(file.bytes, "CMF\1", 4) == 0;
}

pumice_status pm_cmf_read(pm_checkpoint *checkpoint, pm_mapping file, pumice_error *err) {
    envelope found;
    PM_TRY(read_envelope(file, &found, err));
    checkpoint->kind = PM_CHECKPOINT_FOLDER;
    checkpoint->tokenizer = found.sections[TOKENIZER];
    PM_TRY(read_directory(checkpoint, &found, err));
    return read_header(checkpoint, &found, err);
}
