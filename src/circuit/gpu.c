#include "circuit/gpu.h"

#include "circuit/generate.h"
#include "circuit/kernels.h"
#include "gpu/device.h"

#include <string.h>

/* A chunk is large enough to fill a big GPU, and a batch has several, so that their steps overlap. */
enum { CHUNKS_IN_FLIGHT = 3, LEAST_CHUNKS = 4, LEAST_CHUNK_RECORDS = 1 << 15, MOST_CHUNK_RECORDS = 1 << 19 };
enum { TRANSFER_BYTES = 16 << 20, CARRY_BYTES = 128 << 20 };
/* A statement, and an interpreted word, take about as long as this many multiply-adds on matrix units. */
enum { WORK_PER_STATEMENT = 16, WORK_PER_WORD = 128, MOST_INTERPRETED_RECORDS = 1 << 17 };
enum { RECORDS_AFTER_DOUBT = 1 << 10 };
/* The CPU repeats this many of the first records that the stages get, and of those that the interpreter gets. */
enum { CHECKED_RECORDS = 1 << 9 };

typedef struct chunk {
    pumice_buffer *inputs, *outputs;
    size_t start, count;
    bool is_staged;
    pumice_event finished;
} chunk;

struct pm_circuit_gpu {
    pumice_device *device;
    const pm_circuit_host *host;
    const pumice_circuit *circuit;
    pumice_stream *stream;
    pm_stage_kernels stages;
    pumice_kernel *interpreter;
    pumice_buffer *constants, *code, *carry;
    size_t most_records; /* in a chunk; it falls when memory runs short */
    size_t resumed_at;   /* where the batch went on after its last record in doubt, or 0 */
    size_t checked[2];   /* records, by `is_staged` */
    chunk chunks[CHUNKS_IN_FLIGHT];
};

static pumice_status upload(pm_circuit_gpu *gpu, const pm_words *words, pumice_buffer **buffer, pumice_error *err) {
    return pumice_buffer_create(
        gpu->device,
        PUMICE_DESC(pumice_buffer_desc, .size = PM_MAX(words->count, 1) * sizeof(uint32_t), .data = words->items),
        buffer, err);
}

static pumice_status prepare(pm_circuit_gpu *gpu, const pumice_circuit_runner_desc *desc, pumice_error *err) {
    PM_TRY(pumice_stream_create(gpu->device, &gpu->stream, err));
    PM_TRY(upload(gpu, &gpu->circuit->program.constants, &gpu->constants, err));
    return desc->engine == PUMICE_ENGINE_STAGES ? pm_stage_kernels_compile(&gpu->stages, err) : PUMICE_OK;
}

pumice_status pm_circuit_gpu_create(pumice_device *device, const pm_circuit_host *host,
                                    const pumice_circuit_runner_desc *desc, pm_circuit_gpu **gpu, pumice_error *err) {
    pm_circuit_gpu *created = PM_NEW(pm_circuit_gpu, 1);
    if (!created)
        return pm_fail_memory(err);
    created->device = created->stages.device = device;
    created->circuit = created->stages.circuit = host->format.circuit;
    created->host = host;
    created->most_records = desc->dispatch_records ? desc->dispatch_records : MOST_CHUNK_RECORDS;
    pumice_status status = prepare(created, desc, err);
    if (status == PUMICE_OK)
        *gpu = created;
    else
        pm_circuit_gpu_destroy(created);
    return status;
}

void pm_circuit_gpu_destroy(pm_circuit_gpu *gpu) {
    if (!gpu)
        return;
    pm_stage_kernels_release(&gpu->stages);
    pumice_stream_destroy(gpu->stream);
    pumice_kernel_destroy(gpu->interpreter);
    pumice_buffer_destroy(gpu->constants);
    pumice_buffer_destroy(gpu->code);
    pumice_buffer_destroy(gpu->carry);
    for (size_t i = 0; i < CHUNKS_IN_FLIGHT; i++) {
        pumice_buffer_destroy(gpu->chunks[i].inputs);
        pumice_buffer_destroy(gpu->chunks[i].outputs);
    }
    pm_free(gpu);
}

