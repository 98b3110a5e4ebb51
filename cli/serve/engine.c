/* One lock guards all orders, and is free while the batch steps. Only the stepping thread touches sessions. */
#define _POSIX_C_SOURCE 200809L
#include "engine.h"

#include "system.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WAIT_NS = 50 * 1000 * 1000, NS_PER_S = 1000 * 1000 * 1000 };
/* Waking a thread for each token of a fast model would cost more than a person gains. */
static const double SECONDS_BETWEEN_WAKES = 0.015;
static const double SECONDS_FOR_FAREWELLS = 1;

typedef struct slot {
    serve_order *order;
    pumice_session *session;
} slot;

struct serve_order {
    serve_engine *engine;
    serve_order *next;
    const serve_job *jobs;
    size_t count, unfinished; /* it is on the engine's list while any job is unfinished */
    bool streamed, is_started, is_unwanted;
    pthread_cond_t changed;
    double next_wake;
    serve_piece *pieces, **last_piece;
    pumice_error error;
    slot slots[];
};

struct serve_engine {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pumice_batch *batch;
    const pumice_tokenizer *tokenizer;
    size_t capacity, job_count;
    size_t unreleased;   /* orders, finished or not */
    serve_order *orders; /* oldest first */
    bool has_stopped;
};

serve_engine *serve_engine_create(pumice_batch *batch, const pumice_tokenizer *tokenizer, size_t capacity) {
    serve_engine *engine = malloc(sizeof *engine);
    if (engine)
        *engine = (serve_engine){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, batch, tokenizer, capacity};
    return engine;
}

void serve_engine_destroy(serve_engine *engine) {
    free(engine);
}

static void wait_briefly(serve_engine *engine, pthread_cond_t *changed) {
    struct timespec until = {0};
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + WAIT_NS) / NS_PER_S;
    until.tv_nsec = (until.tv_nsec + WAIT_NS) % NS_PER_S;
    pthread_cond_timedwait(changed, &engine->lock, &until);
}

static pumice_status refuse_stopped(pumice_error *err) {
    return cli_fail(err, PUMICE_ERR_CANCELLED, "the server is stopping");
}

static pumice_status start_jobs(serve_engine *engine, serve_order *order, pumice_error *err) {
    for (size_t i = 0; i < order->count; i++) {
        slot *own = &order->slots[i];
        pumice_generate_desc settings = order->jobs[i].settings;
        own->order = order;
        settings.user = own;
        CLI_TRY(pumice_batch_add_session(engine->batch, &own->session, err));
        CLI_TRY(pumice_session_assign(own->session, order->jobs[i].prompt.ids, order->jobs[i].prompt.count, err));
        CLI_TRY(pumice_session_start(own->session, engine->tokenizer, &settings, err));
    }
    return PUMICE_OK;
}

/* Starts the orders that are new, and takes those off the list that are done, have failed or are not wanted. */
static void tend_orders(serve_engine *engine) {
    for (serve_order **link = &engine->orders, *order; (order = *link);) {
        if (engine->has_stopped && order->unfinished > 0)
            (void)refuse_stopped(&order->error);
        if (!order->is_started && !order->error.status) {
            order->is_started = start_jobs(engine, order, &order->error) == PUMICE_OK;
            pthread_cond_signal(&order->changed);
        }
        if (order->unfinished > 0 && !order->is_unwanted && !order->error.status) {
            link = &order->next;
            continue;
        }
        for (size_t i = 0; i < order->count; i++)
            pumice_session_destroy(order->slots[i].session);
        engine->job_count -= order->unfinished;
        order->unfinished = 0;
        *link = order->next;
        pthread_cond_signal(&order->changed);
    }
}

static serve_piece *copy_piece(const pumice_piece *piece, size_t job) {
    size_t alternative_bytes = piece->alternative_count * sizeof(pumice_candidate);
    serve_piece *copy = malloc(sizeof *copy + alternative_bytes + piece->size + 1);
    if (!copy)
        return NULL;
    *copy = (serve_piece){NULL, job, pumice_session_get_info(piece->session)->reused, *piece};
    for (uint32_t i = 0; i < piece->alternative_count; i++)
        copy->alternatives[i] = piece->alternatives[i];
    copy->piece.alternatives = copy->alternatives;
    copy->piece.text = memcpy((char *)copy->alternatives + alternative_bytes, piece->text, piece->size + 1);
    return copy;
}

