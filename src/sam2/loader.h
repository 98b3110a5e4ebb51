/* Takes named tensors from a checkpoint, reshapes them on the host, and sends them to the device together. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "tensor/backend.h"

#include <pumice/tensor.h>

/* Row-major, on the host. It has no values if the loader has failed. */
typedef struct pm_sam2_matrix {
    const float *values;
    uint32_t rows, columns;
} pm_sam2_matrix;

/* What a network owns. Zero is empty. */
typedef struct pm_sam2_holdings {
    pm_arena lasting; /* structs and constants of the host */
    pm_arena sources; /* what the tensors are made from, which the CPU back end borrows */
    pm_tensor **tensors;
    size_t tensor_count;
    PM_LIST(pumice_tensor *) index_tables;
    uint64_t bytes;
} pm_sam2_holdings;

/* The first failure is kept in `error` and later calls do nothing, so a run of calls needs one check. */
typedef struct pm_sam2_loader {
    const pm_checkpoint *checkpoint;
    pumice_device *device; /* NULL to check alone */
    bool narrows;          /* matrices to f16 */
    pm_sam2_holdings *holdings;
    pumice_error error;
    char prefix[96];
    bool *taken; /* by the checkpoint's tensor index */
    PM_LIST(pm_tensor_desc) uploads;
    PM_LIST(pm_tensor **) destinations;
} pm_sam2_loader;

static inline bool pm_sam2_failed(const pm_sam2_loader *load) {
    return load->error.status != PUMICE_OK;
}
#define PM_SAM2_REFUSE(load, ...) (pm_sam2_failed(load) ? (void)0 : pm_error_set(&(load)->error, __VA_ARGS__))

/* A tensor's or a module's name, by value. */
typedef struct pm_sam2_name {
    char text[160];
} pm_sam2_name;
pm_sam2_name pm_sam2_format(const char *format, ...) PM_PRINTF(1);
#define PM_SAM2_NAME(...) (pm_sam2_format(__VA_ARGS__).text)

/* Sets what goes before the names in later calls. */
void pm_sam2_enter(pm_sam2_loader *load, const char *prefix);
bool pm_sam2_has(const pm_sam2_loader *load, const char *name);
/* How many of the modules `list`.0, `list`.1 and so on have the tensor `member`. */
uint32_t pm_sam2_count(const pm_sam2_loader *load, const char *list, const char *member);
/* A tensor's shape with no values, where the innermost dimension is the columns. 1 x 1 after a failure. */
pm_sam2_matrix pm_sam2_measure(pm_sam2_loader *load, const char *name);
/* A tensor that must have this shape, and finite values. */
pm_sam2_matrix pm_sam2_take(pm_sam2_loader *load, const char *name, uint32_t rows, uint32_t columns);

/* Zeros, for the caller to fill in through the result, which is NULL after a failure. */
float *pm_sam2_make(pm_sam2_loader *load, uint32_t rows, uint32_t columns, pm_sam2_matrix *matrix);
/* The elements of a view over the matrix, in rows of `columns`. */
pm_sam2_matrix pm_sam2_arrange(pm_sam2_loader *load, pm_sam2_matrix matrix, pm_view view, uint32_t columns);
/* Zeroed memory that lasts as long as the network, or NULL after a failure. */
void *pm_sam2_keep(pm_sam2_loader *load, size_t count, size_t size);
const float *pm_sam2_keep_values(pm_sam2_loader *load, pm_sam2_matrix matrix);

/* `*tensor` is set by pm_sam2_finish. */
void pm_sam2_upload(pm_sam2_loader *load, pm_sam2_matrix matrix, pm_layout layout, pm_tensor **tensor);
pm_storage pm_sam2_upload_indices(pm_sam2_loader *load, const uint32_t *indices, uint32_t count);

void pm_sam2_start(pm_sam2_loader *load);
/* Refuses a tensor that nothing took, makes the uploads if there is a back end, and frees the loader. */
pumice_status pm_sam2_finish(pm_sam2_loader *load, pm_backend *backend, const pumice_progress *progress,
                             pumice_error *err);
void pm_sam2_holdings_free(pm_sam2_holdings *holdings, pm_backend *backend);
