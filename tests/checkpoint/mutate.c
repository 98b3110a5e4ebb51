/* Feeds the fuzz target seeded mutations of a valid file, and prints how many it accepted, for test_fuzz.py. */
#include "base/file.h"
#include "base/memory.h"
#include "check/random.h"
#include "fuzz.h"
#include "support/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Writes a number that is small, near a power of two or random, over 1, 2, 4 or 8 bytes. */
static void mutate(uint64_t *state, uint8_t *bytes, size_t size) {
    uint32_t kind = pm_random_bits(state) % 3;
    uint64_t number = pm_random_bits(state);
    if (kind < 2)
        number = kind == 0 ? number % 64 : (UINT64_C(2) << number % 64) - number / 64 % 2;
    size_t width = (size_t)1 << pm_random_bits(state) % 4;
    size_t place = pm_random_bits(state) % size;
    memcpy(bytes + place, &number, PM_MIN(width, size - place));
}

int main(int argc, char **argv) {
    CHECK_THAT(argc == 3, "usage: test_checkpoint_mutate FILE ROUNDS");
    pm_mapping seed;
    CHECK_OK(pm_file_map(argv[1], &seed, &test_error));
    CHECK(fuzz_checkpoint(seed.bytes, seed.size));
    uint64_t state = 1;
    unsigned long accepted = 0;
    for (unsigned long rounds = strtoul(argv[2], NULL, 10); rounds > 0; rounds--) {
        size_t size = rounds % 16 == 0 ? 1 + pm_random_bits(&state) % seed.size : seed.size;
        uint8_t *bytes = pm_alloc(size, 1);
        CHECK(bytes);
        memcpy(bytes, seed.bytes, size);
        for (uint32_t count = 1 + pm_random_bits(&state) % 3; count > 0; count--)
            mutate(&state, bytes, size);
        accepted += fuzz_checkpoint(bytes, size);
        pm_free(bytes);
    }
    printf("%lu\n", accepted);
    pm_file_unmap(&seed);
    return 0;
}
