/* Takes a batch through whichever engine is ready, and has the CPU carry on where an `auto` GPU fails. */
#include "circuit/floats.h"
#include "circuit/gpu.h"
#include "gpu/device.h"
#include "gpu/takeover.h"

#include <inttypes.h>

/* Compiling and interpreting both take time in proportion to the circuit, so the count of records alone decides. */
enum { RECORDS_THAT_REPAY_COMPILING = 1 << 14 };
enum { REFERENCE_SLICE_RECORDS = 1 << 10 };

struct pumice_circuit_runner {
    pumice_device *device;
    pumice_circuit_engine engine;
    pm_circuit_host host;
    pm_circuit_gpu *gpu; /* NULL where the CPU does all the work */
    uint64_t records_given;
    pumice_circuit_counts counts;
};

/* Hands the work to the CPU if the failure is the GPU's and nobody asked for the GPU. */
static pumice_status survive(pumice_circuit_runner *runner, pumice_status status, const pumice_error *cause,
                             pumice_error *err) {
    if (status == PUMICE_OK)
        return PUMICE_OK;
    bool is_beyond_gpu = status == PUMICE_ERR_UNSUPPORTED && pm_device_standby(runner->device);
    if (!is_beyond_gpu && !pm_cpu_takes_over(runner->device, status))
        return pm_fail(err, status, "%s", cause->message);
    pm_report_takeover(runner->device, "the circuit", cause);
    pm_circuit_gpu_destroy(runner->gpu);
    runner->gpu = NULL;
    return PUMICE_OK;
}

static pumice_status start(pumice_circuit_runner *runner, const pumice_circuit *circuit,
                           const pumice_circuit_runner_desc *desc, pumice_error *err) {
    pumice_circuit_runner_desc options;
    PM_TRY(PM_DESC_READ(pumice_circuit_runner_desc, &options, desc, err));
    if (!circuit)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the circuit is NULL");
    if ((unsigned)options.engine > PUMICE_ENGINE_STAGES)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%d is not an engine", (int)options.engine);
    if (!runner->device)
        PM_TRY(pumice_device_default(&runner->device, err));
    runner->engine = options.engine;
    PM_TRY(pm_circuit_host_init(&runner->host, runner->device, circuit, &options, err));
    if (pumice_device_get_info(runner->device)->kind == PUMICE_DEVICE_CPU || options.engine == PUMICE_ENGINE_REFERENCE)
        return PUMICE_OK;
    pumice_error cause;
    return survive(runner, pm_circuit_gpu_create(runner->device, &runner->host, &options, &runner->gpu, &cause), &cause,
                   err);
}

pumice_status pumice_circuit_runner_create(pumice_device *device, const pumice_circuit *circuit,
                                           const pumice_circuit_runner_desc *desc, pumice_circuit_runner **runner,
                                           pumice_error *err) {
    *runner = NULL;
    pumice_circuit_runner *created = PM_NEW(pumice_circuit_runner, 1);
    if (!created)
        return pm_fail_memory(err);
    created->device = device;
    fenv_t host = pm_enter_default_floats();
    pumice_status status = start(created, circuit, desc, err);
    fesetenv(&host);
    if (status == PUMICE_OK)
        *runner = created;
    else
        pumice_circuit_runner_destroy(created);
    return status;
}

void pumice_circuit_runner_destroy(pumice_circuit_runner *runner) {
    if (!runner)
        return;
    pm_circuit_gpu_destroy(runner->gpu);
    pm_circuit_host_release(&runner->host);
    pm_free(runner);
}

pumice_circuit_counts pumice_circuit_runner_get_counts(const pumice_circuit_runner *runner) {
    return runner->counts;
}

static pumice_status run_reference(pumice_circuit_runner *runner, pm_circuit_batch *batch, size_t most,
                                   pumice_error *err) {
    const pm_record_format *format = &runner->host.format;
    size_t before = batch->done;
    fenv_t host = pm_enter_default_floats();
    pumice_status status =
        pm_run_reference(format, pm_records_from(format, batch->all, before, most), &batch->done, err);
    fesetenv(&host);
    runner->counts.cpu_records += batch->done - before;
    return status;
}