void pm_circuit_gpu_start_compiling(pm_circuit_gpu *gpu) {
    pm_stage_kernels_start(&gpu->stages);
}

bool pm_circuit_gpu_has_stages(const pm_circuit_gpu *gpu) {
    return gpu->stages.state == PM_KERNELS_READY;
}

static pumice_status prepare_interpreter(pm_circuit_gpu *gpu, pumice_error *err) {
    if (!gpu->code)
        PM_TRY(upload(gpu, &gpu->circuit->code.words, &gpu->code, err));
    if (gpu->interpreter)
        return PUMICE_OK;
    char *source = pm_interpreter_wgsl();
    const pumice_kernel_desc *desc =
        PUMICE_DESC(pumice_kernel_desc, .source = source, .name = "circuit interpreter", .unchecked = true);
    pumice_status status =
        source ? pumice_kernels_create(gpu->device, desc, 1, &gpu->interpreter, err) : pm_fail_memory(err);
    pm_free(source);
    return status;
}

static uint32_t carry_words(const pm_circuit_gpu *gpu, const chunk *next) {
    return next->is_staged ? gpu->circuit->stages.carry_words : gpu->circuit->code.slot_count;
}

static size_t records_within(uint64_t bytes, uint64_t words) {
    return (size_t)PM_MAX(bytes / PM_TILE_ROW_BYTES / PM_MAX(words, 1), 1) * PM_TILE;
}

/* A doubt wastes the chunks in flight, so after one they start small and double. */
static size_t size_chunk(const pm_circuit_gpu *gpu, const chunk *next, size_t batch_records) {
    const pumice_limits *limits = &pumice_device_get_info(gpu->device)->limits;
    const pm_stages *stages = &gpu->circuit->stages;
    const size_t bounds[] = {
        batch_records - next->start,
        PM_ROUND_UP(PM_MAX(batch_records / LEAST_CHUNKS, LEAST_CHUNK_RECORDS), PM_TILE),
        next->is_staged ? SIZE_MAX : MOST_INTERPRETED_RECORDS,
        gpu->resumed_at ? PM_MAX(next->start - gpu->resumed_at, RECORDS_AFTER_DOUBT) : SIZE_MAX,
        (size_t)limits->groups[0] * PM_TILE,
        records_within(PM_MIN(limits->binding_bytes, TRANSFER_BYTES),
                       PM_MAX(stages->input_words, stages->output_words)),
        records_within(PM_MIN(limits->binding_bytes, CARRY_BYTES), carry_words(gpu, next)),
    };
    size_t count = gpu->most_records;
    for (size_t i = 0; i < PM_COUNT(bounds); i++)
        count = PM_MIN(count, bounds[i]);
    return count;
}

/* Buffers are kept from batch to batch, and only grow. */
static pumice_status reserve(pm_circuit_gpu *gpu, pumice_buffer **buffer, pumice_memory memory, uint32_t words,
                             size_t records, pumice_error *err) {
    uint64_t size = (uint64_t)PM_DIVIDE_UP(records, PM_TILE) * PM_MAX(words, 1) * PM_TILE_ROW_BYTES;
    if (*buffer && pumice_buffer_size(*buffer) >= size)
        return PUMICE_OK;
    pumice_buffer_destroy(*buffer);
    return pumice_buffer_create(gpu->device,
                                PUMICE_DESC(pumice_buffer_desc, .size = size, .memory = memory, .uninitialized = true),
                                buffer, err);
}

static pumice_status reserve_chunk(pm_circuit_gpu *gpu, chunk *next, pumice_error *err) {
    const pm_stages *stages = &gpu->circuit->stages;
    PM_TRY(reserve(gpu, &gpu->carry, PUMICE_MEMORY_DEVICE, carry_words(gpu, next), next->count, err));
    PM_TRY(reserve(gpu, &next->inputs, PUMICE_MEMORY_UPLOAD, stages->input_words, next->count, err));
    return reserve(gpu, &next->outputs, PUMICE_MEMORY_READBACK, stages->output_words, next->count, err);
}

