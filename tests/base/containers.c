/* Allocation, lists, arenas, strings and maps, with and without memory. */
#include "base/map.h"
#include "base/memory.h"
#include "support/check.h"
#include "support/faults.h"

#include <stdalign.h>
#include <string.h>

static void sizes_cannot_overflow(void) {
    pm_arena arena = {0};
    PM_LIST(uint64_t) list = {0};
    pm_string string = {0};
    CHECK(!pm_alloc(SIZE_MAX / 2 + 2, 2));
    CHECK(!pm_arena_alloc(&arena, SIZE_MAX - 3, 1));
    CHECK(!pm_arena_copy(&arena, "", SIZE_MAX));
    CHECK(!PM_RESERVE(&list, SIZE_MAX / 8 + 2) && list.capacity == 0);
    CHECK(!pm_pages_alloc(SIZE_MAX / 2));
    pm_string_append(&string, "", SIZE_MAX);
    CHECK(string.failed);
}

static void empty_allocations_are_valid(void) {
    pm_arena arena = {0};
    void *heap = pm_alloc(0, 8), *pages = pm_pages_alloc(0);
    char *nothing = pm_format("%s", "");
    CHECK(heap && pages && pm_arena_alloc(&arena, 0, 8) && nothing && !*nothing);
    pumice_free(nothing);
    pm_free(heap);
    pm_pages_free(pages, 0);
    pm_arena_free(&arena);
}

static void arena_pieces_are_zeroed_aligned_and_apart(void) {
    enum { PIECES = 250 };
    pm_arena arena = {0};
    uint8_t *pieces[PIECES];
    size_t sizes[PIECES];
    for (size_t i = 0; i < PIECES; i++) {
        sizes[i] = random_bits() % (i % 10 ? 3000 : 100000);
        pieces[i] = PM_ARENA_NEW(&arena, uint8_t, sizes[i]);
        CHECK(pieces[i] && (uintptr_t)pieces[i] % alignof(max_align_t) == 0);
        for (size_t j = 0; j < sizes[i]; j++)
            pieces[i][j] += (uint8_t)(i + 1);
    }
    for (size_t i = 0; i < PIECES; i++)
        for (size_t j = 0; j < sizes[i]; j++)
            CHECK(pieces[i][j] == i + 1);
    pm_arena_free(&arena);
}

static void strings_hold_any_bytes(void) {
    pm_string string = {0};
    pm_string_append(&string, NULL, 0);
    CHECK(string.bytes && !*string.bytes);
    pm_string_append(&string, "a\0b", 3);
    pm_string_printf(&string, "%05000d", 7);
    CHECK(string.size == 5003 && memcmp(string.bytes, "a\0b", 3) == 0 && strcmp(string.bytes + 5001, "07") == 0);
    CHECK(pm_span_is((pm_span){string.bytes, 1}, "a") && !pm_span_is((pm_span){string.bytes, 2}, "a"));
    CHECK(pm_span_is((pm_span){0}, ""));
    pm_free(string.bytes);
}

static void map_finds_and_replaces(void) {
    enum { KEYS = 5000 };
    static uint32_t keys[KEYS];
    pm_map map = {0};
    size_t value;
    CHECK(!pm_map_get(&map, pm_span_of("a"), &value));
    for (uint32_t i = 0; i < 2 * KEYS; i++) {
        keys[i % KEYS] = i % KEYS;
        CHECK(pm_map_put(&map, (pm_span){(char *)&keys[i % KEYS], 4}, i));
    }
    CHECK(map.count == KEYS);
    for (uint32_t i = 0; i < 2 * KEYS; i++) {
        bool found = pm_map_get(&map, (pm_span){(char *)&i, 4}, &value);
        CHECK(i < KEYS ? found && value == i + KEYS : !found);
    }
    CHECK(pm_map_put(&map, (pm_span){0}, 9) && pm_map_get(&map, pm_span_of(""), &value) && value == 9);
    pm_map_free(&map);
}

/* Fills one of each container, checks that what went in is intact, and says whether all of it went in. */
static bool fill_containers(void) {
    enum { ITEMS = 100 };
    PM_LIST(size_t) list = {0};
    pm_string string = {0};
    pm_arena arena = {0};
    pm_map map = {0};
    for (size_t i = 0; i < ITEMS && PM_PUSH(&list, i); i++) {
        pm_string_printf(&string, "%02zu", i);
        char *key = pm_arena_copy(&arena, &i, sizeof i);
        if (!key || !pm_map_put(&map, (pm_span){key, sizeof i}, i))
            break;
    }
    for (size_t i = 0, value; i < map.count; i++)
        CHECK(i < list.count && list.items[i] == i && pm_map_get(&map, (pm_span){(char *)&i, sizeof i}, &value) &&
              value == i);
    CHECK(!string.bytes || strlen(string.bytes) == string.size);
    bool is_complete = map.count == ITEMS && !string.failed;
    pm_free(list.items);
    pm_free(string.bytes);
    pm_map_free(&map);
    pm_arena_free(&arena);
    return is_complete;
}

static void every_allocation_may_fail(void) {
    size_t allowed = 0;
    for (bool fired = true; fired; allowed++) {
        fail_allocation_after(allowed, false);
        bool is_complete = fill_containers();
        fired = stop_failing_allocations();
        CHECK(is_complete != fired);
    }
    CHECK(allowed > 10);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(sizes_cannot_overflow), TEST(empty_allocations_are_valid),
                     TEST(arena_pieces_are_zeroed_aligned_and_apart), TEST(strings_hold_any_bytes),
                     TEST(map_finds_and_replaces), TEST(every_allocation_may_fail));
}
