/* Sampling without sorting. The logits are cut into blocks; one pass finds each block's largest, and later passes skip
 * the blocks that cannot matter. Every sum has a fixed order and the exponential is our own, which is what makes the
 * tokens the same everywhere. The inner loops are shaped for the compiler's vectoriser. */
#include "text/sampler.h"

#include "base/memory.h"
#include "base/system.h"
#include "text/heap.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { BLOCK = 256, LANES = 32 };

/* A token whose probability is below 2 to this power, against the likeliest one's, is never drawn. */
#define LEAST_EXPONENT (-32.0F)

struct pm_sampler {
    size_t vocabulary;
    bool has_avx2;
    const float **blocks; /* of the logits that were surveyed last, or of their adjusted copies */
    float *block_largest, *block_weight;
    float *weights;     /* padded to whole blocks; stale where the block's weight is 0 */
    uint64_t *best;     /* a heap of logits' keys above their inverted ids */
    float *best_logits; /* in the heap's order */
    float *adjusted;    /* stale outside the blocks that are marked */
    bool *marks, *seen;
};

pumice_status pm_sampler_create(size_t vocabulary, pm_sampler **sampler, pumice_error *err) {
    if (vocabulary == 0 || vocabulary > INT32_MAX)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "cannot sample from a vocabulary of %zu tokens", vocabulary);
    pm_sampler *created = PM_NEW(pm_sampler, 1);
    if (!created)
        return pm_fail_memory(err);
    size_t blocks = PM_DIVIDE_UP(vocabulary, BLOCK);
    *created = (pm_sampler){.vocabulary = vocabulary,
                            .has_avx2 = pm_cpu_has_avx2(),
                            .blocks = PM_NEW(const float *, blocks),
                            .block_largest = PM_NEW(float, blocks),
                            .block_weight = PM_NEW(float, blocks),
                            .weights = PM_NEW(float, (blocks * BLOCK)),
                            .best = PM_NEW(uint64_t, vocabulary),
                            .best_logits = PM_NEW(float, vocabulary),
                            .adjusted = PM_NEW(float, vocabulary),
                            .marks = PM_NEW(bool, blocks),
                            .seen = PM_NEW(bool, vocabulary)};
    if (!created->blocks || !created->marks || !created->block_largest || !created->block_weight || !created->weights ||
        !created->best || !created->best_logits || !created->adjusted || !created->seen) {
        pm_sampler_destroy(created);
        return pm_fail_memory(err);
    }
    *sampler = created;
    return PUMICE_OK;
}

void pm_sampler_destroy(pm_sampler *sampler) {
    if (!sampler)
        return;
    pm_free((void *)sampler->blocks);
    pm_free(sampler->block_largest);
    pm_free(sampler->block_weight);
    pm_free(sampler->weights);
    pm_free(sampler->best);
    pm_free(sampler->best_logits);
    pm_free(sampler->adjusted);
    pm_free(sampler->marks);
    pm_free(sampler->seen);
    pm_free(sampler);
}

pumice_status pm_sampling_check(const pm_sampling *sampling, pumice_error *err) {
    if (!isfinite(sampling->temperature) || sampling->temperature < 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the temperature is %g, but must be finite and 0 or more",
                       sampling->temperature);
    if (isnan(sampling->top_p) || sampling->top_p < 0 || sampling->top_p > 1)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "top-p is %g, but must be from 0 to 1", sampling->top_p);
    if (isnan(sampling->min_p) || sampling->min_p < 0 || sampling->min_p > 1)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "min-p is %g, but must be from 0 to 1", sampling->min_p);
    return PUMICE_OK;
}

/* SplitMix64, as a number in [0, 1). */
static double next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

/* The largest of some logits, or NaN if any is not finite. It compares their bits, since compilers regroup only integer
 * comparisons. Those of positive floats grow with the value, and those of negative ones with the magnitude. */
