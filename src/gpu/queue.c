/* Submits batches, waits for them, and recycles them. */
#include "gpu/queue.h"

#include "base/system.h"
#include "gpu/hazards.h"
#include "gpu/state.h"

#include <string.h>

/* Waking a blocked thread takes tens of microseconds, which only matters for waits shorter than this. */
#define SPIN_SECONDS 0.01

static void enter_guard(const pm_queue *queue) {
    if (queue->guard.lock)
        queue->guard.lock(queue->guard.user);
}

static void leave_guard(const pm_queue *queue) {
    if (queue->guard.unlock)
        queue->guard.unlock(queue->guard.user);
}

static pumice_status check_alive(pm_queue *queue, pumice_error *err) {
    if (!atomic_load_explicit(&queue->failed, memory_order_acquire))
        return PUMICE_OK;
    if (err)
        *err = queue->failure;
    return queue->failure.status;
}

static void make_spare(pm_queue *queue, pm_batch *batch) {
    pm_batch_release_held(batch);
    batch->next = queue->spare;
    queue->spare = batch;
}

/* Needs the lock. Fails only where a batch's times cannot be read. */
static VkResult retire(pumice_device *device, uint64_t ticket, bool ran) {
    pm_queue *queue = &device->queue;
    while (queue->oldest && queue->oldest->use.ticket <= ticket) {
        pm_batch *batch = queue->oldest;
        VkResult result = ran ? pm_batch_report_times(device, batch) : VK_SUCCESS;
        if (result != VK_SUCCESS)
            return result;
        queue->oldest = batch->next;
        if (ran && batch->use.delivery.size)
            memcpy(batch->use.delivery.to, batch->use.delivery.from, batch->use.delivery.size);
        make_spare(queue, batch);
    }
    if (ran && ticket > atomic_load(&queue->retired))
        atomic_store(&queue->retired, ticket);
    return VK_SUCCESS;
}

/* Needs the lock. */
static void stop(pumice_device *device, const pumice_error *cause) {
    pm_queue *queue = &device->queue;
    if (atomic_load(&queue->failed))
        return;
    /* Returns also on a lost device. After it, nothing runs, so everything can be destroyed. */
    enter_guard(queue);
    (void)device->vk.QueueWaitIdle(queue->handle);
    leave_guard(queue);
    retire(device, UINT64_MAX, false);
    pm_error_set(&queue->failure, cause->status, "%s: %s; the device must be closed and opened again",
                 device->adapter.name, cause->message);
    atomic_store(&queue->failed, true);
}

/* Needs the lock. Returns whether the queue still works. */
static bool survives(pumice_device *device, VkResult result, const char *action) {
    pumice_error cause;
    if (pm_vulkan_check(result, action, &cause) != PUMICE_OK)
        stop(device, &cause);
    return !atomic_load(&device->queue.failed);
}

pumice_status pm_queue_fail(pumice_device *device, const pumice_error *cause, pumice_error *err) {
    pm_mutex_lock(device->queue.lock);
    stop(device, cause);
    pm_mutex_unlock(device->queue.lock);
    return check_alive(&device->queue, err);
}

/* Needs the lock. */
static VkResult submit(pumice_device *device, const pm_submission *submission, uint64_t ticket) {
    pm_queue *queue = &device->queue;
    VkCommandBuffer commands[2];
    uint32_t command_count = 0;
    if (submission->barrier_first)
        commands[command_count++] = queue->barrier->commands;
    if (submission->batch)
        commands[command_count++] = submission->batch->commands;
    uint32_t wait_count = submission->wait.semaphore ? 1 : 0, signal_count = submission->signal.semaphore ? 2 : 1;
    VkTimelineSemaphoreSubmitInfo values = {
        PM_VK_TYPE(TIMELINE_SEMAPHORE_SUBMIT_INFO), .waitSemaphoreValueCount = wait_count,
        .pWaitSemaphoreValues = &submission->wait.value, .signalSemaphoreValueCount = signal_count,
        .pSignalSemaphoreValues = (uint64_t[]){ticket, submission->signal.value}};
    VkSubmitInfo info = {PM_VK_TYPE(SUBMIT_INFO),
                         .pNext = &values,
                         .waitSemaphoreCount = wait_count,
                         .pWaitSemaphores = &submission->wait.semaphore,
                         .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT},
                         .commandBufferCount = command_count,
                         .pCommandBuffers = commands,
                         .signalSemaphoreCount = signal_count,
                         .pSignalSemaphores = (VkSemaphore[]){queue->timeline, submission->signal.semaphore}};
    enter_guard(queue);
    VkResult result = device->vk.QueueSubmit(queue->handle, 1, &info, VK_NULL_HANDLE);
    leave_guard(queue);
    return result;
}

static void append_submitted(pm_queue *queue, pm_batch *batch, uint64_t ticket) {
    batch->use.ticket = ticket;
    batch->next = NULL;
    *(queue->oldest ? &queue->newest->next : &queue->oldest) = batch;
    queue->newest = batch;
}

pumice_status pm_queue_submit(pumice_device *device, const pm_submission *submission, uint64_t *ticket,
                              pumice_error *err) {
    pm_queue *queue = &device->queue;
    pm_mutex_lock(queue->lock);
    uint64_t next = atomic_load(&queue->submitted) + 1;
    bool submitted = !atomic_load(&queue->failed) && survives(device, submit(device, submission, next), "submit work");
    if (submitted) {
        atomic_store(&queue->submitted, next);
        *ticket = next;
    }
    if (submission->batch && !submission->replayed) {
        if (submitted)
            append_submitted(queue, submission->batch, next);
        else
            make_spare(queue, submission->batch);
    }
    pm_mutex_unlock(queue->lock);
    return check_alive(queue, err);
}

