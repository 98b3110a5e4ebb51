/* The CPU as a target for trials. */
#pragma once

#include "compare.h"
#include "support/check.h"

/* Close its device with pumice_device_close. */
static inline target open_cpu(uint32_t threads, uint32_t disable, pm_program_options options) {
    target cpu = {.options = options};
    pumice_device_desc desc = {.struct_size = sizeof desc, .select = "cpu", .threads = threads, .disable = disable};
    CHECK_OK(pumice_device_open(&desc, &cpu.device, &test_error));
    return cpu;
}
