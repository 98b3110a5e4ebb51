/* The rows of `pumice bench dispatch` that WebGPU can express, through wgpu-native. It has no replays. The bind group
 * is made once, which favours wgpu. Prints JSON with the same keys. */
#include "statistics.h"
#include "wgpu_peer.h"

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

static peer open_peer(WGPUDevice device) {
    peer p = {device, wgpuDeviceGetQueue(device), peer_pipeline(device, source, NULL)};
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
        const uint32_t *counts = peer_map(p->device, p->read_back, READ_BYTES);
        require(counts[0] == p->dispatched, "the device counted the wrong number of runs");
        wgpuBufferUnmap(p->read_back);
        samples[run] = (seconds() - start) / count * 1e6;
    }
    return cli_spread_of(samples + 1, runs).median;
}

int main(void) {
    WGPUAdapterInfo info;
    peer p = open_peer(peer_open(&info));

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