/* The tile at `done` was refused. The reference says why, or settles a doubt. */
static pumice_status explain_refusal(pumice_circuit_runner *runner, pm_circuit_batch *batch, pumice_error *err) {
    size_t tile = batch->done;
    if (runner->host.format.circuit->program.has_doubt)
        return run_reference(runner, batch, REFERENCE_SLICE_RECORDS, err);
    PM_TRY(run_reference(runner, batch, PM_TILE, err));
    return pm_fail(err, PUMICE_ERR_DEVICE, "%s disagrees with the reference about the records from %zu on",
                   pumice_device_get_info(runner->device)->name, tile);
}

static pumice_status run_on_cpu(pumice_circuit_runner *runner, pm_circuit_batch *batch, pumice_error *err) {
    const pm_circuit_host *host = &runner->host;
    if (runner->engine == PUMICE_ENGINE_REFERENCE)
        return run_reference(runner, batch, REFERENCE_SLICE_RECORDS, err);
    pm_records slice = pm_records_from(&host->format, batch->all, batch->done, pm_circuit_host_slice(host));
    size_t count = pm_circuit_host_run(host, host->lanes->evaluate, slice, NULL, 0);
    batch->done += count;
    runner->counts.cpu_records += count;
    return count < slice.count ? explain_refusal(runner, batch, err) : PUMICE_OK;
}

static pumice_status run_on_gpu(pumice_circuit_runner *runner, pm_circuit_batch *batch, pumice_error *err) {
    pumice_error cause;
    pumice_status status = pm_circuit_gpu_run(runner->gpu, batch, &cause);
    if (status == PUMICE_OK && batch->done < batch->all.count)
        status = explain_refusal(runner, batch, &cause);
    return survive(runner, status, &cause, err);
}

static bool is_gpu_ready(const pumice_circuit_runner *runner) {
    return runner->gpu && (runner->engine != PUMICE_ENGINE_DEFAULT || pm_circuit_gpu_has_stages(runner->gpu) ||
                           !pm_device_is_auto(runner->device));
}

static pumice_status run_batch(pumice_circuit_runner *runner, pm_circuit_batch *batch, pumice_error *err) {
    runner->records_given += batch->all.count;
    if (runner->gpu && runner->engine == PUMICE_ENGINE_DEFAULT && runner->records_given >= RECORDS_THAT_REPAY_COMPILING)
        pm_circuit_gpu_start_compiling(runner->gpu);
    while (batch->done < batch->all.count) {
        if (is_gpu_ready(runner)) {
            PM_TRY(run_on_gpu(runner, batch, err));
        } else {
            PM_TRY(run_on_cpu(runner, batch, err));
            PM_TRY(pm_report(batch->progress, "running the circuit", batch->done, batch->all.count, err));
        }
    }
    return PUMICE_OK;
}

static pumice_status check_batch(const pm_record_format *format, const pumice_circuit_run_desc *batch,
                                 pumice_error *err) {
    size_t size = format->sources.size, count = batch->record_bytes / size;
    if (batch->record_bytes % size)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "record %" PRIu64 " is partial: it has %zu of its %zu bytes",
                       batch->first + count, batch->record_bytes % size, size);
    if (count > batch->result_bytes / format->results.size)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%zu results of %zu bytes do not fit in %zu bytes", count,
                       format->results.size, batch->result_bytes);
    if (count && (!batch->records || !batch->results))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "there are %zu records, but they or their results are NULL", count);
    uintptr_t records = (uintptr_t)batch->records, results = (uintptr_t)batch->results;
    if (count && records < results + count * format->results.size && results < records + batch->record_bytes)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the results overlap the records");
    return PUMICE_OK;
}

pumice_status pumice_circuit_run(pumice_circuit_runner *runner, const pumice_circuit_run_desc *batch,
                                 pumice_error *err) {
    pumice_circuit_run_desc given;
    PM_TRY(PM_DESC_READ(pumice_circuit_run_desc, &given, batch, err));
    const pm_record_format *format = &runner->host.format;
    PM_TRY(check_batch(format, &given, err));
    pm_circuit_batch work = {
        {given.records, given.results, given.record_bytes / format->sources.size}, 0, &given.progress, &runner->counts};
    pumice_status status = run_batch(runner, &work, err);
    if (status == PUMICE_ERR_ARGUMENT) {
        pm_error_prefix(err, "record %" PRIu64, given.first + work.done);
        if (given.refused)
            *given.refused = work.done;
    }
    return status;
}
