/* The file's bytes go in loads. While the device copies and repacks one load, all cores fill the next. */
#include "backend/gpu/upload.h"

#include "backend/gpu/formats.h"
#include "gpu/device.h"

enum { STAGES = 2 };

/* Whole bands of one part of one matrix. In a load they lie as a matrix of their own. */
typedef struct piece {
    size_t tensor;
    uint32_t part, first_row, rows;
    uint64_t offset, size; /* in the load */
} piece;

typedef struct uploader {
    const pm_gpu_backend *gpu;
    const pm_tensor_desc *descs;
    pm_tensor *const *tensors;
    const pumice_progress *progress;
    pm_cookbook book;
    size_t *kernel_indices; /* by tensor */
    pumice_stream *stream;
    pumice_buffer *stages[STAGES], *landing, *largest;
    pumice_event copied[STAGES];
    uint64_t capacity, filled, done, total;
    uint32_t stage;
    PM_LIST(piece) pieces;
} uploader;

static pumice_status repack(uploader *u, const piece *p, pumice_error *err) {
    const pm_gpu_tensor *tensor = (const pm_gpu_tensor *)u->tensors[p->tensor];
    pumice_binding bindings[] = {{0, PM_SLOT_INPUT, {u->landing, p->offset, PM_ROUND_UP(p->size, 4)}},
                                 {0, PM_SLOT_OUTPUT, {tensor->parts[p->part]}},
                                 {0, PM_SLOT_EXTRA, {u->largest}}};
    pm_immediates immediates = {.pitch = (uint32_t)pm_type_bytes(tensor->base.type, tensor->base.columns),
                                .first = p->first_row,
                                .count = p->rows,
                                .limit = (uint32_t)p->tensor};
    pumice_dispatch_desc desc = *PUMICE_DESC(
        pumice_dispatch_desc, .kernel = u->book.kernels[u->kernel_indices[p->tensor]], .bindings = bindings,
        .binding_count = PM_COUNT(bindings), .immediates = &immediates, .immediate_size = sizeof immediates);
    pm_repack_grid(p->rows, tensor->base.columns, desc.groups);
    return pumice_stream_dispatch(u->stream, &desc, err);
}

static pumice_status send_load(uploader *u, pumice_error *err) {
    PM_TRY(pumice_stream_copy(u->stream, (pumice_range){u->landing}, (pumice_range){u->stages[u->stage], 0, u->filled},
                              err));
    for (size_t i = 0; i < u->pieces.count; i++) {
        PM_TRY(repack(u, &u->pieces.items[i], err));
        u->done += u->pieces.items[i].size;
    }
    PM_TRY(pumice_stream_signal(u->stream, &u->copied[u->stage], err));
    u->stage = (u->stage + 1) % STAGES;
    u->filled = u->pieces.count = 0;
    PM_TRY(pumice_event_wait(u->copied[u->stage], err));
    return pm_report(u->progress, "loading weights", PM_MIN(u->done, u->total), u->total, err);
}

static uint64_t aligned(const uploader *u, uint64_t size) {
    return PM_ROUND_UP(size, PM_MAX(u->gpu->info->limits.binding_alignment, 4));
}

static pumice_status add_piece(uploader *u, piece p, const pm_host_matrix *source, uint32_t source_row,
                               pumice_error *err) {
    uint8_t *to = (uint8_t *)pumice_buffer_mapped(u->stages[u->stage]) + p.offset;
    PM_TRY(pm_matrix_copy_rows(pm_device_pool(u->gpu->device), source, source_row, p.rows, to, err));
    u->filled += aligned(u, p.size);
    return PM_PUSH(&u->pieces, p) ? PUMICE_OK : pm_fail_memory(err);
}

static uint32_t matrices_of(const pm_tensor_desc *desc) {
    return desc->layout == PM_LAYOUT_MATRIX ? PM_MAX(desc->stack_count, 1) : 0;
}

static pumice_status add_matrix(uploader *u, size_t index, uint32_t in_stack, pumice_error *err) {
    pm_host_matrix source = u->descs[index].source;
    source.data = u->descs[index].stack ? u->descs[index].stack[in_stack] : source.data;
    const pm_gpu_tensor *tensor = (const pm_gpu_tensor *)u->tensors[index];
    uint64_t shared_bytes = pm_matrix_bytes(source.type, 0, source.columns);
    uint64_t band_bytes = pm_matrix_bytes(source.type, PM_BAND_ROWS, source.columns) - shared_bytes;
    for (uint32_t row = 0; row < source.rows;) {
        if (u->capacity - u->filled < shared_bytes + band_bytes)
            PM_TRY(send_load(u, err));
        uint64_t room = (u->capacity - u->filled - shared_bytes) / band_bytes * PM_BAND_ROWS;
        piece p = {index, row / tensor->part_rows, row % tensor->part_rows, .offset = u->filled};
        p.rows = (uint32_t)PM_MIN(room, pm_part_rows(tensor, p.part) - p.first_row);
        p.size = pm_matrix_bytes(source.type, p.rows, source.columns);
        p.part += in_stack / tensor->part_matrices;
        p.first_row += in_stack % tensor->part_matrices * PM_ROUND_UP(source.rows, PM_BAND_ROWS);
        PM_TRY(add_piece(u, p, &source, row, err));
        row += p.rows;
    }
    return PUMICE_OK;
}

