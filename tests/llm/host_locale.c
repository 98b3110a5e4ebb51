/* Reads the model at $MODEL, whose norm epsilon is 1.5e-5, as a host program with a decimal comma would. */
#include "base/system.h"
#include "llm/architecture.h"
#include "support/check.h"

#include <locale.h>

static void settings_keep_their_fractions(void) {
    CHECK(setlocale(LC_ALL, "") && *localeconv()->decimal_point == ',');
    pm_checkpoint *checkpoint = NULL;
    pm_architecture architecture;
    CHECK_OK(pm_checkpoint_open(pm_environment("MODEL"), &checkpoint, &test_error));
    CHECK_OK(pm_architecture_read(checkpoint, &architecture, &test_error));
    CHECK(architecture.norm_epsilon == 1.5e-5F);
    CHECK(*localeconv()->decimal_point == ',');
    pm_checkpoint_close(checkpoint);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(settings_keep_their_fractions));
}
