/* Built-in kernels are joined from constants and from the parts in kernels/, which the build embeds. */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "gpu/cache.h"
#include "tensor/view.h"

#include <pumice/compute.h>

/* Names a kernel exactly. Zero is empty; running out of memory is reported by pm_cookbook_add. */
typedef struct pm_recipe {
    pm_string text;
    pm_string name; /* for profiles and errors */
} pm_recipe;

/* `part` is a file's path under kernels/ without ".wgsl". */
void pm_recipe_part(pm_recipe *recipe, const char *part);
void pm_recipe_number(pm_recipe *recipe, const char *constant, uint32_t value);
void pm_recipe_numbers(pm_recipe *recipe, const char *constant, const uint32_t *values, uint32_t count);
/* A flag that is set also shows in the kernel's name. */
void pm_recipe_flag(pm_recipe *recipe, const char *constant, bool value);

/* Starts a kernel on launch.wgsl whose input rows have `columns` values. `subgroup_size` is the device's for a kernel
 * that uses subgroups, else 0. */
pm_recipe pm_recipe_start(const char *part, uint32_t columns, uint32_t subgroup_size);
/* The columns of a kernel that takes its width from the launch. */
enum { PM_ANY_COLUMNS = 4 };
/* For a kernel that takes `rank` pairs of numbers in the launch's view. */
pm_recipe pm_recipe_start_with_view(const char *part, uint32_t columns, uint32_t rank);

pm_recipe pm_recipe_copy(const pm_recipe *recipe);
void pm_recipe_free(pm_recipe *recipe);

/* Mixes in the source of every part, for a note that a change to the kernels outdates. */
void pm_digest_add_parts(pm_digest *digest);

/* Collects distinct recipes, to build them all at once. Zero is empty. */
typedef struct pm_cookbook {
    PM_LIST(pm_recipe) recipes;
    pm_map indices;
    pumice_kernel **kernels; /* by index, once built */
} pm_cookbook;

/* Takes over the recipe, also on failure. */
pumice_status pm_cookbook_add(pm_cookbook *book, pm_recipe *recipe, size_t *index, pumice_error *err);
pumice_status pm_cookbook_build(pm_cookbook *book, pumice_device *device, pumice_error *err);
void pm_cookbook_free(pm_cookbook *book);

/* The bindings and the immediates of launch.wgsl. */
typedef enum pm_slot {
    PM_SLOT_FIRST,  /* weights or keys */
    PM_SLOT_SECOND, /* twin weights, factors or values */
    PM_SLOT_INPUT,
    PM_SLOT_SIDE, /* gains, row scales or the page table */
    PM_SLOT_OUTPUT,
    PM_SLOT_EXTRA,
    PM_SLOT_INDICES,
    PM_SLOT_EXTENTS,
    PM_SLOT_COUNT
} pm_slot;

typedef struct pm_immediates {
    uint32_t base[3], most_rows, extent, pitch, first, count, limit, zero;
    float factor, scale;
    uint32_t view[PM_MAX_RANK][2];
} pm_immediates;

/* In the generated source; ends with a NULL name. */
typedef struct pm_kernel_part {
    const char *name;
    const unsigned char *text;
} pm_kernel_part;
extern const pm_kernel_part pm_kernel_parts[];
