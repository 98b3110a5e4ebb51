/* The kernels of a GPU with no optional feature against the CPU's defining loops. */
#include "gpu_checks.h"

static void on_the_floor(void) {
    check_gpu(floor_device(), NULL, false);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(on_the_floor));
}
