#include "backend/gpu/tensors.h"

#include "backend/gpu/formats.h"
#include "backend/gpu/upload.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static pumice_status create_array(const pm_gpu_backend *gpu, const pm_host_matrix *source, pumice_buffer **buffer,
                                  pumice_error *err) {
    size_t row_bytes = pm_type_bytes(source->type, source->columns);
    size_t pitch = pm_type_bytes(source->type, 4) * pm_quads(source->columns);
    uint64_t size = (uint64_t)pitch * source->rows;
    if (size > gpu->base.largest_array_bytes)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "it has %" PRIu64 " bytes, and this device binds at most %" PRIu64,
                       size, gpu->base.largest_array_bytes);
    uint8_t *padded = NULL;
    if (source->data) {
        padded = pm_alloc(source->rows, pitch);
        if (!padded)
            return pm_fail_memory(err);
        for (size_t row = 0; row < source->rows; row++)
            memcpy(padded + row * pitch, (const uint8_t *)source->data + row * row_bytes, row_bytes);
    }
    pumice_status status = pumice_buffer_create(
        gpu->device, PUMICE_DESC(pumice_buffer_desc, .size = size, .data = padded, .uninitialized = !padded), buffer,
        err);
    pm_free(padded);
    return status;
}

static pumice_status create_parts(const pm_gpu_backend *gpu, const pm_host_matrix *source, pm_gpu_tensor *tensor,
                                  pumice_error *err) {
    uint64_t band_bytes = pm_band_bytes(source->type, source->columns);
    tensor->part_rows = source->rows;
    if (tensor->base.layout == PM_LAYOUT_MATRIX) {
        uint64_t limit = gpu->base.largest_array_bytes;
        if (band_bytes > limit)
            return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                           "%d of its rows have %" PRIu64 " bytes, and this device binds at most %" PRIu64,
                           PM_BAND_ROWS, band_bytes, limit);
        /* A part's bands also fit one axis of the grid that repacks them. */
        uint64_t bands = PM_MIN(limit / band_bytes, gpu->info->limits.groups[1]);
        tensor->part_rows = (uint32_t)PM_MIN(source->rows, bands * PM_BAND_ROWS);
    }
    uint32_t part_count = (uint32_t)PM_DIVIDE_UP((uint64_t)source->rows, tensor->part_rows);
    uint32_t matrices = PM_MAX(tensor->base.stacked, 1);
    tensor->part_matrices = 1;
    if (tensor->base.stacked) {
        uint64_t matrix_bytes = PM_DIVIDE_UP((uint64_t)source->rows, PM_BAND_ROWS) * band_bytes;
        if (part_count > 1)
            return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                           "each expert has %" PRIu64 " bytes, and this device binds at most %" PRIu64, matrix_bytes,
                           gpu->base.largest_array_bytes);
        tensor->part_matrices = (uint32_t)PM_MIN(matrices, gpu->base.largest_array_bytes / matrix_bytes);
        part_count = PM_DIVIDE_UP(matrices, tensor->part_matrices);
    }
    tensor->parts = PM_NEW(pumice_buffer *, part_count);
    if (!tensor->parts)
        return pm_fail_memory(err);
    tensor->part_count = part_count;
    if (tensor->base.layout == PM_LAYOUT_ARRAY)
        return create_array(gpu, source, &tensor->parts[0], err);
    for (uint32_t part = 0; part < part_count; part++) {
        uint64_t size = PM_DIVIDE_UP(pm_part_rows(tensor, part), PM_BAND_ROWS) * band_bytes;
        if (tensor->base.stacked)
            size *= PM_MIN(tensor->part_matrices, matrices - part * tensor->part_matrices);
        PM_TRY(pumice_buffer_create(gpu->device, PUMICE_DESC(pumice_buffer_desc, .size = size, .uninitialized = true),
                                    &tensor->parts[part], err));
    }
    return PUMICE_OK;
}

static pumice_status create_tensor(const pm_gpu_backend *gpu, const pm_tensor_desc *desc, pm_tensor **created,
                                   pumice_error *err) {
    pm_gpu_tensor *tensor = PM_NEW(pm_gpu_tensor, 1);
    if (!tensor)
        return pm_fail_memory(err);
    *created = &tensor->base;
    tensor->base =
        (pm_tensor){desc->source.type, desc->source.rows, desc->source.columns, desc->layout, desc->stack_count};
    bool is_known = desc->layout == PM_LAYOUT_ARRAY && desc->source.type == PM_TYPE_F32 && desc->source.data &&
                    desc->source.rows == 1;
    tensor->largest = is_known ? fabsf(pm_extreme_value(desc->source.data, desc->source.columns)) : INFINITY;
    pumice_status status = create_parts(gpu, &desc->source, tensor, err);
    if (status != PUMICE_OK && desc->source.name)
        pm_error_prefix(err, "%s", desc->source.name);
    return status;
}

pumice_status pm_gpu_tensors_create(pm_backend *backend, const pm_tensor_desc *descs, size_t count,
                                    const pumice_progress *progress, pm_tensor **tensors, pumice_error *err) {
    const pm_gpu_backend *gpu = (const pm_gpu_backend *)backend;
    memset(tensors, 0, count * sizeof(pm_tensor *));
    pumice_status status = PUMICE_OK;
    for (size_t i = 0; i < count && status == PUMICE_OK; i++)
        status = create_tensor(gpu, &descs[i], &tensors[i], err);
    if (status == PUMICE_OK)
        status = pm_upload_matrices(gpu, descs, tensors, count, progress, err);
    for (size_t i = 0; i < count && status != PUMICE_OK; i++) {
        pm_gpu_tensor_destroy(tensors[i]);
        tensors[i] = NULL;
    }
    return status;
}

void pm_gpu_tensor_destroy(pm_tensor *tensor) {
    pm_gpu_tensor *own = (pm_gpu_tensor *)tensor;
    if (!own)
        return;
    for (uint32_t part = 0; part < own->part_count; part++)
        pumice_buffer_destroy(own->parts[part]);
    pm_free(own->parts);
    pm_free(own);
}
