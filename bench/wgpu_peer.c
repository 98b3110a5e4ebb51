#include "wgpu_peer.h"

static void take_adapter(WGPURequestAdapterStatus status, WGPUAdapter adapter, WGPUStringView message, void *result,
                         void *unused) {
    (void)message, (void)unused;
    require(status == WGPURequestAdapterStatus_Success, "wgpu found no Vulkan device");
    *(WGPUAdapter *)result = adapter;
}

static void take_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message, void *result,
                        void *unused) {
    (void)message, (void)unused;
    require(status == WGPURequestDeviceStatus_Success, "wgpu could not open the device");
    *(WGPUDevice *)result = device;
}

static void check_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *unused, void *also_unused) {
    (void)message, (void)unused, (void)also_unused;
    require(status == WGPUMapAsyncStatus_Success, "wgpu could not map the result");
}

WGPUDevice peer_open(WGPUAdapterInfo *info) {
    WGPUAdapter adapter = NULL;
    WGPUDevice device = NULL;
    WGPURequestAdapterOptions options = {.backendType = WGPUBackendType_Vulkan,
                                         .powerPreference = WGPUPowerPreference_HighPerformance};
    wgpuInstanceRequestAdapter(wgpuCreateInstance(NULL), &options,
                               (WGPURequestAdapterCallbackInfo){.callback = take_adapter, .userdata1 = &adapter});
    *info = (WGPUAdapterInfo){0};
    wgpuAdapterGetInfo(adapter, info);
    wgpuAdapterRequestDevice(adapter, NULL,
                             (WGPURequestDeviceCallbackInfo){.callback = take_device, .userdata1 = &device});
    return device;
}

WGPUComputePipeline peer_pipeline(WGPUDevice device, const char *source, WGPUPipelineLayout layout) {
    WGPUShaderSourceWGSL wgsl = {{NULL, WGPUSType_ShaderSourceWGSL}, {source, WGPU_STRLEN}};
    WGPUShaderModule module = wgpuDeviceCreateShaderModule(device, &(WGPUShaderModuleDescriptor){&wgsl.chain});
    return wgpuDeviceCreateComputePipeline(
        device, &(WGPUComputePipelineDescriptor){.layout = layout,
                                                 .compute = {.module = module, .entryPoint = {"main", WGPU_STRLEN}}});
}

const void *peer_map(WGPUDevice device, WGPUBuffer buffer, size_t bytes) {
    wgpuBufferMapAsync(buffer, WGPUMapMode_Read, 0, bytes, (WGPUBufferMapCallbackInfo){.callback = check_mapped});
    wgpuDevicePoll(device, true, NULL);
    return wgpuBufferGetConstMappedRange(buffer, 0, bytes);
}
