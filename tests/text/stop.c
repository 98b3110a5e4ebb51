/* Stop strings against a search of the whole text. */
#include "text/stop.h"

#include "support/check.h"

#include <pumice/generate.h>

#include <string.h>

static void random_text(char *text, size_t size) {
    for (size_t i = 0; i < size; i++)
        text[i] = "aab"[random_bits() % 3];
    text[size] = '\0';
}

/* The longest start of a string that the first `end` bytes end with: of a whole one, or else of part of one. */
static size_t longest_match(const char *text, size_t end, const char *const *strings, size_t count, bool whole) {
    size_t longest = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t size = whole ? strlen(strings[i]) : 1; size <= PM_MIN(end, strlen(strings[i])); size++)
            if (memcmp(text + end - size, strings[i], size) == 0)
                longest = PM_MAX(longest, size);
    return longest;
}

static void check_stream(const char *text, const char *const *strings, size_t count) {
    enum { MOST_CHUNK = 5 };
    size_t size = strlen(text), stop_end = 1, given = 0;
    while (stop_end <= size && longest_match(text, stop_end, strings, count, true) == 0)
        stop_end++;
    pm_stopper *stopper = NULL;
    CHECK_OK(pm_stopper_create(strings, count, MOST_CHUNK, &stopper, &test_error));
    for (size_t end = 0; end < PM_MIN(size, stop_end);) {
        size_t chunk = random_bits() % (MOST_CHUNK + 1);
        chunk = PM_MIN(chunk, size - end);
        bool stopped = pm_stopper_push(stopper, (pm_span){text + end, chunk});
        end = PM_MIN(end + chunk, stop_end);
        pm_span taken = pm_stopper_take(stopper, false);
        CHECK(stopped == (end == stop_end) && memcmp(taken.bytes, text + given, taken.size) == 0);
        given += taken.size;
        CHECK_THAT(given == end - longest_match(text, end, strings, count, stopped),
                   "%zu of %zu bytes of %s were given", given, end, text);
    }
    CHECK(pm_span_is(pm_stopper_take(stopper, true), stop_end > size ? text + given : ""));
    pm_stopper_destroy(stopper);
}

static void just_what_may_become_a_stop_string_is_held_back(void) {
    for (int trial = 0; trial < 3000; trial++) {
        char text[41], strings[3][10];
        random_text(text, sizeof text - 1);
        for (size_t i = 0; i < PM_COUNT(strings); i++)
            random_text(strings[i], 1 + random_bits() % (sizeof strings[i] - 1));
        check_stream(text, (const char *[]){strings[0], strings[1], strings[2]}, random_bits() % 4);
    }
}

static void a_token_may_hold_text_and_a_stop_string(void) {
    pm_stopper *stopper = NULL;
    CHECK_OK(pm_stopper_create((const char *[]){"\n"}, 1, 8, &stopper, &test_error));
    CHECK(pm_stopper_push(stopper, pm_span_of("!\n")) && pm_span_is(pm_stopper_take(stopper, true), "!"));
    pm_stopper_destroy(stopper);
}

static void the_limits_hold(void) {
    char longest[PUMICE_MAX_STOP_SIZE + 2] = {0};
    memset(longest, 'a', PUMICE_MAX_STOP_SIZE + 1);
    pm_stopper *stopper = NULL;
    const char *wrong[][2] = {{longest, "1025 bytes"}, {"", "0 bytes"}, {NULL, "0 bytes"}, {"a\x8b", "not UTF-8"}};
    for (size_t i = 0; i < PM_COUNT(wrong); i++)
        CHECK_FAILS(pm_stopper_create(wrong[i], 1, 8, &stopper, &test_error), PUMICE_ERR_ARGUMENT, wrong[i][1]);
    CHECK_FAILS(pm_stopper_create(wrong[0], 65, 8, &stopper, &test_error), PUMICE_ERR_ARGUMENT, "65 stop strings");
    check_stream(longest, (const char *[]){longest + 1}, 1);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(just_what_may_become_a_stop_string_is_held_back),
                     TEST(a_token_may_hold_text_and_a_stop_string), TEST(the_limits_hold));
}
