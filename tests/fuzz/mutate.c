/* Feeds a target its seeds and then seeded mutations of them, without libFuzzer. Prints how many of each it accepted.
 *
 *     test_fuzz TARGET ROUNDS SEED... */
#include "base/memory.h"
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_PIECE = 24 };

/* Writes a number that is small, near a power of two or random, over 1, 2, 4 or 8 bytes. */
static void write_number(pm_string *input) {
    uint32_t kind = random_bits() % 3;
    uint64_t number = random_bits();
    if (kind < 2)
        number = kind == 0 ? number % 64 : (UINT64_C(2) << number % 64) - number / 64 % 2;
    size_t width = (size_t)1 << random_bits() % 4, place = random_bits() % input->size;
    memcpy(input->bytes + place, &number, PM_MIN(width, input->size - place));
}

/* Puts a piece of the donor in the place of a few bytes, or now and then of all the rest. */
static pm_string spliced(pm_mapping seed, pm_mapping donor) {
    size_t start = random_bits() % seed.size, from = random_bits() % donor.size;
    size_t dropped = random_bits() % 8 ? random_bits() % LONGEST_PIECE : seed.size;
    size_t end = PM_MIN(start + dropped, seed.size), taken = 1 + random_bits() % LONGEST_PIECE;
    pm_string input = {0};
    pm_string_append(&input, seed.bytes, start);
    pm_string_append(&input, donor.bytes + from, PM_MIN(taken, donor.size - from));
    pm_string_append(&input, seed.bytes + end, seed.size - end);
    return input;
}

static bool feed_mutation(fuzz_target *feed, pm_mapping seed, pm_mapping donor) {
    bool splices = random_bits() % 2;
    pm_string input = {0};
    if (splices)
        input = spliced(seed, donor);
    else
        pm_string_append(&input, seed.bytes, seed.size);
    CHECK(!input.failed);
    for (uint32_t count = splices ? 0 : 1 + random_bits() % 3; count > 0; count--)
        write_number(&input);
    uint8_t *exact = PM_NEW(uint8_t, input.size); /* so that a sanitizer sees a read past the end */
    CHECK(exact);
    memcpy(exact, input.bytes, input.size);
    bool accepted = feed((pm_mapping){exact, input.size});
    pm_free(exact);
    pm_free(input.bytes);
    return accepted;
}

static char **arguments;

static void mutations(void) {
    fuzz_target *feed = fuzz_find_target(arguments[1]);
    PM_LIST(pm_mapping) seeds = {0};
    unsigned long accepted_seeds = 0, accepted = 0;
    for (char **path = arguments + 3; *path; path++) {
        pm_mapping seed;
        CHECK_OK(pm_file_map(*path, &seed, &test_error));
        CHECK(seed.size > 0 && PM_PUSH(&seeds, seed));
        accepted_seeds += feed(seed);
    }
    CHECK(seeds.count > 0);
    for (unsigned long round = strtoul(arguments[2], NULL, 10); round > 0; round--)
        accepted += feed_mutation(feed, seeds.items[round % seeds.count], seeds.items[random_bits() % seeds.count]);
    printf("accepted %lu %lu\n", accepted_seeds, accepted);
    for (size_t i = 0; i < seeds.count; i++)
        pm_file_unmap(&seeds.items[i]);
    pm_free(seeds.items);
}

int main(int argc, char **argv) {
    CHECK_THAT(argc > 3, "usage: test_fuzz TARGET ROUNDS SEED...");
    arguments = argv;
    return RUN_TESTS(1, argv, TEST(mutations));
}
