/* A hash table with linear probing, at most half full. */
#include "base/map.h"

#include "base/memory.h"

#include <string.h>
#include <xxhash.h>

typedef struct pm_map_slot {
    uint64_t hash; /* zero in an empty slot */
    pm_span key;
    size_t value;
} slot;

static uint64_t hash_of(pm_span key) {
    return XXH3_64bits(key.bytes, key.size) | (uint64_t)1 << 63;
}

static bool holds(const slot *place, uint64_t hash, pm_span key) {
    return place->hash == hash && place->key.size == key.size &&
           (key.size == 0 || memcmp(place->key.bytes, key.bytes, key.size) == 0);
}

/* The slot that holds the key, or the empty one where it belongs. */
static slot *find(const pm_map *map, uint64_t hash, pm_span key) {
    for (size_t i = (size_t)hash;; i++) {
        slot *place = &map->slots[i & (map->capacity - 1)];
        if (!place->hash || holds(place, hash, key))
            return place;
    }
}

static bool grow(pm_map *map) {
    pm_map grown = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    grown.slots = PM_NEW(slot, grown.capacity);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].hash)
            *find(&grown, map->slots[i].hash, map->slots[i].key) = map->slots[i];
    pm_free(map->slots);
    *map = grown;
    return true;
}

bool pm_map_put(pm_map *map, pm_span key, size_t value) {
    if (map->count >= map->capacity / 2 && !grow(map))
        return false;
    uint64_t hash = hash_of(key);
    slot *place = find(map, hash, key);
    map->count += !place->hash;
    *place = (slot){hash, key, value};
    return true;
}

bool pm_map_get(const pm_map *map, pm_span key, size_t *value) {
    if (!map->count)
        return false;
    const slot *place = find(map, hash_of(key), key);
    if (place->hash && value)
        *value = place->value;
    return place->hash != 0;
}

void pm_map_free(pm_map *map) {
    pm_free(map->slots);
    *map = (pm_map){0};
}
