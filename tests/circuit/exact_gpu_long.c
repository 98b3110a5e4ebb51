/* As exact_gpu.c, with hundreds of kernels. */
#include "comparisons.h"

static void many_random_circuits_cut_at_every_few_statements(void) {
    check_random_circuits(true, 16, 40, 5);
}

static void many_large_random_circuits(void) {
    check_random_circuits(true, 16, 300, 500);
}

static void much_subnormal_arithmetic(void) {
    check_arithmetic(4000000);
}

static void sha1_matches_plain_c_on_the_gpu(void) {
    check_program("sha1", true, 300);
}

static void nor_does_the_hosts_float_state_reach_the_gpu(void) {
    check_in_odd_float_state(true);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(many_random_circuits_cut_at_every_few_statements),
                     TEST(many_large_random_circuits), TEST(much_subnormal_arithmetic),
                     TEST(sha1_matches_plain_c_on_the_gpu), TEST(nor_does_the_hosts_float_state_reach_the_gpu));
}
