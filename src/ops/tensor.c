/* Making tensors and their views. */
#include "ops/tensor.h"

#include "gpu/device.h"
#include "gpu/takeover.h"
#include "ops/moving.h"

#include <inttypes.h>
#include <string.h>

static void destroy_memory(pm_resource *resource) {
    pm_tensor_memory *memory = (pm_tensor_memory *)resource;
    pumice_buffer_destroy(memory->storage.range.buffer);
    pm_free(memory->storage.host);
    pm_release_copy(memory->device, memory->copied_bytes);
    pm_free(memory->copy);
    pm_free(memory);
}

static pumice_status wrap_range(pm_tensor_memory *memory, const pumice_tensor_desc *desc, pumice_error *err) {
    pumice_range range = desc->range;
    if (desc->data)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a tensor takes data or a range, not both");
    if (range.offset % sizeof(float) != 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a tensor's range starts at a multiple of 4, not at %" PRIu64,
                       range.offset);
    PM_TRY(pm_range_retain(memory->device, &range, "the tensor's range", err));
    memory->storage = (pm_storage){range, .count = (uint32_t)PM_MIN(range.size / sizeof(float), UINT32_MAX)};
    return PUMICE_OK;
}

static pumice_status allocate_on_gpu(pm_tensor_memory *memory, uint64_t size, const void *data, pumice_error *err) {
    pumice_error failure;
    if (pumice_buffer_create(memory->device, PUMICE_DESC(pumice_buffer_desc, .size = size, .data = data),
                             &memory->storage.range.buffer, &failure) == PUMICE_OK)
        return pm_memory_note_contents(memory, data, err);
    PM_TRY(pm_memory_move(memory, true, &failure, err));
    if (data)
        memcpy(memory->copy, data, size);
    return PUMICE_OK;
}

static pumice_status allocate(pm_tensor_memory *memory, const pumice_tensor_desc *desc, pumice_error *err) {
    pm_storage *storage = &memory->storage;
    storage->count = pm_shape_count(desc->shape);
    uint64_t size = (uint64_t)storage->count * sizeof(float);
    if (!pm_is_cpu(memory->device))
        return allocate_on_gpu(memory, size, desc->data, err);
    storage->host = PM_NEW(float, storage->count);
    if (!storage->host)
        return pm_fail(err, PUMICE_ERR_MEMORY, "out of memory for a tensor of %s", PM_SHAPE_TEXT(desc->shape));
    if (desc->data)
        memcpy(storage->host, desc->data, size);
    return PUMICE_OK;
}

/* A range's size of 0 reaches to the end of its buffer, so that is where an empty one must start. */
static pumice_range range_of(const pm_storage *storage, const pumice_layout *layout) {
    pumice_buffer *buffer = storage->range.buffer;
    if (!buffer || pm_shape_count(layout->shape) == 0)
        return (pumice_range){buffer, buffer ? pumice_buffer_size(buffer) : 0};
    pm_view view = pm_layout_as_view(layout);
    return (pumice_range){buffer, storage->range.offset + (uint64_t)view.offset * sizeof(float),
                          (pm_view_end(&view) - view.offset) * sizeof(float)};
}

pumice_status pumice_tensor_view(const pumice_tensor *tensor, pumice_layout layout, pumice_tensor **view,
                                 pumice_error *err) {
    *view = NULL;
    const pm_storage *storage = &tensor->memory->storage;
    PM_TRY(pm_layout_check(&layout, storage->count, err));
    *view = PM_NEW(pumice_tensor, 1);
    if (!*view)
        return pm_fail_memory(err);
    pm_resource_retain(&tensor->memory->resource);
    **view = (pumice_tensor){tensor->memory,
                             {tensor->info.type, layout, pm_shape_count(layout.shape), range_of(storage, &layout)}};
    return PUMICE_OK;
}

static pumice_status create(pumice_device *device, const pumice_tensor_desc *desc, bool may_move,
                            pumice_tensor **tensor, pumice_error *err) {
    *tensor = NULL;
    pumice_tensor_desc options;
    PM_TRY(PM_DESC_READ(pumice_tensor_desc, &options, desc, err));
    PM_TRY(pm_shape_check(options.shape, err));
    if (options.type != PUMICE_SCALAR_F32 && options.type != PUMICE_SCALAR_U32) {
        const char *name = pumice_scalar_name(options.type);
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a tensor holds f32 or u32, not %s", name ? name : "an unknown type");
    }
    pm_tensor_memory *memory = PM_NEW(pm_tensor_memory, 1);
    if (!memory)
        return pm_fail_memory(err);
    *memory = (pm_tensor_memory){
        {.references = 1, .destroy = destroy_memory}, device, .may_move = may_move && !options.range.buffer};
    pumice_status status = options.range.buffer ? wrap_range(memory, &options, err) : allocate(memory, &options, err);
    if (status == PUMICE_OK)
        status = pumice_tensor_view(&(pumice_tensor){memory, {options.type}}, pm_layout_row_major(options.shape),
                                    tensor, err);
    pm_resource_release(&memory->resource);
    return status;
}

pumice_status pumice_tensor_create(pumice_device *device, const pumice_tensor_desc *desc, pumice_tensor **tensor,
                                   pumice_error *err) {
    return create(device, desc, pm_device_standby(device) != NULL, tensor, err);
}

pumice_status pm_tensor_create_fixed(pumice_device *device, const pumice_tensor_desc *desc, pumice_tensor **tensor,
                                     pumice_error *err) {
    return create(device, desc, false, tensor, err);
}

void pumice_tensor_destroy(pumice_tensor *tensor) {
    if (tensor)
        pm_resource_release(&tensor->memory->resource);
    pm_free(tensor);
}

const pumice_tensor_info *pumice_tensor_get_info(const pumice_tensor *tensor) {
    return &tensor->info;
}

pumice_status pumice_tensor_slice(const pumice_tensor *tensor, int axis, uint32_t start, uint32_t count,
                                  pumice_tensor **view, pumice_error *err) {
    *view = NULL;
    pumice_layout layout = tensor->info.layout;
    PM_TRY(pm_layout_slice(&layout, axis, start, count, err));
    return pumice_tensor_view(tensor, layout, view, err);
}

pumice_status pumice_tensor_transpose(const pumice_tensor *tensor, int axis, int other_axis, pumice_tensor **view,
                                      pumice_error *err) {
    *view = NULL;
    pumice_layout layout = tensor->info.layout;
    PM_TRY(pm_layout_transpose(&layout, axis, other_axis, err));
    return pumice_tensor_view(tensor, layout, view, err);
}

pumice_status pumice_tensor_reshape(const pumice_tensor *tensor, pumice_shape shape, pumice_tensor **view,
                                    pumice_error *err) {
    *view = NULL;
    pumice_layout layout = tensor->info.layout;
    PM_TRY(pm_layout_reshape(&layout, shape, err));
    return pumice_tensor_view(tensor, layout, view, err);
}

pumice_status pumice_tensor_broadcast(const pumice_tensor *tensor, pumice_shape shape, pumice_tensor **view,
                                      pumice_error *err) {
    *view = NULL;
    pumice_layout layout = tensor->info.layout;
    PM_TRY(pm_layout_broadcast(&layout, shape, err));
    return pumice_tensor_view(tensor, layout, view, err);
}
