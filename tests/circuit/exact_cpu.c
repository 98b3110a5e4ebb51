/* The SIMD loops give the reference's 32 bits. */
#include "circuit/programs.h"
#include "comparisons.h"

#include <string.h>

static void random_circuits_on_the_cpu(void) {
    check_random_circuits(false, 240, 80, 5);
}

static void the_hosts_rounding_and_flushing_change_nothing(void) {
    check_in_odd_float_state(false);
}

static void programs_match_plain_c_on_the_cpu(void) {
    uint8_t abc[64] = {'a', 'b', 'c', 0x80, [63] = 24}, digest[20], position;
    cli_find_program("sha1")->compute(cli_find_program("sha1"), abc, digest);
    CHECK(memcmp(digest, "\xa9\x99\x3e\x36\x47\x06\x81\x6a\xba\x3e\x25\x71\x78\x50\xc2\x6c\x9c\xd0\xd8\x9d", 20) == 0);
    cli_find_program("search")->compute(NULL, (const uint8_t *)"that was thin, and then the end.", &position);
    CHECK(position == 19);
    check_program("search", false, 5000);
    check_program("sha1", false, 300);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(random_circuits_on_the_cpu), TEST(the_hosts_rounding_and_flushing_change_nothing),
                     TEST(programs_match_plain_c_on_the_cpu));
}
