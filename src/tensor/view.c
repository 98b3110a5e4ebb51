#include "tensor/view.h"

uint64_t pm_view_count(const pm_view *view) {
    uint64_t count = 1;
    for (uint32_t d = 0; d < view->rank; d++)
        count = count > UINT32_MAX ? UINT64_MAX : count * view->shape[d];
    return count;
}

static uint64_t reach(const pm_view *view, uint32_t d) {
    return (uint64_t)(view->shape[d] - 1) * view->strides[d];
}

uint64_t pm_view_end(const pm_view *view) {
    uint64_t end = (uint64_t)view->offset + 1;
    for (uint32_t d = 0; d < view->rank; d++)
        end += PM_MIN(reach(view, d), UINT64_MAX - end);
    return end;
}

pm_view pm_view_simplified(const pm_view *view) {
    pm_view simple = {.offset = view->offset, .shape = {1}, .strides = {1}};
    for (uint32_t d = 0; d < view->rank; d++) {
        if (view->shape[d] == 1)
            continue;
        bool joins = simple.rank > 0 && simple.strides[simple.rank - 1] == (uint64_t)view->strides[d] * view->shape[d];
        uint32_t last = joins ? simple.rank - 1 : simple.rank++;
        simple.shape[last] = view->shape[d] * (joins ? simple.shape[last] : 1);
        simple.strides[last] = view->strides[d];
    }
    simple.rank = PM_MAX(simple.rank, 1);
    return simple;
}

bool pm_view_is_contiguous(const pm_view *view) {
    pm_view simple = pm_view_simplified(view);
    return simple.rank == 1 && simple.strides[0] == 1;
}

bool pm_view_is_writable(const pm_view *view) {
    for (uint32_t d = 0; d < view->rank; d++) {
        uint64_t reached = 0;
        for (uint32_t other = 0; other < view->rank; other++)
            if (other != d && view->strides[other] <= view->strides[d])
                reached += reach(view, other);
        if (view->shape[d] > 1 && view->strides[d] <= reached)
            return false;
    }
    return true;
}

uint32_t pm_view_locate(const pm_view *view, uint32_t index) {
    uint32_t place = view->offset;
    for (uint32_t d = view->rank; d-- > 0; index /= view->shape[d])
        place += index % view->shape[d] * view->strides[d];
    return place;
}
