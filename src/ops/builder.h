/* A user's graph while it is built.
 *
 * A stage is an op that computes, loads or stores. A value is a layout over a stage's elements, so views cost nothing
 * and compose. Only where a stage reads a value does that become an operand: a matrix, as the back ends want it. */
#pragma once

#include "ops/tensor.h"

typedef struct pm_array {
    uint32_t stage;
    pumice_layout layout;
} pm_array;

typedef struct pm_operand {
    pm_view view;
    uint32_t columns;
    uint32_t next; /* of the same stage's operands, or PM_NO_VALUE */
} pm_operand;

typedef struct pm_stage {
    pm_node node; /* its op and parameters; the inputs are operands, and rows and columns are unused */
    uint32_t first_operand;
    pm_resource *held; /* the memory or the weights that it uses, if any */
    bool was_copied;   /* that memory, before the latest run */
} pm_stage;

typedef struct pm_named_value {
    char *name;
    pumice_value value;
} pm_named_value;

struct pumice_graph {
    pumice_device *device;
    pumice_graph_desc options;
    pumice_error error; /* of the first building call that failed */
    PM_LIST(pm_stage) stages;
    PM_LIST(pm_operand) operands;
    PM_LIST(pm_array) arrays; /* by pumice_value.index */
    PM_LIST(pm_named_value) names;

    bool has_moved; /* to the CPU, from a GPU that failed */
    pm_backend *backend;
    pm_graph lowered;
    pm_program *program;
    size_t compiled_stages;
    pumice_stream *stream; /* for runs that are given none */
};

/* A building call under way. Where it has failed, it gives `failed`. */
typedef struct pm_build {
    pumice_graph *graph;
    const char *name;
    pumice_value failed;
} pm_build;

/* What an argument may be, as bits. */
enum { PM_TAKES_F32 = 1, PM_TAKES_INDICES = 2, PM_TAKES_WEIGHTS = 4, PM_TAKES_NONE = 8 };

typedef struct pm_argument {
    pumice_value value;
    unsigned takes;
    pm_array *array; /* receives the value, unless that is left out */
} pm_argument;

/* False if the graph has failed, now or earlier. */
bool pm_build_start(pm_build *build, const char *name, const pm_argument *arguments, size_t count);
#define PM_BUILD_START(build, name, ...) \
    pm_build_start(build, name, (pm_argument[]){__VA_ARGS__}, PM_COUNT(((pm_argument[]){__VA_ARGS__})))

/* For the status of a call that was given PM_BUILD_ERROR. Once that has failed, make no further call. */
bool pm_build_check(const pm_build *build, pumice_status status);
#define PM_BUILD_ERROR(build) (&(build)->graph->error)
#define PM_BUILD_REFUSE(build, ...) \
    ((void)pm_build_check(build, pm_fail(PM_BUILD_ERROR(build), PUMICE_ERR_ARGUMENT, __VA_ARGS__)), (build)->failed)

/* Fails if the array is weights that are not the way round that they were made. */
bool pm_build_check_weights(const pm_build *build, const pm_array *array);

/* An input of a stage: the array's elements in row-major order, `columns` to a row. */
typedef struct pm_input {
    pm_array array;
    uint32_t columns;
} pm_input;

/* As `columns`, for a stage that does not care where rows end. */
enum { PM_ANY_ROWS = 0 };

/* With a row for each choice of all axes but the last `axes`. */
pm_input pm_rows_of(pm_array array, uint32_t axes);
/* Appends a stage that computes a row-major array of this shape. An empty result needs no work, and an empty input is
 * a sum of nothing, which gives zeros. */
pumice_value pm_build_stage(const pm_build *build, pm_node node, const pm_input *inputs, uint32_t count,
                            pumice_shape shape);
pumice_value pm_build_value(const pm_build *build, pm_array array);
pumice_value pm_build_zeros(const pm_build *build, pumice_shape shape);

/* Reports the first building call that failed. */
pumice_status pm_build_status(const pumice_graph *graph, pumice_error *err);
