/* Sums a million numbers on the GPU with two dispatches of reduce.wgsl. */
#include <pumice/compute.h>

#include <stdio.h>

enum { COUNT = 1000000, GROUPS = 256 };

static const char source[] = {
#include "reduce.wgsl.inc"
};
static float numbers[COUNT];

static pumice_status reduce(pumice_stream *stream, pumice_kernel *kernel, pumice_buffer *from, pumice_buffer *to,
                            uint32_t groups, pumice_error *error) {
    pumice_binding bindings[] = {{.binding = 0, .range = {from}}, {.binding = 1, .range = {to}}};
    const pumice_dispatch_desc *dispatch = PUMICE_DESC(pumice_dispatch_desc, .kernel = kernel, .groups = {groups},
                                                       .bindings = bindings, .binding_count = 2);
    return pumice_stream_dispatch(stream, dispatch, error);
}

int main(void) {
    for (int i = 0; i < COUNT; i++)
        numbers[i] = (float)(i % 10);

    pumice_error error;
    pumice_device *device = NULL;
    pumice_stream *stream = NULL;
    pumice_kernel *kernel = NULL;
    pumice_buffer *terms = NULL, *sums = NULL, *total = NULL;
    float result = 0;
    bool failed =
        pumice_device_open(NULL, &device, &error) || pumice_stream_create(device, &stream, &error) ||
        pumice_kernels_create(device, PUMICE_DESC(pumice_kernel_desc, .source = source), 1, &kernel, &error) ||
        pumice_buffer_create(device, PUMICE_DESC(pumice_buffer_desc, .size = sizeof numbers, .data = numbers), &terms,
                             &error) ||
        pumice_buffer_create(device, PUMICE_DESC(pumice_buffer_desc, .size = GROUPS * sizeof result), &sums, &error) ||
        pumice_buffer_create(device, PUMICE_DESC(pumice_buffer_desc, .size = sizeof result), &total, &error) ||
        reduce(stream, kernel, terms, sums, GROUPS, &error) || reduce(stream, kernel, sums, total, 1, &error) ||
        pumice_stream_read(stream, (pumice_range){total}, &result, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        printf("%.0f\n", result);

    pumice_buffer_destroy(total);
    pumice_buffer_destroy(sums);
    pumice_buffer_destroy(terms);
    pumice_kernel_destroy(kernel);
    pumice_stream_destroy(stream);
    pumice_device_close(device);
    return failed;
}
