/* Turns a user's graph into the one that back ends compile. */
#pragma once

#include "ops/builder.h"

/* Leaves out what no store depends on. A failure is kept in `lowered`. */
void pm_lower_graph(const pumice_graph *graph, pm_graph *lowered);
