/* A verdict covers the kernels that one step launches. To reach it, the step is cut out at the least size that still
 * takes those very kernels, so a check builds no pipeline that the program would not. */
#include "check/guard.h"

#include "backend/backend.h"
#include "backend/gpu/gemm_tiling.h"
#include "check/rehearsal.h"
#include "gpu/device.h"
#include "gpu/notes.h"

#include <string.h>

static const pm_excerpt_size sizes[] = {{136, 600}, {136, 280}, {520, 600}, {1032, 280}, {1032, 600}};

/* What a kernel that went wrong may be blamed on, from the likeliest. */
static const uint32_t suspects[] = {PUMICE_FEATURE_MATRIX, PUMICE_FEATURE_DOT, PUMICE_FEATURE_F16,
                                    PUMICE_FEATURE_SUBGROUPS};

typedef struct verdict {
    uint32_t blamed; /* a feature, or 0 if the kernels are right */
} verdict;

/* A step that has no verdict yet. */
typedef struct hearing {
    const pm_schedule *s;
    const pm_step *step;
    const pm_launch *launches, *end;
    pm_digest subject;
    pm_excerpt_size size;
    pm_program_options options;
    uint32_t features; /* that the excerpt uses, which may run a kernel that an earlier step ran for this one */
    bool has_8_bit_input;
    pumice_error outcome;
} hearing;

typedef PM_LIST(hearing) hearings;

static const pm_recipe *recipe_of(const hearing *h, const pm_launch *launch) {
    return &h->s->book->recipes.items[launch->kernel];
}

/* Of the kernel that does the most. That of a product is the one that reads the weights. */
static const char *name_of(const hearing *h) {
    const pm_launch *chief = h->launches;
    for (const pm_launch *launch = chief; launch < h->end; launch++)
        if (h->step->kind == PM_STEP_PRODUCT ? pm_place_exists(launch->slots[PM_SLOT_FIRST])
                                             : launch->work >= chief->work)
            chief = launch;
    return recipe_of(h, chief)->name.bytes;
}

/* A software driver takes seconds to build each kernel, when it first runs. There one step stands for all of its
 * family and type of weights. */
static pm_digest family_subject_of(const hearing *h, pm_digest sources) {
    const pm_node *node = pm_node_of(h->s, h->step->node);
    const uint32_t traits[] = {node->input_count > 1 ? h->s->values[node->inputs[1]].type : 0, h->options.precision,
                               h->s->gpu->info->features};
    pm_digest_add(&sources, traits, sizeof traits);
    pm_digest_add(&sources, name_of(h), strcspn(name_of(h), " "));
    return sources;
}

static pm_digest subject_of(const hearing *h, pm_digest sources) {
    if (h->s->gpu->info->kind == PUMICE_DEVICE_SOFTWARE)
        return family_subject_of(h, sources);
    pm_digest_add(&sources, &h->options.precision, sizeof h->options.precision);
    for (const pm_launch *launch = h->launches; launch < h->end; launch++)
        if (launch == h->launches || launch->kernel != launch[-1].kernel)
            pm_digest_add(&sources, recipe_of(h, launch)->text.bytes, recipe_of(h, launch)->text.size);
    return sources;
}

/* Adds the excerpt's recipes to the book or, if that has been built, finds their features. */
static pumice_status lower_excerpt(hearing *h, pm_cookbook *book, pumice_error *err) {
    pm_excerpt excerpt;
    pm_excerpt_cut(&excerpt, h->s, h->step, h->size);
    pm_schedule lowered = {h->s->gpu, &excerpt.graph, h->options, book};
    pumice_status status = pm_schedule_build(&lowered, err);
    for (size_t i = 0; i < lowered.launches.count && book->kernels; i++)
        h->features |= pumice_kernel_get_info(book->kernels[lowered.launches.items[i].kernel])->features;
    h->features &= h->s->gpu->info->features;
    for (size_t i = 0; i < excerpt.graph.nodes.count && status == PUMICE_OK; i++)
        h->has_8_bit_input |= (h->features & PUMICE_FEATURE_DOT) && pm_place_exists(lowered.values[i].narrowed);
    pm_schedule_free(&lowered);
    pm_graph_free(&excerpt.graph);
    return status;
}

