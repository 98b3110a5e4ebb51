/* Opens the Vulkan loader, creates the instance and finds the entry points. */
#include "gpu/api.h"

#include "base/system.h"

static const char *reason_for(VkResult result) {
    switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return "the device is out of memory";
    case VK_ERROR_DEVICE_LOST:
        return "the device was lost";
    case VK_ERROR_INITIALIZATION_FAILED:
        return "the driver failed to start";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return "no working driver is installed";
    case VK_ERROR_LAYER_NOT_PRESENT:
        return "a layer that was asked for is absent";
    case VK_ERROR_TOO_MANY_OBJECTS:
        return "the driver has too many objects";
    default:
        return "the driver refused";
    }
}

void pm_vulkan_describe_failure(VkResult result, pumice_status status, const char *action, pumice_error *err) {
    pm_error_set(err, status, "cannot %s: %s (VkResult %d)", action, reason_for(result), (int)result);
}

static pumice_status open_loader(pm_vulkan *vk, pumice_error *err) {
    static const char *const names[] = {"libvulkan.so.1",
                                        "vulkan-1.dll",
                                        "libvulkan.1.dylib",
                                        "/usr/local/lib/libvulkan.1.dylib",
                                        "/opt/homebrew/lib/libvulkan.1.dylib",
                                        "libMoltenVK.dylib"};
    for (size_t i = 0; i < PM_COUNT(names) && !vk->library; i++)
        vk->library = pm_library_open(names[i]);
    if (vk->library)
        vk->GetInstanceProcAddr = (PFN_vkGetInstanceProcAddr)pm_library_symbol(vk->library, "vkGetInstanceProcAddr");
    return vk->GetInstanceProcAddr ? PUMICE_OK : pm_fail(err, PUMICE_ERR_NO_DEVICE, "no Vulkan loader is installed");
}

pumice_status pm_vulkan_open(pm_vulkan *vk, PFN_vkGetInstanceProcAddr entry, pumice_error *err) {
    vk->GetInstanceProcAddr = entry;
    if (!entry)
        PM_TRY(open_loader(vk, err));
    PFN_vkCreateInstance create = (PFN_vkCreateInstance)vk->GetInstanceProcAddr(NULL, "vkCreateInstance");
    if (!create)
        return pm_fail(err, PUMICE_ERR_NO_DEVICE, "the Vulkan loader lacks vkCreateInstance");

    vk->version = VK_API_VERSION_1_3;
    VkApplicationInfo application = {PM_VK_TYPE(APPLICATION_INFO), .pEngineName = "Pumice", .apiVersion = vk->version};
    VkInstanceCreateInfo info = {PM_VK_TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application};
    /* The loader hides drivers such as MoltenVK unless it is asked for them, and older loaders refuse the request. */
    VkInstanceCreateInfo portable = info;
    portable.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    portable.enabledExtensionCount = 1;
    portable.ppEnabledExtensionNames = (const char *[]){VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME};
    VkResult result = create(&portable, NULL, &vk->instance);
    if (result == VK_ERROR_EXTENSION_NOT_PRESENT)
        result = create(&info, NULL, &vk->instance);
    PM_TRY(pm_vulkan_check(result, "start Vulkan", err));
    vk->owns_instance = true;
    return pm_vulkan_load_instance(vk, err);
}

static PFN_vkVoidFunction require(PFN_vkVoidFunction function, const char *name, const char **missing) {
    if (!function)
        *missing = name;
    return function;
}

pumice_status pm_vulkan_load_instance(pm_vulkan *vk, pumice_error *err) {
    const char *missing = NULL;
#define FIND(name) vk->GetInstanceProcAddr(vk->instance, "vk" #name)
#define LOAD(name) vk->name = (PFN_vk##name)require(FIND(name), "vk" #name, &missing);
    PM_VK_INSTANCE_FUNCTIONS(LOAD)
    vk->GetPhysicalDeviceCooperativeMatrixPropertiesKHR =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)FIND(GetPhysicalDeviceCooperativeMatrixPropertiesKHR);
#undef FIND
    return missing ? pm_fail(err, PUMICE_ERR_NO_DEVICE, "the Vulkan loader lacks %s", missing) : PUMICE_OK;
}

pumice_status pm_vulkan_load_device(pm_vulkan *vk, VkDevice device, pumice_error *err) {
    const char *missing = NULL;
#define FIND(name) vk->GetDeviceProcAddr(device, "vk" #name)
    PM_VK_DEVICE_FUNCTIONS(LOAD)
    vk->CmdPushDescriptorSetKHR = (PFN_vkCmdPushDescriptorSetKHR)FIND(CmdPushDescriptorSetKHR);
    return missing ? pm_fail(err, PUMICE_ERR_DEVICE, "the Vulkan driver lacks %s", missing) : PUMICE_OK;
}

void pm_vulkan_close(pm_vulkan *vk) {
    if (vk->owns_instance && vk->DestroyInstance)
        vk->DestroyInstance(vk->instance, NULL);
    if (vk->library)
        pm_library_close(vk->library);
    *vk = (pm_vulkan){0};
}
