/* The choice of a device. */
#pragma once

#include "gpu/adapter.h"

/* Copies a caller's options and resolves their defaults, the environment's included. */
pumice_status pm_device_desc_resolve(pumice_device_desc *resolved, const pumice_device_desc *desc, pumice_error *err);

/* Describes the device that `desc` selects. Opens `vk`, through `entry` if that is set, unless the CPU is named. */
pumice_status pm_select_adapter(const pumice_device_desc *desc, PFN_vkGetInstanceProcAddr entry, pm_vulkan *vk,
                                pm_adapter *adapter, pumice_error *err);
bool pm_selection_is_auto(const char *text);
