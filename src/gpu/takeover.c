/* Decides whether the CPU takes over, and makes twins. */
#include "gpu/takeover.h"

#include "gpu/state.h"
#include "gpu/stream.h"

pumice_device *pm_device_standby(const pumice_device *device) {
    return device->standby;
}

bool pm_cpu_takes_over(const pumice_device *device, pumice_status status) {
    return device->standby && (status == PUMICE_ERR_DEVICE || status == PUMICE_ERR_DEVICE_MEMORY);
}

void pm_report_takeover(const pumice_device *device, const char *work, const pumice_error *failure) {
    pm_log(&device->logger, PUMICE_LOG_NOTICE, "%s carries on on the CPU: %s", work, failure->message);
}

pumice_status pm_fail_takeover(const pumice_error *failure, const pumice_error *hindrance, pumice_error *err) {
    return pm_fail(err, hindrance->status, "%s; and the CPU cannot take over: %s", failure->message,
                   hindrance->message);
}

pumice_status pm_hand_over(pumice_device **device, const char *work, const pumice_error *failure, pumice_error *err) {
    if (!pm_cpu_takes_over(*device, failure->status))
        return pm_pass_on(failure, err);
    pm_report_takeover(*device, work, failure);
    *device = (*device)->standby;
    return PUMICE_OK;
}

pumice_status pm_take_over(pumice_device *device, const pumice_error *failure, const pm_twin_kind *kind, void *original,
                           void **twin, pumice_error *err) {
    if (!pm_cpu_takes_over(device, failure->status))
        return pm_pass_on(failure, err);
    pm_mutex_lock(device->takeover.lock);
    bool is_first = !*twin;
    pumice_error hindrance;
    pumice_status status = is_first ? kind->make(original, device->standby, twin, &hindrance) : PUMICE_OK;
    pm_mutex_unlock(device->takeover.lock);
    if (status != PUMICE_OK)
        return pm_fail_takeover(failure, &hindrance, err);
    if (is_first)
        pm_report_takeover(device, kind->work, failure);
    return PUMICE_OK;
}

pm_takeover *pm_device_takeover(pumice_device *device) {
    return &device->takeover;
}

uint64_t pm_buffer_writes(const pumice_buffer *buffer) {
    return atomic_load_explicit(&buffer->writes, memory_order_relaxed);
}

bool pm_buffer_is_pinned(const pumice_buffer *buffer) {
    return atomic_load_explicit(&buffer->is_pinned, memory_order_relaxed);
}

void pm_buffer_abandon(pumice_buffer *buffer) {
    atomic_store(&buffer->is_abandoned, true);
}

bool pm_stream_is_recording(const pumice_stream *stream) {
    return stream && stream->recording;
}