static float largest_of(const float *logits, size_t count) {
    int32_t most_positive = INT32_MIN;
    uint32_t most_negative = 0, least_negative = UINT32_MAX;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (pm_float_bits){logits[i]}.bits;
        most_positive = PM_MAX(most_positive, (int32_t)bits);
        most_negative = PM_MAX(most_negative, bits);
        least_negative = PM_MIN(least_negative, bits);
    }
    float largest = (pm_float_bits){.bits = most_positive >= 0 ? (uint32_t)most_positive : least_negative}.value;
    return isfinite(largest) && isfinite((pm_float_bits){.bits = most_negative}.value) ? largest : NAN;
}

static size_t block_size(size_t block, size_t count) {
    return PM_MIN(BLOCK, count - block * BLOCK);
}

/* Finds each block's largest logit. A GPU's logits are in no cache, and a processor looks no further ahead than a page.
 */
static pumice_status survey(pm_sampler *sampler, const float *logits, size_t count, pumice_error *err) {
    enum { LINE = 16, AHEAD = 4 * BLOCK };
    for (size_t block = 0; block * BLOCK < count; block++) {
        size_t index = block * BLOCK;
        for (size_t ahead = index + AHEAD; ahead < PM_MIN(index + AHEAD + BLOCK, count); ahead += LINE)
            __builtin_prefetch(logits + ahead);
        sampler->blocks[block] = logits + index;
        sampler->block_largest[block] = largest_of(logits + index, block_size(block, count));
        if (isnan(sampler->block_largest[block])) {
            while (isfinite(logits[index]))
                index++;
            return pm_fail(err, PUMICE_ERR_NUMERIC, "the logit of token %zu is %g, which is not finite", index,
                           logits[index]);
        }
    }
    return PUMICE_OK;
}

/* Follows a survey of the vocabulary. Only the blocks that change are copied. */
static void adjust(pm_sampler *sampler, const pm_adjustments *adjustments) {
    size_t count = sampler->vocabulary;
    pm_adjustments_mark(adjustments, count, BLOCK, sampler->marks);
    for (size_t block = 0; block * BLOCK < count; block++)
        if (sampler->marks[block])
            sampler->blocks[block] = memcpy(sampler->adjusted + block * BLOCK, sampler->blocks[block],
                                            block_size(block, count) * sizeof(float));
    pm_adjust(adjustments, sampler->adjusted, sampler->seen, count);
    for (size_t block = 0; block * BLOCK < count; block++)
        if (sampler->marks[block])
            sampler->block_largest[block] = largest_of(sampler->blocks[block], block_size(block, count));
}

/* The first with the largest of all logits. */
static size_t top_block(const pm_sampler *sampler, size_t count) {
    size_t top = 0;
    for (size_t block = 1; block * BLOCK < count; block++)
        top = sampler->block_largest[block] > sampler->block_largest[top] ? block : top;
    return top;
}

static float largest_logit(const pm_sampler *sampler, size_t count) {
    return sampler->block_largest[top_block(sampler, count)];
}

static size_t likeliest(const pm_sampler *sampler) {
    size_t block = top_block(sampler, sampler->vocabulary), place = 0;
    while (sampler->blocks[block][place] != sampler->block_largest[block])
        place++;
    return block * BLOCK + place;
}

/* Keeps the `limit` largest of the values offered, and the lowest indices among equals. */
static void offer(uint64_t *heap, size_t *count, size_t limit, float value, size_t index) {
    uint64_t key = (uint64_t)pm_float_key(value) << 32 | (UINT32_MAX - index);
    if (*count < limit)
        pm_heap_push(heap, (*count)++, key);
    else if (key > heap[0])
        pm_heap_replace_least(heap, limit, key);
}

static size_t index_of(uint64_t key) {
    return UINT32_MAX - (uint32_t)key;
}

static uint32_t count_from(float least, const float *values, size_t count) {
    uint32_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += values[i] >= least;
    return found;
}

/* Or the least float, if there are fewer. It is found bit by bit, which takes vectors and no branches. */
static float kth_largest(const float *values, size_t count, size_t k) {
    uint32_t key = 0;
    for (uint32_t bit = UINT32_C(1) << 31; bit > 0; bit >>= 1)
        key |= count_from(pm_float_of_key(key | bit), values, count) >= k ? bit : 0;
    return count >= k ? pm_float_of_key(key) : -FLT_MAX;
}