static pumice_status count_missed(hearing *h, size_t *missed, pumice_error *err) {
    pm_cookbook book = {0};
    pumice_status status = lower_excerpt(h, &book, err);
    size_t index;
    *missed = 0;
    for (const pm_launch *launch = h->launches; launch < h->end; launch++) {
        const pm_string *text = &recipe_of(h, launch)->text;
        *missed += !pm_map_get(&book.indices, (pm_span){text->bytes, text->size}, &index);
    }
    pm_cookbook_free(&book);
    return status;
}

/* Where no small excerpt takes all of the step's kernels, their nearest kin are checked. */
static pumice_status choose_excerpt(hearing *h, pumice_error *err) {
    size_t least = SIZE_MAX;
    uint32_t tilings = h->step->kind == PM_STEP_PRODUCT ? 1 + PM_GEMM_TILINGS : 1;
    for (size_t i = 0; i < PM_COUNT(sizes) * tilings && least > 0; i++) {
        hearing tried = *h;
        tried.size = sizes[i / tilings];
        tried.options.tiling = (uint32_t)(i % tilings);
        size_t missed;
        PM_TRY(count_missed(&tried, &missed, err));
        if (missed < least) {
            least = missed;
            *h = tried;
        }
    }
    pm_log(pm_device_logger(h->s->gpu->device), PUMICE_LOG_DEBUG, "checking %s%s", least > 0 ? "the kin of " : "",
           name_of(h));
    return lower_excerpt(h, h->s->book, err);
}

static void tell_once(const hearing *h, uint32_t blamed) {
    pumice_device *device = h->s->gpu->device;
    pm_digest subject = {blamed};
    if (pm_note_is_first(device, subject))
        pm_log(pm_device_logger(device), PUMICE_LOG_WARNING,
               "%s gives wrong results in the kernel '%s', so plainer kernels run, without the feature %s; "
               "`pumice check` tells more",
               h->s->gpu->info->name, name_of(h), pumice_feature_name((pumice_feature)blamed));
}

static bool is_listed(const hearings *open, pm_digest subject) {
    for (size_t i = 0; i < open->count; i++)
        if (pm_digest_equal(open->items[i].subject, subject))
            return true;
    return false;
}

static pumice_status look_up_steps(const pm_schedule *s, pm_digest sources, hearings *open, uint32_t *shunned,
                                   pumice_error *err) {
    const pm_launch *end = s->launches.items + s->launches.count;
    for (hearing h = {s, .end = s->launches.items, .options = s->options}; h.end < end;) {
        h.launches = h.end;
        h.step = h.launches->step;
        while (h.end < end && h.end->step == h.step)
            h.end++;
        if (!h.step || !pm_can_excerpt(s, h.step))
            continue;
        h.subject = subject_of(&h, sources);
        h.options.f16_outputs = h.step->cache_write == PM_NO_VALUE && s->values[h.step->result].type == PM_TYPE_F16;
        h.options.unpadded_outputs = s->values[h.step->result].omitted_padding > 0;
        h.options.parts = s->values[h.step->node].part_count;
        h.options.abreast = s->values[h.step->node].abreast;
        verdict known;
        if (is_listed(open, h.subject))
            continue;
        bool is_known = pm_note_read(s->gpu->device, h.subject, &known, sizeof known);
        if (is_known && (known.blamed & s->gpu->info->features)) {
            tell_once(&h, known.blamed);
            *shunned |= known.blamed;
        } else if ((!is_known || known.blamed) && !PM_PUSH(open, h)) {
            return pm_fail_memory(err);
        }
    }
    return PUMICE_OK;
}

/* Several times what rounding explains, as Vulkan lets a sound driver be imprecise. */
static float tolerance_of(const hearing *h) {
    if (h->options.precision == PUMICE_PRECISION_F32)
        return 2e-3F;
    return h->has_8_bit_input ? 5e-2F : 1e-2F;
}

