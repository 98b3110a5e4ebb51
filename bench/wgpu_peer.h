/* Opening a Vulkan device through wgpu-native, building kernels, and reading results. */
#pragma once

#include "peer.h"

#include <wgpu.h>

WGPUDevice peer_open(WGPUAdapterInfo *info);
/* From the entry point `main`. With a NULL layout, wgpu derives one. */
WGPUComputePipeline peer_pipeline(WGPUDevice device, const char *source, WGPUPipelineLayout layout);
/* Waits for all submitted work. */
const void *peer_map(WGPUDevice device, WGPUBuffer buffer, size_t bytes);
