/* Chooses the suites that suit a device, and runs them. */
#include "check/suites.h"

#include <string.h>

void pm_check_on(pm_trial *t, pumice_device_desc device, void (*run)(pm_trial *t)) {
    pm_target outer = t->actual;
    pm_target inner;
    if (pm_target_open(&device, &inner, &t->graph.error) == PUMICE_OK) {
        t->actual = inner;
        t->actual.options = outer.options;
        run(t);
    } else {
        pm_trial_begin(t, "opening the device again");
        pm_trial_end(t);
    }
    pm_target_close(&inner);
    t->actual = outer;
}

static bool is_chosen(const pm_trial *t, const pm_suite *suite) {
    unsigned here = pm_on_cpu(t) ? PM_ON_CPU : PM_ON_GPU | (t->desc.thorough ? PM_ON_GPU_IF_THOROUGH : 0);
    return (suite->where & here) && (!t->desc.only || strstr(suite->name, t->desc.only));
}

/* Each suite starts from the seed, so that it can be repeated alone. */
static void run_suite(pm_trial *t, const pm_suite *suite) {
    pm_target expected = t->expected;
    t->suite = suite->name;
    t->random = t->desc.seed;
    t->expected.options = (pm_program_options){.reference = true};
    t->actual.options =
        (pm_program_options){pm_on_cpu(t) ? PUMICE_PRECISION_F32 : PUMICE_PRECISION_DEFAULT, .only_f16 = true};
    suite->run(t);
    t->expected = expected;
}

static pumice_status run_suites(pm_trial *t, pumice_error *err) {
    if (t->desc.opened)
        PM_TRY(pm_target_use(t->desc.opened, &t->actual, err));
    else
        PM_TRY(pm_target_open(&t->device, &t->actual, err));
    PM_TRY(pm_target_open(PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = 1), &t->expected, err));
    const pm_suite *const lists[] = {pm_row_suites,       pm_storage_suites,   pm_product_suites,
                                     pm_narrowing_suites, pm_attention_suites, pm_expert_suites,
                                     pm_image_suites,     pm_limit_suites,     pm_extreme_suites};
    for (size_t i = 0; i < PM_COUNT(lists); i++)
        for (const pm_suite *suite = lists[i]; suite->name && !t->cancelled; suite++)
            if (is_chosen(t, suite))
                run_suite(t, suite);
    if (t->cancelled)
        return pm_fail(err, PUMICE_ERR_CANCELLED, "checking was cancelled");
    if (t->cases == 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "no suite for this device has '%s' in its name", t->desc.only);
    if (t->failures > 0)
        return pm_fail(err, t->first_failure.status, "%u of %u cases failed, the first being %s", t->failures, t->cases,
                       t->first_failure.message);
    return PUMICE_OK;
}

pumice_status pumice_check(const pumice_device_desc *device, const pumice_check_desc *desc, pumice_error *err) {
    pm_trial trial = {0};
    PM_TRY(PM_DESC_READ(pumice_device_desc, &trial.device, device, err));
    PM_TRY(PM_DESC_READ(pumice_check_desc, &trial.desc, desc, err));
    trial.device.struct_size = sizeof trial.device;
    pumice_status status = run_suites(&trial, err);
    pm_target_close(&trial.expected);
    pm_target_close(&trial.actual);
    return status;
}
