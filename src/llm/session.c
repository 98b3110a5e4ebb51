/* A session keeps its tokens on the host, and brings the device's cache up to them when logits are wanted. */
#include "llm/session.h"

#include "gpu/device.h"
#include "llm/names.h"
#include "llm/runner.h"

#include <math.h>
#include <string.h>

/* Rotary angles take positions as f32, which counts no further. */
enum { MOST_CONTEXT = 1 << 24 };

struct pumice_session {
    const pumice_model *model;
    pumice_progress progress;
    pumice_session_info info;
    int32_t *tokens;
    uint32_t cached;      /* leading tokens whose keys and values are in the cache */
    pumice_logits logits; /* those after the cached tokens; no rows once they are lost */
    pm_page_pool pool;
    pm_pages sequence;
    bool *watched; /* for each named value */
    pm_runner_options options;
    pm_runner *runner; /* NULL while it has to be built again */
    pm_arena arena;
};

static pumice_status build_runner(pumice_session *session, pumice_error *err) {
    const pm_runner_options *options = &session->options;
    session->info.cache_bytes = pm_cache_bytes(&session->model->architecture, options->cache_type, options->context);
    return pm_runner_create(session->model, options, &session->runner, err);
}

static pumice_status initialize(pumice_session *session, const pumice_session_desc *desc, pumice_error *err) {
    const pumice_model *model = session->model;
    pm_type cache_type = desc->precision == PUMICE_PRECISION_F32 ? PM_TYPE_F32 : PM_TYPE_F16;
    uint32_t context = desc->context ? desc->context : pm_default_context(model, cache_type);
    if (context > model->info.context)
        pm_log(pm_device_logger(model->device), PUMICE_LOG_WARNING,
               "the context of %u tokens is longer than the %u that the model was trained for", context,
               model->info.context);
    uint32_t step = desc->step ? PM_MIN(desc->step, context) : context;
    pm_buckets buckets = pm_choose_buckets(model, step, desc->all_logits);

    session->watched = PM_ARENA_NEW(&session->arena, bool, pm_named_count(model));
    session->options =
        (pm_runner_options){context, cache_type, desc->precision, desc->all_logits, buckets, session->watched};
    session->progress = desc->progress;
    session->tokens = PM_ARENA_NEW(&session->arena, int32_t, context);
    session->info = (pumice_session_info){context, PM_MIN(step, buckets.sizes[buckets.count - 1]), 0, session->tokens};
    if (!session->tokens || !session->watched ||
        !pm_page_pool_init(&session->pool, PM_DIVIDE_UP(context, PM_PAGE_ROWS), &session->arena) ||
        !pm_sequence_init(&session->sequence, &session->pool, &session->arena))
        return pm_fail_memory(err);
    session->watched[pm_named_count(model) - 1] = true; /* the logits */
    return build_runner(session, err);
}

pumice_status pumice_session_create(pumice_model *model, const pumice_session_desc *desc, pumice_session **session,
                                    pumice_error *err) {
    *session = NULL;
    pumice_session_desc options;
    PM_TRY(PM_DESC_READ(pumice_session_desc, &options, desc, err));
    if (options.context > MOST_CONTEXT)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a context of %u tokens is beyond the limit of %d", options.context,
                       MOST_CONTEXT);
    if (options.precision != PUMICE_PRECISION_DEFAULT && options.precision != PUMICE_PRECISION_F32)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%d is not a precision", (int)options.precision);
    pumice_session *created = PM_NEW(pumice_session, 1);
    if (!created)
        return pm_fail_memory(err);
    created->model = model;
    pumice_status status = initialize(created, &options, err);
    if (status == PUMICE_OK)
        *session = created;
    else
        pumice_session_destroy(created);
    return status;
}

void pumice_session_destroy(pumice_session *session) {
    if (!session)
        return;
    pm_runner_destroy(session->runner);
    pm_arena_free(&session->arena);
    pm_free(session);
}

const pumice_session_info *pumice_session_get_info(const pumice_session *session) {
    return &session->info;
}

uint32_t pm_session_vocabulary(const pumice_session *session) {
    return session->model->info.vocabulary;
}

void pm_session_append(pumice_session *session, int32_t token) {
    session->tokens[session->info.length++] = token;
}

static void forget_cache_after(pumice_session *session, uint32_t length) {
    if (length < session->cached) {
        session->cached = length;
        session->logits.rows = 0;
    }
    pm_sequence_resize(&session->sequence, &session->pool, session->cached);
}

/* The next step builds another, and reads the tokens again. */
static void drop_runner(pumice_session *session) {
    pm_runner_destroy(session->runner);
    session->runner = NULL;
    forget_cache_after(session, 0);
}

pumice_status pumice_session_watch(pumice_session *session, const char *name, pumice_error *err) {
    uint32_t index;
    PM_TRY(pm_named_find(session->model, name, &index, err));
    if (!session->watched[index])
        drop_runner(session);
    session->watched[index] = true;
    return PUMICE_OK;
}

