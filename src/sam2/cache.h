/* The encodings of the frames that were last used. */
#pragma once

#include "sam2/keep.h"

typedef struct pm_sam2_cached {
    pm_sam2_block encoding;
    int64_t number;
    uint64_t last_use; /* 0 while it holds no frame */
    pm_sam2_kept_frame *source;
    bool is_inherited; /* it has yet to be encoded from its source */
} pm_sam2_cached;

/* Zero, with a budget, is empty. The frame in the runner's encoding is held whatever the budget. */
typedef struct pm_sam2_cache {
    uint64_t budget;
    bool cannot_grow, has_current;
    int64_t current;            /* the frame in the runner's encoding */
    pm_sam2_kept_frame *source; /* of that frame */
    PM_LIST(pm_sam2_cached) entries;
    uint64_t uses;
} pm_sam2_cache;

void pm_sam2_cache_free(pm_sam2_cache *cache);
bool pm_sam2_cache_has(const pm_sam2_cache *cache, int64_t number);
/* Makes a frame the runner's encoding: as pm_sam2_encode_frame does or, if `frame` is NULL, from the cache. */
pumice_status pm_sam2_cache_bring(pm_sam2_cache *cache, pm_sam2_runner *runner, int64_t number,
                                  const pm_sam2_frame *frame, pumice_error *err);
/* For the frame that was just brought. The cache does not own its sources. */
void pm_sam2_cache_set_source(pm_sam2_cache *cache, pm_sam2_kept_frame *source);
/* Gives an empty cache the frames of another, which all have their sources. Each is encoded when it is next wanted. */
pumice_status pm_sam2_cache_inherit(pm_sam2_cache *cache, const pm_sam2_runner *runner, const pm_sam2_cache *from,
                                    pumice_error *err);
