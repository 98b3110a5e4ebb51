/* The cases, in suites. Sizes lie below, at and above the tiles of every back end. A GPU compiles a kernel for each
 * width, so cases vary the number of rows freely and the widths sparingly. */
#pragma once

#include "backend/gpu/context.h"
#include "check/trial.h"

/* Where a suite runs, as bits. */
enum { PM_ON_CPU = 1, PM_ON_GPU = 2, PM_ON_BOTH = 3, PM_ON_GPU_IF_THOROUGH = 4 };

/* A suite may change the targets' options. It starts with f32 on the CPU. On a GPU it starts with the default
 * precision, but without bytes, which have suites of their own. */
typedef struct pm_suite {
    const char *name;
    unsigned where;
    void (*run)(pm_trial *t);
} pm_suite;

/* Each list ends with a suite that has no name. */
extern const pm_suite pm_row_suites[], pm_storage_suites[], pm_product_suites[], pm_narrowing_suites[],
    pm_attention_suites[], pm_expert_suites[], pm_image_suites[], pm_limit_suites[], pm_extreme_suites[];

/* Runs cases with another device as the actual target. */
void pm_check_on(pm_trial *t, pumice_device_desc device, void (*run)(pm_trial *t));

/* Loops `*name` over a list of numbers. */
#define PM_EACH(name, ...) PM_SWEEP_IF(true, 0, name, __VA_ARGS__)
/* The same, but a GPU takes only the first `quick` of them unless the check is thorough. */
#define PM_SWEEP(t, quick, name, ...) PM_SWEEP_IF(pm_on_cpu(t) || (t)->desc.thorough, quick, name, __VA_ARGS__)
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define PM_SWEEP_IF(whole, quick, name, ...)                                \
    for (const uint32_t name##_list[] = {__VA_ARGS__}, *name = name##_list; \
         name < name##_list + ((whole) ? PM_COUNT(name##_list) : (quick)); name++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool pm_on_cpu(const pm_trial *t) {
    return !t->actual.stream;
}

static inline float pm_f32_tolerance(const pm_trial *t) {
    return pm_on_cpu(t) ? 1e-5F : 2e-5F;
}

/* Only on a GPU. */
static inline const pm_lanes *pm_lanes_of(const pm_trial *t) {
    return &((const pm_gpu_backend *)t->actual.backend)->lanes;
}

static inline bool pm_narrows_to_f16(const pm_trial *t) {
    return !pm_on_cpu(t) && pm_lanes_of(t)->operands_fit && t->actual.options.precision == PUMICE_PRECISION_DEFAULT;
}

/* A software driver takes seconds to build each kernel. So unless the check is thorough, most suites give it one type
 * of each kind, and only plain products of one row decode them all. */
static inline bool pm_can_afford(const pm_trial *t, pm_type type) {
    return t->desc.thorough || pumice_device_get_info(t->actual.device)->kind != PUMICE_DEVICE_SOFTWARE ||
           type == PM_TYPE_F32 || type == PM_TYPE_F16 || type == PM_TYPE_Q4_K || type == PM_TYPE_IQ4_NL ||
           type == PM_TYPE_Q4TP;
}

/* Operands rounded to f16 are off by up to 2^-11 each. */
static inline float pm_product_tolerance(const pm_trial *t) {
    return pm_narrows_to_f16(t) ? 2e-3F : pm_f32_tolerance(t);
}

/* Rounding activations to 8 bits costs 0.4% of a typical result. */
#define PM_BYTE_TOLERANCE 2e-2F

/* A GPU takes q4tp's scales from a closed form, where the definition has a recurrence. */
static inline float pm_decoding_tolerance(pm_type type) {
    return type == PM_TYPE_Q4TP ? 1e-5F : 0;
}

static inline const char *pm_type_name(pm_type type) {
    return pm_type_get_info(type)->name;
}

static inline uint32_t pm_whole_blocks(pm_type type, uint32_t columns) {
    return PM_ROUND_UP(columns, pm_type_get_info(type)->block_values);
}

/* Not a whole number of a GPU's sweeps, and where the type allows it, of units or quads. */
static inline uint32_t pm_awkward_columns(pm_type type) {
    uint32_t block = pm_type_get_info(type)->block_values;
    return block == 1 ? 173 : block == 32 ? 160 : 3 * block;
}

/* Parts of graphs, with random weights. The norm's result is of order `size`. */
pm_value pm_trial_product(pm_trial *t, pm_value x, pm_type type, uint32_t outputs);
pm_value pm_trial_norm(pm_trial *t, pm_value x, float size);

/* Cases that several suites run. `rows` and `most` are as for pm_trial_rows. */
void pm_check_gather(pm_trial *t, pm_type type, uint32_t rows, uint32_t most, uint32_t columns);
void pm_check_row_ops(pm_trial *t, uint32_t rows, uint32_t most, uint32_t columns);
void pm_check_views(pm_trial *t, uint32_t rows, uint32_t columns);
void pm_check_batches(pm_trial *t, uint32_t batches, uint32_t rows, uint32_t outputs, uint32_t columns);

typedef struct pm_product_case {
    pm_type type;
    uint32_t rows, most, outputs, columns;
    float outlier; /* if not 0, replaces one activation in every other row */
} pm_product_case;
typedef struct pm_product_values {
    pm_value x, weights, y;
} pm_product_values;
/* Starts a case whose output is one product. */
pm_product_values pm_begin_product(pm_trial *t, const char *what, pm_product_case shape);
void pm_check_product(pm_trial *t, pm_product_case shape, float tolerance);

/* `rows` new positions after `past` cached ones. The page table is shuffled and every unused cache row is NaN. */
typedef struct pm_attention_case {
    pm_type cache_type;
    uint32_t rows, most, past, heads, key_heads, head_size;
    uint32_t window;
    float cap;
    bool separate; /* each row is a sequence of its own; the first has `past` cached positions, and the others fewer */
} pm_attention_case;
void pm_check_attention(pm_trial *t, pm_attention_case shape, float tolerance);
/* Each batch has `past` more keys than queries. The cache's type and `most` are not used. */
void pm_check_dense_attention(pm_trial *t, pm_attention_case shape, uint32_t batches, bool causal);
/* A whole Llama layer, heads * head_size wide, with every pattern that a back end may fuse. */
void pm_check_layer(pm_trial *t, pm_type type, pm_attention_case shape, pm_pairing pairing, uint32_t hidden,
                    float tolerance);
/* With f16 anywhere in it: a layer chains four products and a softmax. */
#define PM_LAYER_TOLERANCE 8e-3F
