/* Which pages of the key/value cache each sequence has. A page is PM_PAGE_ROWS rows of every layer's cache.
 *
 * A full page depends only on its tokens and those before them, so it is published for other sequences that begin the
 * same way. It stays published when its last user has gone, until it is the free page that has waited longest. */
#pragma once

#include "tensor/graph.h"

/* Zero is empty. */
typedef struct pm_page_pool {
    uint32_t size, free_count;
    bool publishes;
    struct pm_page *pages;
    uint32_t *buckets; /* `size` chains of published pages */
    uint64_t last_identity;
} pm_page_pool;

typedef struct pm_sequence {
    int32_t *tokens;
    uint32_t cached; /* leading tokens whose keys and values are in the cache */
    uint32_t *pages; /* in the order of their positions; the owner gives room for a whole context */
    uint32_t page_count;
} pm_sequence;

/* Replaces what the pool held, of which no sequence may have a page. False when out of memory. */
bool pm_page_pool_reset(pm_page_pool *pool, uint32_t size, bool publishes);
void pm_page_pool_free(pm_page_pool *pool);

/* The pages that the sequence lacks for `length` positions. */
uint32_t pm_sequence_missing(const pm_sequence *sequence, uint32_t length);
/* Takes those pages, which must be free. */
void pm_sequence_reserve(pm_sequence *sequence, pm_page_pool *pool, uint32_t length);
/* Takes the published pages that carry the cached tokens on, within the first `length` tokens. */
void pm_sequence_adopt(pm_sequence *sequence, pm_page_pool *pool, uint32_t length);
/* Records that `count` more tokens are cached. */
void pm_sequence_advance(pm_sequence *sequence, pm_page_pool *pool, uint32_t count);
/* Leaves at most `length` tokens cached, and only their pages. A shared page is kept whole or not at all. */
void pm_sequence_truncate(pm_sequence *sequence, pm_page_pool *pool, uint32_t length);
/* The cache row of a position. */
uint32_t pm_sequence_slot(const pm_sequence *sequence, uint32_t position);
