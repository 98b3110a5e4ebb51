/* The host's SIMD loops. Each takes a tile of up to PM_TILE records, with a record in each lane. lanes/loops.h has
 * their one source, which is compiled for each instruction set. */
#pragma once

#include "circuit/records.h"

/* One thread's memory. */
typedef struct pm_lanes_room {
    float *slots; /* PM_TILE for each of the code's slots */
    bool *in_use; /* by source */
} pm_lanes_room;

/* False if a record or a result is refused, or in doubt. `words` is the tile's part of the GPU's inputs or outputs. */
typedef bool (*pm_tile_loop)(const pm_record_format *format, pm_records tile, uint32_t *words, pm_lanes_room room);

typedef struct pm_lanes {
    pm_tile_loop evaluate; /* from records to results */
    pm_tile_loop pack;     /* from records to words */
    pm_tile_loop unpack;   /* from words to results */
} pm_lanes;

extern const pm_lanes pm_lanes_portable, pm_lanes_avx2;