pumice_status pumice_session_fetch(const pumice_session *session, const char *name, pumice_watched *watched,
                                   pumice_error *err) {
    uint32_t index;
    PM_TRY(pm_named_find(session->model, name, &index, err));
    if (!session->watched[index])
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "'%s' is not watched", name);
    if (!session->runner || !pm_runner_fetch(session->runner, index, watched))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "'%s' has no value until the session is fed", name);
    return PUMICE_OK;
}

pumice_status pumice_session_rewind(pumice_session *session, size_t length, pumice_error *err) {
    if (length > session->info.length)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a session of %u tokens cannot be rewound to %zu",
                       session->info.length, length);
    session->info.length = (uint32_t)length;
    forget_cache_after(session, session->info.length);
    return PUMICE_OK;
}

/* A NaN anywhere in the layers reaches every logit of its row, so one logit tells. That spares generating a second
 * scan, after the sampler's. */
static bool are_finite(const pumice_session *session, const pumice_logits *logits) {
    size_t columns = session->options.all_logits ? pm_session_vocabulary(session) : 1;
    for (size_t row = 0; row < logits->rows; row++)
        for (size_t column = 0; column < columns; column++)
            if (!isfinite(logits->values[row * logits->pitch + column]))
                return false;
    return true;
}

static pumice_status widen_cache(pumice_session *session, pumice_error *err) {
    if (session->options.cache_type == PM_TYPE_F32)
        return pm_fail(err, PUMICE_ERR_NUMERIC,
                       "%s: the logits are not finite, even with an f32 cache; the weights may be damaged",
                       pm_checkpoint_path(session->model->checkpoint));
    pm_log(pm_device_logger(session->model->device), PUMICE_LOG_NOTICE,
           "the logits are not finite with an f16 key/value cache; continuing with an f32 cache");
    session->options.cache_type = PM_TYPE_F32;
    drop_runner(session);
    return PUMICE_OK;
}

static pumice_status run_step(pumice_session *session, uint32_t count, pumice_error *err) {
    session->logits.rows = 0;
    if (!session->runner)
        PM_TRY(build_runner(session, err));
    pm_sequence_resize(&session->sequence, &session->pool, session->cached + count);
    pumice_logits logits;
    PM_TRY(pm_runner_step(session->runner, &session->sequence, session->tokens, session->cached, count, &logits, err));
    if (!are_finite(session, &logits))
        return widen_cache(session, err);
    session->cached += count;
    session->logits = logits;
    return PUMICE_OK;
}

/* Runs the tokens that the cache lacks, so that the last `rows` of them share the last step. */
static pumice_status catch_up(pumice_session *session, uint32_t rows, pumice_error *err) {
    uint32_t length = session->info.length;
    if (session->cached == length && session->logits.rows == 0)
        forget_cache_after(session, length - 1);
    bool reports = length - session->cached > session->info.step;
    while (session->cached < length) {
        uint32_t left = length - session->cached;
        uint32_t count = PM_MIN(left, session->info.step);
        if (count < left)
            count = PM_MIN(count, left - rows);
        if (reports)
            PM_TRY(pm_report(&session->progress, "reading", session->cached, length, err));
        PM_TRY(run_step(session, count, err));
    }
    return reports ? pm_report(&session->progress, "reading", length, length, err) : PUMICE_OK;
}

static pumice_status check_tokens(const pumice_session *session, const int32_t *tokens, size_t count,
                                  pumice_error *err) {
    const pumice_session_info *info = &session->info;
    if (count == 0 && info->length == 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "there are 0 tokens to continue, and a model needs at least 1");
    if (count > info->context - info->length)
        return pm_fail(err, PUMICE_ERR_CONTEXT_FULL, "%zu tokens do not fit the context of %u", info->length + count,
                       info->context);
    if (session->options.all_logits && count > info->step)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a session with all_logits takes %u tokens at a time, not %zu",
                       info->step, count);
    for (size_t i = 0; i < count; i++)
        if ((uint32_t)tokens[i] >= pm_session_vocabulary(session))
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "token %d is outside the model's vocabulary of %u", tokens[i],
                           pm_session_vocabulary(session));
    return PUMICE_OK;
}

pumice_status pumice_session_feed(pumice_session *session, const int32_t *tokens, size_t count, pumice_logits *logits,
                                  pumice_error *err) {
    PM_TRY(check_tokens(session, tokens, count, err));
    uint32_t length_before = session->info.length;
    if (count > 0)
        memmove(session->tokens + length_before, tokens, count * sizeof *tokens);
    session->info.length += (uint32_t)count;
    uint32_t rows = session->options.all_logits && count > 0 ? (uint32_t)count : 1;
    pumice_status status = catch_up(session, rows, err);
    if (status != PUMICE_OK) {
        (void)pumice_session_rewind(session, length_before, NULL);
        return status;
    }
    const pumice_logits *all = &session->logits;
    if (logits)
        *logits = (pumice_logits){all->values + (all->rows - rows) * all->pitch, rows, all->pitch};
    return PUMICE_OK;
}
