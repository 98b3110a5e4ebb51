/* The options that choose a device, for every command that needs one. */
#pragma once

#include "arguments.h"

#include <pumice/device.h>

extern const cli_option CLI_DEVICE_OPTIONS[];
extern const cli_option CLI_JSON_OPTION[];

pumice_device_desc cli_device_desc(const cli_arguments *arguments);
void cli_print_device(const pumice_device_info *device, bool chosen);
