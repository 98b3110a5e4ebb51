/* A bounded queue between threads, and workers whose results keep their order. */
#pragma once

#include "report.h"

typedef struct cli_queue cli_queue;

/* `discard` frees the items that nobody takes. NULL when out of memory. */
cli_queue *cli_queue_create(size_t capacity, void (*discard)(void *item));
void cli_queue_destroy(cli_queue *queue);
/* Waits for room. A closed queue discards the item and gives false. */
bool cli_queue_push(cli_queue *queue, void *item);
/* Waits for an item. NULL once the queue is closed and empty. */
void *cli_queue_pop(cli_queue *queue);
/* The item that the next pop will give, without waiting; else NULL. Only for the one thread that pops. */
const void *cli_queue_peek(cli_queue *queue);
void cli_queue_close(cli_queue *queue);

typedef struct cli_workers cli_workers;

typedef struct cli_work {
    void *context;
    pumice_status (*prepare)(void *context, void *item, pumice_error *err); /* several items at once */
    pumice_status (*deliver)(void *context, void *item, pumice_error *err); /* then one at a time, as submitted */
    void (*discard)(void *item);                                            /* last, for every item */
} cli_work;

/* Starts up to `threads`: fewer where the items that they hold would take much memory. */
pumice_status cli_workers_start(cli_work work, uint32_t threads, size_t item_bytes, cli_workers **workers,
                                pumice_error *err);
/* Takes the item over, and waits while all workers are busy. Once an item has failed, this gives its error, and no
 * later one is delivered. */
pumice_status cli_workers_submit(cli_workers *workers, void *item, pumice_error *err);
/* Waits for all items and frees the workers, which may be NULL. Gives the first item's error, or else `status`. */
pumice_status cli_workers_finish(cli_workers *workers, pumice_status status, pumice_error *err);
