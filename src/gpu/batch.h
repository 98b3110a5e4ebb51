/* One command buffer, with all that must live as long as it may run. */
#pragma once

#include "base/memory.h"
#include "gpu/api.h"
#include "gpu/resource.h"

#include <pumice/compute.h>

typedef enum pm_timing { PM_TIME_NOTHING, PM_TIME_BATCH, PM_TIME_COMMANDS } pm_timing;

/* A command as the profile knows it. Its kernel owns the label. */
typedef struct pm_command_label {
    const char *text;
    size_t name_size;   /* what follows lists the constants */
    uint32_t groups[3]; /* zeros if there is no grid, or the host does not know it */
} pm_command_label;

typedef struct pm_batch {
    struct pm_batch *next; /* in whichever list has it: the queue's or a recording's */
    VkCommandPool command_pool;
    VkCommandBuffer commands;
    PM_LIST(pm_resource *) held;
    PM_LIST(VkDescriptorPool) descriptor_pools;
    PM_LIST(pm_command_label) labels;
    VkQueryPool timestamps;

    /* Starts as zero with each use. */
    struct pm_batch_use {
        uint64_t serial, ticket;
        pm_timing timing;
        double began, submitted;
        double *seconds; /* receives the batch's time, if set */
        size_t descriptor_sets;
        VkPipeline pipeline;
        uint32_t commands, barriers;
        uint64_t work, pinned_bytes;
        bool writes_for_host;
        struct pm_delivery {
            void *to;
            const void *from;
            size_t size;
        } delivery; /* copied when the batch is done */
    } use;
} pm_batch;

pumice_status pm_batch_create(pumice_device *device, pm_batch **batch, pumice_error *err);
/* Destroys the batches that follow it too. */
void pm_batch_destroy(pumice_device *device, pm_batch *batch);

pumice_status pm_batch_begin(pumice_device *device, pm_batch *batch, bool replayed, pm_timing timing,
                             pumice_error *err);
pumice_status pm_batch_end(pumice_device *device, pm_batch *batch, pumice_error *err);

/* Makes room for one more command, with `resources` calls of pm_batch_hold. */
bool pm_batch_reserve(pm_batch *batch, size_t resources);
void pm_batch_hold(pm_batch *batch, pm_resource *resource);
/* Counts and times the command that has just been recorded. */
void pm_batch_add_command(pumice_device *device, pm_batch *batch, const pm_command_label *label, uint64_t work);
/* Whether it can time no further command. */
bool pm_batch_is_full(const pumice_device *device, const pm_batch *batch);
pumice_status pm_batch_new_descriptor_set(pumice_device *device, pm_batch *batch, VkDescriptorSetLayout layout,
                                          VkDescriptorSet *set, pumice_error *err);

/* After a run: hands the times to the profile, and the total to `use.seconds`. */
VkResult pm_batch_report_times(pumice_device *device, const pm_batch *batch);
#define PM_READING_TIMES "read the device's clock"
void pm_batch_release_held(pm_batch *batch);
