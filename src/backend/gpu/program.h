/* Programs on a GPU: every graph is recorded once, and a run is a replay. */
#pragma once

#include "tensor/backend.h"

pumice_status pm_gpu_program_create(pm_backend *backend, const pm_graph *graphs, size_t count,
                                    const pm_program_options *options, pm_program **program, pumice_error *err);
void pm_gpu_program_destroy(pm_program *program);
pm_port pm_gpu_program_port(pm_program *program, size_t graph, pm_value value);
pumice_status pm_gpu_program_run(pm_program *program, size_t graph, const uint32_t extents[PM_MAX_EXTENTS],
                                 pumice_error *err);
pumice_status pm_gpu_program_enqueue(pm_program *program, size_t graph, pumice_stream *stream, pumice_error *err);
pumice_status pm_gpu_program_enqueue_beside(pm_program *program, pm_program *minor, pumice_stream *stream,
                                            pumice_error *err);
void pm_gpu_program_count_replay(pm_program *program);
