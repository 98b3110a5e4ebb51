/* Opening and closing a device with the profiling that the command line asks for. */
#pragma once

#include "arguments.h"

#include <pumice/device.h>

extern const cli_option CLI_PROFILE_OPTIONS[];

/* Close the device also after a failure. */
pumice_status cli_open_device(const cli_arguments *arguments, pumice_device_desc desc, pumice_device **device,
                              pumice_error *err);
/* Prints the summary and writes the trace first. With a NULL device, `arguments` may be NULL too. */
void cli_close_device(const cli_arguments *arguments, pumice_device *device);
/* Fails if that could not write the trace. */
pumice_status cli_trace_status(pumice_error *err);
