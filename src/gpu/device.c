/* Opens and closes devices, and keeps the process's default one. */
#include "gpu/device.h"

#include "gpu/select.h"
#include "gpu/state.h"
#include "gpu/stream.h"
#include "gpu/takeover.h"

pumice_status pm_device_start(pumice_device *device, const pumice_device_desc *desc, pumice_error *err) {
    device->logger = desc->logger;
    PM_TRY(pm_pool_create(desc->threads, &device->pool, err));
    if (!device->handle)
        return PUMICE_OK;
    if (device->standby)
        device->standby->pool = device->pool;
    device->free_bytes = pm_adapter_free_bytes(&device->adapter, &device->vk);
    PM_TRY(pm_heaps_init(device, desc->memory_cap, err));
    PM_TRY(pm_kernel_table_init(&device->kernels, desc->dump_folder, err));
    PM_TRY(pm_profile_init(&device->profile, err));
    PM_TRY(pm_queue_init(device, err));
    device->setup_lock = pm_mutex_create();
    if (!device->setup_lock)
        return pm_fail_memory(err);
    return pumice_stream_create(device, &device->setup, err);
}

static pumice_status add_standby(pumice_device *device, const pumice_device_desc *desc, pumice_error *err) {
    device->takeover.lock = pm_mutex_create();
    device->standby = device->takeover.lock ? PM_NEW(pumice_device, 1) : NULL;
    if (!device->standby)
        return pm_fail_memory(err);
    pm_adapter_describe_cpu(&device->standby->adapter, desc);
    device->standby->logger = device->logger = desc->logger;
    return PUMICE_OK;
}

static pumice_status open_selected(pumice_device *device, PFN_vkGetInstanceProcAddr entry,
                                   const pumice_device_desc *desc, pumice_error *err) {
    PM_TRY(pm_select_adapter(desc, entry, &device->vk, &device->adapter, err));
    device->is_auto = pm_selection_is_auto(desc->select);
    if (device->adapter.info.kind == PUMICE_DEVICE_CPU) {
        pm_vulkan_close(&device->vk);
    } else {
        if (device->is_auto)
            PM_TRY(add_standby(device, desc, err));
        pumice_status status = pm_adapter_open(&device->adapter, &device->vk, &device->handle, err);
        if (status != PUMICE_OK) {
            pm_error_prefix(err, "%s", device->adapter.name);
            return status;
        }
        device->owns_handle = true;
        PM_TRY(pm_vulkan_load_device(&device->vk, device->handle, err));
    }
    return pm_device_start(device, desc, err);
}

pumice_status pm_device_open_through(PFN_vkGetInstanceProcAddr entry, const pumice_device_desc *desc,
                                     pumice_device **device, pumice_error *err) {
    *device = NULL;
    pumice_device_desc resolved;
    PM_TRY(pm_device_desc_resolve(&resolved, desc, err));
    pumice_device *opened = PM_NEW(pumice_device, 1);
    if (!opened)
        return pm_fail_memory(err);
    pumice_error failure;
    pumice_status status = open_selected(opened, entry, &resolved, &failure);
    if (status == PUMICE_OK) {
        *device = opened;
        return PUMICE_OK;
    }
    bool takes_over = pm_cpu_takes_over(opened, status);
    if (takes_over)
        pm_report_takeover(opened, "all work", &failure);
    pumice_device_close(opened);
    resolved.select = "cpu";
    return takes_over ? pm_device_open_through(entry, &resolved, device, err) : pm_pass_on(&failure, err);
}

pumice_status pumice_device_open(const pumice_device_desc *desc, pumice_device **device, pumice_error *err) {
    return pm_device_open_through(NULL, desc, device, err);
}

void pumice_device_close(pumice_device *device) {
    if (!device)
        return;
    pumice_stream_destroy(device->setup);
    pm_mutex_destroy(device->setup_lock);
    pm_queue_release(device);
    pm_profile_release(&device->profile);
    pm_kernel_table_release(&device->kernels);
    pm_heaps_release(device);
    if (device->owns_handle && device->vk.DestroyDevice)
        device->vk.DestroyDevice(device->handle, NULL);
    pm_vulkan_close(&device->vk);
    pm_pool_destroy(device->pool);
    pm_mutex_destroy(device->takeover.lock);
    pm_free(device->standby);
    pm_free(device);
}

