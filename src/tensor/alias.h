/* Which loads, stores and views need no copy, because a value can lie in storage or in its input's memory. */
#pragma once

#include "tensor/fuse.h"

/* How a back end lays values out. */
typedef struct pm_value_layout {
    uint32_t row_multiple; /* rows of f32 values are padded to a multiple of this many */
    uint64_t alignment;    /* of a value's first byte */
    uint64_t largest_bytes;
} pm_value_layout;

typedef struct pm_alias {
    pm_value last_use; /* the end of the last step that needs the value's memory, or 0 */
    bool is_its_input; /* a view that is the start of its input's memory */
    /* The load or store in whose storage the value lies, else NULL. A store that has this has nothing left to do. */
    const pm_node *lies_in;
    bool omits_padding; /* its epilogue must store the rows there without any */
} pm_alias;

/* Fills one zeroed alias for each node. A step may be given the memory that it reads only if it is pointwise. */
void pm_find_aliases(const pm_graph *graph, const pm_steps *steps, pm_value_layout layout, pm_alias *aliases);

/* The bytes from a load's or a store's first element to its last. In host memory, the offset is an address. */
pumice_range pm_storage_span(const pm_node *node);
