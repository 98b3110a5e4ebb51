/* The pool of cache pages. Published ones are found by hashing, and told apart by their tokens themselves. */
#include "llm/pages.h"

#include <assert.h>
#include <string.h>
#include <xxhash.h>

#define NO_PAGE UINT32_MAX

typedef struct page_key {
    uint64_t parent; /* the identity of the page before, or 0 */
    int32_t tokens[PM_PAGE_ROWS];
} page_key;

/* The free pages form a ring through an extra page at the pool's end, and are taken from after that. */
typedef struct pm_page {
    uint32_t users;
    uint32_t before, after;
    uint32_t next_in_bucket;
    uint64_t identity; /* never repeats; 0 while the page is not published */
    page_key key;
} pm_page;

static void insert_free(pm_page_pool *pool, uint32_t number, uint32_t before) {
    pm_page *pages = pool->pages;
    pages[number].before = before;
    pages[number].after = pages[before].after;
    pages[pages[before].after].before = number;
    pages[before].after = number;
    pool->free_count++;
}

bool pm_page_pool_reset(pm_page_pool *pool, uint32_t size, bool publishes) {
    pm_page_pool_free(pool);
    *pool = (pm_page_pool){size, 0, publishes, PM_NEW(pm_page, (size_t)size + 1), PM_NEW(uint32_t, size)};
    if (!pool->pages || !pool->buckets)
        return false;
    pool->pages[size].before = pool->pages[size].after = size;
    for (uint32_t number = 0; number < size; number++) {
        pool->buckets[number] = NO_PAGE;
        insert_free(pool, number, pool->pages[size].before);
    }
    return true;
}

void pm_page_pool_free(pm_page_pool *pool) {
    pm_free(pool->pages);
    pm_free(pool->buckets);
}

static void retain(pm_page_pool *pool, uint32_t number) {
    pm_page *page = &pool->pages[number];
    if (page->users++ > 0)
        return;
    pool->pages[page->before].after = page->after;
    pool->pages[page->after].before = page->before;
    pool->free_count--;
}

static void release(pm_page_pool *pool, uint32_t number) {
    pm_page *page = &pool->pages[number];
    if (--page->users == 0)
        insert_free(pool, number, page->identity ? pool->pages[pool->size].before : pool->size);
}

/* The link that names the page with this key, or else the one that ends its chain. */
static uint32_t *find(const pm_page_pool *pool, const page_key *key) {
    uint32_t *link = &pool->buckets[XXH3_64bits(key, sizeof *key) % pool->size];
    while (*link != NO_PAGE && memcmp(&pool->pages[*link].key, key, sizeof *key) != 0)
        link = &pool->pages[*link].next_in_bucket;
    return link;
}

static void withdraw(pm_page_pool *pool, pm_page *page) {
    if (page->identity)
        *find(pool, &page->key) = page->next_in_bucket;
    page->identity = 0;
}

static page_key key_of(const pm_sequence *sequence, const pm_page_pool *pool, uint32_t index) {
    page_key key = {index > 0 ? pool->pages[sequence->pages[index - 1]].identity : 0};
    memcpy(key.tokens, sequence->tokens + (size_t)index * PM_PAGE_ROWS, sizeof key.tokens);
    return key;
}

static void share(pm_sequence *sequence, pm_page_pool *pool, uint32_t index, uint32_t number) {
    retain(pool, number);
    if (index < sequence->page_count)
        release(pool, sequence->pages[index]);
    else
        sequence->page_count++;
    sequence->pages[index] = number;
}

/* Where another sequence was first, its page takes the place of this one's. */
static void publish(pm_sequence *sequence, pm_page_pool *pool, uint32_t index) {
    page_key key = key_of(sequence, pool, index);
    uint32_t *link = find(pool, &key);
    if (*link != NO_PAGE) {
        share(sequence, pool, index, *link);
        return;
    }
    *link = sequence->pages[index];
    pool->pages[*link] = (pm_page){.users = 1, .next_in_bucket = NO_PAGE, ++pool->last_identity, key};
}

uint32_t pm_sequence_missing(const pm_sequence *sequence, uint32_t length) {
    uint32_t needed = PM_DIVIDE_UP(length, PM_PAGE_ROWS);
    return needed > sequence->page_count ? needed - sequence->page_count : 0;
}

void pm_sequence_reserve(pm_sequence *sequence, pm_page_pool *pool, uint32_t length) {
    while (pm_sequence_missing(sequence, length) > 0) {
        assert(pool->free_count > 0);
        uint32_t number = pool->pages[pool->size].after;
        retain(pool, number);
        withdraw(pool, &pool->pages[number]);
        sequence->pages[sequence->page_count++] = number;
    }
}

void pm_sequence_adopt(pm_sequence *sequence, pm_page_pool *pool, uint32_t length) {
    for (uint32_t index = sequence->cached / PM_PAGE_ROWS; pool->publishes && index < length / PM_PAGE_ROWS; index++) {
        page_key key = key_of(sequence, pool, index);
        uint32_t number = *find(pool, &key);
        if (number == NO_PAGE)
            return;
        share(sequence, pool, index, number);
        sequence->cached = (index + 1) * PM_PAGE_ROWS;
    }
}

void pm_sequence_advance(pm_sequence *sequence, pm_page_pool *pool, uint32_t count) {
    uint32_t index = sequence->cached / PM_PAGE_ROWS;
    sequence->cached += count;
    for (; pool->publishes && index < sequence->cached / PM_PAGE_ROWS; index++)
        publish(sequence, pool, index);
}

void pm_sequence_truncate(pm_sequence *sequence, pm_page_pool *pool, uint32_t length) {
    sequence->cached = PM_MIN(sequence->cached, length);
    if (sequence->cached % PM_PAGE_ROWS != 0) {
        pm_page *partial = &pool->pages[sequence->pages[sequence->cached / PM_PAGE_ROWS]];
        if (partial->users > 1)
            sequence->cached -= sequence->cached % PM_PAGE_ROWS;
        else
            withdraw(pool, partial);
    }
    /* From the end, so that a text's later pages are taken before those that they depend on. */
    while (sequence->page_count > PM_DIVIDE_UP(sequence->cached, PM_PAGE_ROWS))
        release(pool, sequence->pages[--sequence->page_count]);
}

uint32_t pm_sequence_slot(const pm_sequence *sequence, uint32_t position) {
    return sequence->pages[position / PM_PAGE_ROWS] * PM_PAGE_ROWS + position % PM_PAGE_ROWS;
}
