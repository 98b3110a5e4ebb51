/* Queues and workers, over POSIX threads. */
#include "threads.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MAX_WORKERS = 16, MOST_BYTES_AT_WORK = 256 << 20 };

struct cli_queue {
    pthread_mutex_t lock;
    pthread_cond_t has_room, has_items;
    void (*discard)(void *item);
    size_t capacity, pushed, popped;
    bool closed;
    void *items[];
};

cli_queue *cli_queue_create(size_t capacity, void (*discard)(void *item)) {
    cli_queue *queue = malloc(sizeof *queue + capacity * sizeof(void *));
    if (queue)
        *queue = (cli_queue){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER, discard,
                             capacity};
    return queue;
}

void cli_queue_destroy(cli_queue *queue) {
    for (; queue && queue->popped < queue->pushed; queue->popped++)
        queue->discard(queue->items[queue->popped % queue->capacity]);
    free(queue);
}

bool cli_queue_push(cli_queue *queue, void *item) {
    pthread_mutex_lock(&queue->lock);
    while (!queue->closed && queue->pushed - queue->popped == queue->capacity)
        pthread_cond_wait(&queue->has_room, &queue->lock);
    bool taken = !queue->closed;
    if (taken)
        queue->items[queue->pushed++ % queue->capacity] = item;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->has_items);
    if (!taken)
        queue->discard(item);
    return taken;
}

/* Needs the lock. */
static void *first_item(const cli_queue *queue) {
    return queue->popped < queue->pushed ? queue->items[queue->popped % queue->capacity] : NULL;
}

/* `place` is how many items came before this one. */
static void *pop_counted(cli_queue *queue, size_t *place) {
    pthread_mutex_lock(&queue->lock);
    while (!queue->closed && queue->pushed == queue->popped)
        pthread_cond_wait(&queue->has_items, &queue->lock);
    *place = queue->popped;
    void *item = first_item(queue);
    queue->popped += item != NULL;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->has_room);
    return item;
}

void *cli_queue_pop(cli_queue *queue) {
    size_t place = 0;
    return pop_counted(queue, &place);
}

const void *cli_queue_peek(cli_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    const void *item = first_item(queue);
    pthread_mutex_unlock(&queue->lock);
    return item;
}

void cli_queue_close(cli_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    pthread_cond_broadcast(&queue->has_room);
    pthread_cond_broadcast(&queue->has_items);
    pthread_mutex_unlock(&queue->lock);
}

struct cli_workers {
    pthread_mutex_t lock;
    pthread_cond_t turn_passed;
    cli_work work;
    cli_queue *queue;
    size_t turn; /* the place of the item to deliver next */
    pthread_t threads[MAX_WORKERS];
    uint32_t thread_count;
    pumice_error error;
    atomic_bool failed; /* set after `error` */
};

static void deliver_in_turn(cli_workers *workers, void *item, size_t place, pumice_status status, pumice_error *err) {
    pthread_mutex_lock(&workers->lock);
    while (workers->turn != place)
        pthread_cond_wait(&workers->turn_passed, &workers->lock);
    if (!workers->failed && (status != PUMICE_OK || workers->work.deliver(workers->work.context, item, err))) {
        workers->error = *err;
        workers->failed = true;
    }
    workers->turn++;
    pthread_cond_broadcast(&workers->turn_passed);
    pthread_mutex_unlock(&workers->lock);
}

static void *run_worker(void *context) {
    cli_workers *workers = context;
    size_t place = 0;
    for (void *item = NULL; (item = pop_counted(workers->queue, &place));) {
        pumice_error err = {0};
        pumice_status status = workers->failed ? PUMICE_OK : workers->work.prepare(workers->work.context, item, &err);
        deliver_in_turn(workers, item, place, status, &err);
        workers->work.discard(item);
    }
    return NULL;
}

pumice_status cli_workers_start(cli_work work, uint32_t threads, size_t item_bytes, cli_workers **workers,
                                pumice_error *err) {
    cli_workers *made = *workers = malloc(sizeof *made);
    if (!made)
        return cli_memory_error(err);
    *made = (cli_workers){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, work, cli_queue_create(1, work.discard)};
    if (!made->queue)
        return cli_memory_error(err);
    do {
        if (pthread_create(&made->threads[made->thread_count], NULL, run_worker, made) != 0)
            return cli_fail(err, PUMICE_ERR_MEMORY, "cannot start a thread");
        made->thread_count++;
    } while (made->thread_count < threads && made->thread_count < MAX_WORKERS &&
             made->thread_count * item_bytes < MOST_BYTES_AT_WORK);
    return PUMICE_OK;
}

static pumice_status first_failure(const cli_workers *workers, pumice_status otherwise, pumice_error *err) {
    if (!workers->failed)
        return otherwise;
    *err = workers->error;
    return err->status;
}

pumice_status cli_workers_submit(cli_workers *workers, void *item, pumice_error *err) {
    cli_queue_push(workers->queue, item);
    return first_failure(workers, PUMICE_OK, err);
}

pumice_status cli_workers_finish(cli_workers *workers, pumice_status status, pumice_error *err) {
    if (!workers)
        return status;
    if (workers->queue)
        cli_queue_close(workers->queue);
    for (uint32_t i = 0; i < workers->thread_count; i++)
        pthread_join(workers->threads[i], NULL);
    status = first_failure(workers, status, err);
    cli_queue_destroy(workers->queue);
    free(workers);
    return status;
}
