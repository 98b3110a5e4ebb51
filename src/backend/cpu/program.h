/* What the back end's tensors and programs know of each other. */
#pragma once

#include "backend/cpu/kernels.h"
#include "base/thread.h"
#include "tensor/backend.h"

typedef struct pm_cpu_backend {
    pm_backend base;
    pm_pool *pool;
    const pm_cpu_kernels *kernels;
} pm_cpu_backend;

typedef struct pm_cpu_tensor {
    pm_tensor base;
    uint8_t *bytes;   /* a matrix's are never written */
    size_t own_bytes; /* of its pages; 0 where it borrows them */
    const void *const *stack;
} pm_cpu_tensor;

pumice_status pm_cpu_program_create(pm_backend *backend, const pm_graph *graphs, size_t count,
                                    const pm_program_options *options, pm_program **program, pumice_error *err);
void pm_cpu_program_destroy(pm_program *program);
pm_port pm_cpu_program_port(pm_program *program, size_t graph, pm_value value);
pumice_status pm_cpu_program_run(pm_program *program, size_t graph, const uint32_t extents[PM_MAX_EXTENTS],
                                 pumice_error *err);
pumice_status pm_cpu_program_enqueue(pm_program *program, size_t graph, pumice_stream *stream, pumice_error *err);
