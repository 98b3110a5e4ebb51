/* WGSL to SPIR-V. Calls share nothing, so any number may run at once. */
#pragma once

#include "base/string.h"

#include <pumice/compute.h>

/* What @keep_specials asks for. NaN stands for infinities and signed zeros too. */
typedef enum pm_special { PM_F32_NAN = 1, PM_F16_NAN = 2, PM_F16_SUBNORMALS = 4 } pm_special;

typedef struct pm_wgsl_options {
    pm_span source;
    const char *name;  /* starts each error: NAME:LINE:COLUMN */
    const char *entry; /* NULL for the only compute entry point */
    const pumice_constant *constants;
    uint32_t constant_count;
    bool unchecked;
    uint32_t features; /* the device's pumice_feature bits; a missing one is emulated or refused by name */
    const pumice_matrix_shape *matrix_shapes; /* the device's; with none, any subgroup matrix compiles */
    uint32_t matrix_shape_count;
    uint32_t specials; /* the pm_special bits that the device can keep */
} pm_wgsl_options;

/* A buffer that the emitted code uses. */
typedef struct pm_wgsl_binding {
    uint32_t group, binding;
    bool uniform;
    bool read, written; /* by the emitted code, whatever the declaration allows */
    uint64_t least_bytes;
} pm_wgsl_binding;

typedef struct pm_wgsl_module {
    uint32_t *words; /* SPIR-V 1.5 with one entry point, named "main" */
    size_t word_count;
    pm_wgsl_binding *bindings; /* sorted by group and binding, each once */
    uint32_t binding_count;
    uint32_t workgroup_size[3];
    uint32_t workgroup_bytes, immediate_bytes;
    uint32_t features; /* the pumice_feature bits that the code uses */
} pm_wgsl_module;

pumice_status pm_wgsl_compile(const pm_wgsl_options *options, pm_wgsl_module *module, pumice_error *err);
void pm_wgsl_module_free(pm_wgsl_module *module);