static void deliver(serve_engine *engine, const pumice_piece *piece, double now) {
    slot *own = piece->user;
    serve_order *order = own->order;
    serve_piece *copy = piece->stop == PUMICE_STOP_FAILED ? NULL : copy_piece(piece, (size_t)(own - order->slots));
    if (!copy) {
        order->error =
            piece->stop == PUMICE_STOP_FAILED ? *piece->error : (pumice_error){PUMICE_ERR_MEMORY, "out of memory"};
        return;
    }
    *order->last_piece = copy;
    order->last_piece = &copy->next;
    if (copy->piece.stop) {
        pumice_session_destroy(own->session);
        own->session = NULL;
        order->unfinished--;
        engine->job_count--;
    }
    if (order->streamed && now >= order->next_wake) {
        order->next_wake = now + SECONDS_BETWEEN_WAKES;
        pthread_cond_signal(&order->changed);
    }
}

static pumice_status step(serve_engine *engine, pumice_error *err) {
    const pumice_piece *const *pieces = NULL;
    size_t count = 0;
    pthread_mutex_unlock(&engine->lock);
    pumice_status status = pumice_batch_step(engine->batch, &pieces, &count, err);
    double now = cli_seconds();
    pthread_mutex_lock(&engine->lock);
    for (size_t i = 0; status == PUMICE_OK && i < count; i++)
        deliver(engine, pieces[i], now);
    return status;
}

pumice_status serve_engine_run(serve_engine *engine, bool (*should_stop)(void), pumice_error *err) {
    pumice_status status = PUMICE_OK;
    pthread_mutex_lock(&engine->lock);
    while (!engine->has_stopped) {
        if (engine->orders)
            status = step(engine, err);
        else
            wait_briefly(engine, &engine->changed);
        engine->has_stopped = status != PUMICE_OK || should_stop();
        tend_orders(engine);
    }
    for (double end = cli_seconds() + SECONDS_FOR_FAREWELLS; engine->unreleased > 0 && cli_seconds() < end;)
        wait_briefly(engine, &engine->changed);
    pthread_mutex_unlock(&engine->lock);
    return status;
}

size_t serve_engine_count_jobs(serve_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    size_t count = engine->job_count;
    pthread_mutex_unlock(&engine->lock);
    return count;
}

static void enqueue(serve_engine *engine, serve_order *order) {
    serve_order **link = &engine->orders;
    while (*link)
        link = &(*link)->next;
    *link = order;
    order->unfinished = order->count;
    engine->job_count += order->count;
    pthread_cond_signal(&engine->changed);
    while (!order->is_started && order->unfinished > 0)
        pthread_cond_wait(&order->changed, &engine->lock);
}

pumice_status serve_order_place(serve_engine *engine, const serve_job *jobs, size_t count, bool streamed,
                                serve_order **order, pumice_error *err) {
    *order = NULL;
    serve_order *placed = calloc(1, sizeof *placed + count * sizeof(slot));
    if (!placed)
        return cli_memory_error(err);
    *placed = (serve_order){engine,
                            NULL,
                            jobs,
                            count,
                            .streamed = streamed,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .last_piece = &placed->pieces};
    pthread_mutex_lock(&engine->lock);
    engine->unreleased++;
    if (engine->has_stopped)
        (void)refuse_stopped(&placed->error);
    else if (engine->job_count + count <= engine->capacity)
        enqueue(engine, placed);
    bool is_started = placed->is_started;
    *err = placed->error;
    pthread_mutex_unlock(&engine->lock);
    if (is_started)
        *order = placed;
    else
        serve_order_release(placed);
    return is_started ? PUMICE_OK : err->status;
}

pumice_status serve_order_collect(serve_order *order, serve_piece **pieces, pumice_error *err) {
    serve_engine *engine = order->engine;
    pthread_mutex_lock(&engine->lock);
    if (order->unfinished > 0 && !(order->streamed && order->pieces))
        wait_briefly(engine, &order->changed);
    *pieces = order->pieces;
    order->pieces = NULL;
    order->last_piece = &order->pieces;
    pumice_status status = order->error.status;
    if (status != PUMICE_OK)
        *err = order->error;
    pthread_mutex_unlock(&engine->lock);
    return status;
}

void serve_order_release(serve_order *order) {
    if (!order)
        return;
    serve_engine *engine = order->engine;
    pthread_mutex_lock(&engine->lock);
    order->is_unwanted = true;
    while (order->unfinished > 0)
        pthread_cond_wait(&order->changed, &engine->lock);
    engine->unreleased--;
    pthread_mutex_unlock(&engine->lock);
    pthread_cond_destroy(&order->changed);
    serve_free_pieces(order->pieces);
    free(order);
}

void serve_free_pieces(serve_piece *pieces) {
    for (serve_piece *next; pieces; pieces = next) {
        next = pieces->next;
        free(pieces);
    }
}
