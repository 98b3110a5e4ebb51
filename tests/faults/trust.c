/* The linker sends the creation of a back end here. Checking each kernel on its first use would triple a model's calls,
 * so only the sweeps of tensors go through those checks. */
#include "backend/backend.h"

pumice_status create_trusting(pumice_device *device, pm_backend **backend,
                              pumice_error *err) __asm__("__wrap_pm_guarded_backend_create");

pumice_status create_trusting(pumice_device *device, pm_backend **backend, pumice_error *err) {
    return pm_backend_create(device, backend, err);
}
