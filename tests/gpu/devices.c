/* Choosing, listing and masking devices, and the default one. */
#define _POSIX_C_SOURCE 200809L
#include "base/thread.h"
#include "gpu/adapter.h"
#include "stand_in.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const posed_device machine[] = {
    {"Softpipe", VK_PHYSICAL_DEVICE_TYPE_CPU, .memory_gib = 64},
    {"Relic 9", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_API_VERSION_1_1, .memory_gib = 48},
    {"Onboard", VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, .memory_gib = 32},
    {"Card 3060", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, .memory_gib = 12},
    {"Card 4090", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, .memory_gib = 24},
};

typedef struct notices {
    int count;
    char last[1024];
} notices;

static void take_notice(void *user, pumice_log_level level, const char *message) {
    notices *heard = user;
    heard->count += level == PUMICE_LOG_NOTICE;
    snprintf(heard->last, sizeof heard->last, "%s", message);
}

/* `why_cpu` is part of the one notice that is expected, or NULL for none. */
static void check_choice(const char *select, uint32_t index, const char *why_cpu) {
    notices heard = {0};
    pumice_device *device = NULL;
    CHECK_OK(open_stand_in(select, (pumice_logger){take_notice, &heard}, &device));
    const pumice_device_info *info = pumice_device_get_info(device);
    CHECK_THAT(info->index == index, "%s took device %u", select, info->index);
    CHECK(index ? strcmp(info->name, stand_in.devices[index - 1].name) == 0 : info->kind == PUMICE_DEVICE_CPU);
    CHECK_THAT(why_cpu ? heard.count == 1 && strstr(heard.last, why_cpu) : heard.count == 0, "heard: %s", heard.last);
    pumice_device_close(device);
}

static void check_refusal(const char *select, const char *reason) {
    pumice_device *device = NULL;
    CHECK_FAILS(open_stand_in(select, (pumice_logger){0}, &device), PUMICE_ERR_NO_DEVICE, reason);
    CHECK(!device);
}

static void selections_take_the_right_device(void) {
    pose_as(machine, 5);
    check_choice("auto", 5, NULL);
    check_choice("GPU", 5, NULL);
    check_choice("low-power", 3, NULL);
    check_choice("4", 4, NULL);
    check_choice("3060", 4, NULL);
    check_choice("sOFTp", 1, NULL);
    check_choice("card", 5, NULL);
    check_choice("a4a4a4a4-a4a4-a4a4-a4a4-a4a4a4a4a4a4", 4, NULL);
    check_choice("GPU-A3A3A3A3", 3, NULL);
    check_refusal("GPU-a4a4a4a4-0000", "no usable device matches");
    check_refusal("a4a4", "no usable device matches");
    check_refusal("relic", "has Vulkan 1.1");
    check_refusal("6", "no usable device matches \"6\"");
    pose_as(machine, 3);
    check_choice("auto", 3, NULL);
}

static void without_a_gpu_auto_says_why_and_gpu_fails(void) {
    pose_as(machine, 2);
    check_choice("auto", 0, "Softpipe: a software driver");
    check_refusal("gpu", "Relic 9: has Vulkan 1.1");
    pose_as(machine, 0);
    check_choice("auto", 0, "no Vulkan driver found a device");
    stand_in.has_no_driver = true;
    check_choice("auto", 0, "no working driver is installed");
    check_refusal("gpu", "no working driver is installed");
}

static void the_cpu_never_touches_vulkan(void) {
    pose_as(machine, 5);
    check_choice("cpu", 0, NULL);
    check_choice("0", 0, NULL);
    CHECK(stand_in.instances == 0);

    pumice_device *device = NULL;
    pumice_stream *stream = NULL;
    CHECK_OK(pumice_device_open(
        PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = 3, .disable = PUMICE_FEATURE_SIMD), &device,
        &test_error));
    CHECK(pumice_device_get_info(device)->threads == 3 && pumice_device_get_info(device)->features == 0);
    CHECK_FAILS(pumice_stream_create(device, &stream, &test_error), PUMICE_ERR_UNSUPPORTED, "need a Vulkan device");
    pumice_device_trim(device);
    pumice_profile_reset(device);
    CHECK(pumice_device_get_memory_usage(device).device.reserved == 0);
    pumice_device_close(device);
}

