/* For test_families.py: the folders that SHORT and FULL name describe the same decoder. */
#include "base/system.h"
#include "llm/architecture.h"
#include "support/check.h"

#include <string.h>

static void describe(const char *variable, unsigned char bytes[sizeof(pm_architecture)]) {
    static pm_architecture architecture; /* static, so that its padding is 0 */
    pm_checkpoint *checkpoint = NULL;
    CHECK_OK(pm_checkpoint_open(pm_environment(variable), &checkpoint, &test_error));
    CHECK_OK(pm_architecture_read(checkpoint, &architecture, &test_error));
    pm_checkpoint_close(checkpoint);
    memcpy(bytes, &architecture, sizeof architecture);
}

static void the_descriptions_are_equal(void) {
    unsigned char first[sizeof(pm_architecture)];
    unsigned char second[sizeof(pm_architecture)];
    describe("SHORT", first);
    describe("FULL", second);
    CHECK(memcmp(first, second, sizeof first) == 0);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(the_descriptions_are_equal));
}
