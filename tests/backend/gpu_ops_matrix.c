/* The main kernels for matrix units against the CPU's defining loops. */
#include "check/trial.h"
#include "gpu_checks.h"

/* lavapipe takes seconds to build each matrix kernel, so the other suites meet them in gpu_ops_long.c. */
static void on_the_matrix_units(void) {
    static const char *const suites[] = {"products of one row", "products of every type", "products in a chain",
                                         "attention for many rows"};
    for (size_t i = 0; i < PM_COUNT(suites); i++)
        check_gpu(whole_device(), suites[i], false);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(on_the_matrix_units));
}
