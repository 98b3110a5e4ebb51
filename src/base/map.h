/* A hash table from byte strings to integers. */
#pragma once

#include "base/string.h"

/* Zero is empty. Keys are borrowed: their bytes must outlive the map. */
typedef struct pm_map {
    struct pm_map_slot *slots;
    size_t count, capacity;
} pm_map;

/* Adds the key or replaces its value. False when out of memory. */
bool pm_map_put(pm_map *map, pm_span key, size_t value);
bool pm_map_get(const pm_map *map, pm_span key, size_t *value);
void pm_map_free(pm_map *map);
