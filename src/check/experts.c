/* Cases for mixtures of experts. */
#include "tensor/experts.h"
#include "check/suites.h"

typedef struct mixture {
    pm_type type;
    uint32_t rows, most, experts, chosen;
    bool normalised;
} mixture;

/* The scores are inputs, as a router's rounding could choose other experts. The first rows tie, and the second half
 * all want the last expert, which then fills several groups. */
static void check_mixture(pm_trial *t, mixture shape) {
    enum { COLUMNS = 64, HIDDEN = 96, OUTPUTS = 37 };
    pm_graph *graph = pm_trial_begin(t, "%u rows (at most %u) through %u of %u experts of %s", shape.rows, shape.most,
                                     shape.chosen, shape.experts, pm_type_name(shape.type));
    pm_rows rows = pm_trial_rows(t, shape.rows, shape.most);
    pm_value scores = pm_trial_input(t, rows, shape.experts);
    if (shape.rows > 2)
        pm_trial_set(t, scores, 0, shape.experts, 0.5F);
    for (size_t row = shape.rows / 2 + 1; row < shape.rows; row++)
        pm_trial_set(t, scores, (row + 1) * shape.experts - 1, 1, 2);
    pm_value x = pm_trial_norm(t, pm_trial_input(t, rows, COLUMNS), 0.2F);
    pm_experts experts = {.chosen = shape.chosen, .normalised = shape.normalised, .activation = PM_UNARY_SILU};
    experts.gate = pm_trial_stack(t, shape.type, shape.experts, HIDDEN, COLUMNS);
    experts.up = pm_trial_stack(t, shape.type, shape.experts, HIDDEN, COLUMNS);
    experts.down = pm_trial_stack(t, shape.type, shape.experts, OUTPUTS, HIDDEN);
    pm_trial_output(t, pm_trial_product(t, x, PM_TYPE_F32, shape.experts)); /* as the router reads x too */
    pm_trial_output(t, pm_graph_experts(graph, x, scores, pm_trial_input(t, rows, OUTPUTS), &experts));
    float tolerance = t->actual.options.only_f16 ? pm_product_tolerance(t) : PM_BYTE_TOLERANCE;
    pm_trial_compare(t, 2 * tolerance); /* two products in a row */
}

static void few_and_many(pm_trial *t) {
    check_mixture(t, (mixture){PM_TYPE_Q4_0, 1, 0, 8, 2, true});
    check_mixture(t, (mixture){PM_TYPE_Q4_0, 3, 4, 8, 2, true});
    check_mixture(t, (mixture){PM_TYPE_Q4_0, 1, 40, 8, 2, true});
    check_mixture(t, (mixture){PM_TYPE_Q4_0, 39, 40, 8, 2, true});
}

static void mixtures(pm_trial *t) {
    few_and_many(t);
    if (!pm_on_cpu(t) && !t->desc.thorough)
        return;
    check_mixture(t, (mixture){PM_TYPE_F16, 1, 0, 3, 1, false});
    check_mixture(t, (mixture){PM_TYPE_F16, 300, 0, 3, 3, false});
    check_mixture(t, (mixture){PM_TYPE_Q4TP, 1, 0, 131, 8, false});
    check_mixture(t, (mixture){PM_TYPE_Q4TP, 70, 128, 131, 8, true});
    t->actual.options.unfused = true;
    few_and_many(t);
}

static void in_bytes(pm_trial *t) {
    t->actual.options.only_f16 = false;
    few_and_many(t);
}

/* Three experts fit a binding. */
static void in_parts(pm_trial *t) {
    check_mixture(t, (mixture){PM_TYPE_F32, 1, 0, 8, 2, true});
    check_mixture(t, (mixture){PM_TYPE_F32, 13, 16, 8, 2, true});
}

static void stacks_in_parts(pm_trial *t) {
    pumice_device_desc device = t->device;
    device.limits.binding_bytes = 80 << 10;
    pm_check_on(t, device, in_parts);
}

const pm_suite pm_expert_suites[] = {
    {"experts", PM_ON_BOTH, mixtures},
    {"experts in bytes", PM_ON_GPU_IF_THOROUGH, in_bytes},
    {"experts in parts", PM_ON_GPU, stacks_in_parts},
    {0},
};
