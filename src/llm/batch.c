/* Creating batches and their sessions. */
#include "llm/batch.h"

#include "gpu/device.h"
#include "llm/names.h"

_Static_assert((int)PUMICE_PAGE_TOKENS == PM_PAGE_ROWS, "users size caches by the pages that attention reads");

enum { DEFAULT_SEQUENCES = 16, DEFAULT_SHARED_STEP = 512 };

static pumice_status check_settings(const pumice_batch_desc *desc, pumice_error *err) {
    PM_TRY(pm_check_session_sizes(PM_MAX(desc->context, desc->cache_tokens), desc->precision, err));
    if (desc->cache_tokens != 0 && desc->cache_tokens < desc->context)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a cache of %u tokens cannot hold a context of %u", desc->cache_tokens,
                       desc->context);
    if (desc->sequences > PUMICE_MAX_SEQUENCES)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%u sequences are beyond the limit of %d", desc->sequences,
                       PUMICE_MAX_SEQUENCES);
    return PUMICE_OK;
}

static uint32_t choose_context(const pumice_model *model, const pumice_batch_desc *desc, pm_type cache_type) {
    uint32_t context = desc->context ? desc->context : pm_default_context(model, cache_type);
    if (context > model->info.context)
        pm_log(pm_device_logger(model->device), PUMICE_LOG_WARNING,
               "the context of %u tokens is longer than the %u that the model was trained for", context,
               model->info.context);
    return desc->cache_tokens ? PM_MIN(context, desc->cache_tokens) : context;
}

/* The sizes of the steps that several sequences share: up to the first that holds them all and, where the others go
 * that far, up to one with rows to spare for short prompts. */
static pm_buckets choose_joint_buckets(pm_buckets buckets, uint32_t sequences) {
    pm_buckets joint = {0};
    for (uint32_t i = 1; i < buckets.count && buckets.sizes[i - 1] < PM_MAX(sequences, PM_MOST_PROMPT_ROWS); i++)
        joint.sizes[joint.count++] = buckets.sizes[i];
    return sequences > 1 ? joint : (pm_buckets){0};
}

static void choose_sizes(pumice_batch *batch, const pumice_batch_desc *desc, bool all_logits) {
    pm_type cache_type = pm_cache_type(desc->precision);
    uint32_t context = choose_context(batch->model, desc, cache_type);
    uint32_t step = PM_MIN(desc->step, context);
    pm_buckets buckets = pm_choose_buckets(batch->model, PM_MAX(step, desc->sequences), all_logits);
    uint32_t most_rows = buckets.sizes[buckets.count - 1], sequences = PM_MIN(desc->sequences, most_rows);
    batch->info = (pumice_batch_info){sequences, context, desc->cache_tokens, PM_MIN(step, most_rows)};
    batch->has_default_cache = desc->cache_tokens == 0;
    batch->options = (pm_runner_options){.context = context,
                                         .sequences = sequences,
                                         .cache_type = cache_type,
                                         .precision = desc->precision,
                                         .all_logits = all_logits,
                                         .buckets = buckets,
                                         .joint_buckets = choose_joint_buckets(buckets, sequences),
                                         .watched = batch->watched};
}

/* Ended texts fill any cache in time, so one that nobody sized takes only half of the room. */
static uint32_t default_cache_tokens(const pumice_batch *batch) {
    uint64_t context = PM_ROUND_UP(batch->info.context, PM_PAGE_ROWS);
    uint64_t fitting = pm_fitting_tokens(batch->model, batch->options.cache_type) / PM_PAGE_ROWS / 2 * PM_PAGE_ROWS;
    return (uint32_t)PM_MIN(context * batch->info.sequences, PM_MAX(fitting, context));
}

static pumice_status build_runner(pumice_batch *batch, pumice_error *err) {
    pumice_batch_info *info = &batch->info;
    info->cache_tokens =
        batch->has_default_cache ? default_cache_tokens(batch) : PM_ROUND_UP(info->cache_tokens, PM_PAGE_ROWS);
    info->cache_bytes = pm_cache_bytes(&batch->model->architecture, batch->options.cache_type, info->cache_tokens);
    for (pumice_session *session = batch->first; session; session = session->later)
        session->info.cache_bytes = info->cache_bytes;
    batch->options.cache_tokens = info->cache_tokens;
    if (!pm_page_pool_reset(&batch->pool, info->cache_tokens / PM_PAGE_ROWS, batch->is_shared))
        return pm_fail_memory(err);
    return pm_runner_create(batch->model, &batch->options, &batch->runner, err);
}

pumice_status pm_batch_build_runner(pumice_batch *batch, pumice_error *err) {
    pumice_error failure;
    if (build_runner(batch, &failure) == PUMICE_OK)
        return PUMICE_OK;
    PM_TRY(pm_model_take_over(&batch->model, &failure, err));
    return build_runner(batch, err);
}

void pm_batch_drop_runner(pumice_batch *batch) {
    pm_runner_destroy(batch->runner);
    batch->runner = NULL;
    for (pumice_session *session = batch->first; session; session = session->later)
        pm_session_forget(session, 0);
}

