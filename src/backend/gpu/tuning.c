#include "backend/gpu/tuning.h"

#include "base/system.h"
#include "base/thread.h"
#include "gpu/notes.h"

#include <math.h>

/* Further products keep the estimate's tiling. So do those that take less than the launch itself, and those that a slow
 * device could not run uncut within its watchdog's time. */
enum { MOST_PRODUCTS = 1024 };
static const uint64_t LEAST_RACED_WORK = 1ULL << 25, MOST_RACED_WORK = 1ULL << 37;
/* The estimate's tiling gives way only to one that takes less than this share of its time. */
static const double CLEAR_WIN = 0.97;

typedef struct tally {
    pm_digest subject;
    pm_rivals rivals;
    uint32_t winner;
    bool is_settled;
    pm_untiled product; /* unless it was settled from the start */
    uint64_t launches;
} tally;

struct pm_tuner {
    pm_mutex *lock;
    double start;
    pm_digest parts; /* of all kernels' text, once there is a tally */
    PM_LIST(tally) tallies;
};

pm_tuner *pm_tuner_create(void) {
    pm_tuner *tuner = PM_NEW(pm_tuner, 1);
    if (tuner)
        *tuner = (pm_tuner){pm_mutex_create(), pm_seconds()};
    if (tuner && tuner->lock)
        return tuner;
    pm_free(tuner);
    return NULL;
}

void pm_tuner_destroy(pm_tuner *tuner) {
    if (!tuner)
        return;
    for (size_t i = 0; i < tuner->tallies.count; i++)
        pm_recipe_free(&tuner->tallies.items[i].product.recipe);
    pm_free(tuner->tallies.items);
    pm_mutex_destroy(tuner->lock);
    pm_free(tuner);
}

static pm_digest subject_of(pm_tuner *tuner, const pm_untiled *product, const pm_rivals *rivals) {
    if (tuner->tallies.count == 0) {
        tuner->parts = (pm_digest){0};
        pm_digest_add_parts(&tuner->parts);
    }
    pm_digest subject = tuner->parts;
    const pm_product_shape *shape = &product->shape;
    const uint32_t sizes[] = {shape->batches, shape->rows, shape->places, shape->parts, product->immediates.pitch};
    pm_digest_add(&subject, sizes, sizeof sizes);
    pm_digest_add(&subject, product->recipe.text.bytes, product->recipe.text.size);
    pm_digest_add(&subject, rivals->tilings, rivals->count * sizeof *rivals->tilings);
    return subject;
}

/* Needs the lock. Gives the count of tallies where there is no room for another. */
static pumice_status find_tally(const pm_gpu_backend *gpu, const pm_untiled *product, const pm_rivals *rivals,
                                size_t *index, pumice_error *err) {
    pm_tuner *tuner = gpu->tuner;
    tally fresh = {subject_of(tuner, product, rivals), *rivals};
    for (*index = 0; *index < tuner->tallies.count; ++*index)
        if (pm_digest_equal(tuner->tallies.items[*index].subject, fresh.subject))
            return PUMICE_OK;
    if (*index == MOST_PRODUCTS)
        return PUMICE_OK;
    fresh.is_settled =
        pm_note_read(gpu->device, fresh.subject, &fresh.winner, sizeof fresh.winner) && fresh.winner < rivals->count;
    if (!fresh.is_settled) {
        fresh.winner = 0;
        fresh.product = *product;
        fresh.product.recipe = pm_recipe_copy(&product->recipe);
    }
    if (!fresh.product.recipe.text.failed && !fresh.product.recipe.name.failed && PM_PUSH(&tuner->tallies, fresh))
        return PUMICE_OK;
    pm_recipe_free(&fresh.product.recipe);
    return pm_fail_memory(err);
}

/* Which experts have rows, and how many, is up to the tokens. */
static bool can_race(const pm_product_shape *shape) {
    return !shape->routed && pm_product_work(shape) >= LEAST_RACED_WORK && pm_product_work(shape) <= MOST_RACED_WORK;
}

pumice_status pm_tuner_choose(const pm_schedule *s, const pm_recipe *untiled, const pm_product_shape *shape,
                              pm_launch *launch, pm_gemm_tiling *tiling, pumice_error *err) {
    const pm_gpu_backend *gpu = s->gpu;
    if (s->options.tiling > 0) {
        *tiling = pm_nth_gemm_tiling(gpu, shape, s->options.tiling - 1);
        return PUMICE_OK;
    }
    pm_rivals rivals = pm_gemm_rivals(gpu, shape);
    *tiling = rivals.tilings[0];
    if (rivals.count == 1 || !can_race(shape) || untiled->text.failed || untiled->name.failed)
        return PUMICE_OK;
    pm_untiled product = {*untiled, *shape, launch->immediates};
    size_t index;
    pm_mutex_lock(gpu->tuner->lock);
    pumice_status status = find_tally(gpu, &product, &rivals, &index, err);
    if (status == PUMICE_OK && index < MOST_PRODUCTS) {
        *tiling = rivals.tilings[gpu->tuner->tallies.items[index].winner];
        launch->tally = (uint32_t)index + 1;
    }
    pm_mutex_unlock(gpu->tuner->lock);
    return status;
}

void pm_tuner_count(const pm_schedule *s, uint64_t runs) {
    pm_tuner *tuner = s->gpu->tuner;
    pm_mutex_lock(tuner->lock);
    for (const pm_launch *launch = s->launches.items; launch < s->launches.items + s->launches.count; launch++)
        if (launch->tally > 0)
            tuner->tallies.items[launch->tally - 1].launches += runs;
    pm_mutex_unlock(tuner->lock);
}

/* A race costs some tens of launches and the building of a few kernels, which takes about a fifth of a second. */
pm_tuning_terms pm_usual_tuning_terms(const pm_tuner *tuner) {
    return (pm_tuning_terms){256, 1ULL << 38, fmin((pm_seconds() - tuner->start) / 10, 2) - 0.2, pm_race};
}

static double work_of(const tally *t) {
    return (double)t->launches * (double)pm_product_work(&t->product.shape);
}

static tally *heaviest_unsettled(const pm_tuner *tuner, const pm_tuning_terms *terms) {
    tally *heaviest = NULL;
    for (size_t i = 0; i < tuner->tallies.count; i++) {
        tally *t = &tuner->tallies.items[i];
        if (!t->is_settled && t->launches >= terms->least_launches && work_of(t) >= (double)terms->least_work &&
            (!heaviest || work_of(t) > work_of(heaviest)))
            heaviest = t;
    }
    return heaviest;
}

void pm_tune(const pm_gpu_backend *gpu, pm_tuning_terms terms) {
    double deadline = pm_seconds() + terms.seconds;
    for (tally *t; pm_seconds() < deadline && (t = heaviest_unsettled(gpu->tuner, &terms));) {
        double seconds[PM_MOST_RIVALS];
        t->is_settled = true;
        if (terms.race(gpu, &t->product, &t->rivals, seconds, NULL) != PUMICE_OK)
            continue;
        seconds[0] *= CLEAR_WIN;
        for (uint32_t i = 1; i < t->rivals.count; i++)
            if (seconds[i] < seconds[t->winner])
                t->winner = i;
        pm_note_write(gpu->device, t->subject, &t->winner, sizeof t->winner);
    }
}
