/* Your own WGSL kernels on a Vulkan device: buffers, kernels, streams and recordings. */
#ifndef PUMICE_COMPUTE_H
#define PUMICE_COMPUTE_H

#include <pumice/device.h>
#include <pumice/profile.h>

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
    /* Valid SPIR-V in place of `source`. Needs `unchecked`, and takes no constants. */
    const uint32_t *spirv;
    size_t spirv_bytes;
} pumice_kernel_desc;

/* Builds `count` kernels on all cores, or none. Descriptions that differ only in `name` share one kernel. */
PUMICE_API pumice_status pumice_kernels_create(pumice_device *device, const pumice_kernel_desc *descs, size_t count,
                                               pumice_kernel **kernels, pumice_error *err);
PUMICE_API void pumice_kernel_destroy(pumice_kernel *kernel);

/* A buffer that a kernel uses. */
typedef struct pumice_binding_info {
    uint32_t group, binding;
    bool uniform, read, written;
    uint64_t least_bytes;
} pumice_binding_info;

/* Owned by the kernel. The library may add fields at the end. */
typedef struct pumice_kernel_info {
    const char *name;
    const pumice_binding_info *bindings; /* sorted by group and binding */
    uint32_t binding_count;
    uint32_t workgroup_size[3];
    uint32_t workgroup_bytes, immediate_bytes;
    uint32_t features; /* the pumice_feature bits that it uses */
    const uint32_t *spirv;
    size_t spirv_bytes;
} pumice_kernel_info;

PUMICE_API const pumice_kernel_info *pumice_kernel_get_info(const pumice_kernel *kernel);

typedef struct pumice_binding {
    uint32_t group, binding;
    pumice_range range;
} pumice_binding;

typedef struct pumice_dispatch_desc {
    size_t struct_size;
    pumice_kernel *kernel;
    uint32_t groups[3];             /* 0 in the first runs nothing; in the others it counts as 1 */
    const pumice_binding *bindings; /* those that the kernel does not use are ignored */
    uint32_t binding_count;
    const void *immediates; /* the kernel's var<immediate> */
    uint32_t immediate_size;
    /* Rough count of multiply-adds, by which submits are cut short of the system's watchdog. Default: from the grid. */
    uint64_t work;
    /* Three u32 that take the place of `groups` when the dispatch runs. A checked kernel runs nothing if one is beyond
     * the device's limit. */
    pumice_range indirect;
} pumice_dispatch_desc;

PUMICE_API pumice_status pumice_stream_create(pumice_device *device, pumice_stream **stream, pumice_error *err);
/* Waits for the stream's work first. */
PUMICE_API void pumice_stream_destroy(pumice_stream *stream);

/* Queued commands are submitted together as soon as a new one reaches any of the three bounds. */
typedef struct pumice_stream_desc {
    size_t struct_size;
    uint32_t batch_commands; /* default: 1024; after a wait, batches double from 32 up to this */
    double batch_seconds;    /* since the first was queued; default: 0.002 */
    uint64_t batch_work;     /* also cuts recordings; default: by the kind of device */
    bool timed;              /* measure for pumice_stream_wait_timed; replays then return only when they are done */
} pumice_stream_desc;

/* Flushes, and applies to later commands and recordings. */
PUMICE_API pumice_status pumice_stream_configure(pumice_stream *stream, const pumice_stream_desc *desc,
                                                 pumice_error *err);

/* What a stream has run since it was made, replays included. */
typedef struct pumice_stream_counts {
    uint64_t commands, barriers, submits;
} pumice_stream_counts;
PUMICE_API pumice_stream_counts pumice_stream_get_counts(const pumice_stream *stream);

PUMICE_API pumice_status pumice_stream_dispatch(pumice_stream *stream, const pumice_dispatch_desc *desc,
                                                pumice_error *err);
/* `data` may be reused as soon as the call returns. */
PUMICE_API pumice_status pumice_stream_write(pumice_stream *stream, pumice_range to, const void *data,
                                             pumice_error *err);
/* Returns when `data` holds the bytes. */
PUMICE_API pumice_status pumice_stream_read(pumice_stream *stream, pumice_range from, void *data, pumice_error *err);
/* Copies all of `from` to the start of `to`. The two must not overlap. */
PUMICE_API pumice_status pumice_stream_copy(pumice_stream *stream, pumice_range to, pumice_range from,
                                            pumice_error *err);
/* The range starts at a multiple of 4, and ends at one or at the end of its buffer. */
PUMICE_API pumice_status pumice_stream_fill(pumice_stream *stream, pumice_range to, uint32_t word, pumice_error *err);
/* Starts the queued work without waiting for it. */
PUMICE_API pumice_status pumice_stream_flush(pumice_stream *stream, pumice_error *err);
/* Returns when all work issued so far is done. */
PUMICE_API pumice_status pumice_stream_wait(pumice_stream *stream, pumice_error *err);
/* Also gives the time that the device spent on this stream since the last such call. Needs a `timed` stream. */
PUMICE_API pumice_status pumice_stream_wait_timed(pumice_stream *stream, double *seconds, pumice_error *err);

/* A point in a stream's work. A plain value: copy it, pass it between threads, and never free it. It stays valid as
 * long as its device, and a zeroed event has already happened. */
typedef struct pumice_event {
    pumice_device *device;
    uint64_t ticket;
} pumice_event;

/* Flushes. The event happens when all work issued so far is done. */
PUMICE_API pumice_status pumice_stream_signal(pumice_stream *stream, pumice_event *event, pumice_error *err);
/* The stream's later work starts after the event. The host does not wait. */
PUMICE_API pumice_status pumice_stream_wait_event(pumice_stream *stream, pumice_event event, pumice_error *err);
PUMICE_API pumice_status pumice_event_wait(pumice_event event, pumice_error *err);
PUMICE_API pumice_status pumice_event_poll(pumice_event event, bool *happened, pumice_error *err);
/* Starts a read. Leave `data` alone until a wait or a poll has seen the event; it then holds the bytes. */
PUMICE_API pumice_status pumice_stream_read_async(pumice_stream *stream, pumice_range from, void *data,
                                                  pumice_event *event, pumice_error *err);

/* Between these two, dispatches, copies and fills are recorded and not run. The end call always ends recording. */
PUMICE_API pumice_status pumice_stream_begin_recording(pumice_stream *stream, pumice_error *err);
PUMICE_API pumice_status pumice_stream_end_recording(pumice_stream *stream, pumice_recording **recording,
                                                     pumice_error *err);
/* Starts the recorded commands. Allocates nothing. */
PUMICE_API pumice_status pumice_stream_replay(pumice_stream *stream, pumice_recording *recording, pumice_error *err);
/* Waits for its replays first. */
PUMICE_API void pumice_recording_destroy(pumice_recording *recording);

#ifdef __cplusplus
}
#endif
#endif