/* Halves the chunks until their memory is there. */
static pumice_status make_room(pm_circuit_gpu *gpu, chunk *next, size_t batch_records, pumice_error *err) {
    for (;;) {
        next->count = size_chunk(gpu, next, batch_records);
        pumice_error error;
        pumice_status status = reserve_chunk(gpu, next, &error);
        if (status == PUMICE_OK)
            return PUMICE_OK;
        if (status != PUMICE_ERR_DEVICE_MEMORY || next->count <= PM_TILE)
            return pm_fail(err, status, "%s", error.message);
        gpu->most_records = PM_ROUND_UP(next->count / 2, PM_TILE);
    }
}

static pumice_status dispatch_chunk(pm_circuit_gpu *gpu, chunk *next, pumice_circuit_counts *counts,
                                    pumice_error *err) {
    const pumice_circuit *circuit = gpu->circuit;
    const pumice_binding bindings[] = {{0, PM_BIND_INPUTS, {next->inputs}},
                                       {0, PM_BIND_OUTPUTS, {next->outputs}},
                                       {0, PM_BIND_CARRY, {gpu->carry}},
                                       {0, PM_BIND_CONSTANTS, {gpu->constants}},
                                       {0, PM_BIND_CODE, {gpu->code}}};
    pm_interpreted_part part = {0, 0, circuit->stages.input_words, circuit->stages.output_words,
                                circuit->code.slot_count};
    pumice_dispatch_desc dispatch = {sizeof dispatch,
                                     gpu->interpreter,
                                     {(uint32_t)PM_DIVIDE_UP(next->count, PM_TILE)},
                                     bindings,
                                     PM_COUNT(bindings)};
    size_t count = next->is_staged ? circuit->stages.count : circuit->code.cuts.count;
    uint64_t work = next->is_staged ? (uint64_t)circuit->info.statement_count * WORK_PER_STATEMENT
                                    : circuit->code.words.count * WORK_PER_WORD;
    dispatch.work = next->count * (work / count + 1);
    for (size_t i = 0; i < count; i++, counts->dispatches++) {
        if (next->is_staged) {
            dispatch.kernel = gpu->stages.kernels[i];
        } else {
            part.start = part.end;
            part.end = circuit->code.cuts.items[i];
            dispatch.immediates = &part;
            dispatch.immediate_size = sizeof part;
        }
        PM_TRY(pumice_stream_dispatch(gpu->stream, &dispatch, err));
    }
    return pumice_stream_signal(gpu->stream, &next->finished, err);
}

/* Cuts the chunk short before a tile that is refused, and then sets `is_last`. */
static pumice_status send(pm_circuit_gpu *gpu, chunk *next, const pm_circuit_batch *batch, bool *is_last,
                          pumice_error *err) {
    const pm_circuit_host *host = gpu->host;
    next->is_staged = pm_circuit_gpu_has_stages(gpu);
    if (!next->is_staged)
        PM_TRY(prepare_interpreter(gpu, err));
    PM_TRY(make_room(gpu, next, batch->all.count, err));
    pm_records part = pm_records_from(&host->format, batch->all, next->start, next->count);
    next->count = pm_circuit_host_run(host, host->lanes->pack, part, pumice_buffer_mapped(next->inputs),
                                      gpu->circuit->stages.input_words);
    *is_last = next->count < part.count || next->start + next->count == batch->all.count;
    next->finished = (pumice_event){0};
    return next->count ? dispatch_chunk(gpu, next, batch->counts, err) : PUMICE_OK;
}

