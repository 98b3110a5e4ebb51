/* Tracks accesses by byte range, and records the narrowest barrier that orders them. */
#include "gpu/hazards.h"

#include <string.h>

/* The index of the first item that is not wholly before `position` in `buffer`. One that ends there counts. */
static size_t first_reaching(const pm_interval_set *set, uint64_t buffer, uint64_t position) {
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const pm_interval *item = &set->items[middle];
        if (item->buffer < buffer || (item->buffer == buffer && item->end < position))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool overlaps(const pm_interval_set *set, pm_interval interval) {
    size_t index = first_reaching(set, interval.buffer, interval.begin + 1);
    return index < set->count && set->items[index].buffer == interval.buffer && set->items[index].begin < interval.end;
}

/* False if the set is full. */
static bool insert(pm_interval_set *set, pm_interval interval) {
    pm_interval *items = set->items;
    size_t first = first_reaching(set, interval.buffer, interval.begin), after = first;
    for (; after < set->count && items[after].buffer == interval.buffer && items[after].begin <= interval.end;
         after++) {
        interval.begin = PM_MIN(interval.begin, items[after].begin);
        interval.end = PM_MAX(interval.end, items[after].end);
    }
    if (after == first && set->count == PM_COUNT(set->items))
        return false;
    if (after != first + 1)
        memmove(items + first + 1, items + after, (set->count - after) * sizeof *items);
    items[first] = interval;
    set->count = set->count + 1 - (after - first);
    return true;
}

void pm_hazards_clear(pm_hazards *hazards) {
    hazards->paths = hazards->unordered = 0;
    hazards->everything = false;
    hazards->read.count = hazards->written.count = 0;
}

void pm_hazards_add(pm_hazards *hazards, pm_interval interval, bool written) {
    if (!hazards->everything && !insert(written ? &hazards->written : &hazards->read, interval))
        hazards->everything = true;
}

bool pm_hazards_conflict(const pm_hazards *hazards, pm_interval interval, bool written) {
    return hazards->everything || overlaps(&hazards->written, interval) ||
           (written && overlaps(&hazards->read, interval));
}

void pm_hazards_add_all(pm_hazards *hazards, const pm_hazards *later) {
    hazards->paths |= later->paths;
    hazards->everything |= later->everything;
    for (size_t i = 0; i < later->read.count; i++)
        pm_hazards_add(hazards, later->read.items[i], false);
    for (size_t i = 0; i < later->written.count; i++)
        pm_hazards_add(hazards, later->written.items[i], true);
}

bool pm_hazards_conflict_with_any(const pm_hazards *hazards, const pm_hazards *later) {
    if (!hazards->paths)
        return false;
    if (later->everything || (hazards->unordered & later->paths))
        return true;
    for (size_t i = 0; i < later->written.count; i++)
        if (pm_hazards_conflict(hazards, later->written.items[i], true))
            return true;
    for (size_t i = 0; i < later->read.count; i++)
        if (pm_hazards_conflict(hazards, later->read.items[i], false))
            return true;
    return false;
}

typedef struct scope {
    VkPipelineStageFlags stages;
    VkAccessFlags reads, writes;
} scope;

static scope scope_of(uint32_t paths) {
    static const scope by_bit[] = {
        {VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT, VK_ACCESS_SHADER_WRITE_BIT},
        {VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_UNIFORM_READ_BIT, 0},
        {VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT, VK_ACCESS_TRANSFER_WRITE_BIT},
        {VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT, VK_ACCESS_INDIRECT_COMMAND_READ_BIT, 0},
    };
    scope all = {0};
    for (size_t bit = 0; bit < PM_COUNT(by_bit); bit++) {
        if (paths >> bit & 1) {
            all.stages |= by_bit[bit].stages;
            all.reads |= by_bit[bit].reads;
            all.writes |= by_bit[bit].writes;
        }
    }
    return all;
}

static void record(const pm_vulkan *vk, VkCommandBuffer commands, scope before, scope after) {
    VkMemoryBarrier barrier = {PM_VK_TYPE(MEMORY_BARRIER), .srcAccessMask = before.writes,
                               .dstAccessMask = after.reads | after.writes};
    vk->CmdPipelineBarrier(commands, before.stages, after.stages, 0, 1, &barrier, 0, NULL, 0, NULL);
}

void pm_record_barrier(const pm_vulkan *vk, VkCommandBuffer commands, uint32_t before, uint32_t after) {
    record(vk, commands, scope_of(before), scope_of(after));
}

void pm_record_host_barrier(const pm_vulkan *vk, VkCommandBuffer commands) {
    record(vk, commands, scope_of(PM_VIA_STORAGE | PM_VIA_TRANSFER),
           (scope){VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT, VK_ACCESS_HOST_WRITE_BIT});
}
