/* Runs graphs one after another on either back end, with their operands in memory that outlasts them. On a GPU the work
 * is queued, and the host waits only where it needs a result. */
#pragma once

#include "sam2/model.h"

#include <pumice/tensor.h>

/* Zeroed 32-bit words. Zero is an empty block. */
typedef struct pm_sam2_block {
    pumice_tensor *tensor;
    pm_storage storage;
    float *host; /* NULL in a GPU's own memory */
} pm_sam2_block;

enum { PM_SAM2_STAGE_BLOCKS = 9, PM_SAM2_KEY_BYTES = 32 };

/* A compiled graph, with the blocks that only it uses. */
typedef struct pm_sam2_stage {
    const struct pm_sam2_stage_kind *kind;
    uint8_t key[PM_SAM2_KEY_BYTES];
    pm_graph graph;
    pm_program *program;
    pumice_recording *recording;
    pumice_recording *shared_recording; /* beside the encoder, once it has run there */
    pm_sam2_block blocks[PM_SAM2_STAGE_BLOCKS];
    /* For its user, on what the blocks hold. Both start at zero. */
    bool is_primed;
    uint64_t notes[PUMICE_MAX_OBJECTS];
    uint64_t last_use;
} pm_sam2_stage;

/* The block through which the latest frame went from the host to a GPU. */
typedef struct pm_sam2_upload {
    const pm_sam2_stage *resizer; /* that has it; NULL unless the frame named a next one */
    pumice_event fetched;
    /* Of the next frame, once the block holds that. */
    const void *pixels;
    size_t stride;
    int64_t number;
} pm_sam2_upload;

typedef struct pm_sam2_runner {
    pumice_sam2 *model;
    const pm_sam2_network *network;
    pumice_stream *stream; /* NULL on the CPU */
    PM_LIST(pm_sam2_stage *) stages;
    uint64_t uses;
    pm_sam2_stage *postponed; /* NULL, or a stage that must run before the encoding changes */
    pm_sam2_upload upload;
    /* What stages share: a frame at the network's size, its encoding, and the logits of the latest masks. */
    pm_sam2_block pixels, encoding, logits;
    /* Whether the CPU may have to take over, and the host's copies of `logits` for that. */
    bool has_standby;
    float *kept_logits, *arrived_logits;
} pm_sam2_runner;

/* The `kept` stages of each kind that were last used stay, and are told apart by their keys' bytes. */
typedef struct pm_sam2_stage_kind {
    size_t key_bytes, kept;
    void (*build)(const pm_sam2_runner *runner, pm_sam2_stage *stage, const void *key);
} pm_sam2_stage_kind;

/* A runner that failed to start must still be freed. */
pumice_status pm_sam2_runner_start(pm_sam2_runner *runner, pumice_sam2 *model, uint32_t most_masks, pumice_error *err);
void pm_sam2_runner_free(pm_sam2_runner *runner);

pumice_status pm_sam2_block_create(const pm_sam2_runner *runner, uint64_t words, pumice_memory memory,
                                   pm_sam2_block *block, pumice_error *err);
void pm_sam2_block_free(pm_sam2_block *block);
pm_storage pm_sam2_slice(pm_storage storage, uint32_t first, uint32_t count);
/* Part `index`, where all have `count` words. */
pm_storage pm_sam2_part(const pm_sam2_block *block, uint32_t index, uint32_t count);
pumice_range pm_sam2_range(pm_storage storage);
/* The logits of one of the latest masks. */
pm_storage pm_sam2_logits_at(const pm_sam2_runner *runner, uint32_t index);

/* Builds the stage if it is new. It is valid until the next of its kind is asked for. */
pumice_status pm_sam2_find_stage(pm_sam2_runner *runner, const pm_sam2_stage_kind *kind, const void *key,
                                 pm_sam2_stage **stage, pumice_error *err);
/* Frees the stages of one kind. */
void pm_sam2_drop_stages(pm_sam2_runner *runner, const pm_sam2_stage_kind *kind);

/* For building a stage; a failure is kept in its graph. */
pm_storage pm_sam2_add_block(const pm_sam2_runner *runner, pm_sam2_stage *stage, uint32_t index, uint64_t words,
                             pumice_memory memory);
pm_value pm_sam2_load(pm_graph *graph, pm_storage storage, uint32_t columns);
pm_value pm_sam2_load_indices(pm_graph *graph, pm_storage storage);
void pm_sam2_store(pm_graph *graph, pm_value x, pm_storage storage);

/* These take effect in order. A copy moves all of `from`. Only a read and a wait hold up the host. */
pumice_status pm_sam2_run(pm_sam2_runner *runner, const pm_sam2_stage *stage, pumice_error *err);
pumice_status pm_sam2_run_postponed(pm_sam2_runner *runner, pumice_error *err);
/* Runs the postponed stage too. On a GPU its short steps then wait at no barriers of their own. */
pumice_status pm_sam2_run_encoder(pm_sam2_runner *runner, const pm_sam2_stage *encoder, pumice_error *err);
pumice_status pm_sam2_copy(pm_sam2_runner *runner, pm_storage to, pm_storage from, pumice_error *err);
pumice_status pm_sam2_fill(pm_sam2_runner *runner, pm_storage to, uint32_t word, pumice_error *err);
pumice_status pm_sam2_fill_value(pm_sam2_runner *runner, pm_storage to, float value, pumice_error *err);
pumice_status pm_sam2_write(pm_sam2_runner *runner, pm_storage to, const void *data, pumice_error *err);
pumice_status pm_sam2_read(pm_sam2_runner *runner, pm_storage from, void *data, pumice_error *err);
pumice_status pm_sam2_wait(pm_sam2_runner *runner, pumice_error *err);
/* Ends a public call with this status. After a failure nothing still runs that could touch the caller's memory. */
pumice_status pm_sam2_end_call(pm_sam2_runner *runner, pumice_status status, pumice_error *err);
