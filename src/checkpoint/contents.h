/* What the readers of each format fill in. Their errors leave out the file's name, which their callers add. */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/cursor.h"

typedef struct pm_stored_tensor {
    const char *name;
    const char *type_name; /* as the format spells it */
    pm_type type;          /* PM_TYPE_COUNT for one that Pumice lacks */
    pumice_shape shape;
    uint64_t rows, columns;
    uint64_t offset, size; /* within the data of its file; the size of a type that Pumice lacks may be 0 */
    const uint8_t *data;
} pm_stored_tensor;

enum { PM_MOST_TENSORS = 1 << 20 };

struct pm_checkpoint {
    pm_checkpoint_kind kind;
    const char *path;
    const char *folder;  /* a prefix for the names of its files, where it is a real one */
    const char *lacking; /* why a folder holds no model, or NULL */
    json_t *settings;
    /* The files of the folder that a CMF file stands for: JSON by its name, and the tokenizer as it is stored. */
    json_t *made_files;
    pm_mapping tokenizer;
    PM_LIST(pm_mapping) files;
    PM_LIST(const char *) file_paths;
    PM_LIST(pm_stored_tensor) tensors;
    pm_map tensor_indices;
    pm_map array_positions; /* of GGUF arrays in files.items[0], by key */
    size_t count_bytes;     /* the width of a GGUF file's counts */
    pm_arena strings;
};

/* Maps a file for the checkpoint's lifetime. Its errors name the file. */
pumice_status pm_contents_map(pm_checkpoint *checkpoint, const char *path, pm_mapping *file, pumice_error *err);
/* Passes a status on, with the path before the message of a failure. */
pumice_status pm_contents_name_file(pumice_status status, const char *path, pumice_error *err);
/* The type with this name in any case, else PM_TYPE_COUNT. */
pm_type pm_contents_type_named(const char *name);
/* Adds a dimension inside those that the tensor has, starting from 1 x 1. False if it gets too many, or
 * grows absurdly large. */
bool pm_contents_add_dimension(pm_stored_tensor *tensor, uint64_t length);
/* Sets the size of a tensor whose type Pumice has, and refuses columns that do not fill its blocks. */
pumice_status pm_contents_measure(pm_span name, pm_stored_tensor *tensor, pumice_error *err);
pumice_status pm_contents_add_tensor(pm_checkpoint *checkpoint, pm_span name, pm_stored_tensor tensor,
                                     pumice_error *err);
/* Refuses a name that is too long, or is not printable ASCII. It ends at byte `end` of the file. */
pumice_status pm_contents_check_name(pm_span name, size_t end, pumice_error *err);
/* Points the tensors from `first` on into the data that starts at the cursor, and refuses any that overlap. */
pumice_status pm_contents_place_tensors(pm_checkpoint *checkpoint, size_t first, pm_cursor *cursor, pumice_error *err);
/* What a file is by its first bytes, such as "a gzip archive" or PM_JSON_TEXT, else NULL. */
const char *pm_contents_identify(pm_mapping file);
#define PM_JSON_TEXT "JSON text"
/* Says what a file is that is not `wanted`, such as "a safetensors file". */
pumice_status pm_contents_refuse_foreign(pm_mapping file, const char *wanted, pumice_error *err);

/* A file's place in a split model. The count is at most 1 for a whole file. */
typedef struct pm_gguf_part {
    uint32_t number, count; /* the first has number 0 */
    uint64_t model_tensors;
} pm_gguf_part;

bool pm_gguf_recognize(pm_mapping file);
/* The first file that is read gives the settings, and each adds its tensors. */
pumice_status pm_gguf_read(pm_checkpoint *checkpoint, pm_mapping file, pm_gguf_part *part, pumice_error *err);
/* The path of part `number` of the model that the checkpoint's file is `own` of. It lasts as long as the checkpoint. */
pumice_status pm_gguf_part_path(pm_checkpoint *checkpoint, pm_gguf_part own, uint32_t number, const char **path,
                                pumice_error *err);
/* Reads the parts after the first. Its errors name the file. */
pumice_status pm_gguf_read_later_parts(pm_checkpoint *checkpoint, pm_gguf_part first, pumice_error *err);

bool pm_cmf_recognize(pm_mapping file);
pumice_status pm_cmf_read(pm_checkpoint *checkpoint, pm_mapping file, pumice_error *err);
/* Makes the settings and the files of a folder from a CMF file's header, once the tensors are read. */
pumice_status pm_cmf_present_header(pm_checkpoint *checkpoint, const json_t *header, pumice_error *err);

bool pm_safetensors_recognize(pm_mapping file);
pumice_status pm_safetensors_read(pm_checkpoint *checkpoint, pm_mapping file, pumice_error *err);
/* Reads the folder at checkpoint->path or, where `chosen` is not NULL, around that safetensors file, which is mapped
 * already. Its errors name the file. */
pumice_status pm_folder_read(pm_checkpoint *checkpoint, const pm_mapping *chosen, pumice_error *err);
