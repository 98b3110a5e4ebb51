/* The same on the test device: as it is, without its matrix units, and masked down to the floor. */
#pragma once

#include "checks.h"
#include "gpu_support.h"

static inline pumice_device_desc whole_device(void) {
    return *PUMICE_DESC(pumice_device_desc, .select = test_device_name());
}

static inline pumice_device_desc without_matrices(void) {
    return *PUMICE_DESC(pumice_device_desc, .select = test_device_name(), .disable = PUMICE_FEATURE_MATRIX);
}

static inline pumice_device_desc floor_device(void) {
    pumice_device_desc device = floor_device_desc();
    device.select = test_device_name();
    return device;
}

static inline void check_gpu(pumice_device_desc device, const char *only, bool thorough) {
    pumice_device_close(open_test_device(NULL)); /* skips the program where there is no device */
    run_checks(&device, only, thorough);
}
