/* The sampler against the distributions that a full sort gives. */
#include "text/sampler.h"

#include "base/memory.h"
#include "support/check.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { MOST = 1100 };
static float logits[MOST];

static pm_sampling settings;
static const pm_adjustments UNADJUSTED;

static pm_sampler *sampler_with(size_t count, pm_sampling sampling) {
    pm_sampler *sampler = NULL;
    CHECK_OK(pm_sampler_create(count, &sampler, &test_error));
    CHECK_OK(pm_sampling_check(&sampling, &test_error));
    settings = sampling;
    return sampler;
}

static int32_t pick(pm_sampler *sampler) {
    int32_t token = -1;
    CHECK_OK(pm_sampler_pick(sampler, &settings, &UNADJUSTED, logits, &token, &test_error));
    return token;
}

static int32_t pick_once(size_t count, pm_sampling sampling) {
    pm_sampler *sampler = sampler_with(count, sampling);
    int32_t token = pick(sampler);
    pm_sampler_destroy(sampler);
    return token;
}

static void fill_logits(float spread) {
    for (size_t i = 0; i < MOST; i++)
        logits[i] = spread * random_float();
}

static void the_first_largest_logit_wins_wherever_it_is(void) {
    static const size_t COUNTS[] = {1, 15, 16, 17, 255, 256, 257, 530};
    for (const size_t *count = COUNTS; count < COUNTS + PM_COUNT(COUNTS); count++) {
        for (size_t top = 0; top < *count; top++) {
            fill_logits(5);
            logits[*count] = NAN;
            logits[top] = 6;
            CHECK(pick_once(*count, (pm_sampling){.temperature = FLT_TRUE_MIN, .seed = top}) == (int32_t)top);
            logits[*count - 1] = 6;
            CHECK(pick_once(*count, (pm_sampling){0}) == (int32_t)top);
            CHECK(pick_once(*count, (pm_sampling){.temperature = 9, .top_k = 1, .seed = top}) == (int32_t)top);
            CHECK(pick_once(*count, (pm_sampling){.temperature = 9, .top_p = 1e-9F, .seed = top}) == (int32_t)top);
        }
    }
}

static void penalties_reach_tokens_in_any_block(void) {
    static const int32_t tokens[] = {5, 1099, 600};
    const int32_t *end = tokens + PM_COUNT(tokens);
    const struct {
        pm_adjustments adjustments;
        int32_t winner;
    } cases[] = {{{.repetition_penalty = 2, .end_of_tokens = end, .repetition_window = 1}, 1099},
                 {{.repetition_penalty = 2, .end_of_tokens = end, .repetition_window = 3}, 300},
                 {{.presence_penalty = 4, .end_of_tokens = end, .repetition_window = 3, .generated = 2}, 5},
                 {{.frequency_penalty = 4, .end_of_tokens = end, .generated = 3}, 300},
                 {{0}, 600}};
    fill_logits(1);
    logits[600] = 9;
    logits[1099] = 8;
    logits[5] = 7;
    logits[300] = 6;
    pm_sampler *sampler = sampler_with(MOST, (pm_sampling){0});
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        int32_t token = -1;
        CHECK_OK(pm_sampler_pick(sampler, &settings, &cases[i].adjustments, logits, &token, &test_error));
        CHECK_THAT(token == cases[i].winner, "case %zu gives %d", i, token);
    }
    pm_sampler_destroy(sampler);
}

static int by_falling_logit(const void *first, const void *second) {
    int a = *(const int *)first, b = *(const int *)second;
    return logits[a] == logits[b] ? a - b : logits[a] > logits[b] ? -1 : 1;
}

static void expected_probabilities(pm_sampling sampling, double *probabilities) {
    int order[MOST];
    for (int i = 0; i < MOST; i++)
        order[i] = i;
    qsort(order, MOST, sizeof *order, by_falling_logit);
    size_t k = sampling.top_k ? PM_MIN(sampling.top_k, MOST) : MOST;
    double total = 0, kept = 0;
    for (size_t rank = 0; rank < k; rank++)
        total += probabilities[order[rank]] = exp((double)logits[order[rank]] / sampling.temperature);
    for (size_t rank = 0; rank < k; rank++) {
        if (sampling.top_p > 0 && kept >= sampling.top_p * total)
            probabilities[order[rank]] = 0;
        if (exp(((double)logits[order[rank]] - logits[order[0]]) / sampling.temperature) < sampling.min_p)
            probabilities[order[rank]] = 0;
        kept += probabilities[order[rank]];
    }
    for (size_t i = 0; i < MOST; i++)
        probabilities[i] /= kept;
}

/* No token outside the filters is drawn, no likely one is missed, and the counts pass a chi-squared test. */
static void check_distribution(pm_sampling sampling) {
    enum { DRAWS = 30000 };
    double probabilities[MOST] = {0}, counts[MOST] = {0}, statistic = 0, cells = 0;
    expected_probabilities(sampling, probabilities);
    pm_sampler *sampler = sampler_with(MOST, sampling);
    for (int i = 0; i < DRAWS; i++)
        counts[pick(sampler)]++;
    pm_sampler_destroy(sampler);
    for (size_t i = 0; i < MOST; i++) {
        double expected = probabilities[i] * DRAWS;
        CHECK_THAT(counts[i] > 0 ? expected > 0 : expected < 20, "token %zu: %g draws for %g", i, counts[i], expected);
        if (expected < 5)
            continue;
        statistic += (counts[i] - expected) * (counts[i] - expected) / expected;
        cells++;
    }
    CHECK_THAT(statistic < cells + 6 * sqrt(2 * cells), "chi-squared is %g over %g tokens", statistic, cells);
}

