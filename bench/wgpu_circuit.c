/* wgpu_circuit PROGRAM RECORDS: a program of `pumice bench circuit`, generated and run as handwired-rs does it. Stages
 * compile on all cores, and each run makes fresh buffers, uploads, waits and reads back. The records are f32 already
 * and are not checked, which favours wgpu. Prints JSON with the command's keys. */
#include "circuit_case.h"
#include "guarded_wgsl.h"
#include "statistics.h"
#include "wgpu_peer.h"

#include <float.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { BINDINGS = 4, BINDING_BYTES = 128 << 20, GROUP_SIZE = 64, MOST_GROUPS = 65535, REPEATS = 5 };

typedef struct peer {
    WGPUDevice device;
    WGPUQueue queue;
    WGPUBindGroupLayout bindings;
    WGPUPipelineLayout layout;
    guarded_stages stages;
    WGPUComputePipeline *pipelines;
    atomic_uint next_stage;
} peer;

static void *compile_stages(void *context) {
    peer *p = context;
    for (uint32_t stage; (stage = p->next_stage++) < p->stages.count;)
        p->pipelines[stage] = peer_pipeline(p->device, p->stages.sources[stage], p->layout);
    return NULL;
}

static void compile(peer *p) {
    static const WGPUBufferBindingType types[] = {WGPUBufferBindingType_Uniform, WGPUBufferBindingType_ReadOnlyStorage,
                                                  WGPUBufferBindingType_Storage, WGPUBufferBindingType_Storage};
    WGPUBindGroupLayoutEntry entries[BINDINGS];
    for (uint32_t i = 0; i < BINDINGS; i++)
        entries[i] =
            (WGPUBindGroupLayoutEntry){.binding = i, .visibility = WGPUShaderStage_Compute, .buffer.type = types[i]};
    p->bindings = wgpuDeviceCreateBindGroupLayout(
        p->device, &(WGPUBindGroupLayoutDescriptor){.entryCount = BINDINGS, .entries = entries});
    p->layout = wgpuDeviceCreatePipelineLayout(
        p->device, &(WGPUPipelineLayoutDescriptor){.bindGroupLayoutCount = 1, .bindGroupLayouts = &p->bindings});
    p->pipelines = allocate(p->stages.count, sizeof(WGPUComputePipeline));
    size_t cores = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    pthread_t *threads = allocate(cores, sizeof *threads);
    for (size_t i = 0; i < cores; i++)
        require(pthread_create(&threads[i], NULL, compile_stages, p) == 0, "a thread did not start");
    for (size_t i = 0; i < cores; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

static WGPUBindGroupEntry fresh_buffer(const peer *p, uint32_t binding, WGPUBufferUsage usage, size_t size,
                                       const void *data) {
    WGPUBuffer buffer = wgpuDeviceCreateBuffer(
        p->device, &(WGPUBufferDescriptor){.size = size, .usage = usage | WGPUBufferUsage_CopyDst});
    if (data)
        wgpuQueueWriteBuffer(p->queue, buffer, 0, data, size);
    return (WGPUBindGroupEntry){.binding = binding, .buffer = buffer, .size = size};
}

static void run_part(const peer *p, const circuit_case *bench, size_t start, uint32_t count) {
    size_t cells = bench->info->source_count, outputs = bench->info->output_count,
           bytes = count * outputs * sizeof(float);
    const struct {
        float lowest;
        uint32_t records;
    } uniform = {-FLT_MAX, count};
    const WGPUBindGroupEntry buffers[] = {
        fresh_buffer(p, 0, WGPUBufferUsage_Uniform, sizeof uniform, &uniform),
        fresh_buffer(p, 1, WGPUBufferUsage_Storage, count * cells * sizeof(float), bench->records + start * cells),
        fresh_buffer(p, 2, WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc, bytes, NULL),
        fresh_buffer(p, 3, WGPUBufferUsage_Storage, ((size_t)count * p->stages.carry_words + 1) * 4, NULL),
        fresh_buffer(p, BINDINGS, WGPUBufferUsage_MapRead, bytes, NULL)};
    WGPUBindGroup group = wgpuDeviceCreateBindGroup(
        p->device, &(WGPUBindGroupDescriptor){.layout = p->bindings, .entryCount = BINDINGS, .entries = buffers});
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(p->device, NULL);
    WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, NULL);
    wgpuComputePassEncoderSetBindGroup(pass, 0, group, 0, NULL);
    for (uint32_t stage = 0; stage < p->stages.count; stage++) {
        wgpuComputePassEncoderSetPipeline(pass, p->pipelines[stage]);
        wgpuComputePassEncoderDispatchWorkgroups(pass, (count + GROUP_SIZE - 1) / GROUP_SIZE, 1, 1);
    }
    wgpuComputePassEncoderEnd(pass);
    wgpuComputePassEncoderRelease(pass);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, buffers[2].buffer, 0, buffers[BINDINGS].buffer, 0, bytes);
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
    wgpuQueueSubmit(p->queue, 1, &commands);
    memcpy(bench->results + start * outputs, peer_map(p->device, buffers[BINDINGS].buffer, bytes), bytes);
    wgpuCommandBufferRelease(commands);
    wgpuCommandEncoderRelease(encoder);
    wgpuBindGroupRelease(group);
    for (size_t i = 0; i <= BINDINGS; i++)
        wgpuBufferRelease(buffers[i].buffer);
}

static double time_run(const peer *p, const circuit_case *bench) {
    size_t words =
        bench->info->source_count > p->stages.carry_words ? bench->info->source_count : p->stages.carry_words + 1;
    size_t fitting = BINDING_BYTES / 4 / words,
           most = fitting < (size_t)MOST_GROUPS * GROUP_SIZE ? fitting : (size_t)MOST_GROUPS * GROUP_SIZE;
    double start = seconds();
    for (size_t done = 0; done < bench->count; done += most)
        run_part(p, bench, done, (uint32_t)(bench->count - done < most ? bench->count - done : most));
    double taken = seconds() - start;
    case_check(bench);
    return taken;
}

int main(int argc, char **argv) {
    require(argc == 3, "usage: wgpu_circuit PROGRAM RECORDS");
    circuit_case bench = case_open(argv[1], strtoul(argv[2], NULL, 10));
    WGPUAdapterInfo info;
    peer p = {peer_open(&info)};
    p.queue = wgpuDeviceGetQueue(p.device);
    double start = seconds(), samples[1 + REPEATS];
    p.stages = guarded_generate(bench.circuit);
    compile(&p);
    double compile_seconds = seconds() - start;
    for (size_t i = 0; i <= REPEATS; i++)
        samples[i] = time_run(&p, &bench);
    double median = cli_spread_of(samples + 1, REPEATS).median;
    printf("{\"device\": \"%.*s\", \"stages\": %u, \"compile_s\": %.3f, \"batch_s\": %.6f, \"records_per_s\": %.0f}\n",
           (int)info.device.length, info.device.data, p.stages.count, compile_seconds, median,
           (double)bench.count / median);
    return EXIT_SUCCESS;
}
