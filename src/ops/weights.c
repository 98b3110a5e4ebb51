/* Weights on a device, and their encodings on the host. */
#include "backend/backend.h"
#include "gpu/device.h"
#include "gpu/takeover.h"
#include "ops/moving.h"
#include "tensor/blocks.h"

#include <string.h>

#define SAME_TYPE(type, ...) \
    _Static_assert((int)PUMICE_WEIGHTS_##type == (int)PM_TYPE_##type, "the public types are the internal ones");
SAME_TYPE(F32, )
SAME_TYPE(F16, )
SAME_TYPE(BF16, )
PM_BLOCK_TYPES(SAME_TYPE)
PM_ROW_TYPES(SAME_TYPE)

const char *pumice_weight_type_name(pumice_weight_type type) {
    return (unsigned)type < PM_TYPE_COUNT ? pm_type_get_info((pm_type)type)->name : NULL;
}

static size_t bytes_of(pumice_weights_format format) {
    return format.rows > 0 && format.columns > 0 ? pm_matrix_bytes((pm_type)format.type, format.rows, format.columns)
                                                 : 0;
}

static pm_host_matrix matrix_of(pumice_weights_format format, const void *encoded) {
    return (pm_host_matrix){"the weights", (pm_type)format.type, format.rows, format.columns, encoded};
}

static pumice_status check_format(pumice_weights_format format, const void *data, pumice_error *err) {
    if (!pumice_weight_type_name(format.type))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%d is not a type of weights", (int)format.type);
    PM_TRY(pm_shape_check(PUMICE_SHAPE(format.rows, format.columns), err));
    const pm_type_info *type = pm_type_get_info((pm_type)format.type);
    if (format.columns % type->block_values != 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s weights need a multiple of %u columns, not %u", type->name,
                       type->block_values, format.columns);
    if (!data && bytes_of(format) > 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the data for weights of [%u, %u] is NULL", format.rows,
                       format.columns);
    return PUMICE_OK;
}

static pumice_status check_encoded(pumice_weights_format format, const void *encoded, size_t size, pumice_error *err) {
    PM_TRY(check_format(format, encoded, err));
    if (size != bytes_of(format))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s weights of [%u, %u] have %zu bytes, not %zu",
                       pumice_weight_type_name(format.type), format.rows, format.columns, bytes_of(format), size);
    return PUMICE_OK;
}

static pumice_status encode(pm_pool *pool, pumice_weights_format format, const float *values, void **encoded,
                            pumice_error *err) {
    *encoded = pm_alloc(bytes_of(format), 1);
    if (!*encoded)
        return pm_fail_memory(err);
    pumice_status status = bytes_of(format) == 0 ? PUMICE_OK
                                                 : pm_matrix_encode(pool, (pm_type)format.type, format.rows,
                                                                    format.columns, values, *encoded, err);
    if (status != PUMICE_OK) {
        pm_free(*encoded);
        *encoded = NULL;
    }
    return status;
}

pumice_status pumice_weights_encode(pumice_weights_format format, const float *values, void **encoded,
                                    size_t *encoded_bytes, pumice_error *err) {
    *encoded = NULL;
    *encoded_bytes = 0;
    PM_TRY(check_format(format, values, err));
    pm_pool *pool;
    PM_TRY(pm_pool_create(0, &pool, err));
    pumice_status status = encode(pool, format, values, encoded, err);
    pm_pool_destroy(pool);
    if (status == PUMICE_OK)
        *encoded_bytes = bytes_of(format);
    return status;
}

pumice_status pumice_weights_decode(pumice_weights_format format, const void *encoded, size_t encoded_bytes,
                                    float *values, pumice_error *err) {
    PM_TRY(check_encoded(format, encoded, encoded_bytes, err));
    PM_TRY(check_format(format, values, err));
    pm_host_matrix matrix = matrix_of(format, encoded);
    for (size_t row = 0; row < format.rows && format.columns > 0; row++)
        pm_matrix_decode_row(&matrix, row, values + row * format.columns);
    return PUMICE_OK;
}

static void destroy_weights(pm_resource *resource) {
    pumice_weights *weights = (pumice_weights *)resource;
    if (weights->backend) {
        weights->backend->ops->tensor_destroy(weights->matrix);
        weights->backend->ops->destroy(weights->backend);
    }
    pumice_weights_destroy(weights->twin);
    pm_release_copy(weights->device, weights->copied_bytes);
    pm_free(weights->host_copy);
    pm_free(weights);
}

