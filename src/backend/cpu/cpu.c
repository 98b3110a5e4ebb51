/* The back end's table and its tensors. Matrices stay where the caller has them, normally in a file's mapping. */
#include "backend/cpu/cpu.h"

#include "backend/cpu/program.h"
#include "base/file.h"
#include "gpu/device.h"

#include <string.h>

static void tensor_destroy(pm_tensor *base) {
    pm_cpu_tensor *tensor = (pm_cpu_tensor *)base;
    if (tensor && tensor->own_bytes > 0)
        pm_pages_free(tensor->bytes, tensor->own_bytes);
    pm_free(tensor);
}

static pumice_status take_pages(const pm_backend *backend, const pm_host_matrix *source, uint64_t size,
                                pm_cpu_tensor *tensor, pumice_error *err) {
    if ((uint64_t)source->rows * source->columns <= backend->largest_array_bytes / sizeof(float))
        tensor->bytes = pm_pages_alloc(size);
    if (!tensor->bytes)
        return pm_fail(err, PUMICE_ERR_MEMORY, "out of memory for %s, which has %u x %u values",
                       source->name ? source->name : "an array", source->rows, source->columns);
    tensor->own_bytes = size;
    return PUMICE_OK;
}

/* The list of a stack follows its matrices. */
static pumice_status encode_matrices(const pm_backend *backend, const pm_tensor_desc *desc, pm_cpu_tensor *tensor,
                                     pumice_error *err) {
    pm_host_matrix source = desc->source;
    uint64_t size = PM_ROUND_UP(pm_matrix_bytes(source.type, source.rows, source.columns), PM_CACHE_LINE);
    uint32_t count = PM_MAX(desc->stack_count, 1);
    PM_TRY(take_pages(backend, &source, count * (size + sizeof(void *)), tensor, err));
    const void **stack = (const void **)(tensor->bytes + count * size);
    tensor->stack = desc->stack ? stack : NULL;
    for (uint32_t i = 0; i < count; i++) {
        source.data = desc->stack ? desc->stack[i] : source.data;
        stack[i] = tensor->bytes + i * size;
        PM_TRY(pm_matrix_copy_rows(((const pm_cpu_backend *)backend)->pool, &source, 0, source.rows,
                                   tensor->bytes + i * size, err));
    }
    return PUMICE_OK;
}

/* On failure, `*created` may be half built. */
static pumice_status tensor_create(const pm_backend *backend, const pm_tensor_desc *desc, pm_tensor **created,
                                   pumice_error *err) {
    const pm_host_matrix *source = &desc->source;
    pm_cpu_tensor *tensor = PM_NEW(pm_cpu_tensor, 1);
    if (!tensor)
        return pm_fail_memory(err);
    *tensor = (pm_cpu_tensor){{source->type, source->rows, source->columns, desc->layout, desc->stack_count},
                              .stack = desc->stack};
    *created = &tensor->base;
    if (source->awaits_encoding)
        return encode_matrices(backend, desc, tensor, err);
    uint64_t size = pm_matrix_bytes(source->type, source->rows, source->columns);
    if (desc->layout == PM_LAYOUT_MATRIX) {
        tensor->bytes = (uint8_t *)source->data;
        for (uint32_t i = 0; i < PM_MAX(desc->stack_count, 1); i++)
            pm_mapping_prefetch(desc->stack ? desc->stack[i] : source->data, size);
        return PUMICE_OK;
    }
    PM_TRY(take_pages(backend, source, size, tensor, err));
    if (source->data)
        memcpy(tensor->bytes, source->data, size);
    return PUMICE_OK;
}

static pumice_status tensors_create(pm_backend *backend, const pm_tensor_desc *descs, size_t count,
                                    const pumice_progress *progress, pm_tensor **tensors, pumice_error *err) {
    for (size_t i = 0; i < count; i++)
        tensors[i] = NULL;
    pumice_status status = PUMICE_OK;
    for (size_t i = 0; i < count && status == PUMICE_OK; i++) {
        status = tensor_create(backend, &descs[i], &tensors[i], err);
        if (status == PUMICE_OK)
            status = pm_report(progress, "loading", i + 1, count, err);
    }
    for (size_t i = 0; i < count && status != PUMICE_OK; i++) {
        tensor_destroy(tensors[i]);
        tensors[i] = NULL;
    }
    return status;
}

static void backend_destroy(pm_backend *backend) {
    pm_free(backend);
}

static const pm_backend_ops ops = {
    .destroy = backend_destroy,
    .tensors_create = tensors_create,
    .tensor_destroy = tensor_destroy,
    .program_create = pm_cpu_program_create,
    .program_destroy = pm_cpu_program_destroy,
    .port = pm_cpu_program_port,
    .run = pm_cpu_program_run,
    .enqueue = pm_cpu_program_enqueue,
};

static const pm_cpu_kernels *choose_kernels(uint32_t features) {
    if (!(features & PUMICE_FEATURE_SIMD))
        return pm_cpu_portable_kernels();
#if defined(PM_CPU_X86)
    return features & PUMICE_FEATURE_DOT ? pm_avx512_kernels() : pm_avx2_kernels();
#elif defined(PM_CPU_ARM)
    return pm_neon_kernels();
#else
    return pm_cpu_portable_kernels();
#endif
}

pumice_status pm_cpu_backend_create(pumice_device *device, pm_backend **backend, pumice_error *err) {
    *backend = NULL;
    pm_cpu_backend *cpu = PM_NEW(pm_cpu_backend, 1);
    if (!cpu)
        return pm_fail_memory(err);
    /* Far beyond any memory, and small enough that sums of sizes cannot wrap. */
    cpu->base = (pm_backend){&ops, .largest_array_bytes = PM_MIN(SIZE_MAX / 2, UINT64_C(1) << 44)};
    cpu->pool = pm_device_pool(device);
    cpu->kernels = choose_kernels(pumice_device_get_info(device)->features);
    *backend = &cpu->base;
    return PUMICE_OK;
}