/* Chooses each matrix's kernel, and the size of a load. */
static pumice_status survey(uploader *u, size_t count, pumice_error *err) {
    u->kernel_indices = PM_NEW(size_t, count);
    if (!u->kernel_indices)
        return pm_fail_memory(err);
    uint64_t widest_band = 0;
    for (size_t i = 0; i < count; i++) {
        const pm_host_matrix *source = &u->descs[i].source;
        if (u->descs[i].layout != PM_LAYOUT_MATRIX)
            continue;
        u->total += pm_matrix_bytes(source->type, source->rows, source->columns) * matrices_of(&u->descs[i]);
        widest_band = PM_MAX(widest_band, pm_matrix_bytes(source->type, PM_BAND_ROWS, source->columns));
        pm_recipe recipe = pm_recipe_repack(source->type, source->columns, true);
        PM_TRY(pm_cookbook_add(&u->book, &recipe, &u->kernel_indices[i], err));
    }
    /* Tens of megabytes, or less under a small cap. */
    uint64_t most = pm_device_memory_slack(u->gpu->device, 0);
    u->capacity = aligned(u, PM_MAX(PM_MIN(u->total, most), widest_band));
    return PUMICE_OK;
}

static pumice_status open_stream(uploader *u, size_t count, pumice_error *err) {
    pumice_device *device = u->gpu->device;
    pumice_buffer_desc desc = *PUMICE_DESC(pumice_buffer_desc, .size = u->capacity, .uninitialized = true);
    PM_TRY(pumice_buffer_create(device, &desc, &u->landing, err));
    desc.memory = PUMICE_MEMORY_UPLOAD;
    for (int i = 0; i < STAGES; i++)
        PM_TRY(pumice_buffer_create(device, &desc, &u->stages[i], err));
    PM_TRY(
        pumice_buffer_create(device, PUMICE_DESC(pumice_buffer_desc, .size = count * sizeof(float)), &u->largest, err));
    return pumice_stream_create(device, &u->stream, err);
}

static pumice_status note_ranges(uploader *u, size_t count, pumice_error *err) {
    float *largest = PM_NEW(float, count);
    if (!largest)
        return pm_fail_memory(err);
    pumice_status status = pumice_stream_read(u->stream, (pumice_range){u->largest}, largest, err);
    /* Below 2^-10, a matrix's smaller weights would lose bits as subnormals. */
    for (size_t i = 0; i < count; i++) {
        pm_gpu_tensor *tensor = (pm_gpu_tensor *)u->tensors[i];
        tensor->suits_f16 = largest[i] >= 0x1p-10F && largest[i] <= 0x1p14F;
        tensor->largest = tensor->base.layout == PM_LAYOUT_MATRIX ? largest[i] : tensor->largest;
    }
    pm_free(largest);
    return status;
}

static pumice_status upload(uploader *u, size_t count, pumice_error *err) {
    PM_TRY(survey(u, count, err));
    if (u->total == 0)
        return PUMICE_OK;
    PM_TRY(pm_cookbook_build(&u->book, u->gpu->device, err));
    PM_TRY(open_stream(u, count, err));
    for (size_t i = 0; i < count; i++)
        for (uint32_t in_stack = 0; in_stack < matrices_of(&u->descs[i]); in_stack++)
            PM_TRY(add_matrix(u, i, in_stack, err));
    PM_TRY(send_load(u, err));
    return note_ranges(u, count, err);
}

pumice_status pm_upload_matrices(const pm_gpu_backend *gpu, const pm_tensor_desc *descs, pm_tensor *const *tensors,
                                 size_t count, const pumice_progress *progress, pumice_error *err) {
    uploader u = {gpu, descs, tensors, progress};
    pumice_status status = upload(&u, count, err);
    pumice_stream_destroy(u.stream);
    for (int i = 0; i < STAGES; i++)
        pumice_buffer_destroy(u.stages[i]);
    pumice_buffer_destroy(u.landing);
    pumice_buffer_destroy(u.largest);
    pm_cookbook_free(&u.book);
    pm_free(u.kernel_indices);
    pm_free(u.pieces.items);
    return status;
}
