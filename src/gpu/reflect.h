/* What the runtime reads from SPIR-V, and the one change that it makes to it. */
#pragma once

#include "wgsl/wgsl.h"

/* Describes a precompiled module as the compiler would have, with a copy of its words. `entry` names the entry point,
 * or is NULL for the only one, and then points into `words`. This finds a cut or foreign file; it is no validator.
 * Free the module also after a failure. */
pumice_status pm_spirv_reflect(const uint32_t *words, size_t bytes, const char **entry, pm_wgsl_module *module,
                               pumice_error *err);

bool pm_spirv_declares(const uint32_t *words, size_t bytes, uint32_t capability);

/* Moves bindings[i] to set 0, binding i. Only one set can be pushed, and a kernel may then have any number of groups.
 */
pumice_status pm_spirv_flatten_bindings(pm_wgsl_module *module, pumice_error *err);
