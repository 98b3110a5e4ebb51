/* The handles that the calls which build graphs take. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct pm_graph pm_graph;

/* A node's result, as its index in the graph. */
typedef uint32_t pm_value;
#define PM_NO_VALUE UINT32_MAX
