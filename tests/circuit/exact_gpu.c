/* A GPU's interpreter and stages give the reference's 32 bits. */
#include "comparisons.h"

static void random_circuits_on_the_gpu(void) {
    check_random_circuits(true, 4, 16, 200);
}

static void subnormal_arithmetic_is_the_processors(void) {
    check_arithmetic(20000);
}

static void search_matches_plain_c_on_the_gpu(void) {
    check_program("search", true, 2000);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(random_circuits_on_the_gpu), TEST(subnormal_arithmetic_is_the_processors),
                     TEST(search_matches_plain_c_on_the_gpu));
}
