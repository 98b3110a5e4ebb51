#include "sam2/remember.h"

#include "sam2/frame.h"
#include "sam2/object.h"

typedef struct memory_key {
    uint32_t edge, objects;
} memory_key;

enum { MASKS, HIDDEN, MEMORIES };

static void build_memories(const pm_sam2_runner *runner, pm_sam2_stage *stage, const void *key_bytes) {
    const memory_key *key = key_bytes;
    const pm_sam2_sizes *sizes = &runner->network->sizes;
    pm_graph *graph = &stage->graph;
    uint64_t objects = key->objects;
    uint32_t side = key->edge == PM_SAM2_PAINTED ? sizes->image : sizes->mask;
    pm_value masks =
        pm_sam2_load(graph, pm_sam2_add_block(runner, stage, MASKS, objects * side * side, PUMICE_MEMORY_DEVICE), side);
    if (key->edge != PM_SAM2_PAINTED) {
        masks =
            pm_graph_resize(graph, masks, (pm_images){key->objects, side, side, 1}, sizes->image, sizes->image, false);
        masks = pm_graph_unary(graph, key->edge == PM_SAM2_SOFT ? PM_UNARY_SIGMOID : PM_UNARY_STEP, masks);
    }
    pm_value hidden = pm_sam2_load(graph, pm_sam2_add_block(runner, stage, HIDDEN, objects, PUMICE_MEMORY_DEVICE), 1);
    pm_value memories = pm_sam2_encode_memory(graph, runner->network, pm_sam2_load_features(runner, graph), masks,
                                              hidden, key->objects);
    pm_storage kept =
        pm_sam2_add_block(runner, stage, MEMORIES, objects * pm_sam2_memory_words(sizes), PUMICE_MEMORY_DEVICE);
    pm_sam2_store(graph, pm_graph_unary(graph, PM_UNARY_ROUND_BF16, memories), kept);
}

static const pm_sam2_stage_kind memory_kind = {sizeof(memory_key), 4, build_memories};

pumice_status pm_sam2_remember_later(pm_sam2_runner *runner, pm_sam2_edge edge, pm_sam2_sighting *sightings,
                                     uint32_t count, pumice_error *err) {
    pm_sam2_stage *stage;
    PM_TRY(pm_sam2_find_stage(runner, &memory_kind, &(memory_key){edge, count}, &stage, err));
    for (uint32_t i = 0; i < count; i++) {
        pm_storage mask = sightings[i].mask;
        PM_TRY(pm_sam2_copy(runner, pm_sam2_part(&stage->blocks[MASKS], i, mask.count), mask, err));
        PM_TRY(pm_sam2_fill_value(runner, pm_sam2_part(&stage->blocks[HIDDEN], i, 1), sightings[i].hidden, err));
        sightings[i].memory = pm_sam2_part(&stage->blocks[MEMORIES], i, pm_sam2_memory_words(&runner->network->sizes));
    }
    runner->postponed = stage;
    return PUMICE_OK;
}

pumice_status pm_sam2_remember(pm_sam2_runner *runner, pm_sam2_edge edge, pm_sam2_sighting *sighting,
                               pumice_error *err) {
    PM_TRY(pm_sam2_remember_later(runner, edge, sighting, 1, err));
    return pm_sam2_run_postponed(runner, err);
}
