/* The running batch. One thread steps it; each request's thread hands it an order and collects the pieces. */
#pragma once

#include "report.h"

#include <pumice/batch.h>
#include <pumice/grammar.h>

typedef struct serve_engine serve_engine;
typedef struct serve_order serve_order;

/* One answer to generate. All that it points to must last until its order is released. */
typedef struct serve_job {
    pumice_tokens prompt;
    pumice_generate_desc settings;
} serve_job;

/* A copy of a batch's piece, for free(). */
typedef struct serve_piece {
    struct serve_piece *next;
    size_t job;
    uint32_t reused; /* tokens of the prompt that did not have to be read */
    pumice_piece piece;
    pumice_candidate alternatives[];
} serve_piece;

/* `capacity` counts the jobs that may run or wait. NULL when out of memory. */
serve_engine *serve_engine_create(pumice_batch *batch, const pumice_tokenizer *tokenizer, size_t capacity);
/* After all orders are released. */
void serve_engine_destroy(serve_engine *engine);
/* Steps the batch until it is told to stop or the batch fails. From then on all orders fail with
 * PUMICE_ERR_CANCELLED. It gives their threads a moment to tell their clients. */
pumice_status serve_engine_run(serve_engine *engine, bool (*should_stop)(void), pumice_error *err);
size_t serve_engine_count_jobs(serve_engine *engine);

/* Returns once the batch has taken all the jobs, so that faults in them show here. With no room for them it succeeds,
 * and gives no order. An order that is not `streamed` wakes its thread only at its end. */
pumice_status serve_order_place(serve_engine *engine, const serve_job *jobs, size_t count, bool streamed,
                                serve_order **order, pumice_error *err);
/* Waits a short while at most, and hands over the pieces so far, if any. It fails once the order has failed. */
pumice_status serve_order_collect(serve_order *order, serve_piece **pieces, pumice_error *err);
/* Ends the jobs that still run or wait. */
void serve_order_release(serve_order *order);
void serve_free_pieces(serve_piece *pieces);
