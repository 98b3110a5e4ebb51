/* Numbers in a host program whose locale has a decimal comma. */
#include "base/memory.h"
#include "base/string.h"
#include "support/check.h"

#include <locale.h>
#include <string.h>

static void numbers_keep_their_point(void) {
    if (!setlocale(LC_NUMERIC, "de_DE"))
        skip_tests("the German locale could not be built");
    char *end;
    CHECK(pm_parse_double("1.5e-5,", &end) == 1.5e-5 && *end == ',');
    pm_string text = {0};
    pm_string_append_double(&text, 0.25, 9);
    pm_string_printf(&text, " %g", 0.25);
    CHECK(strcmp(text.bytes, "0.25 0,25") == 0);
    pm_free(text.bytes);
    setlocale(LC_NUMERIC, "C");
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(numbers_keep_their_point));
}
