/* A back end over a GPU's and the CPU's, for a model that the GPU cannot hold. Each tensor goes where its `on_host`
 * says. Its programs are started by `run`; it has no `enqueue`. */
#pragma once

#include "tensor/backend.h"

#include <pumice/device.h>

/* Replaces `*backend`, which is the device's own, with one that owns it. After a failure it is as it was. */
pumice_status pm_backend_split(pumice_device *device, pm_backend **backend, pumice_error *err);