static void an_older_gpu_runs_with_less(void) {
    static const posed_device old = {"Old", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_API_VERSION_1_2,
                                     .lacks_16_bit_storage = true};
    pumice_device *device = NULL;
    pose_as(&old, 1);
    CHECK_OK(open_stand_in("auto", (pumice_logger){0}, &device));
    const pumice_device_info *info = pumice_device_get_info(device);
    CHECK(info->index == 1 && !(info->features & (PUMICE_FEATURE_F16 | PUMICE_FEATURE_MATRIX)) &&
          !info->matrix_shape_count);
    pumice_stream *stream = make_stream(device);
    pumice_kernel *kernel = make_kernel(device, increment_source);
    pumice_buffer *buffer = make_buffer(device, 4, NULL);
    CHECK_OK(DISPATCH(stream, kernel, 1, 7, {buffer}));
    CHECK(read_word(stream, buffer, 0) == 7);
    pumice_buffer_destroy(buffer);
    pumice_kernel_destroy(kernel);
    pumice_stream_destroy(stream);
    pumice_device_close(device);
}

static void f16_is_refused_where_the_device_cannot_hold_it(void) {
    static const posed_device card = {"Card", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, .lacks_16_bit_immediates = true};
    const char *source = "enable f16; struct S { h: vec2h } var<immediate> s: S; var<private> p: f16;\n"
                         "@compute @workgroup_size(1) fn main() { p = s.h.x; }";
    pumice_device *device = NULL;
    pumice_kernel *kernel = NULL;
    pose_as(&card, 1);
    CHECK_OK(open_stand_in("auto", (pumice_logger){0}, &device));
    CHECK_FAILS(
        pumice_kernels_create(device, PUMICE_DESC(pumice_kernel_desc, .source = source), 1, &kernel, &test_error),
        PUMICE_ERR_UNSUPPORTED, "f16 in immediates");
    pumice_device_close(device);
}

static void a_buffer_beyond_the_heap_is_never_asked_for(void) {
    static const posed_device card = {"Card", VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, .memory_gib = 1};
    pumice_device *device = NULL;
    pumice_buffer *buffer = NULL;
    pose_as(&card, 1);
    CHECK_OK(open_stand_in("gpu", (pumice_logger){0}, &device));
    CHECK_FAILS(
        pumice_buffer_create(device, PUMICE_DESC(pumice_buffer_desc, .size = (1 << 30) + 1), &buffer, &test_error),
        PUMICE_ERR_DEVICE_MEMORY, "heap has 1073741824 bytes");
    pumice_device_close(device);
}

static void the_list_agrees_with_opening(void) {
    pumice_device *device = open_test_device(NULL);
    const pumice_device_info *opened = pumice_device_get_info(device);
    pumice_device_list *list = NULL;
    CHECK_OK(
        pumice_device_list_create(PUMICE_DESC(pumice_device_desc, .select = test_device_name()), &list, &test_error));
    CHECK(list->devices[0]->kind == PUMICE_DEVICE_CPU && strstr(list->devices[0]->reason, "not"));
    CHECK(!list->problem && list->chosen == list->devices[opened->index]);
    CHECK(list->chosen->features == opened->features && strcmp(list->chosen->name, opened->name) == 0);
    pumice_device_list_destroy(list);
    CHECK_OK(pumice_device_list_create(PUMICE_DESC(pumice_device_desc, .select = "absent"), &list, &test_error));
    CHECK(!list->chosen && strstr(list->problem, "\"absent\"") && list->count > opened->index);
    pumice_device_list_destroy(list);
    pumice_device_close(device);
}

