/* Runs kernels for the Python tests, many to a process. Each line of standard input is a job:
 *
 *     FILE.wgsl ENTRY GROUPS checked|unchecked [NAME=VALUE]...
 *
 * Every buffer, and the immediates, start as the bytes of the file that the one argument names. A job leaves
 * kernel.spv and GROUP_BINDING.bin in the current folder, and answers with a status, a message and a NUL. The first
 * answer, before any job, describes the device. */
#include "base/file.h"
#include "base/memory.h"
#include "base/string.h"
#include "support/check.h"

#include <pumice/compute.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BINDINGS = 16, MOST_CONSTANTS = 16 };

static pumice_device *device;
static pumice_stream *stream;
static pm_mapping data;

static void answer(pumice_status status, const char *message) {
    printf("%d %s%c", status, message, 0);
    CHECK(fflush(stdout) == 0);
}

static void save(const pumice_binding *binding) {
    char *path = pm_format("%u_%u.bin", binding->group, binding->binding);
    void *bytes = pm_alloc(data.size, 1);
    CHECK_OK(pumice_stream_read(stream, binding->range, bytes, &test_error));
    CHECK_OK(pm_file_replace(path, bytes, data.size, &test_error));
    pm_free(bytes);
    pm_free(path);
}

static void dispatch(pumice_kernel *kernel, uint32_t groups) {
    const pumice_kernel_info *info = pumice_kernel_get_info(kernel);
    pumice_binding bindings[MOST_BINDINGS] = {0};
    CHECK(info->binding_count <= MOST_BINDINGS);
    CHECK_OK(pm_file_replace("kernel.spv", info->spirv, info->spirv_bytes, &test_error));
    for (uint32_t i = 0; i < info->binding_count; i++) {
        bindings[i] = (pumice_binding){info->bindings[i].group, info->bindings[i].binding};
        CHECK_OK(pumice_buffer_create(device, PUMICE_DESC(pumice_buffer_desc, .size = data.size, .data = data.bytes),
                                      &bindings[i].range.buffer, &test_error));
    }
    CHECK_OK(pumice_stream_dispatch(stream,
                                    PUMICE_DESC(pumice_dispatch_desc, .kernel = kernel, .groups = {groups},
                                                .bindings = bindings, .binding_count = info->binding_count,
                                                .immediates = data.bytes, .immediate_size = info->immediate_bytes),
                                    &test_error));
    for (uint32_t i = 0; i < info->binding_count; i++) {
        save(&bindings[i]);
        pumice_buffer_destroy(bindings[i].range.buffer);
    }
}

static void run_job(char *line) {
    const char *words[4];
    for (size_t i = 0; i < PM_COUNT(words); i++) {
        words[i] = strtok(i ? NULL : line, " \n");
        CHECK(words[i]);
    }
    pumice_constant constants[MOST_CONSTANTS];
    pumice_kernel_desc desc = {sizeof desc, .name = words[0], .entry = words[1], .constants = constants,
                               .unchecked = !strcmp(words[3], "unchecked")};
    for (const char *name; desc.constant_count < MOST_CONSTANTS && (name = strtok(NULL, "=\n"));)
        constants[desc.constant_count++] = (pumice_constant){name, pm_parse_double(strtok(NULL, " \n"), NULL)};
    pm_mapping file;
    CHECK_OK(pm_file_map(words[0], &file, &test_error));
    char *source = pm_format("%.*s", (int)file.size, (const char *)file.bytes);
    pm_file_unmap(&file);
    desc.source = source;
    pumice_kernel *kernel = NULL;
    pumice_status status = pumice_kernels_create(device, &desc, 1, &kernel, &test_error);
    if (status == PUMICE_OK)
        dispatch(kernel, (uint32_t)strtoul(words[2], NULL, 10));
    answer(status, status == PUMICE_OK ? "" : test_error.message);
    pumice_kernel_destroy(kernel);
    pm_free(source);
}

static void describe_device(void) {
    static const char *const scalars[] = {"f32", "f16", "i32", "u32", "i8", "u8"};
    const pumice_device_info *info = pumice_device_get_info(device);
    pm_string text = {0};
    pm_string_printf(&text, "%u", info->features);
    for (uint32_t i = 0; i < info->matrix_shape_count; i++) {
        const pumice_matrix_shape *shape = &info->matrix_shapes[i];
        pm_string_printf(&text, " %u,%u,%u,%s,%s", shape->m, shape->n, shape->k, scalars[shape->operand],
                         scalars[shape->result]);
    }
    answer(PUMICE_OK, text.bytes);
    pm_free(text.bytes);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    const char *name = getenv("PUMICE_TEST_DEVICE");
    pumice_status status =
        pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = name ? name : "llvmpipe"), &device, &test_error);
    if (status != PUMICE_OK) {
        answer(status, test_error.message);
        return 0;
    }
    CHECK_OK(pm_file_map(argv[1], &data, &test_error));
    CHECK_OK(pumice_stream_create(device, &stream, &test_error));
    describe_device();
    for (char line[1024]; fgets(line, sizeof line, stdin);)
        run_job(line);
    pumice_stream_destroy(stream);
    pumice_device_close(device);
    pm_file_unmap(&data);
    return 0;
}