/* The GPU has written the results of `accepted` of the records. PUMICE_ERR_NUMERIC if the CPU's are not the same. */
static pumice_status check_results(pm_circuit_gpu *gpu, pm_records part, size_t accepted, size_t *checked,
                                   pumice_error *err) {
    const pm_circuit_host *host = gpu->host;
    part.count = PM_MIN(part.count, CHECKED_RECORDS);
    accepted = PM_MIN(accepted, part.count);
    uint8_t *given = pm_alloc(accepted, host->format.results.size);
    if (!given)
        return pm_fail_memory(err);
    memcpy(given, part.results, accepted * host->format.results.size);
    size_t right = pm_circuit_host_run(host, host->lanes->evaluate, part, NULL, 0);
    size_t both = PM_MIN(accepted, right);
    bool agree = memcmp(given, part.results, both * host->format.results.size) == 0 &&
                 (accepted == right || gpu->circuit->program.has_doubt);
    pm_free(given);
    *checked += agree ? both : 0;
    return agree ? PUMICE_OK : PUMICE_ERR_NUMERIC;
}

static pumice_status distrust(pm_circuit_gpu *gpu, bool is_staged, pumice_error *err) {
    const char *name = pumice_device_get_info(gpu->device)->name;
    if (!is_staged)
        return pm_fail(err, PUMICE_ERR_DEVICE, "%s gives wrong results in the circuit's interpreter", name);
    pm_log(pm_device_logger(gpu->device), PUMICE_LOG_WARNING,
           "%s gives wrong results in the circuit's stages, so the circuit is interpreted", name);
    gpu->stages.state = PM_KERNELS_FAILED;
    return PUMICE_ERR_NUMERIC;
}

/* PUMICE_ERR_NUMERIC, with no message, if the stages have proved wrong. */
static pumice_status receive(pm_circuit_gpu *gpu, const chunk *oldest, pm_circuit_batch *batch, pumice_error *err) {
    const pm_circuit_host *host = gpu->host;
    PM_TRY(pumice_event_wait(oldest->finished, err));
    pm_records part = pm_records_from(&host->format, batch->all, oldest->start, oldest->count);
    size_t count = pm_circuit_host_run(host, host->lanes->unpack, part, pumice_buffer_mapped(oldest->outputs),
                                       gpu->circuit->stages.output_words);
    size_t *checked = &gpu->checked[oldest->is_staged];
    pumice_status status = *checked < CHECKED_RECORDS ? check_results(gpu, part, count, checked, err) : PUMICE_OK;
    PM_TRY(status == PUMICE_ERR_NUMERIC ? distrust(gpu, oldest->is_staged, err) : status);
    batch->done += count;
    *(oldest->is_staged ? &batch->counts->staged_records : &batch->counts->interpreted_records) += count;
    return pm_report(batch->progress, "running the circuit", batch->done, batch->all.count, err);
}

static pumice_status run_chunks(pm_circuit_gpu *gpu, pm_circuit_batch *batch, pumice_error *err) {
    bool has_sent_all = false;
    for (size_t sent = 0, received = 0, start = batch->done; !has_sent_all || received < sent;) {
        if (!has_sent_all && sent - received < CHUNKS_IN_FLIGHT) {
            chunk *next = &gpu->chunks[sent++ % CHUNKS_IN_FLIGHT];
            next->start = start;
            PM_TRY(send(gpu, next, batch, &has_sent_all, err));
            start += next->count;
        } else {
            const chunk *oldest = &gpu->chunks[received++ % CHUNKS_IN_FLIGHT];
            PM_TRY(receive(gpu, oldest, batch, err));
            if (batch->done < oldest->start + oldest->count)
                break;
        }
    }
    return PUMICE_OK;
}

pumice_status pm_circuit_gpu_run(pm_circuit_gpu *gpu, pm_circuit_batch *batch, pumice_error *err) {
    gpu->resumed_at = gpu->circuit->program.has_doubt ? batch->done : 0;
    pumice_status status = run_chunks(gpu, batch, err);
    /* The next batch writes to the chunks' memory. A failure here is the device's, and its next use reports it. */
    (void)pumice_stream_wait(gpu->stream, NULL);
    return status == PUMICE_ERR_NUMERIC ? pm_circuit_gpu_run(gpu, batch, err) : status;
}