static void hear(void *context, size_t index, uint32_t thread) {
    (void)thread;
    hearing *h = &((hearing *)context)[index];
    pm_excerpt excerpt;
    pm_excerpt_cut(&excerpt, h->s, h->step, h->size);
    h->outcome.status = pm_rehearse(&excerpt, h->s->gpu, h->options, tolerance_of(h), &h->outcome);
    pm_graph_free(&excerpt.graph);
    if (h->outcome.status == PUMICE_OK)
        pm_note_write(h->s->gpu->device, h->subject, &(verdict){0}, sizeof(verdict));
}

static pumice_status blame(const hearing *h, uint32_t *shunned, pumice_error *err) {
    const pm_gpu_backend *gpu = h->s->gpu;
    pm_log(pm_device_logger(gpu->device), PUMICE_LOG_DEBUG, "%s: %s", name_of(h), h->outcome.message);
    for (size_t i = 0; i < PM_COUNT(suspects); i++) {
        if (!(h->features & suspects[i]))
            continue;
        pm_note_write(gpu->device, h->subject, &(verdict){suspects[i]}, sizeof(verdict));
        tell_once(h, suspects[i]);
        *shunned |= suspects[i];
        return PUMICE_OK;
    }
    return pm_fail(err, PUMICE_ERR_DEVICE, "%s gives wrong results in the kernel '%s', and there is no plainer one: %s",
                   gpu->info->name, name_of(h), h->outcome.message);
}

/* On threads of its own, because an upload uses the device's. What finds no memory beside the others runs alone. */
static pumice_status hear_all(const pm_gpu_backend *gpu, const hearings *open, uint32_t *shunned, pumice_error *err) {
    pm_pool *pool = NULL;
    PM_TRY(pm_pool_create((uint32_t)PM_MIN(open->count, gpu->info->threads), &pool, err));
    bool ran_together = pm_pool_threads(pool) > 1;
    pm_pool_run(pool, open->count, hear, open->items);
    pm_pool_destroy(pool);
    for (size_t i = 0; i < open->count; i++) {
        const pumice_error *outcome = &open->items[i].outcome;
        if (outcome->status == PUMICE_ERR_DEVICE_MEMORY && ran_together)
            hear(open->items, i, 0);
        if (outcome->status == PUMICE_ERR_NUMERIC)
            PM_TRY(blame(&open->items[i], shunned, err));
        else if (outcome->status != PUMICE_OK)
            return pm_pass_on(outcome, err);
    }
    return PUMICE_OK;
}

static pumice_status judge(const pm_schedule *schedules, size_t count, hearings *open, uint32_t *shunned,
                           pumice_error *err) {
    pm_digest sources = {0};
    pm_digest_add(&sources, pumice_version(), strlen(pumice_version()));
    pm_digest_add_parts(&sources);
    for (size_t i = 0; i < count; i++)
        PM_TRY(look_up_steps(&schedules[i], sources, open, shunned, err));
    if (*shunned)
        return PUMICE_OK;
    for (size_t i = 0; i < open->count; i++)
        PM_TRY(choose_excerpt(&open->items[i], err));
    PM_TRY(pm_cookbook_build(schedules->book, schedules->gpu->device, err));
    for (size_t i = 0; i < open->count; i++)
        PM_TRY(lower_excerpt(&open->items[i], schedules->book, err));
    return open->count > 0 ? hear_all(schedules->gpu, open, shunned, err) : PUMICE_OK;
}

static pumice_status guard(const pm_schedule *schedules, size_t count, uint32_t *shunned, pumice_error *err) {
    hearings open = {0};
    pumice_status status = judge(schedules, count, &open, shunned, err);
    pm_free(open.items);
    return status;
}

pumice_status pm_guarded_backend_create(pumice_device *device, pm_backend **backend, pumice_error *err) {
    PM_TRY(pm_backend_create(device, backend, err));
    if (pumice_device_get_info(device)->kind != PUMICE_DEVICE_CPU)
        ((pm_gpu_backend *)*backend)->guard = guard;
    return PUMICE_OK;
}
