/* Takes named tensors from a checkpoint, reshapes them on the host, and sends them to the device together. */
#include "sam2/loader.h"

#include "gpu/device.h"
#include "ops/tensor.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

pm_sam2_name pm_sam2_format(const char *format, ...) {
    pm_sam2_name name;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return name;
}

void pm_sam2_enter(pm_sam2_loader *load, const char *prefix) {
    (void)snprintf(load->prefix, sizeof load->prefix, "%s", prefix);
}

static void *allocate(pm_sam2_loader *load, pm_arena *arena, size_t count, size_t size) {
    if (pm_sam2_failed(load))
        return NULL;
    void *memory = pm_arena_alloc(arena, count, size);
    if (!memory)
        (void)pm_fail_memory(&load->error);
    return memory;
}

void pm_sam2_start(pm_sam2_loader *load) {
    load->taken = allocate(load, &load->holdings->sources, pm_checkpoint_tensor_count(load->checkpoint), sizeof(bool));
}

static bool find(const pm_sam2_loader *load, const char *name, size_t *index) {
    return pm_checkpoint_find_tensor(load->checkpoint, PM_SAM2_NAME("%s%s", load->prefix, name), index);
}

bool pm_sam2_has(const pm_sam2_loader *load, const char *name) {
    size_t index = 0;
    return find(load, name, &index);
}

uint32_t pm_sam2_count(const pm_sam2_loader *load, const char *list, const char *member) {
    uint32_t count = 0;
    while (pm_sam2_has(load, PM_SAM2_NAME("%s.%u.%s", list, count, member)))
        count++;
    return count;
}

static bool look_up(pm_sam2_loader *load, const char *name, pm_host_matrix *stored) {
    size_t index = 0;
    if (!find(load, name, &index))
        PM_SAM2_REFUSE(load, PUMICE_ERR_FORMAT, "tensor %s%s is missing", load->prefix, name);
    if (pm_sam2_failed(load) || pm_checkpoint_matrix(load->checkpoint, index, stored, &load->error) != PUMICE_OK)
        return false;
    load->taken[index] = true;
    return true;
}

pm_sam2_matrix pm_sam2_measure(pm_sam2_loader *load, const char *name) {
    enum { LONGEST = 1 << 16 }; /* keeps the products of sizes in range */
    pm_host_matrix stored;
    if (!look_up(load, name, &stored))
        return (pm_sam2_matrix){NULL, 1, 1};
    if (stored.rows > 0 && stored.columns > 0 && stored.rows <= LONGEST && stored.columns <= LONGEST)
        return (pm_sam2_matrix){NULL, stored.rows, stored.columns};
    PM_SAM2_REFUSE(load, PUMICE_ERR_FORMAT, "tensor %s is %u x %u, which is empty or too large", stored.name,
                   stored.rows, stored.columns);
    return (pm_sam2_matrix){NULL, 1, 1};
}

static size_t count_of(pm_sam2_matrix matrix) {
    return (size_t)matrix.rows * matrix.columns;
}

float *pm_sam2_make(pm_sam2_loader *load, uint32_t rows, uint32_t columns, pm_sam2_matrix *matrix) {
    float *values = allocate(load, &load->holdings->sources, (size_t)rows * columns, sizeof(float));
    *matrix = (pm_sam2_matrix){values, rows, columns};
    return values;
}

static pm_sam2_matrix as_floats(pm_sam2_loader *load, const pm_host_matrix *stored) {
    if (stored->type == PM_TYPE_F32 && (uintptr_t)stored->data % sizeof(float) == 0)
        return (pm_sam2_matrix){stored->data, stored->rows, stored->columns};
    pm_sam2_matrix matrix;
    float *values = pm_sam2_make(load, stored->rows, stored->columns, &matrix);
    for (size_t row = 0; values && row < stored->rows; row++)
        pm_matrix_decode_row(stored, row, values + row * stored->columns);
    return matrix;
}

static bool is_finite(pm_sam2_matrix matrix) {
    int strays = 0;
    for (size_t i = 0; matrix.values && i < count_of(matrix); i++)
        strays |= !(fabsf(matrix.values[i]) <= FLT_MAX);
    return !strays;
}

pm_sam2_matrix pm_sam2_take(pm_sam2_loader *load, const char *name, uint32_t rows, uint32_t columns) {
    pm_sam2_matrix matrix = {NULL, rows, columns};
    pm_host_matrix stored;
    if (!look_up(load, name, &stored))
        return matrix;
    if (stored.rows == rows && stored.columns == columns)
        matrix = as_floats(load, &stored);
    else
        PM_SAM2_REFUSE(load, PUMICE_ERR_FORMAT, "tensor %s is %u x %u, but the rest of the model calls for %u x %u",
                       stored.name, stored.rows, stored.columns, rows, columns);
    if (!is_finite(matrix))
        PM_SAM2_REFUSE(load, PUMICE_ERR_FORMAT, "tensor %s holds a value that is not finite", stored.name);
    return matrix;
}

