/* Finds a Vulkan device for the commands that cannot run on the CPU back end. */
#include "compute.h"

#include <stdlib.h>
#include <string.h>

static pumice_status open_software_driver(const cli_arguments *arguments, pumice_device_desc desc,
                                          pumice_device **device, pumice_error *err) {
    pumice_device_list *list = NULL;
    CLI_TRY(pumice_device_list_create(&desc, &list, err));
    char index[16] = "";
    for (uint32_t i = 0; i < list->count && !*index; i++) {
        if (list->devices[i]->usable && list->devices[i]->kind == PUMICE_DEVICE_SOFTWARE) {
            snprintf(index, sizeof index, "%u", i);
            cli_notice("there is no usable GPU, so this runs on the software driver %s", list->devices[i]->name);
        }
    }
    pumice_device_list_destroy(list);
    desc.select = *index ? index : desc.select;
    return cli_open_device(arguments, desc, device, err);
}

pumice_status cli_open_vulkan_device(const cli_arguments *arguments, pumice_device **device, pumice_error *err) {
    pumice_device_desc desc = cli_device_desc(arguments);
    const char *select = desc.select ? desc.select : getenv("PUMICE_DEVICE");
    if (select && *select && strcmp(select, "auto") != 0)
        return cli_open_device(arguments, desc, device, err);
    desc.select = "gpu";
    pumice_status status = cli_open_device(arguments, desc, device, err);
    return status == PUMICE_ERR_NO_DEVICE ? open_software_driver(arguments, desc, device, err) : status;
}