/* Leaves the weights' bytes in `host_copy`, if they have to be encoded. */
static pumice_status prepare(pumice_weights *weights, const pumice_weights_desc *desc, pumice_error *err) {
    pumice_weights_format *format = &weights->format;
    if (desc->values && format->type != PUMICE_WEIGHTS_F32) {
        bool may_widen = format->type == PUMICE_WEIGHTS_F16;
        pumice_error failure;
        pumice_status status =
            encode(pm_device_pool(weights->device), *format, desc->values, &weights->host_copy, &failure);
        if (status != PUMICE_ERR_ARGUMENT || !may_widen)
            return status == PUMICE_OK ? status : pm_fail(err, status, "%s", failure.message);
        format->type = PUMICE_WEIGHTS_F32;
    }
    return PUMICE_OK;
}

static pumice_status require_copy(pumice_weights *weights, const void *given, pumice_error *err) {
    if (weights->host_copy)
        return PUMICE_OK;
    weights->host_copy = pm_alloc(bytes_of(weights->format), 1);
    if (!weights->host_copy)
        return pm_fail_memory(err);
    memcpy(weights->host_copy, given, bytes_of(weights->format));
    return PUMICE_OK;
}

static pumice_status place(pumice_weights *weights, pumice_device *device, const void *given, pumice_error *err) {
    if (pm_is_cpu(device))
        PM_TRY(require_copy(weights, given, err));
    pm_backend *backend = NULL;
    PM_TRY(pm_backend_create(device, &backend, err));
    pm_tensor_desc matrix = {matrix_of(weights->format, weights->host_copy ? weights->host_copy : given),
                             PM_LAYOUT_MATRIX};
    pumice_status status = backend->ops->tensors_create(backend, &matrix, 1, NULL, &weights->matrix, err);
    if (status == PUMICE_OK)
        weights->backend = backend;
    else
        backend->ops->destroy(backend);
    return status;
}

static pumice_status upload(pumice_weights *weights, const pumice_weights_desc *desc, pumice_error *err) {
    PM_TRY(prepare(weights, desc, err));
    const void *given = desc->values ? desc->values : desc->encoded;
    pumice_device *device = weights->device;
    pumice_error failure;
    if (place(weights, device, given, &failure) != PUMICE_OK) {
        if (!pm_cpu_takes_over(device, failure.status))
            return pm_pass_on(&failure, err);
        pm_report_moving(device, &failure);
        weights->has_moved = true;
        return place(weights, pm_device_standby(device), given, err);
    }
    if (pm_reserve_copy(device, bytes_of(weights->format))) {
        weights->copied_bytes = bytes_of(weights->format);
        return require_copy(weights, given, err);
    }
    if (!pm_is_cpu(device)) {
        pm_free(weights->host_copy);
        weights->host_copy = NULL;
    }
    return PUMICE_OK;
}

pumice_status pumice_weights_create(pumice_device *device, const pumice_weights_desc *desc, pumice_weights **weights,
                                    pumice_error *err) {
    *weights = NULL;
    pumice_weights_desc options;
    PM_TRY(PM_DESC_READ(pumice_weights_desc, &options, desc, err));
    if (options.values && options.encoded)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "weights take values or encoded bytes, not both");
    PM_TRY(options.values ? check_format(options.format, options.values, err)
                          : check_encoded(options.format, options.encoded, options.encoded_bytes, err));
    pumice_weights *created = PM_NEW(pumice_weights, 1);
    if (!created)
        return pm_fail_memory(err);
    *created = (pumice_weights){{.references = 1, .destroy = destroy_weights}, device, options.format};
    pumice_status status = bytes_of(options.format) > 0 ? upload(created, &options, err) : PUMICE_OK;
    if (status == PUMICE_OK)
        *weights = created;
    else
        pumice_weights_destroy(created);
    return status;
}

void pumice_weights_destroy(pumice_weights *weights) {
    if (weights)
        pm_resource_release(&weights->resource);
}

pumice_weights_format pumice_weights_get_format(const pumice_weights *weights) {
    return weights->format;
}
