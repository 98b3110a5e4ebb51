/* Builds kernels from WGSL or SPIR-V, many at once, and shares equal ones. */
#include "gpu/kernel.h"

#include "base/file.h"
#include "gpu/hazards.h"
#include "gpu/reflect.h"
#include "gpu/state.h"

#include <inttypes.h>
#include <string.h>

/* Kernels that nothing uses stay for their next user, up to this many. */
enum { MOST_IDLE_KERNELS = 256 };

typedef struct request {
    pumice_kernel_desc desc;
    pm_digest key;
    struct request *same_as; /* an earlier request of the same call */
    pumice_kernel *kernel;
    pumice_error error;
} request;

static void destroy_kernel(pm_resource *resource) {
    pumice_kernel *kernel = (pumice_kernel *)resource;
    pm_pipeline_destroy(kernel->device, &kernel->pipeline);
    pm_arena_free(&kernel->arena);
    pm_free(kernel);
}

void pumice_kernel_destroy(pumice_kernel *kernel) {
    if (kernel)
        pm_resource_release(&kernel->resource);
}

const pumice_kernel_info *pumice_kernel_get_info(const pumice_kernel *kernel) {
    return &kernel->info;
}

/* Needs the lock, which is also what lets a kernel's count rise from 1. */
static void drop_idle(pm_kernel_table *table, size_t kept) {
    pumice_kernel **kernels = table->kernels.items;
    for (size_t i = table->kernels.count; i-- > 0;) {
        if (atomic_load(&kernels[i]->resource.references) > 1)
            continue;
        if (kept > 0) {
            kept--;
            continue;
        }
        pumice_kernel_destroy(kernels[i]);
        memmove(kernels + i, kernels + i + 1, (--table->kernels.count - i) * sizeof(pumice_kernel *));
    }
}

void pm_kernel_table_trim(pm_kernel_table *table) {
    pm_mutex_lock(table->lock);
    drop_idle(table, 0);
    pm_mutex_unlock(table->lock);
}

pumice_status pm_kernel_table_init(pm_kernel_table *table, const char *dump_folder, pumice_error *err) {
    table->lock = pm_mutex_create();
    table->cache_folder = pm_cache_folder();
    table->dump_folder = dump_folder ? pm_strdup(dump_folder) : NULL;
    return table->lock && (table->dump_folder || !dump_folder) ? PUMICE_OK : pm_fail_memory(err);
}

void pm_kernel_table_release(pm_kernel_table *table) {
    for (size_t i = 0; i < table->kernels.count; i++)
        pumice_kernel_destroy(table->kernels.items[i]);
    pm_free(table->kernels.items);
    pm_free(table->notes.items);
    pm_free(table->cache_folder);
    pm_free(table->dump_folder);
    pm_mutex_destroy(table->lock);
}

/* Needs the lock. Returns a new reference, or NULL. */
static pumice_kernel *find(const pm_kernel_table *table, pm_digest key) {
    for (size_t i = 0; i < table->kernels.count; i++) {
        pumice_kernel *kernel = table->kernels.items[i];
        if (pm_digest_equal(kernel->key, key)) {
            pm_resource_retain(&kernel->resource);
            return kernel;
        }
    }
    return NULL;
}

/* Another thread may have built the same kernel meanwhile, and then that one is shared. */
static void publish(pm_kernel_table *table, pumice_kernel **kernel) {
    pm_mutex_lock(table->lock);
    pumice_kernel *existing = find(table, (*kernel)->key);
    if (existing) {
        pumice_kernel_destroy(*kernel);
        *kernel = existing;
    } else if (PM_PUSH(&table->kernels, *kernel)) { /* NOLINT(bugprone-sizeof-expression): a list of pointers */
        pm_resource_retain(&(*kernel)->resource);
        drop_idle(table, MOST_IDLE_KERNELS);
    }
    pm_mutex_unlock(table->lock);
}

static pm_digest key_of(const pumice_kernel_desc *desc) {
    pm_digest key = {desc->unchecked, desc->source != NULL};
    if (desc->source)
        pm_digest_add(&key, desc->source, strlen(desc->source));
    else
        pm_digest_add(&key, desc->spirv, desc->spirv_bytes);
    pm_digest_add(&key, desc->entry, desc->entry ? strlen(desc->entry) : 0);
    for (uint32_t i = 0; i < desc->constant_count; i++) {
        pm_digest_add(&key, desc->constants[i].name, strlen(desc->constants[i].name));
        pm_digest_add(&key, &desc->constants[i].value, sizeof(double));
    }
    return key;
}

