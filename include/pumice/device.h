/* Devices: the CPU back end and every Vulkan device, and the choice among them. */
#ifndef PUMICE_DEVICE_H
#define PUMICE_DEVICE_H

#include <pumice/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Safe to share between threads. It must outlive everything that was made on it. */
typedef struct pumice_device pumice_device;

typedef enum pumice_device_kind {
    PUMICE_DEVICE_CPU, /* Pumice's own back end, without Vulkan */
    PUMICE_DEVICE_DISCRETE,
    PUMICE_DEVICE_INTEGRATED,
    PUMICE_DEVICE_VIRTUAL,
    PUMICE_DEVICE_SOFTWARE /* a Vulkan driver that runs on the CPU */
} pumice_device_kind;

/* Optional features, as bits. PUMICE_DISABLE takes the names that pumice_feature_name gives, with commas between. */
typedef enum pumice_feature {
    PUMICE_FEATURE_F16 = 1 << 0,              /* f16 arithmetic and storage */
    PUMICE_FEATURE_SUBGROUPS = 1 << 1,        /* arithmetic, ballots and shuffles, in full subgroups of a known size */
    PUMICE_FEATURE_DOT = 1 << 2,              /* packed 8-bit dot products in hardware */
    PUMICE_FEATURE_MATRIX = 1 << 3,           /* subgroup matrices; needs F16 and SUBGROUPS */
    PUMICE_FEATURE_PUSH_DESCRIPTORS = 1 << 4, /* cheaper binding of buffers */
    PUMICE_FEATURE_SIMD = 1 << 5,             /* the CPU back end's vector kernels */
    PUMICE_FEATURE_I64 = 1 << 6,              /* i64 and u64 */
    PUMICE_FEATURE_F64 = 1 << 7,              /* f64 */
    PUMICE_FEATURE_ATOMIC_I64 = 1 << 8,       /* 64-bit atomics in buffers and workgroup memory; needs I64 */
    PUMICE_FEATURE_ATOMIC_F32 = 1 << 9        /* f32 atomic loads, stores, exchanges and sums in buffers */
} pumice_feature;

typedef enum pumice_scalar {
    PUMICE_SCALAR_F32,
    PUMICE_SCALAR_F16,
    PUMICE_SCALAR_I32,
    PUMICE_SCALAR_U32,
    PUMICE_SCALAR_I8,
    PUMICE_SCALAR_U8
} pumice_scalar;

/* One product that the matrix units offer: result[m, n] += left[m, k] . right[k, n]. */
typedef struct pumice_matrix_shape {
    uint32_t m, n, k;
    pumice_scalar operand, result;
} pumice_matrix_shape;

typedef struct pumice_limits {
    uint64_t binding_bytes;
    uint32_t binding_alignment;
    uint32_t storage_buffers; /* in one kernel */
    uint32_t immediate_bytes;
    uint32_t workgroup_bytes;
    uint32_t invocations; /* in one workgroup */
    uint32_t workgroup_size[3];
    uint32_t groups[3];
} pumice_limits;

/* Owned by the library, which may add fields at the end. */
typedef struct pumice_device_info {
    uint32_t index; /* selects this device when written as `pumice_device_desc.select`; UINT32_MAX if imported */
    pumice_device_kind kind;
    const char *name;
    const char *driver;
    bool usable;
    const char *reason; /* why it is chosen, passed over or unusable, in one line */
    uint64_t memory_bytes;
    uint32_t features;      /* pumice_feature bits, less those disabled */
    uint32_t subgroup_size; /* what kernels run with; 0 without PUMICE_FEATURE_SUBGROUPS */
    uint32_t threads;       /* host threads that the device works with */
    pumice_limits limits;
    const pumice_matrix_shape *matrix_shapes;
    uint32_t matrix_shape_count;
    const char *uuid;    /* in the usual 8-4-4-4-12 form, as CUDA and other APIs know it; empty for the CPU */
    uint32_t processors; /* a GPU's multiprocessors or compute units; 0 if it does not say */
} pumice_device_info;

typedef struct pumice_device_desc {
    size_t struct_size;
    /* "auto", "cpu", "gpu", "low-power", an index, a UUID, or part of a name in any case. Default: $PUMICE_DEVICE, else
     * "auto", which takes a discrete GPU, then an integrated one, then the CPU, and never a software driver. */
    const char *select;
    uint32_t disable;        /* pumice_feature bits to do without, added to $PUMICE_DISABLE */
    uint32_t threads;        /* default: the cores that the process may use */
    uint64_t memory_cap;     /* most bytes of device memory to reserve; default: no cap */
    pumice_limits limits;    /* each field that is set tightens the device's own limit */
    pumice_logger logger;    /* receives the notices of everything on this device */
    const char *dump_folder; /* receives the WGSL and SPIR-V of every kernel that is built */
} pumice_device_desc;

PUMICE_API pumice_status pumice_device_open(const pumice_device_desc *desc, pumice_device **device, pumice_error *err);
PUMICE_API void pumice_device_close(pumice_device *device);
PUMICE_API const pumice_device_info *pumice_device_get_info(const pumice_device *device);

/* The process's shared device, opened with default options on first use. A failure is remembered. Never close it. */
PUMICE_API pumice_status pumice_device_default(pumice_device **device, pumice_error *err);

typedef enum pumice_default_state {
    PUMICE_DEFAULT_NOT_TRIED,
    PUMICE_DEFAULT_OPEN,
    PUMICE_DEFAULT_FAILED
} pumice_default_state;
/* Opens nothing. */
PUMICE_API pumice_default_state pumice_device_default_state(void);

/* Owned by the library, which may add fields at the end. */
typedef struct pumice_device_list {
    uint32_t count;
    const pumice_device_info *const *devices; /* by index; the CPU is first */
    const pumice_device_info *chosen;         /* what pumice_device_open would take; NULL if it would fail */
    const char *problem; /* why nothing is chosen, or else why Vulkan lists no device; NULL if neither */
} pumice_device_list;

/* Describes every device as `desc` would open it, and opens none. */
PUMICE_API pumice_status pumice_device_list_create(const pumice_device_desc *desc, pumice_device_list **list,
                                                   pumice_error *err);
PUMICE_API void pumice_device_list_destroy(pumice_device_list *list);

/* Lower-case words, such as "discrete", "push-descriptors" and "f16". NULL for a value that has none, so the features
 * can be walked bit by bit. */
PUMICE_API const char *pumice_device_kind_name(pumice_device_kind kind);
PUMICE_API const char *pumice_feature_name(pumice_feature feature);
PUMICE_API const char *pumice_scalar_name(pumice_scalar scalar);

typedef struct pumice_pool_usage {
    uint64_t in_use;   /* bytes that live buffers asked for */
    uint64_t padding;  /* added to those for alignment */
    uint64_t reserved; /* taken from the driver: the two above, and free space */
    uint64_t peak;     /* the most that was ever reserved */
    uint64_t buffers, blocks;
} pumice_pool_usage;

typedef struct pumice_memory_usage {
    pumice_pool_usage device; /* what `memory_cap` limits */
    pumice_pool_usage host;   /* upload, read-back and staging memory */
} pumice_memory_usage;

/* All zeros for the CPU. */
PUMICE_API pumice_memory_usage pumice_device_get_memory_usage(pumice_device *device);
/* Gives unused blocks of memory and unused kernels back to the driver. */
PUMICE_API void pumice_device_trim(pumice_device *device);

#ifdef __cplusplus
}
#endif
#endif