const pumice_device_info *pumice_device_get_info(const pumice_device *device) {
    return &device->adapter.info;
}

pm_pool *pm_device_pool(pumice_device *device) {
    return device->pool;
}

const pumice_logger *pm_device_logger(const pumice_device *device) {
    return &device->logger;
}

bool pm_device_is_auto(const pumice_device *device) {
    return device->is_auto;
}

uint64_t pm_device_memory_limit(const pumice_device *device) {
    /* A tenth is left to the driver and to other programs, and a twentieth of the rest where those have taken more. */
    uint64_t usable = PM_MIN(device->adapter.info.memory_bytes / 10 * 9, device->free_bytes / 20 * 19);
    return device->heaps.cap ? PM_MIN(device->heaps.cap, usable) : usable;
}

uint64_t pm_device_memory_slack(const pumice_device *device, uint64_t used) {
    return pm_heaps_slack(&device->heaps, PUMICE_MEMORY_DEVICE, used);
}

pumice_status pm_device_require_vulkan(const pumice_device *device, const char *things, pumice_error *err) {
    if (device->handle)
        return PUMICE_OK;
    return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "%s need a Vulkan device, and this is the CPU", things);
}

pumice_status pm_device_flush_setup(pumice_device *device, pumice_error *err) {
    if (!atomic_load(&device->setup_queued))
        return PUMICE_OK;
    pm_mutex_lock(device->setup_lock);
    pumice_status status = pumice_stream_flush(device->setup, err);
    atomic_store(&device->setup_ticket, device->setup->last_ticket);
    atomic_store(&device->setup_queued, false);
    pm_mutex_unlock(device->setup_lock);
    return status;
}

pumice_memory_usage pumice_device_get_memory_usage(pumice_device *device) {
    if (!device->handle)
        return (pumice_memory_usage){0};
    (void)pm_queue_poll(device, NULL);
    return pm_heaps_usage(&device->heaps);
}

void pumice_device_trim(pumice_device *device) {
    if (!device->handle)
        return;
    /* A failure here is the device's, and its next use reports it. */
    (void)pm_device_flush_setup(device, NULL);
    (void)pm_queue_drain(device, NULL);
    pm_queue_trim(device);
    pm_kernel_table_trim(&device->kernels);
    pm_heaps_trim(device);
}

/* The library's only mutable global. `state` publishes the fields after it. */
static struct {
    _Atomic(pm_mutex *) lock;
    atomic_int state;
    pumice_device *device;
    pumice_error failure;
} shared;

static pm_mutex *shared_lock(void) {
    pm_mutex *existing = NULL, *created = pm_mutex_create();
    if (atomic_compare_exchange_strong(&shared.lock, &existing, created))
        return created;
    pm_mutex_destroy(created);
    return existing;
}

pumice_status pumice_device_default(pumice_device **device, pumice_error *err) {
    *device = NULL;
    if (pumice_device_default_state() == PUMICE_DEFAULT_NOT_TRIED) {
        pm_mutex *lock = shared_lock();
        if (!lock)
            return pm_fail_memory(err);
        pm_mutex_lock(lock);
        if (pumice_device_default_state() == PUMICE_DEFAULT_NOT_TRIED) {
            bool open = pumice_device_open(NULL, &shared.device, &shared.failure) == PUMICE_OK;
            atomic_store(&shared.state, open ? PUMICE_DEFAULT_OPEN : PUMICE_DEFAULT_FAILED);
        }
        pm_mutex_unlock(lock);
    }
    if (!shared.device)
        return pm_fail(err, shared.failure.status, "%s", shared.failure.message);
    *device = shared.device;
    return PUMICE_OK;
}

pumice_default_state pumice_device_default_state(void) {
    return (pumice_default_state)atomic_load(&shared.state);
}