static void masks_take_dependent_features_along(void) {
    CHECK(setenv("PUMICE_DISABLE", "subgroups, i64", 1) == 0);
    pumice_device *device = open_test_device(PUMICE_DESC(pumice_device_desc, .disable = PUMICE_FEATURE_F64));
    const pumice_device_info *info = pumice_device_get_info(device);
    CHECK(!(info->features & (PUMICE_FEATURE_SUBGROUPS | PUMICE_FEATURE_MATRIX | PUMICE_FEATURE_I64 |
                              PUMICE_FEATURE_ATOMIC_I64 | PUMICE_FEATURE_F64)));
    CHECK(info->subgroup_size == 0 && info->matrix_shape_count == 0);
    pumice_device_close(device);
    CHECK(setenv("PUMICE_DISABLE", "f16,matrics", 1) == 0);
    CHECK_FAILS(pumice_device_open(NULL, &device, &test_error), PUMICE_ERR_ARGUMENT, "\"matrics\"");
    CHECK(unsetenv("PUMICE_DISABLE") == 0);
}

static void take_default(void *devices, size_t index, uint32_t thread) {
    (void)thread;
    CHECK_OK(pumice_device_default((pumice_device **)devices + index, &test_error));
}

static const VkQueueFamilyProperties *posed_families;

static void list_three_families(VkPhysicalDevice physical, uint32_t *count, VkQueueFamilyProperties *families) {
    (void)physical;
    *count = 3;
    memcpy(families, posed_families, *count * sizeof *families);
}

static uint32_t family_among(const VkQueueFamilyProperties families[3], uint32_t wanted) {
    pm_vulkan vk = {0};
    pm_adapter adapter;
    CHECK_OK(pm_vulkan_open(&vk, real_loader(), &test_error));
    posed_families = families;
    vk.GetPhysicalDeviceQueueFamilyProperties = list_three_families;
    CHECK_OK(pm_adapter_describe(&adapter, &vk, find_test_device(&vk), wanted,
                                 PUMICE_DESC(pumice_device_desc, .threads = 1), &test_error));
    pm_vulkan_close(&vk);
    return adapter.queue_family;
}

static void a_queue_that_cannot_draw_is_preferred_if_it_can_be_timed(void) {
    VkQueueFamilyProperties families[] = {{VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT, 1, 64},
                                          {VK_QUEUE_TRANSFER_BIT, 1, 64},
                                          {VK_QUEUE_COMPUTE_BIT, 1, 64}};
    CHECK(family_among(families, VK_QUEUE_FAMILY_IGNORED) == 2);
    CHECK(family_among(families, 0) == 0);
    families[2].timestampValidBits = 0;
    CHECK(family_among(families, VK_QUEUE_FAMILY_IGNORED) == 0);
}

static void the_default_device_opens_once(void) {
    pumice_device *devices[4];
    pm_pool *pool = NULL;
    (void)real_loader();
    CHECK(setenv("PUMICE_DEVICE", test_device_name(), 1) == 0);
    CHECK(pumice_device_default_state() == PUMICE_DEFAULT_NOT_TRIED);
    CHECK_OK(pm_pool_create(4, &pool, &test_error));
    pm_pool_run(pool, 4, take_default, devices);
    pm_pool_destroy(pool);
    CHECK(pumice_device_default_state() == PUMICE_DEFAULT_OPEN);
    CHECK(devices[0] == devices[1] && devices[0] == devices[2] && devices[0] == devices[3]);
    CHECK(pumice_device_get_info(devices[0])->kind != PUMICE_DEVICE_CPU);
}

int main(int argc, char **argv) {
    return RUN_TESTS(
        argc, argv, TEST(selections_take_the_right_device), TEST(without_a_gpu_auto_says_why_and_gpu_fails),
        TEST(the_cpu_never_touches_vulkan), TEST(an_older_gpu_runs_with_less),
        TEST(f16_is_refused_where_the_device_cannot_hold_it), TEST(a_buffer_beyond_the_heap_is_never_asked_for),
        TEST(the_list_agrees_with_opening), TEST(masks_take_dependent_features_along),
        TEST(a_queue_that_cannot_draw_is_preferred_if_it_can_be_timed), TEST(the_default_device_opens_once));
}
