/* The stage that finds a batch of objects in the runner's encoding, and the choice among its candidates. */
#pragma once

#include "sam2/runner.h"

/* What the features are joined with before they are decoded. */
typedef enum pm_sam2_context { PM_SAM2_NO_MEMORY, PM_SAM2_BANK, PM_SAM2_BARE } pm_sam2_context;

typedef struct pm_sam2_task {
    pm_sam2_context context;
    uint32_t objects;
    uint32_t bank_keys; /* room for each object */
    bool wants_pointers;
    /* A prompt, which comes with one object. */
    const pm_sam2_point *points;
    uint32_t point_count;
    pm_storage hint; /* mask x mask logits, or empty */
} pm_sam2_task;

typedef struct pm_sam2_decoder {
    pm_sam2_task task;
    pm_sam2_stage *stage;
} pm_sam2_decoder;

/* Queues the task's inputs, all but its banks. The decoder is valid until the next one. */
pumice_status pm_sam2_prepare_decoder(pm_sam2_runner *runner, const pm_sam2_task *task, pm_sam2_decoder *decoder,
                                      pumice_error *err);
/* Frees the decoders that have served for tracking. */
void pm_sam2_drop_tracking_decoders(pm_sam2_runner *runner);

/* Where one object's bank goes, as pm_sam2_bank describes it. The places keep what they held. */
typedef struct pm_sam2_bank_places {
    pm_storage memories, positions, cells, count;
    uint64_t *note; /* 0 while they have held nothing */
} pm_sam2_bank_places;
pm_sam2_bank_places pm_sam2_bank_of(const pm_sam2_decoder *decoder, uint32_t object);

typedef struct pm_sam2_verdict {
    uint32_t count;                        /* of candidates: the chosen one, and then the others by falling score */
    pm_storage logits[PM_SAM2_CANDIDATES]; /* these and the pointer last as long as the decoder */
    float scores[PM_SAM2_CANDIDATES];
    float presence; /* a logit */
    const float *pointer;
} pm_sam2_verdict;

pumice_status pm_sam2_run_decoder(pm_sam2_runner *runner, const pm_sam2_decoder *decoder, pumice_error *err);
/* Waits for the decoding, and fills a verdict for each object. */
pumice_status pm_sam2_judge(pm_sam2_runner *runner, const pm_sam2_decoder *decoder, pm_sam2_verdict *verdicts,
                            pumice_error *err);
pumice_mask pm_sam2_describe(const pm_sam2_verdict *verdict, uint32_t rank);
