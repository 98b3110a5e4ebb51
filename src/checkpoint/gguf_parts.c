/* Split GGUF models, whose files are named NAME-00001-of-00003.gguf and so on. The first has the settings. */
#include "checkpoint/contents.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define ENDING "-%05u-of-%05u.gguf"

pumice_status pm_gguf_part_path(pm_checkpoint *checkpoint, pm_gguf_part own, uint32_t number, const char **path,
                                pumice_error *err) {
    char ending[40];
    size_t ending_size = (size_t)snprintf(ending, sizeof ending, ENDING, own.number + 1, own.count);
    size_t size = strlen(checkpoint->path);
    if (size < ending_size || strcmp(checkpoint->path + size - ending_size, ending) != 0)
        return pm_fail(err, PUMICE_ERR_FORMAT,
                       "%s: it is part %u of %u, so its name must end in %s for the others to be found",
                       checkpoint->path, own.number + 1, own.count, ending);
    char *other = pm_arena_copy(&checkpoint->strings, checkpoint->path, size);
    if (!other)
        return pm_fail_memory(err);
    (void)snprintf(other + size - ending_size, ending_size + 1, ENDING, number + 1, own.count);
    *path = other;
    if (pm_path_kind_of(other) == PM_PATH_ABSENT)
        return pm_fail(err, PUMICE_ERR_IO, "%s is missing: it is part %u of the model's %u", other, number + 1,
                       own.count);
    return PUMICE_OK;
}

static pumice_status read_later_part(pm_checkpoint *checkpoint, pm_mapping file, pm_gguf_part wanted,
                                     pumice_error *err) {
    pm_gguf_part part;
    PM_TRY(pm_gguf_read(checkpoint, file, &part, err));
    if (part.number != wanted.number || part.count != wanted.count || part.model_tensors != wanted.model_tensors)
        return pm_fail(err, PUMICE_ERR_FORMAT,
                       "it is part %u of %u of a model of %" PRIu64
                       " tensors, and not part %u of %u of one of %" PRIu64,
                       part.number + 1, PM_MAX(part.count, 1), part.model_tensors, wanted.number + 1, wanted.count,
                       wanted.model_tensors);
    return PUMICE_OK;
}

pumice_status pm_gguf_read_later_parts(pm_checkpoint *checkpoint, pm_gguf_part first, pumice_error *err) {
    for (pm_gguf_part wanted = first; ++wanted.number < first.count;) {
        const char *path = NULL;
        pm_mapping file;
        PM_TRY(pm_gguf_part_path(checkpoint, first, wanted.number, &path, err));
        PM_TRY(pm_contents_map(checkpoint, path, &file, err));
        PM_TRY(pm_contents_name_file(read_later_part(checkpoint, file, wanted, err), path, err));
    }
    if (first.count > 1 && checkpoint->tensors.count != first.model_tensors)
        return pm_fail(err, PUMICE_ERR_FORMAT, "%s: the %u parts have %zu tensors, and split.tensors.count is %" PRIu64,
                       checkpoint->path, first.count, checkpoint->tensors.count, first.model_tensors);
    return PUMICE_OK;
}
