/* Moving tensors, weights and graphs for good from a GPU that has failed to the CPU that stands by.
 *
 * The host keeps a copy of the data that it gives, up to a limit. A tensor can move while no command has written to it
 * since, while the GPU can still be read, or where it is about to be overwritten. */
#pragma once

#include "ops/builder.h"

/* Counts a copy against the device's limit. False if there is no room for it, or no standby. */
bool pm_reserve_copy(pumice_device *device, uint64_t bytes);
void pm_release_copy(pumice_device *device, uint64_t bytes);
/* Gives the device's one notice about tensors. */
void pm_report_moving(pumice_device *device, const pumice_error *failure);

/* After all of the memory has been filled with `data`, or at first with zeros if that is NULL. */
pumice_status pm_memory_note_contents(pm_tensor_memory *memory, const void *data, pumice_error *err);
/* Whether the host knows what the GPU holds, or is to hold. */
bool pm_memory_is_copied(const pm_tensor_memory *memory);
/* Moves it if `can_spare_gpu`, as it is copied or is about to be overwritten. Else passes the failure on. */
pumice_status pm_memory_move(pm_tensor_memory *memory, bool can_spare_gpu, const pumice_error *failure,
                             pumice_error *err);
/* Where its elements are now. */
pm_storage pm_memory_storage(const pm_tensor_memory *memory);

/* Notes which of the graph's tensors are copied, before a run counts as writing to them. Fails as the GPU did if
 * anything that the graph uses has moved. */
pumice_status pm_graph_survey(pumice_graph *graph, pumice_error *err);
/* Moves all that a surveyed graph uses, or else passes the failure on. `has_started` says that a part of the run may
 * have happened. */
pumice_status pm_graph_move(pumice_graph *graph, pumice_stream *stream, bool has_started, const pumice_error *failure,
                            pumice_error *err);
/* The node of a stage of a graph that has moved. */
pm_node pm_moved_node(const pm_stage *stage);
