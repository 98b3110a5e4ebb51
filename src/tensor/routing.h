/* The table that sends tokens to experts. A pair is a token and one of the experts that it chose. Pairs are sorted
 * into groups of one expert each, and the products run on whole groups. The table is 32-bit words:
 *
 *     groups   for each group, its expert | the rows that it uses << PM_GROUP_ROWS_SHIFT
 *     sources  for each row of each group, its token
 *     places   for each pair, by token, its row among those of all groups
 *     shares   for each pair, the f32 weight of its result
 *
 * Which place a pair gets is up to the back end, as no result depends on it. Words of unused rows may hold anything. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PM_MOST_EXPERTS = 1024, PM_GROUP_ROWS_SHIFT = 16 };

typedef struct pm_routing {
    uint32_t groups, group_rows; /* with one row, pair p is group p */
    uint32_t pairs, chosen;      /* the most in all, and for each token */
    bool normalised;
} pm_routing;

static inline uint32_t pm_routing_places(const pm_routing *routing) {
    return routing->groups * (1 + routing->group_rows);
}

static inline uint32_t pm_routing_shares(const pm_routing *routing) {
    return pm_routing_places(routing) + routing->pairs;
}
