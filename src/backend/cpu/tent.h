/* The filter of resizing. */
#pragma once

#include "base/status.h"

#include <math.h>

/* The pm_tent that one output weighs the inputs along an axis with. */
typedef struct pm_tent {
    float centre, reach;
    uint32_t first, end;
} pm_tent;

static inline pm_tent pm_tent_of(uint32_t index, uint32_t from, uint32_t to, bool antialias) {
    float scale = (float)from / (float)to;
    pm_tent t = {((float)index + 0.5F) * scale, antialias && scale > 1 ? scale : 1};
    t.first = (uint32_t)PM_MAX(t.centre - t.reach + 0.5F, 0);
    t.end = PM_MIN((uint32_t)(t.centre + t.reach + 0.5F), from);
    return t;
}

static inline float pm_tent_weight(pm_tent t, uint32_t index) {
    return PM_MAX(1 - fabsf((float)index + 0.5F - t.centre) / t.reach, 0);
}