static pumice_status read_request(request *wanted, const pumice_kernel_desc *given, pumice_error *err) {
    pumice_kernel_desc *desc = &wanted->desc;
    PM_TRY(PM_DESC_READ(pumice_kernel_desc, desc, given, err));
    if (!desc->name)
        desc->name = desc->entry ? desc->entry : "kernel";
    if (!desc->source == !desc->spirv)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s: a kernel needs either `source` or `spirv`", desc->name);
    if (desc->spirv && !desc->unchecked)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s: precompiled SPIR-V runs only as an unchecked kernel", desc->name);
    if (desc->spirv && desc->constant_count)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s: precompiled SPIR-V takes no constants", desc->name);
    for (uint32_t i = 0; i < desc->constant_count; i++)
        if (!desc->constants || !desc->constants[i].name)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s: constant %u has no name", desc->name, i);
    wanted->key = key_of(desc);
    return PUMICE_OK;
}

static const char *make_label(pm_arena *arena, const pumice_kernel_desc *desc) {
    pm_string label = {0};
    pm_string_printf(&label, "%s", desc->name);
    for (uint32_t i = 0; i < desc->constant_count; i++) {
        pm_string_printf(&label, "%s%s=", i ? ", " : "(", desc->constants[i].name);
        pm_string_append_double(&label, desc->constants[i].value, 10);
    }
    pm_string_append(&label, ")", desc->constant_count ? 1 : 0);
    const char *copy = label.failed ? NULL : pm_arena_copy(arena, label.bytes, label.size);
    pm_free(label.bytes);
    return copy;
}

static bool describe(pumice_kernel *kernel, const pumice_kernel_desc *desc, const pm_wgsl_module *module) {
    pumice_binding_info *bindings = PM_ARENA_NEW(&kernel->arena, pumice_binding_info, module->binding_count);
    const uint32_t *size = module->workgroup_size;
    size_t spirv_bytes = module->word_count * sizeof *module->words;
    kernel->name_size = strlen(desc->name);
    kernel->label = make_label(&kernel->arena, desc);
    kernel->paths = PM_VIA_STORAGE;
    kernel->info = (pumice_kernel_info){.name = pm_arena_copy(&kernel->arena, desc->name, kernel->name_size),
                                        .bindings = bindings,
                                        .binding_count = module->binding_count,
                                        .workgroup_size = {size[0], size[1], size[2]},
                                        .workgroup_bytes = module->workgroup_bytes,
                                        .immediate_bytes = module->immediate_bytes,
                                        .features = module->features,
                                        .spirv = (void *)pm_arena_copy(&kernel->arena, module->words, spirv_bytes),
                                        .spirv_bytes = spirv_bytes};
    for (uint32_t i = 0; bindings && i < module->binding_count; i++) {
        const pm_wgsl_binding *used = &module->bindings[i];
        bindings[i] = (pumice_binding_info){used->group, used->binding, used->uniform,
                                            used->read,  used->written, used->least_bytes};
        kernel->paths |= used->uniform ? PM_VIA_UNIFORM : 0;
    }
    return bindings && kernel->label && kernel->info.name && kernel->info.spirv;
}

/* Writes FOLDER/NAME-KEY.EXTENSION. */
static pumice_status dump(const pumice_kernel *kernel, const char *extension, const void *bytes, size_t size,
                          pumice_error *err) {
    const char *folder = kernel->device->kernels.dump_folder;
    char *path = pm_format("%s/%.100s-%016" PRIx64 ".%s", folder, kernel->info.name, kernel->key.low, extension);
    if (!path)
        return pm_fail_memory(err);
    for (char *at = path + strlen(folder) + 1; (at = strpbrk(at, "/\\:*?\"<>| "));)
        *at = '_';
    pumice_status status = pm_file_replace(path, bytes, size, err);
    pm_free(path);
    return status;
}

static pumice_status dump_kernel(const pumice_kernel *kernel, const char *source, pumice_error *err) {
    PM_TRY(dump(kernel, "spv", kernel->info.spirv, kernel->info.spirv_bytes, err));
    if (!source)
        return PUMICE_OK;
    /* The constants go last, so that line numbers hold. */
    char *text = pm_format("%s\n// %s\n", source, kernel->label);
    pumice_status status = text ? dump(kernel, "wgsl", text, strlen(text), err) : pm_fail_memory(err);
    pm_free(text);
    return status;
}

static pumice_status finish(pumice_kernel *kernel, const pumice_kernel_desc *desc, pm_wgsl_module *module,
                            const char *entry, pumice_error *err) {
    if (!describe(kernel, desc, module))
        return pm_fail_memory(err);
    if (kernel->device->kernels.dump_folder)
        PM_TRY(dump_kernel(kernel, desc->source, err));
    PM_TRY(pm_spirv_flatten_bindings(module, err));
    return pm_pipeline_create(kernel->device, &kernel->info, module->words, entry, &kernel->pipeline, err);
}

