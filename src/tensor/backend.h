/* The interface between graphs and the code that runs them. */
#pragma once

#include "tensor/graph.h"

typedef struct pm_tensor_desc {
    /* A matrix borrows `data`, which must outlive it. An array copies it, and starts undefined where it is NULL. */
    pm_host_matrix source;
    pm_layout layout;
    /* For a stack of matrices of the source's shape: the data of each. The list is borrowed too. */
    const void *const *stack;
    uint32_t stack_count;
    bool on_host; /* a split back end gives it to the CPU; others ignore this */
} pm_tensor_desc;

/* A GPU may take the sums of a product of few rows in parts. For each row they then have no more values than the input
 * has, or than this many times the narrower of the input and the result; and in all they have no more than these bytes.
 */
enum { PM_MOST_PARTED_ROWS = 512, PM_PARTS_OF_ANY_PRODUCT = 4, PM_MOST_PART_BYTES = 32 << 20 };

typedef struct pm_program_options {
    pumice_precision precision;
    bool only_f16;         /* on a GPU, the default precision narrows to f16 or not at all */
    bool unfused;          /* one kernel for each op */
    bool reference;        /* on the CPU, the defining loops alone */
    uint32_t tiling;       /* on a GPU, which of the product's tilings to take, counted from 1; default: by the shape */
    uint32_t parts;        /* likewise, among how many workgroups a product deals its columns where it can */
    uint32_t abreast;      /* likewise, how many weight rows a product of one row is cut for */
    bool enqueued;         /* on a GPU, it is started by `enqueue` and never by `run` */
    bool reordered;        /* on a GPU, independent branches run side by side; see backend/gpu/levels.h */
    bool f16_outputs;      /* on a GPU, a product's output has f16 values at its port, as for flash attention */
    bool unpadded_outputs; /* likewise, its rows have no padding, as in a tensor */
} pm_program_options;

typedef struct pm_backend pm_backend;

/* Graphs compiled together. They share scratch memory, so one runs at a time, and a run or a write to one graph's
 * inputs may overwrite the inputs and outputs of the others. Separate programs may run on separate threads. */
typedef struct pm_program pm_program;

/* Host memory for an input or an output: row r starts at element r * pitch. Indices have a pitch of 1. */
typedef struct pm_port {
    void *data;
    size_t pitch;
} pm_port;

typedef struct pm_backend_ops {
    void (*destroy)(pm_backend *backend);
    /* Makes all of the tensors or none. */
    pumice_status (*tensors_create)(pm_backend *backend, const pm_tensor_desc *descs, size_t count,
                                    const pumice_progress *progress, pm_tensor **tensors, pumice_error *err);
    void (*tensor_destroy)(pm_tensor *tensor); /* accepts NULL */
    /* The graphs must outlive the program. */
    pumice_status (*program_create)(pm_backend *backend, const pm_graph *graphs, size_t count,
                                    const pm_program_options *options, pm_program **program, pumice_error *err);
    void (*program_destroy)(pm_program *program); /* accepts NULL */
    /* Valid as long as the program. A run leaves its inputs as they are. */
    pm_port (*port)(pm_program *program, size_t graph, pm_value value);
    /* Returns when the outputs are readable. Allocates nothing. extents[0] is unused. */
    pumice_status (*run)(pm_program *program, size_t graph, const uint32_t extents[PM_MAX_EXTENTS], pumice_error *err);
    /* On a GPU, queues a graph that has no inputs and no extents; its outputs are readable after a wait. All of a
     * program's runs go on one stream at a time. On the CPU, runs it and ignores the stream. */
    pumice_status (*enqueue)(pm_program *program, size_t graph, pumice_stream *stream, pumice_error *err);
    /* Only on a GPU. Queues the first graphs of two reordered programs so that they share their barriers. Only the last
     * level of `program` is sure to come after all of `minor`. */
    pumice_status (*enqueue_beside)(pm_program *program, pm_program *minor, pumice_stream *stream, pumice_error *err);
    /* Only on a GPU. Says that the first graph was replayed from the caller's own recording, which tuning goes by. */
    void (*count_replay)(pm_program *program);
} pm_backend_ops;

/* What every back end begins with. */
struct pm_backend {
    const pm_backend_ops *ops;
    uint64_t largest_array_bytes; /* the limit on an array tensor, and on each value of a graph */
    bool has_matrix_kernels;
};
