/* Every GPU kernel against the CPU's defining loops, at every size that the checks know. */
#include "gpu_checks.h"

static void on_the_whole_device(void) {
    check_gpu(whole_device(), NULL, true);
}

static void without_the_matrix_units(void) {
    check_gpu(without_matrices(), NULL, true);
}

static void on_the_floor(void) {
    check_gpu(floor_device(), NULL, true);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(on_the_whole_device), TEST(without_the_matrix_units), TEST(on_the_floor));
}
