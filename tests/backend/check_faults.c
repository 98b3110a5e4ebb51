/* Fails each host allocation of a check in turn. Cases are written without checks, so none may trip over a failure. */
#include "support/check.h"
#include "support/faults.h"

#include <pumice/check.h>

static bool stop_after_a_case(void *failed, const pumice_check_result *result) {
    CHECK_THAT(!result->error || result->error->status == PUMICE_ERR_MEMORY, "%s", result->error->message);
    *(bool *)failed = result->error;
    return false;
}

static void every_allocation_may_fail(void) {
    static const char *const suites[] = {"gathers",           "norms", "broadcasts", "indices", "order",
                                         "attention for one", "layers"};
    for (size_t i = 0; i < PM_COUNT(suites); i++) {
        bool fired = true;
        for (size_t allowed = 0; fired; allowed++) {
            bool case_failed = false;
            fail_allocation_after(allowed, false);
            pumice_status status = pumice_check(
                PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = 1),
                PUMICE_DESC(pumice_check_desc, .only = suites[i], .report = stop_after_a_case, .user = &case_failed),
                &test_error);
            fired = stop_failing_allocations();
            CHECK_THAT(fired == (case_failed || status == PUMICE_ERR_MEMORY), "%s, allocation %zu: %s", suites[i],
                       allowed, test_error.message);
        }
    }
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(every_allocation_may_fail));
}