/* Gathers the `k` best logits. None of them is below the k-th best of the blocks' largest. */
static void gather_best(pm_sampler *sampler, size_t k) {
    size_t blocks = PM_DIVIDE_UP(sampler->vocabulary, BLOCK), count = 0;
    float least = kth_largest(sampler->block_largest, blocks, k);
    for (size_t block = 0; block < blocks; block++) {
        const float *logits = sampler->blocks[block];
        size_t size = sampler->block_largest[block] < least ? 0 : block_size(block, sampler->vocabulary);
        for (size_t first = 0; first < size; first += LANES) {
            if (first + LANES <= size && count_from(least, logits + first, LANES) == 0)
                continue;
            for (size_t i = first; i < PM_MIN(first + LANES, size); i++)
                if (logits[i] >= least)
                    offer(sampler->best, &count, k, logits[i], block * BLOCK + i);
        }
    }
    for (size_t i = 0; i < k; i++)
        sampler->best_logits[i] =
            sampler->blocks[index_of(sampler->best[i]) / BLOCK][index_of(sampler->best[i]) % BLOCK];
}

/* 2 to a power of at most 0, within 5e-6 of its value. */
static float power_of_two(float exponent) {
    const float rounder = 0x1.8p23F + 127; /* adding it leaves the nearest integer's biased exponent in the low bits */
    pm_float_bits whole = {exponent + rounder};
    float x = exponent - (whole.value - rounder);
    whole.bits <<= 23;
    float power = whole.value * (1 + x * (0.69312420F + x * (0.24022099F + x * (0.05590642F + x * 0.00966637F))));
    return exponent >= LEAST_EXPONENT ? power : 0;
}

static float sum_of_block(const float *weights) {
    float sums[LANES] = {0};
    for (size_t i = 0; i < BLOCK; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += weights[i + lane];
    for (size_t half = LANES / 2; half > 0; half /= 2)
        for (size_t lane = 0; lane < half; lane++)
            sums[lane] += sums[half + lane];
    return sums[0];
}

/* Gives each logit its probability against the largest one's, and returns their sum. */
static double weigh(pm_sampler *sampler, size_t count, float largest, float temperature) {
    /* The least scale still leaves forbidden tokens no weight. */
    float scale = (float)PM_MAX(PM_MIN(1.4426950408889634 / temperature, FLT_MAX), 1e-30);
    double total = 0;
    for (size_t block = 0; block * BLOCK < count; block++) {
        sampler->block_weight[block] = 0;
        if ((sampler->block_largest[block] - largest) * scale < LEAST_EXPONENT)
            continue;
        const float *restrict from = sampler->blocks[block];
        float *restrict weights = sampler->weights + block * BLOCK;
        size_t size = block_size(block, count);
        for (size_t i = 0; i < size; i++)
            weights[i] = power_of_two((from[i] - largest) * scale);
        memset(weights + size, 0, (BLOCK - size) * sizeof *weights);
        total += sampler->block_weight[block] = sum_of_block(weights);
    }
    return total;
}

/* The entry in which `*position` falls, which becomes a position within it. Rounding cannot pick a weight of 0. */
static size_t locate(const float *weights, size_t count, double *position) {
    size_t last = 0;
    for (size_t i = 0; i < count; i++) {
        if (*position < weights[i])
            return i;
        *position -= weights[i];
        last = weights[i] > 0 ? i : last;
    }
    *position = weights[last];
    return last;
}

/* Drops the weights below `pivot`, and those equal to it from `index` on. Returns the weight that is left. */
static double keep_ahead_of(pm_sampler *sampler, size_t blocks, float pivot, size_t index) {
    double total = 0;
    for (size_t block = 0; block < blocks; block++) {
        if (sampler->block_weight[block] < pivot) {
            sampler->block_weight[block] = 0;
            continue;
        }
        float *weights = sampler->weights + block * BLOCK;
        size_t before = index < block * BLOCK ? 0 : PM_MIN(BLOCK, index - block * BLOCK);
        for (size_t i = 0; i < before; i++)
            weights[i] = weights[i] >= pivot ? weights[i] : 0;
        for (size_t i = before; i < BLOCK; i++)
            weights[i] = weights[i] > pivot ? weights[i] : 0;
        total += sampler->block_weight[block] = sum_of_block(weights);
    }
    return total;
}

/* A token passes top-p if those ahead of it weigh less than p. One that fails rules out all behind it too, so drawing
 * again among those ahead gives exactly the filtered distribution, in 1 + ln(1 / p) rounds on average. */
static size_t draw(pm_sampler *sampler, pm_sampling *sampling, size_t count) {
    size_t blocks = PM_DIVIDE_UP(count, BLOCK);
    float top_p = sampling->top_p;
    double total = weigh(sampler, count, largest_logit(sampler, count), sampling->temperature), nucleus = total * top_p;
    if (sampling->min_p > 0)
        total = keep_ahead_of(sampler, blocks, sampling->min_p, SIZE_MAX);
    for (;;) {
        double position = next_random(&sampling->seed) * total;
        size_t index = locate(sampler->block_weight, blocks, &position) * BLOCK;
        index += locate(sampler->weights + index, BLOCK, &position);
        if (top_p == 0 || top_p == 1)
            return index;
        total = keep_ahead_of(sampler, blocks, sampler->weights[index], index);
        if (total < nucleus)
            return index;
    }
}

static pumice_status pick(pm_sampler *sampler, pm_sampling *sampling, const pm_adjustments *adjustments,
                          const float *logits, int32_t *token, pumice_error *err) {
    size_t k = sampling->top_k, vocabulary = sampler->vocabulary;
    PM_TRY(survey(sampler, logits, vocabulary, err));
    if (!pm_adjustments_are_none(adjustments)) {
        adjust(sampler, adjustments);
        if (largest_logit(sampler, vocabulary) == PM_FORBIDDEN)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "all %zu tokens are forbidden", vocabulary);
    }
    if (sampling->temperature == 0) {
        *token = (int32_t)likeliest(sampler);
    } else if (k == 0 || k >= vocabulary) {
        *token = (int32_t)draw(sampler, sampling, vocabulary);
    } else {
        gather_best(sampler, k);
        PM_TRY(survey(sampler, sampler->best_logits, k, err));
        *token = (int32_t)index_of(sampler->best[draw(sampler, sampling, k)]);
    }
    return PUMICE_OK;
}

