/* The loops for AVX2. */
enum { VECTOR_BYTES = 32 };
#include "circuit/lanes/loops.h"

const pm_lanes pm_lanes_avx2 = {evaluate_tile, pack_tile, unpack_tile};
