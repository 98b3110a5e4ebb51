/* What the commands that run kernels of their own share. */
#pragma once

#include "device.h"
#include "profile.h"

#include <pumice/compute.h>

/* As cli_open_device. These commands need Vulkan, so where there is no GPU, `auto` takes a software driver. */
pumice_status cli_open_vulkan_device(const cli_arguments *arguments, pumice_device **device, pumice_error *err);