static void draws_follow_the_filtered_distribution(void) {
    static const pm_sampling SETTINGS[] = {{1},
                                           {0.1F},
                                           {4, .top_p = 1},
                                           {1, 3},
                                           {2, 40},
                                           {3, 600},
                                           {1, 5000},
                                           {0.7F, .top_p = 0.9F},
                                           {3, 0, 0.1F},
                                           {2, 300, 0.5F},
                                           {1, .min_p = 0.2F},
                                           {2, 300, 0.9F, .min_p = 0.6F},
                                           {2, 0, 0.1F, .min_p = 0.3F},
                                           {1, .min_p = 1}};
    for (size_t i = 0; i < PM_COUNT(SETTINGS); i++) {
        fill_logits(6);
        check_distribution(SETTINGS[i]);
    }
}

static void ties_at_a_filters_edge_go_to_the_lowest_ids(void) {
    fill_logits(0);
    check_distribution((pm_sampling){1, .top_k = 300});
    check_distribution((pm_sampling){1, .top_p = 0.3005F});
}

/* These tokens pin the generator and the arithmetic: they must not differ between compilers or processors. */
static void a_seed_fixes_the_tokens(void) {
    static const struct {
        pm_sampling sampling;
        int32_t tokens[6];
    } RUNS[] = {{{0.8F, .seed = 7}, {429, 20, 993, 640, 508, 277}},
                {{1.5F, 50, 0.9F, 8}, {1075, 1075, 376, 831, 541, 475}}};
    for (size_t i = 0; i < MOST; i++)
        logits[i] = (float)(i * 7919 % 1009) / 128;
    pm_sampler *sampler = sampler_with(MOST, (pm_sampling){0});
    for (size_t run = 0; run < 2 * PM_COUNT(RUNS); run++) {
        settings = RUNS[run / 2].sampling;
        for (size_t i = 0; i < PM_COUNT(RUNS[0].tokens); i++) {
            int32_t token = pick(sampler);
            CHECK_THAT(token == RUNS[run / 2].tokens[i], "run %zu, draw %zu gave %d", run, i, token);
        }
    }
    pm_sampler_destroy(sampler);
}

static void extreme_finite_logits_are_fine(void) {
    for (size_t i = 0; i < MOST; i++)
        logits[i] = -FLT_MAX;
    CHECK(pick_once(MOST, (pm_sampling){0}) == 0);
    logits[700] = FLT_MAX;
    CHECK(pick_once(MOST, (pm_sampling){1, 5, 0.5F}) == 700);
    CHECK(pick_once(MOST, (pm_sampling){.temperature = 1}) == 700);
}

static void logits_that_are_not_finite_are_refused(void) {
    const float wrong[] = {NAN, INFINITY, -INFINITY};
    for (size_t i = 0; i < MOST; i++) {
        pm_sampler *sampler = sampler_with(MOST, (pm_sampling){.temperature = (float)(i % 2)});
        fill_logits(1);
        logits[i] = wrong[i % PM_COUNT(wrong)];
        char *cause = pm_format("token %zu is", i);
        CHECK_FAILS(pm_sampler_pick(sampler, &settings, &UNADJUSTED, logits, &(int32_t){0}, &test_error),
                    PUMICE_ERR_NUMERIC, cause);
        pm_free(cause);
        pm_sampler_destroy(sampler);
    }
}

static void wrong_settings_are_refused(void) {
    pm_sampler *empty = NULL;
    CHECK_FAILS(pm_sampling_check(&(pm_sampling){-1}, &test_error), PUMICE_ERR_ARGUMENT, "temperature is -1");
    CHECK_FAILS(pm_sampling_check(&(pm_sampling){NAN}, &test_error), PUMICE_ERR_ARGUMENT, "temperature");
    CHECK_FAILS(pm_sampling_check(&(pm_sampling){1, 0, 1.5F}, &test_error), PUMICE_ERR_ARGUMENT, "top-p is 1.5");
    CHECK_FAILS(pm_sampler_create(0, &empty, &test_error), PUMICE_ERR_ARGUMENT, "0 tokens");
    CHECK_FAILS(pm_sampling_check(&(pm_sampling){1, .min_p = 2}, &test_error), PUMICE_ERR_ARGUMENT, "min-p is 2");
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(the_first_largest_logit_wins_wherever_it_is),
                     TEST(penalties_reach_tokens_in_any_block), TEST(draws_follow_the_filtered_distribution),
                     TEST(ties_at_a_filters_edge_go_to_the_lowest_ids), TEST(extreme_finite_logits_are_fine),
                     TEST(logits_that_are_not_finite_are_refused), TEST(wrong_settings_are_refused),
                     TEST(a_seed_fixes_the_tokens));
}
