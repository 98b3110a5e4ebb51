/* Your own WGSL kernels on a Vulkan device: buffers, kernels, streams and recordings. */
#ifndef PUMICE_COMPUTE_H
#define PUMICE_COMPUTE_H

#include <pumice/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Buffers and kernels may be shared between threads, and destroyed while queued work or a recording uses them. */
typedef struct pumice_buffer pumice_buffer;
typedef struct pumice_kernel pumice_kernel;
/* Work that takes effect in the order issued. One thread at a time may use a stream. */
typedef struct pumice_stream pumice_stream;
/* Commands that were recorded once, to be replayed on the stream that recorded them. */
typedef struct pumice_recording pumice_recording;

typedef enum pumice_memory {
    PUMICE_MEMORY_DEVICE = 0, /* fastest for kernels */
    PUMICE_MEMORY_UPLOAD,     /* mapped; the host writes and the device reads */
    PUMICE_MEMORY_READBACK    /* mapped; the device writes and the host reads after a wait */
} pumice_memory;

typedef struct pumice_buffer_desc {
    size_t struct_size;
    uint64_t size;
    pumice_memory memory;
    const void *data;   /* `size` bytes to start with; default: zeros */
    bool uninitialized; /* skip the zeros */
} pumice_buffer_desc;

/* Bytes of a buffer. A size of 0 reaches to its end. */
typedef struct pumice_range {
    pumice_buffer *buffer;
    uint64_t offset, size;
} pumice_range;

PUMICE_API pumice_status pumice_buffer_create(pumice_device *device, const pumice_buffer_desc *desc,
                                              pumice_buffer **buffer, pumice_error *err);
PUMICE_API void pumice_buffer_destroy(pumice_buffer *buffer);
PUMICE_API uint64_t pumice_buffer_size(const pumice_buffer *buffer);
/* The host's view of an upload or read-back buffer, else NULL. Touch it only while no queued work does. */
PUMICE_API void *pumice_buffer_mapped(const pumice_buffer *buffer);

/* The value of an `override`. */
typedef struct pumice_constant {
    const char *name;
    double value;
} pumice_constant;

typedef struct pumice_kernel_desc {
    size_t struct_size;
    const char *source; /* WGSL */
    const char *name;   /* for errors and profiles, such as the file's name */
    const char *entry;  /* default: the only compute entry point */
    const pumice_constant *constants;
    uint32_t constant_count;
    /* No bounds checks, no zeroed workgroup memory, no guards on division, shifts and conversions. */
    bool unchecked;
} pumice_kernel_desc;

/* Builds `count` kernels on all cores, or none. Equal descriptions share one kernel. */
PUMICE_API pumice_status pumice_kernels_create(pumice_device *device, const pumice_kernel_desc *descs, size_t count,
                                               pumice_kernel **kernels, pumice_error *err);
PUMICE_API void pumice_kernel_destroy(pumice_kernel *kernel);

typedef struct pumice_binding {
    uint32_t group, binding;
    pumice_range range;
} pumice_binding;

typedef struct pumice_dispatch_desc {
    size_t struct_size;
    pumice_kernel *kernel;
    uint32_t groups[3];             /* 0 in the second or third counts as 1 */
    const pumice_binding *bindings; /* those that the kernel does not use are ignored */
    uint32_t binding_count;
    const void *immediates; /* the kernel's var<immediate> */
    uint32_t immediate_size;
    /* Rough count of multiply-adds, by which submits are cut short of the system's watchdog. Default: from the grid. */
    uint64_t work;
} pumice_dispatch_desc;

PUMICE_API pumice_status pumice_stream_create(pumice_device *device, pumice_stream **stream, pumice_error *err);
/* Waits for the stream's work first. */
PUMICE_API void pumice_stream_destroy(pumice_stream *stream);

PUMICE_API pumice_status pumice_stream_dispatch(pumice_stream *stream, const pumice_dispatch_desc *desc,
                                                pumice_error *err);
/* `data` may be reused as soon as the call returns. */
PUMICE_API pumice_status pumice_stream_write(pumice_stream *stream, pumice_range to, const void *data,
                                             pumice_error *err);
/* Returns when `data` holds the bytes. */
PUMICE_API pumice_status pumice_stream_read(pumice_stream *stream, pumice_range from, void *data, pumice_error *err);
PUMICE_API pumice_status pumice_stream_copy(pumice_stream *stream, pumice_range to, pumice_range from,
                                            pumice_error *err);
PUMICE_API pumice_status pumice_stream_fill(pumice_stream *stream, pumice_range to, uint32_t word, pumice_error *err);
/* Starts the queued work without waiting for it. */
PUMICE_API pumice_status pumice_stream_flush(pumice_stream *stream, pumice_error *err);
/* Returns when all work issued so far is done. */
PUMICE_API pumice_status pumice_stream_wait(pumice_stream *stream, pumice_error *err);

/* Between these two, dispatches, copies and fills are recorded and not run. The end call always ends recording. */
PUMICE_API pumice_status pumice_stream_begin_recording(pumice_stream *stream, pumice_error *err);
PUMICE_API pumice_status pumice_stream_end_recording(pumice_stream *stream, pumice_recording **recording,
                                                     pumice_error *err);
/* Starts the recorded commands. Allocates nothing. */
PUMICE_API pumice_status pumice_stream_replay(pumice_stream *stream, pumice_recording *recording, pumice_error *err);
PUMICE_API void pumice_recording_destroy(pumice_recording *recording);

#ifdef __cplusplus
}
#endif
#endif