static double log_sum(pm_sampler *sampler, const float *logits) {
    if (survey(sampler, logits, sampler->vocabulary, NULL) != PUMICE_OK)
        return NAN;
    float largest = largest_logit(sampler, sampler->vocabulary);
    return largest + log(weigh(sampler, sampler->vocabulary, largest, 1));
}

/* The same arithmetic on wider vectors. */
#ifdef __x86_64__
#define WITH_AVX2 __attribute__((target("avx2"), flatten))
#else
#define WITH_AVX2
#endif

WITH_AVX2 static pumice_status pick_with_avx2(pm_sampler *sampler, pm_sampling *sampling,
                                              const pm_adjustments *adjustments, const float *logits, int32_t *token,
                                              pumice_error *err) {
    return pick(sampler, sampling, adjustments, logits, token, err);
}

WITH_AVX2 static double log_sum_with_avx2(pm_sampler *sampler, const float *logits) {
    return log_sum(sampler, logits);
}

pumice_status pm_sampler_pick(pm_sampler *sampler, pm_sampling *sampling, const pm_adjustments *adjustments,
                              const float *logits, int32_t *token, pumice_error *err) {
    return (sampler->has_avx2 ? pick_with_avx2 : pick)(sampler, sampling, adjustments, logits, token, err);
}

double pm_sampler_log_sum(pm_sampler *sampler, const float *logits) {
    return (sampler->has_avx2 ? log_sum_with_avx2 : log_sum)(sampler, logits);
}

size_t pm_sampler_rank(pm_sampler *sampler, size_t count, int32_t *tokens) {
    count = PM_MIN(count, sampler->vocabulary);
    if (count > 0)
        gather_best(sampler, count);
    for (size_t left = count; left > 0; left--) {
        tokens[left - 1] = (int32_t)index_of(sampler->best[0]);
        pm_heap_replace_least(sampler->best, left - 1, sampler->best[left - 1]);
    }
    return count;
}
