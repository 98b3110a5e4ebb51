/* Lists the devices, ranks them for a selection, and gives each its reason. */
#include "gpu/select.h"

#include "base/memory.h"
#include "base/string.h"
#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEVICES = 65, LEAST_UUID_DIGITS = 8 };

typedef struct survey {
    pumice_device_list list; /* first, so that the public pointer is ours too */
    pm_adapter *adapters;
    const pumice_device_info *infos[MAX_DEVICES];
    pumice_error no_vulkan, no_choice;
} survey;

const char *pumice_device_kind_name(pumice_device_kind kind) {
    static const char *const names[] = {"cpu", "discrete", "integrated", "virtual", "software"};
    return (size_t)kind < PM_COUNT(names) ? names[kind] : NULL;
}

const char *pumice_scalar_name(pumice_scalar scalar) {
    static const char *const names[] = {"f32", "f16", "i32", "u32", "i8", "u8"};
    return (size_t)scalar < PM_COUNT(names) ? names[scalar] : NULL;
}

/* By bit. */
static const char *const feature_names[] = {"f16",  "subgroups", "dot", "matrix",     "push-descriptors",
                                            "simd", "i64",       "f64", "atomic-i64", "atomic-f32"};

const char *pumice_feature_name(pumice_feature feature) {
    for (size_t bit = 0; bit < PM_COUNT(feature_names); bit++)
        if ((uint32_t)feature == 1U << bit)
            return feature_names[bit];
    return NULL;
}

static pumice_status fail_unknown_feature(pm_span word, pumice_error *err) {
    pm_string known = {0};
    for (size_t bit = 0; bit < PM_COUNT(feature_names); bit++)
        pm_string_printf(&known, "%s%s", bit ? ", " : "", feature_names[bit]);
    pm_error_set(err, PUMICE_ERR_ARGUMENT, "PUMICE_DISABLE names \"%.*s\", which is not a feature (%s)",
                 PM_SPAN_ARGS(word), known.failed ? "" : known.bytes);
    pm_free(known.bytes);
    return PUMICE_ERR_ARGUMENT;
}

static pumice_status add_disabled_features(uint32_t *disable, pumice_error *err) {
    const char *text = pm_environment("PUMICE_DISABLE");
    while (text && *(text += strspn(text, ", "))) {
        pm_span word = {text, strcspn(text, ", ")};
        size_t bit = 0;
        while (bit < PM_COUNT(feature_names) && !pm_span_is(word, feature_names[bit]))
            bit++;
        if (bit == PM_COUNT(feature_names))
            return fail_unknown_feature(word, err);
        *disable |= 1U << bit;
        text += word.size;
    }
    return PUMICE_OK;
}

pumice_status pm_device_desc_resolve(pumice_device_desc *resolved, const pumice_device_desc *desc, pumice_error *err) {
    PM_TRY(PM_DESC_READ(pumice_device_desc, resolved, desc, err));
    uint32_t alignment = resolved->limits.binding_alignment;
    if (alignment & (alignment - 1))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "binding_alignment is %u, which is not a power of two", alignment);
    if (!resolved->select || !*resolved->select)
        resolved->select = pm_environment("PUMICE_DEVICE");
    if (!resolved->select)
        resolved->select = "auto";
    if (!resolved->threads)
        resolved->threads = pm_cpu_cores();
    return add_disabled_features(&resolved->disable, err);
}