static pumice_status initialize(pumice_batch *batch, const pumice_batch_desc *desc, bool all_logits,
                                pumice_error *err) {
    const pumice_model *model = batch->model;
    uint32_t threads = desc->sequences > 1 || all_logits ? pm_pool_threads(pm_device_pool(model->device)) : 1;
    batch->watched = PM_NEW(bool, pm_named_count(model));
    batch->samplers = PM_NEW(pm_sampler *, threads);
    if (!batch->watched || !batch->samplers)
        return pm_fail_memory(err);
    batch->watched[pm_named_count(model) - 1] = true; /* the logits */
    for (; batch->sampler_count < threads; batch->sampler_count++)
        PM_TRY(pm_sampler_create(model->info.vocabulary, &batch->samplers[batch->sampler_count], err));
    choose_sizes(batch, desc, all_logits);
    return pm_batch_build_runner(batch, err);
}

/* `lone` describes the only session of a batch that is not shared. */
static pumice_status create(pumice_model *model, const pumice_batch_desc *desc, const pumice_session_desc *lone,
                            pumice_batch **batch, pumice_error *err) {
    PM_TRY(check_settings(desc, err));
    pumice_batch *created = PM_NEW(pumice_batch, 1);
    if (!created)
        return pm_fail_memory(err);
    created->model = model;
    created->is_shared = !lone;
    if (lone)
        created->progress = lone->progress;
    pumice_status status = initialize(created, desc, lone && lone->all_logits, err);
    if (status == PUMICE_OK)
        *batch = created;
    else
        pumice_batch_destroy(created);
    return status;
}

pumice_status pumice_batch_create(pumice_model *model, const pumice_batch_desc *desc, pumice_batch **batch,
                                  pumice_error *err) {
    *batch = NULL;
    pumice_batch_desc options;
    PM_TRY(PM_DESC_READ(pumice_batch_desc, &options, desc, err));
    options.sequences = options.sequences ? options.sequences : DEFAULT_SEQUENCES;
    options.step = options.step ? options.step : DEFAULT_SHARED_STEP;
    return create(model, &options, NULL, batch, err);
}

void pumice_batch_destroy(pumice_batch *batch) {
    if (!batch)
        return;
    pm_runner_destroy(batch->runner);
    pm_page_pool_free(&batch->pool);
    for (uint32_t i = 0; i < batch->sampler_count; i++)
        pm_sampler_destroy(batch->samplers[i]);
    pm_free(batch->samplers);
    pm_free(batch->watched);
    pm_free(batch);
}

const pumice_batch_info *pumice_batch_get_info(const pumice_batch *batch) {
    return &batch->info;
}

static void link_last(pumice_session *session) {
    pumice_batch *batch = session->batch;
    session->earlier = batch->last;
    session->later = NULL;
    *(batch->last ? &batch->last->later : &batch->first) = session;
    batch->last = session;
}

static void take_out(pumice_session *session) {
    *(session->earlier ? &session->earlier->later : &session->batch->first) = session->later;
    *(session->later ? &session->later->earlier : &session->batch->last) = session->earlier;
}

void pm_batch_put_last(pumice_session *session) {
    take_out(session);
    link_last(session);
}

pumice_status pumice_batch_add_session(pumice_batch *batch, pumice_session **session, pumice_error *err) {
    const pumice_batch_info *info = &batch->info;
    size_t words = (size_t)info->context + PM_DIVIDE_UP(info->context, PM_PAGE_ROWS);
    pumice_session *added = *session = pm_alloc(1, sizeof *added + words * sizeof(uint32_t));
    if (!added)
        return pm_fail_memory(err);
    int32_t *tokens = (int32_t *)(added + 1);
    added->batch = batch;
    added->sequence = (pm_sequence){.tokens = tokens, .pages = (uint32_t *)tokens + info->context};
    added->info = (pumice_session_info){info->context, info->step, 0, tokens, info->cache_bytes};
    link_last(added);
    return PUMICE_OK;
}

pumice_status pumice_session_create(pumice_model *model, const pumice_session_desc *desc, pumice_session **session,
                                    pumice_error *err) {
    *session = NULL;
    pumice_session_desc lone;
    PM_TRY(PM_DESC_READ(pumice_session_desc, &lone, desc, err));
    const pumice_batch_desc sizes = {.sequences = 1,
                                     .context = lone.context,
                                     .step = lone.step ? lone.step : UINT32_MAX,
                                     .precision = lone.precision};
    pumice_batch *batch = NULL;
    PM_TRY(create(model, &sizes, &lone, &batch, err));
    pumice_status status = pumice_batch_add_session(batch, session, err);
    if (status != PUMICE_OK)
        pumice_batch_destroy(batch);
    return status;
}

void pumice_session_destroy(pumice_session *session) {
    if (!session)
        return;
    pm_session_forget(session, 0);
    take_out(session);
    if (!session->batch->is_shared)
        pumice_batch_destroy(session->batch);
    pm_generation_destroy(session->generation);
    pm_free(session);
}
