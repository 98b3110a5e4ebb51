#include "circuit/host.h"

#include "base/system.h"
#include "circuit/floats.h"
#include "gpu/device.h"

#include <stdatomic.h>

/* Costs count a tile's instruction words, each of which takes about a nanosecond. */
enum { COST_OF_CELL = 16, LEAST_TASK_COST = 1 << 15, SLICE_COST = 1 << 24, TASKS_PER_THREAD = 8, PAGE_BYTES = 4096 };

static const pm_lanes *choose_lanes(const pumice_device_info *device) {
    bool has_avx2 = device->kind == PUMICE_DEVICE_CPU ? device->features & PUMICE_FEATURE_SIMD : true;
#ifdef PM_CIRCUIT_AVX2
    if (has_avx2 && pm_cpu_has_avx2())
        return &pm_lanes_avx2;
#endif
    (void)has_avx2;
    return &pm_lanes_portable;
}

static size_t slot_bytes(const pm_circuit_host *host) {
    return (size_t)host->format.circuit->code.slot_count * PM_TILE_ROW_BYTES;
}

pumice_status pm_circuit_host_init(pm_circuit_host *host, pumice_device *device, const pumice_circuit *circuit,
                                   const pumice_circuit_runner_desc *desc, pumice_error *err) {
    PM_TRY(pm_record_format_init(&host->format, circuit, desc, err));
    host->lanes = choose_lanes(pumice_device_get_info(device));
    host->pool = pm_device_pool(device);
    host->room_bytes = PM_ROUND_UP(slot_bytes(host) + circuit->info.source_count, PAGE_BYTES);
    host->rooms = pm_pages_alloc(host->room_bytes * pm_pool_threads(host->pool));
    return host->rooms ? PUMICE_OK : pm_fail_memory(err);
}

void pm_circuit_host_release(pm_circuit_host *host) {
    if (host->rooms)
        pm_pages_free(host->rooms, host->room_bytes * pm_pool_threads(host->pool));
    pm_arena_free(&host->format.arena);
}

static size_t cost_of_tile(const pm_circuit_host *host, pm_tile_loop loop) {
    const pm_circuit_code *code = &host->format.circuit->code;
    size_t cells = (size_t)host->format.sources.count + host->format.results.count;
    return cells * COST_OF_CELL + (loop == host->lanes->evaluate ? code->body_end - code->body_start : 0);
}

size_t pm_circuit_host_slice(const pm_circuit_host *host) {
    return PM_DIVIDE_UP(SLICE_COST, cost_of_tile(host, host->lanes->evaluate)) * PM_TILE * pm_pool_threads(host->pool);
}

typedef struct job {
    const pm_circuit_host *host;
    pm_tile_loop loop;
    pm_records part;
    uint32_t *words;
    size_t word_count, task_records;
    atomic_size_t accepted;
} job;

static void run_task(void *context, size_t index, uint32_t thread) {
    job *work = context;
    const pm_circuit_host *host = work->host;
    uint8_t *memory = host->rooms + thread * host->room_bytes;
    pm_lanes_room room = {(float *)memory, (bool *)(memory + slot_bytes(host))};
    size_t start = index * work->task_records, end = PM_MIN(start + work->task_records, work->part.count);
    fenv_t environment = pm_enter_default_floats();
    while (start < end && work->loop(&host->format, pm_records_from(&host->format, work->part, start, PM_TILE),
                                     work->words ? work->words + start * work->word_count : NULL, room))
        start += PM_TILE;
    fesetenv(&environment);
    size_t accepted = work->part.count;
    while (start < end && start < accepted && !atomic_compare_exchange_weak(&work->accepted, &accepted, start))
        continue;
}

size_t pm_circuit_host_run(const pm_circuit_host *host, pm_tile_loop loop, pm_records part, uint32_t *words,
                           uint32_t word_count) {
    size_t even_share = part.count / PM_TILE / pm_pool_threads(host->pool) / TASKS_PER_THREAD;
    size_t task_tiles = PM_MAX(even_share, PM_DIVIDE_UP(LEAST_TASK_COST, cost_of_tile(host, loop)));
    job work = {host, loop, part, NULL, word_count, task_tiles * PM_TILE, part.count};
    work.words = words;
    pm_pool_run(host->pool, PM_DIVIDE_UP(part.count, work.task_records), run_task, &work);
    return work.accepted;
}