static pumice_status finish_wait(pumice_device *device, VkResult result, uint64_t done, pumice_error *err) {
    pm_queue *queue = &device->queue;
    pm_mutex_lock(queue->lock);
    /* Some drivers report a lost device by running the counter to its end. */
    if (survives(device, done > atomic_load(&queue->submitted) ? VK_ERROR_DEVICE_LOST : result, "wait for the device"))
        survives(device, retire(device, done, true), PM_READING_TIMES);
    pm_mutex_unlock(queue->lock);
    return check_alive(queue, err);
}

pumice_status pm_queue_poll(pumice_device *device, pumice_error *err) {
    pm_queue *queue = &device->queue;
    if (atomic_load(&queue->failed) || atomic_load(&queue->retired) == atomic_load(&queue->submitted))
        return check_alive(queue, err);
    uint64_t done = 0;
    VkResult result = device->vk.GetSemaphoreCounterValue(device->handle, queue->timeline, &done);
    return finish_wait(device, result, done, err);
}

/* A wait may succeed on a device that is lost, so only the counter shows that the work was done. */
static VkResult block(pumice_device *device, uint64_t ticket, uint64_t *done) {
    VkSemaphoreWaitInfo info = {PM_VK_TYPE(SEMAPHORE_WAIT_INFO), .semaphoreCount = 1,
                                .pSemaphores = &device->queue.timeline, .pValues = &ticket};
    VkResult result;
    do
        result = device->vk.WaitSemaphores(device->handle, &info, UINT64_MAX);
    while (result == VK_TIMEOUT);
    if (result == VK_SUCCESS)
        result = device->vk.GetSemaphoreCounterValue(device->handle, device->queue.timeline, done);
    return result == VK_SUCCESS && *done < ticket ? VK_ERROR_DEVICE_LOST : result;
}

pumice_status pm_queue_wait(pumice_device *device, uint64_t ticket, pumice_error *err) {
    pm_queue *queue = &device->queue;
    if (atomic_load(&queue->failed) || ticket <= atomic_load(&queue->retired))
        return check_alive(queue, err);
    uint64_t done = 0;
    VkResult result = VK_SUCCESS;
    /* A software driver needs the core for the work itself. */
    if (device->adapter.info.kind != PUMICE_DEVICE_SOFTWARE) {
        double deadline = pm_seconds() + SPIN_SECONDS;
        do
            result = device->vk.GetSemaphoreCounterValue(device->handle, queue->timeline, &done);
        while (result == VK_SUCCESS && done < ticket && pm_seconds() < deadline);
    }
    if (result == VK_SUCCESS && done < ticket)
        result = block(device, ticket, &done);
    return finish_wait(device, result, done, err);
}

pumice_status pm_queue_drain(pumice_device *device, pumice_error *err) {
    return pm_queue_wait(device, atomic_load(&device->queue.submitted), err);
}

pumice_status pumice_event_wait(pumice_event event, pumice_error *err) {
    return event.device ? pm_queue_wait(event.device, event.ticket, err) : PUMICE_OK;
}

pumice_status pumice_event_poll(pumice_event event, bool *happened, pumice_error *err) {
    *happened = !event.device;
    if (!event.device)
        return PUMICE_OK;
    PM_TRY(pm_queue_poll(event.device, err));
    *happened = event.ticket <= atomic_load(&event.device->queue.retired);
    return PUMICE_OK;
}

pumice_status pm_queue_take_batch(pumice_device *device, pm_batch **batch, pumice_error *err) {
    pm_queue *queue = &device->queue;
    PM_TRY(pm_queue_poll(device, err));
    pm_mutex_lock(queue->lock);
    pm_batch *spare = queue->spare;
    if (spare)
        queue->spare = spare->next;
    pm_mutex_unlock(queue->lock);
    if (!spare)
        return pm_batch_create(device, batch, err);
    spare->next = NULL;
    *batch = spare;
    return PUMICE_OK;
}

void pm_queue_trim(pumice_device *device) {
    pm_queue *queue = &device->queue;
    pm_mutex_lock(queue->lock);
    pm_batch_destroy(device, queue->spare);
    queue->spare = NULL;
    pm_mutex_unlock(queue->lock);
}

pumice_status pm_queue_init(pumice_device *device, pumice_error *err) {
    pm_queue *queue = &device->queue;
    const pm_vulkan *vk = &device->vk;
    queue->lock = pm_mutex_create();
    if (!queue->lock)
        return pm_fail_memory(err);
    if (!queue->handle)
        vk->GetDeviceQueue(device->handle, device->adapter.queue_family, 0, &queue->handle);
    VkSemaphoreTypeCreateInfo type = {PM_VK_TYPE(SEMAPHORE_TYPE_CREATE_INFO),
                                      .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo info = {PM_VK_TYPE(SEMAPHORE_CREATE_INFO), .pNext = &type};
    PM_VK_TRY_CREATE(vk->CreateSemaphore, device->handle, &info, &queue->timeline, "create a semaphore", err);
    PM_TRY(pm_batch_create(device, &queue->barrier, err));
    PM_TRY(pm_batch_begin(device, queue->barrier, true, PM_TIME_NOTHING, err));
    pm_record_barrier(vk, queue->barrier->commands, PM_VIA_ANY, PM_VIA_ANY);
    return pm_batch_end(device, queue->barrier, err);
}

void pm_queue_release(pumice_device *device) {
    pm_queue *queue = &device->queue;
    if (!queue->lock)
        return;
    (void)pm_queue_drain(device, NULL);
    pm_queue_trim(device);
    pm_batch_destroy(device, queue->barrier);
    device->vk.DestroySemaphore(device->handle, queue->timeline, NULL);
    pm_mutex_destroy(queue->lock);
}
