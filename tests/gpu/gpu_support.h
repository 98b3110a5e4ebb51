/* Helpers for tests that run on a Vulkan device. Each ends the test if its call fails. */
#pragma once

#include "support/check.h"

#include <pumice/compute.h>

/* $PUMICE_TEST_DEVICE, or else "llvmpipe". */
const char *test_device_name(void);
/* Opens that device, or skips the whole program if it is absent. `desc` may be NULL, and its `select` is ignored. */
pumice_device *open_test_device(const pumice_device_desc *desc);
/* Options that mask a device down to the least that Pumice runs on. */
pumice_device_desc floor_device_desc(void);

pumice_stream *make_stream(pumice_device *device);
/* Device memory, with zeros if `data` is NULL. */
pumice_buffer *make_buffer(pumice_device *device, uint64_t size, const void *data);
/* A checked kernel. */
pumice_kernel *make_kernel(pumice_device *device, const char *source);

/* Runs `groups` workgroups with the ranges at bindings 0, 1, ... of group 0, and one u32 as the immediates. */
pumice_status dispatch_ranges(pumice_stream *stream, pumice_kernel *kernel, uint32_t groups, uint32_t immediate,
                              const pumice_range *ranges, uint32_t count);
#define DISPATCH(stream, kernel, groups, immediate, ...)                              \
    dispatch_ranges(stream, kernel, groups, immediate, (pumice_range[]){__VA_ARGS__}, \
                    sizeof((pumice_range[]){__VA_ARGS__}) / sizeof(pumice_range))

uint32_t read_word(pumice_stream *stream, pumice_buffer *buffer, uint64_t index);

/* target[i] = source[i] + the immediate, in groups of 64. Binding 0 is the target and binding 1 the source. */
extern const char add_source[];
/* values[i] += the immediate, in groups of 64. */
extern const char increment_source[];