static int ascii_lower(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool starts_with(const char *text, const char *start) {
    while (*start && ascii_lower(*text) == ascii_lower(*start)) {
        text++;
        start++;
    }
    return !*start;
}

static bool is_word(const char *text, const char *word) {
    return strlen(text) == strlen(word) && starts_with(text, word);
}

static bool contains(const char *text, const char *part) {
    for (; *text; text++)
        if (starts_with(text, part))
            return true;
    return false;
}

typedef enum selection_kind { SELECT_AUTO, SELECT_GPU, SELECT_LOW_POWER, SELECT_INDEX, SELECT_NAME } selection_kind;

typedef struct selection {
    selection_kind kind;
    uint32_t index;
    const char *text;
} selection;

static selection parse_selection(const char *text) {
    size_t digits = strspn(text, "0123456789");
    if (is_word(text, "auto"))
        return (selection){SELECT_AUTO, 0, text};
    if (is_word(text, "gpu"))
        return (selection){SELECT_GPU, 0, text};
    if (is_word(text, "low-power"))
        return (selection){SELECT_LOW_POWER, 0, text};
    if (is_word(text, "cpu"))
        return (selection){SELECT_INDEX, 0, text};
    /* A longer number, such as 4090, is part of a name. */
    if (digits <= 2 && !text[digits])
        return (selection){SELECT_INDEX, (uint32_t)strtoul(text, NULL, 10), text};
    return (selection){SELECT_NAME, 0, text};
}

bool pm_selection_is_auto(const char *text) {
    return parse_selection(text).kind == SELECT_AUTO;
}

/* NVIDIA's tools put "GPU-" first. As with them, a UUID's start will do. */
static bool has_uuid(const pumice_device_info *info, const char *text) {
    const char *uuid = starts_with(text, "gpu-") ? text + strlen("gpu-") : text;
    return strlen(uuid) >= LEAST_UUID_DIGITS && starts_with(info->uuid, uuid);
}

/* NULL if the selection may take the device. */
static const char *why_excluded(const pumice_device_info *info, selection wanted) {
    if (wanted.kind == SELECT_INDEX || wanted.kind == SELECT_NAME) {
        bool named = wanted.kind == SELECT_INDEX ? info->index == wanted.index
                                                 : contains(info->name, wanted.text) || has_uuid(info, wanted.text);
        return named ? NULL : "not the one asked for";
    }
    if (info->kind == PUMICE_DEVICE_SOFTWARE)
        return "a software driver, which is taken only by name or index";
    return info->kind == PUMICE_DEVICE_CPU && wanted.kind == SELECT_GPU ? "not a GPU" : NULL;
}

static int kind_rank(const pumice_device_info *info, selection wanted) {
    static const int ranks[] = {[PUMICE_DEVICE_DISCRETE] = 4,
                                [PUMICE_DEVICE_INTEGRATED] = 3,
                                [PUMICE_DEVICE_VIRTUAL] = 2,
                                [PUMICE_DEVICE_CPU] = 1,
                                [PUMICE_DEVICE_SOFTWARE] = 0};
    return wanted.kind == SELECT_LOW_POWER && info->kind == PUMICE_DEVICE_INTEGRATED ? 5 : ranks[info->kind];
}

/* NULL unless `rival` is the better choice. */
static const char *why_beaten(const pumice_device_info *info, const pumice_device_info *rival, selection wanted) {
    int rank = kind_rank(info, wanted), rival_rank = kind_rank(rival, wanted);
    if (rank != rival_rank)
        return rank < rival_rank ? "is of a kind that comes first" : NULL;
    if ((info->features ^ rival->features) & PUMICE_FEATURE_MATRIX)
        return rival->features & PUMICE_FEATURE_MATRIX ? "has matrix units" : NULL;
    if (info->memory_bytes != rival->memory_bytes)
        return info->memory_bytes < rival->memory_bytes ? "has more memory" : NULL;
    return rival->index < info->index ? "is as good and is listed first" : NULL;
}

static const char *why_chosen(const pumice_device_info *info, selection wanted) {
    if (wanted.kind == SELECT_INDEX || wanted.kind == SELECT_NAME)
        return "the one asked for";
    if (info->kind == PUMICE_DEVICE_CPU)
        return "there is no usable GPU";
    return wanted.kind == SELECT_LOW_POWER ? "the GPU that should draw the least power" : "the best GPU";
}

static void choose(survey *found, selection wanted) {
    const pumice_device_info *best = NULL;
    for (uint32_t i = 0; i < found->list.count; i++) {
        const pumice_device_info *info = found->infos[i];
        if (info->usable && !why_excluded(info, wanted) && (!best || why_beaten(best, info, wanted)))
            best = info;
    }
    found->list.chosen = best;
    for (uint32_t i = 0; i < found->list.count; i++) {
        pm_adapter *adapter = &found->adapters[i];
        const char *excluded = why_excluded(&adapter->info, wanted);
        if (!adapter->info.usable)
            continue;
        if (excluded)
            snprintf(adapter->reason, sizeof adapter->reason, "%s", excluded);
        else if (&adapter->info == best)
            snprintf(adapter->reason, sizeof adapter->reason, "%s", why_chosen(best, wanted));
        else if (best)
            snprintf(adapter->reason, sizeof adapter->reason, "device %u %s", best->index,
                     why_beaten(&adapter->info, best, wanted));
    }
}

/* Says what Vulkan offers, for a selection that took none of it. */
static void explain_vulkan(const survey *found, char *text, size_t capacity) {
    size_t size = (size_t)snprintf(text, capacity, "%s", found->no_vulkan.message);
    for (uint32_t i = 1; i < found->list.count && size < capacity; i++)
        size += (size_t)snprintf(text + size, capacity - size, "%sdevice %u, %s: %s", size ? "; " : "", i,
                                 found->infos[i]->name, found->infos[i]->reason);
}

static pumice_status list_physical(pm_vulkan *vk, PFN_vkGetInstanceProcAddr entry, VkPhysicalDevice *physical,
                                   uint32_t *count, pumice_error *err) {
    PM_TRY(pm_vulkan_open(vk, entry, err));
    uint32_t listed = MAX_DEVICES - 1;
    VkResult result = vk->EnumeratePhysicalDevices(vk->instance, &listed, physical);
    /* The loader reports drivers that find none of their hardware as a failure. */
    if (result == VK_ERROR_INITIALIZATION_FAILED || (result == VK_SUCCESS && listed == 0))
        return pm_fail(err, PUMICE_ERR_NO_DEVICE, "no Vulkan driver found a device");
    PM_TRY(pm_vulkan_check(result, "list the Vulkan devices", err));
    *count = listed;
    return PUMICE_OK;
}

/* With no `vk`, surveys the CPU alone. */
static pumice_status take_survey(survey *found, const pumice_device_desc *desc, PFN_vkGetInstanceProcAddr entry,
                                 pm_vulkan *vk, pumice_error *err) {
    VkPhysicalDevice physical[MAX_DEVICES - 1];
    uint32_t count = 0;
    if (vk && list_physical(vk, entry, physical, &count, &found->no_vulkan) != PUMICE_OK)
        found->list.problem = found->no_vulkan.message;
    found->adapters = PM_NEW(pm_adapter, count + 1);
    if (!found->adapters)
        return pm_fail_memory(err);
    pm_adapter_describe_cpu(&found->adapters[0], desc);
    for (uint32_t i = 0; i < count; i++)
        PM_TRY(pm_adapter_describe(&found->adapters[i + 1], vk, physical[i], VK_QUEUE_FAMILY_IGNORED, desc, err));
    for (uint32_t i = 0; i <= count; i++) {
        found->adapters[i].info.index = i;
        found->infos[i] = &found->adapters[i].info;
    }
    found->list.devices = found->infos;
    found->list.count = count + 1;

    choose(found, parse_selection(desc->select));
    if (!found->list.chosen) {
        char offered[sizeof err->message];
        explain_vulkan(found, offered, sizeof offered);
        pm_error_set(&found->no_choice, PUMICE_ERR_NO_DEVICE, "no usable device matches \"%s\": %s", desc->select,
                     offered);
        found->list.problem = found->no_choice.message;
    }
    return PUMICE_OK;
}

pumice_status pm_select_adapter(const pumice_device_desc *desc, PFN_vkGetInstanceProcAddr entry, pm_vulkan *vk,
                                pm_adapter *adapter, pumice_error *err) {
    selection wanted = parse_selection(desc->select);
    bool names_cpu = wanted.kind == SELECT_INDEX && wanted.index == 0;
    survey found = {0};
    pumice_status status = take_survey(&found, desc, entry, names_cpu ? NULL : vk, err);
    const pumice_device_info *chosen = found.list.chosen;
    if (status == PUMICE_OK && !chosen)
        status = pm_fail(err, PUMICE_ERR_NO_DEVICE, "%s", found.no_choice.message);
    if (status == PUMICE_OK)
        pm_adapter_copy(adapter, &found.adapters[chosen->index]);
    if (status == PUMICE_OK && chosen->kind == PUMICE_DEVICE_CPU && !names_cpu && wanted.kind != SELECT_NAME) {
        char offered[sizeof err->message];
        explain_vulkan(&found, offered, sizeof offered);
        pm_log(&desc->logger, PUMICE_LOG_NOTICE, "running on the CPU, as there is no usable GPU: %s", offered);
    }
    pm_free(found.adapters);
    return status;
}

pumice_status pumice_device_list_create(const pumice_device_desc *desc, pumice_device_list **list, pumice_error *err) {
    *list = NULL;
    pumice_device_desc resolved;
    PM_TRY(pm_device_desc_resolve(&resolved, desc, err));
    survey *found = PM_NEW(survey, 1);
    if (!found)
        return pm_fail_memory(err);
    pm_vulkan vk = {0};
    pumice_status status = take_survey(found, &resolved, NULL, &vk, err);
    pm_vulkan_close(&vk);
    if (status == PUMICE_OK)
        *list = &found->list;
    else
        pumice_device_list_destroy(&found->list);
    return status;
}

void pumice_device_list_destroy(pumice_device_list *list) {
    if (list)
        pm_free(((survey *)list)->adapters);
    pm_free(list);
}