pm_sam2_matrix pm_sam2_arrange(pm_sam2_loader *load, pm_sam2_matrix matrix, pm_view view, uint32_t columns) {
    pm_sam2_matrix arranged;
    float *values = pm_sam2_make(load, (uint32_t)(pm_view_count(&view) / PM_MAX(columns, 1)), columns, &arranged);
    for (uint32_t i = 0; values && i < count_of(arranged); i++)
        values[i] = matrix.values[pm_view_locate(&view, i)];
    return arranged;
}

void *pm_sam2_keep(pm_sam2_loader *load, size_t count, size_t size) {
    return allocate(load, &load->holdings->lasting, count, size);
}

const float *pm_sam2_keep_values(pm_sam2_loader *load, pm_sam2_matrix matrix) {
    float *values = pm_sam2_keep(load, count_of(matrix), sizeof(float));
    return values ? memcpy(values, matrix.values, count_of(matrix) * sizeof(float)) : NULL;
}

/* A matrix with a value beyond f16's range stays as it is. */
static void narrow(pm_sam2_loader *load, pm_host_matrix *matrix) {
    void *halves =
        allocate(load, &load->holdings->sources, pm_matrix_bytes(PM_TYPE_F16, matrix->rows, matrix->columns), 1);
    pumice_error misfit;
    if (halves && pm_matrix_encode(pm_device_pool(load->device), PM_TYPE_F16, matrix->rows, matrix->columns,
                                   matrix->data, halves, &misfit) == PUMICE_OK) {
        matrix->type = PM_TYPE_F16;
        matrix->data = halves;
    }
}

void pm_sam2_upload(pm_sam2_loader *load, pm_sam2_matrix matrix, pm_layout layout, pm_tensor **tensor) {
    if (pm_sam2_failed(load))
        return;
    pm_tensor_desc upload = {{"a weight of SAM 2", PM_TYPE_F32, matrix.rows, matrix.columns, matrix.values}, layout};
    if (load->narrows && layout == PM_LAYOUT_MATRIX)
        narrow(load, &upload.source);
    load->holdings->bytes += pm_matrix_bytes(upload.source.type, matrix.rows, matrix.columns);
    if (!PM_PUSH(&load->uploads, upload) || !PM_PUSH(&load->destinations, tensor))
        (void)pm_fail_memory(&load->error);
}

pm_storage pm_sam2_upload_indices(pm_sam2_loader *load, const uint32_t *indices, uint32_t count) {
    pm_sam2_holdings *holdings = load->holdings;
    pumice_tensor *table = NULL;
    if (!load->device || pm_sam2_failed(load) ||
        pm_tensor_create_fixed(
            load->device,
            PUMICE_DESC(pumice_tensor_desc, .shape = PUMICE_SHAPE(count), .type = PUMICE_SCALAR_U32, .data = indices),
            &table, &load->error) != PUMICE_OK)
        return (pm_storage){0};
    holdings->bytes += count * sizeof *indices;
    if (PM_PUSH(&holdings->index_tables, table)) /* NOLINT(bugprone-sizeof-expression): a list of pointers */
        return table->memory->storage;
    pumice_tensor_destroy(table);
    (void)pm_fail_memory(&load->error);
    return (pm_storage){0};
}

static void make_tensors(pm_sam2_loader *load, pm_backend *backend, const pumice_progress *progress) {
    size_t count = load->uploads.count;
    pm_tensor **tensors = pm_sam2_keep(load, count, sizeof(pm_tensor *));
    if (!tensors ||
        backend->ops->tensors_create(backend, load->uploads.items, count, progress, tensors, &load->error) != PUMICE_OK)
        return;
    load->holdings->tensors = tensors;
    load->holdings->tensor_count = count;
    for (size_t i = 0; i < count; i++)
        *load->destinations.items[i] = tensors[i];
}

pumice_status pm_sam2_finish(pm_sam2_loader *load, pm_backend *backend, const pumice_progress *progress,
                             pumice_error *err) {
    for (size_t i = 0; !pm_sam2_failed(load) && i < pm_checkpoint_tensor_count(load->checkpoint); i++)
        if (!load->taken[i])
            PM_SAM2_REFUSE(load, PUMICE_ERR_UNSUPPORTED, "tensor %s has no place in SAM 2",
                           pm_checkpoint_tensor_name(load->checkpoint, i));
    if (backend)
        make_tensors(load, backend, progress);
    pm_free(load->uploads.items);
    pm_free(load->destinations.items);
    return pm_sam2_failed(load) ? pm_fail(err, load->error.status, "%s", load->error.message) : PUMICE_OK;
}

void pm_sam2_holdings_free(pm_sam2_holdings *holdings, pm_backend *backend) {
    for (size_t i = 0; i < holdings->tensor_count; i++)
        backend->ops->tensor_destroy(holdings->tensors[i]);
    for (size_t i = 0; i < holdings->index_tables.count; i++)
        pumice_tensor_destroy(holdings->index_tables.items[i]);
    pm_free(holdings->index_tables.items);
    pm_arena_free(&holdings->sources);
    pm_arena_free(&holdings->lasting);
}