static pumice_status build(pumice_device *device, request *wanted, pumice_error *err) {
    const pumice_kernel_desc *desc = &wanted->desc;
    pumice_kernel *kernel = wanted->kernel = PM_NEW(pumice_kernel, 1);
    if (!kernel)
        return pm_fail_memory(err);
    atomic_init(&kernel->resource.references, 1);
    kernel->resource.destroy = destroy_kernel;
    kernel->device = device;
    kernel->key = wanted->key;
    kernel->unchecked = desc->unchecked;

    pm_wgsl_module module = {0};
    const char *entry = "main";
    pumice_status status = PUMICE_OK;
    if (desc->source) {
        pm_wgsl_options options = {.source = pm_span_of(desc->source),
                                   .name = desc->name,
                                   .entry = desc->entry,
                                   .constants = desc->constants,
                                   .constant_count = desc->constant_count,
                                   .unchecked = desc->unchecked,
                                   .features = device->adapter.info.features,
                                   .matrix_shapes = device->adapter.info.matrix_shapes,
                                   .matrix_shape_count = device->adapter.info.matrix_shape_count,
                                   .specials = device->adapter.specials};
        PM_TRY(pm_wgsl_compile(&options, &module, err));
    } else {
        entry = desc->entry;
        status = pm_spirv_reflect(desc->spirv, desc->spirv_bytes, &entry, &module, err);
    }
    if (status == PUMICE_OK)
        status = finish(kernel, desc, &module, entry, err);
    if (status == PUMICE_OK)
        publish(&device->kernels, &wanted->kernel);
    else
        pm_error_prefix(err, "%s", desc->name);
    pm_wgsl_module_free(&module);
    return status;
}

typedef struct build_job {
    pumice_device *device;
    PM_LIST(request *) missing;
    atomic_size_t failed; /* the index of a build that failed; later ones are not started */
} build_job;

static void build_task(void *context, size_t index, uint32_t thread) {
    (void)thread;
    build_job *job = context;
    if (index > atomic_load(&job->failed))
        return;
    request *wanted = job->missing.items[index];
    wanted->error.status = build(job->device, wanted, &wanted->error);
    if (wanted->error.status != PUMICE_OK)
        atomic_store(&job->failed, index);
}

/* On threads of its own: the device's pool takes one run at a time, and would stall an upload for as long. */
static pumice_status run_job(build_job *job, pumice_error *err) {
    if (job->missing.count == 0)
        return PUMICE_OK;
    pm_pool *pool = NULL;
    PM_TRY(pm_pool_create((uint32_t)PM_MIN(job->missing.count, job->device->adapter.info.threads), &pool, err));
    pm_pool_run(pool, job->missing.count, build_task, job);
    pm_pool_destroy(pool);
    for (size_t i = 0; i < job->missing.count; i++) {
        const pumice_error *error = &job->missing.items[i]->error;
        if (error->status != PUMICE_OK)
            return pm_fail(err, error->status, "%s", error->message);
    }
    return PUMICE_OK;
}

static pumice_status find_or_queue(build_job *job, request *wanted, pumice_error *err) {
    pm_kernel_table *table = &job->device->kernels;
    pm_mutex_lock(table->lock);
    wanted->kernel = find(table, wanted->key);
    pm_mutex_unlock(table->lock);
    for (size_t i = 0; i < job->missing.count && !wanted->kernel; i++)
        if (pm_digest_equal(job->missing.items[i]->key, wanted->key))
            wanted->same_as = job->missing.items[i];
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): a list of pointers */
    return wanted->kernel || wanted->same_as || PM_PUSH(&job->missing, wanted) ? PUMICE_OK : pm_fail_memory(err);
}

static pumice_status serve(build_job *job, request *requests, const pumice_kernel_desc *descs, size_t count,
                           pumice_error *err) {
    for (size_t i = 0; i < count; i++) {
        /* The caller's structs may be of another version's size. */
        PM_TRY(read_request(&requests[i], (const void *)((const char *)descs + i * descs->struct_size), err));
        PM_TRY(find_or_queue(job, &requests[i], err));
    }
    return run_job(job, err);
}

pumice_status pumice_kernels_create(pumice_device *device, const pumice_kernel_desc *descs, size_t count,
                                    pumice_kernel **kernels, pumice_error *err) {
    for (size_t i = 0; i < count; i++)
        kernels[i] = NULL;
    PM_TRY(pm_device_require_vulkan(device, "kernels", err));
    if (count && !descs)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%zu kernels were asked for, but none is described", count);
    request *requests = PM_NEW(request, count);
    if (!requests)
        return pm_fail_memory(err);
    build_job job = {device, .failed = SIZE_MAX};
    pumice_status status = serve(&job, requests, descs, count, err);
    for (size_t i = 0; i < count; i++) {
        if (status != PUMICE_OK) {
            pumice_kernel_destroy(requests[i].kernel);
        } else if (requests[i].same_as) {
            kernels[i] = requests[i].same_as->kernel;
            pm_resource_retain(&kernels[i]->resource);
        } else {
            kernels[i] = requests[i].kernel;
        }
    }
    pm_free(job.missing.items);
    pm_free(requests);
    return status;
}
