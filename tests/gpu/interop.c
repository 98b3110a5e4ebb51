/* Pumice as a guest on an application's Vulkan device. */
#include "stand_in.h"

#include <pumice/vulkan.h>

enum { BYTES = 1024, SHARED_OFFSET = 256 };

typedef struct application {
    pm_vulkan vk;
    VkPhysicalDevice physical;
    VkDevice device;
    VkQueue queue;
    VkBuffer buffer;
    VkDeviceMemory memory;
    uint32_t *words;
    VkSemaphore timeline;
    int lock_depth, locks;
} application;

#define CHECK_VK(call) CHECK((call) == VK_SUCCESS)

static void create_mapped_buffer(application *app) {
    const VkMemoryPropertyFlags mappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkBufferCreateInfo buffer = {PM_VK_TYPE(BUFFER_CREATE_INFO), .size = BYTES,
                                 .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    CHECK_VK(app->vk.CreateBuffer(app->device, &buffer, NULL, &app->buffer));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties types;
    app->vk.GetBufferMemoryRequirements(app->device, app->buffer, &needs);
    app->vk.GetPhysicalDeviceMemoryProperties(app->physical, &types);
    VkMemoryAllocateInfo memory = {PM_VK_TYPE(MEMORY_ALLOCATE_INFO), .allocationSize = needs.size};
    while (!(needs.memoryTypeBits >> memory.memoryTypeIndex & 1) ||
           (types.memoryTypes[memory.memoryTypeIndex].propertyFlags & mappable) != mappable)
        memory.memoryTypeIndex++;
    CHECK_VK(app->vk.AllocateMemory(app->device, &memory, NULL, &app->memory));
    CHECK_VK(app->vk.BindBufferMemory(app->device, app->buffer, app->memory, 0));
    CHECK_VK(app->vk.MapMemory(app->device, app->memory, 0, BYTES, 0, (void **)&app->words));
}

static void start_application(application *app) {
    CHECK_OK(pm_vulkan_open(&app->vk, real_loader(), &test_error));
    app->physical = find_test_device(&app->vk);
    VkPhysicalDeviceVulkan12Features features = {PM_VK_TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES),
                                                 .timelineSemaphore = VK_TRUE};
    VkDeviceQueueCreateInfo queue = {PM_VK_TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo device = {PM_VK_TYPE(DEVICE_CREATE_INFO), &features, .queueCreateInfoCount = 1,
                                 .pQueueCreateInfos = &queue};
    CHECK_VK(app->vk.CreateDevice(app->physical, &device, NULL, &app->device));
    CHECK_OK(pm_vulkan_load_device(&app->vk, app->device, &test_error));
    app->vk.GetDeviceQueue(app->device, 0, 0, &app->queue);
    VkSemaphoreTypeCreateInfo type = {PM_VK_TYPE(SEMAPHORE_TYPE_CREATE_INFO),
                                      .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    CHECK_VK(app->vk.CreateSemaphore(app->device, &(VkSemaphoreCreateInfo){PM_VK_TYPE(SEMAPHORE_CREATE_INFO), &type},
                                     NULL, &app->timeline));
    create_mapped_buffer(app);
}

static void end_application(application *app) {
    app->vk.DestroySemaphore(app->device, app->timeline, NULL);
    app->vk.DestroyBuffer(app->device, app->buffer, NULL);
    app->vk.FreeMemory(app->device, app->memory, NULL);
    app->vk.DestroyDevice(app->device, NULL);
    pm_vulkan_close(&app->vk);
}

static void lock_queue(void *user) {
    application *app = user;
    CHECK(app->lock_depth++ == 0);
    app->locks++;
}

static void unlock_queue(void *user) {
    CHECK(--((application *)user)->lock_depth == 0);
}

static void signal_from_host(const application *app, uint64_t value) {
    PFN_vkSignalSemaphore signal = (PFN_vkSignalSemaphore)app->vk.GetDeviceProcAddr(app->device, "vkSignalSemaphore");
    CHECK_VK(signal(app->device, &(VkSemaphoreSignalInfo){PM_VK_TYPE(SEMAPHORE_SIGNAL_INFO), .semaphore = app->timeline,
                                                          .value = value}));
}

static void works_on_the_applications_device(void) {
    application app = {0};
    start_application(&app);
    pumice_device *device = NULL;
    pumice_vulkan_desc *desc =
        PUMICE_DESC(pumice_vulkan_desc, .get_instance_proc_addr = real_loader(), .instance = app.vk.instance,
                    .physical_device = app.physical, .device = app.device, .lock_queue = lock_queue,
                    .unlock_queue = unlock_queue, .user = &app);
    CHECK_FAILS(pumice_vulkan_import_device(desc, NULL, &device, &test_error), PUMICE_ERR_ARGUMENT, "queue");
    desc->queue = app.queue;
    CHECK_OK(pumice_vulkan_import_device(desc, NULL, &device, &test_error));
    CHECK(pumice_device_get_info(device)->features == 0);

    pumice_stream *stream = make_stream(device);
    pumice_kernel *add = make_kernel(device, add_source);
    pumice_buffer *theirs = NULL, *ours = make_buffer(device, 8, NULL), *ours_again = NULL;
    VkDescriptorBufferInfo where;
    CHECK_OK(pumice_vulkan_wrap_buffer(device, (VkDescriptorBufferInfo){app.buffer, SHARED_OFFSET, 8}, &theirs,
                                       &test_error));
    CHECK_OK(pumice_vulkan_get_buffer(ours, &where, &test_error));
    CHECK_OK(pumice_vulkan_wrap_buffer(device, where, &ours_again, &test_error));

    CHECK_OK(pumice_vulkan_wait_semaphore(stream, app.timeline, 1, &test_error));
    CHECK_OK(DISPATCH(stream, add, 1, 1, {ours}, {theirs}));
    CHECK_OK(DISPATCH(stream, add, 1, 1, {theirs}, {ours_again}));
    CHECK_OK(pumice_vulkan_signal_semaphore(stream, app.timeline, 2, &test_error));
    app.words[SHARED_OFFSET / 4 + 1] = 40;
    signal_from_host(&app, 1);
    VkSemaphoreWaitInfo done = {PM_VK_TYPE(SEMAPHORE_WAIT_INFO), .semaphoreCount = 1, .pSemaphores = &app.timeline,
                                .pValues = &(uint64_t){2}};
    CHECK_VK(app.vk.WaitSemaphores(app.device, &done, UINT64_MAX));
    CHECK(app.words[SHARED_OFFSET / 4 + 1] == 42 && read_word(stream, ours, 1) == 41 && app.locks >= 4);

    pumice_buffer_destroy(theirs);
    pumice_buffer_destroy(ours_again);
    pumice_buffer_destroy(ours);
    pumice_kernel_destroy(add);
    pumice_stream_destroy(stream);
    pumice_device_close(device);
    end_application(&app);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(works_on_the_applications_device));
}
