/* The loops for the 16-byte vectors that every 64-bit processor has. */
enum { VECTOR_BYTES = 16 };
#include "circuit/lanes/loops.h"

const pm_lanes pm_lanes_portable = {evaluate_tile, pack_tile, unpack_tile};
