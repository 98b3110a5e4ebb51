/* The rows of `pumice bench dispatch` that WebGPU can express, through wgpu-native. It has no replays. The bind group
 * is made once, which favours wgpu. Prints JSON with the same keys. */
#define _POSIX_C_SOURCE 200809L
#include "statistics.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <wgpu.h>

enum { GROUPS = 16, BYTES = GROUPS * 256 * 4, READ_BYTES = 16, DISPATCHES = 2048, REPEATS = 21, SINGLE_RUNS = 10 };

static const char source[] = {
#include "bench_dispatch.wgsl.inc"
};

typedef struct peer {
    WGPUDevice device;
    WGPUQueue queue;
    WGPUComputePipeline pipeline;
    WGPUBindGroup bindings;
    WGPUBuffer counts, read_back;
    uint32_t dispatched;
} peer;

static void require(bool condition, const char *problem) {
    if (!condition) {
        fprintf(stderr, "%s\n", problem);
        exit(EXIT_FAILURE);
    }
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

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

static peer open_peer(WGPUAdapter adapter) {
    peer p = {0};
    wgpuAdapterRequestDevice(adapter, NULL,
                             (WGPURequestDeviceCallbackInfo){.callback = take_device, .userdata1 = &p.device});
    p.queue = wgpuDeviceGetQueue(p.device);
    WGPUShaderSourceWGSL wgsl = {{NULL, WGPUSType_ShaderSourceWGSL}, {source, WGPU_STRLEN}};
    WGPUShaderModule module = wgpuDeviceCreateShaderModule(p.device, &(WGPUShaderModuleDescriptor){&wgsl.chain});
    p.pipeline = wgpuDeviceCreateComputePipeline(
        p.device, &(WGPUComputePipelineDescriptor){.compute = {.module = module, .entryPoint = {"main", WGPU_STRLEN}}});
    p.counts = wgpuDeviceCreateBuffer(
        p.device, &(WGPUBufferDescriptor){.size = BYTES, .usage = WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc});
    p.read_back = wgpuDeviceCreateBuffer(
        p.device,
        &(WGPUBufferDescriptor){.size = READ_BYTES, .usage = WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst});
    p.bindings = wgpuDeviceCreateBindGroup(
        p.device, &(WGPUBindGroupDescriptor){.layout = wgpuComputePipelineGetBindGroupLayout(p.pipeline, 0),
                                             .entryCount = 1,
                                             .entries = &(WGPUBindGroupEntry){.buffer = p.counts, .size = BYTES}});
    return p;
}

static void submit(peer *p, uint32_t dispatches, bool then_copy) {
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(p->device, NULL);
    WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, NULL);
    wgpuComputePassEncoderSetPipeline(pass, p->pipeline);
    wgpuComputePassEncoderSetBindGroup(pass, 0, p->bindings, 0, NULL);
    for (uint32_t i = 0; i < dispatches; i++)
        wgpuComputePassEncoderDispatchWorkgroups(pass, GROUPS, 1, 1);
    wgpuComputePassEncoderEnd(pass);
    wgpuComputePassEncoderRelease(pass);
    if (then_copy)
        wgpuCommandEncoderCopyBufferToBuffer(encoder, p->counts, 0, p->read_back, 0, READ_BYTES);
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
    wgpuQueueSubmit(p->queue, 1, &commands);
    wgpuCommandBufferRelease(commands);
    wgpuCommandEncoderRelease(encoder);
    p->dispatched += dispatches;
}

/* Microseconds for each of `count` dispatches and their read-back, submitted `batch` at a time. */
static double measure(peer *p, uint32_t count, uint32_t batch, size_t runs) {
    double samples[1 + REPEATS * SINGLE_RUNS];
    for (size_t run = 0; run <= runs; run++) {
        double start = seconds();
        for (uint32_t done = 0; done < count; done += batch)
            submit(p, batch, done + batch == count);
        wgpuBufferMapAsync(p->read_back, WGPUMapMode_Read, 0, READ_BYTES,
                           (WGPUBufferMapCallbackInfo){.callback = check_mapped});
        wgpuDevicePoll(p->device, true, NULL);
        const uint32_t *counts = wgpuBufferGetConstMappedRange(p->read_back, 0, READ_BYTES);
        require(counts[0] == p->dispatched, "the device counted the wrong number of runs");
        wgpuBufferUnmap(p->read_back);
        samples[run] = (seconds() - start) / count * 1e6;
    }
    return cli_spread_of(samples + 1, runs).median;
}

int main(void) {
    WGPUAdapter adapter = NULL;
    WGPUAdapterInfo info = {0};
    WGPURequestAdapterOptions options = {.backendType = WGPUBackendType_Vulkan,
                                         .powerPreference = WGPUPowerPreference_HighPerformance};
    wgpuInstanceRequestAdapter(wgpuCreateInstance(NULL), &options,
                               (WGPURequestAdapterCallbackInfo){.callback = take_adapter, .userdata1 = &adapter});
    wgpuAdapterGetInfo(adapter, &info);
    peer p = open_peer(adapter);

    double round_trip = measure(&p, 1, 1, REPEATS * SINGLE_RUNS), dependent = 0;
    uint32_t best_batch = 0;
    for (uint32_t batch = 32; batch <= DISPATCHES; batch *= 4) {
        double each = measure(&p, DISPATCHES, batch, REPEATS);
        if (!best_batch || each < dependent) {
            dependent = each;
            best_batch = batch;
        }
    }
    printf("{\"device\": \"%.*s\", \"round_trip_us\": %.2f, \"dependent_us\": %.2f, \"best_batch\": %u}\n",
           (int)info.device.length, info.device.data, round_trip, dependent, best_batch);
    return EXIT_SUCCESS;
}
