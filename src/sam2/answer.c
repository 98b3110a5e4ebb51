#include "sam2/answer.h"

#include "sam2/frame.h"

#include <math.h>

enum { TOKENS, HINT, BANK_VALUES, BANK_CELLS, COUNTS, LOGITS, REPORT, FIRST_LOGITS, WITNESSES };

/* Prompts of up to nine points share one graph, so that a further click compiles nothing. */
enum { LEAST_PROMPT_ROWS = 16 };

/* The first candidate is trusted if its area changes this little when its edge moves by the margin either way. */
static const float STABLE_SHARE = 0.98F, STABLE_MARGIN = 0.05F;

typedef struct decoder_key {
    uint32_t context, objects, bank_keys, wants_pointers, token_rows, has_points, has_hint;
} decoder_key;

/* What the host reads of a batch lies in this order: the pointers, the scores, the presences. */
static uint32_t pointer_words(const pm_sam2_runner *runner, uint32_t objects, bool wants_pointers) {
    return wants_pointers ? objects * PM_SAM2_CANDIDATES * runner->network->sizes.width : 0;
}

static pm_storage add_device_block(const pm_sam2_runner *runner, pm_sam2_stage *stage, uint32_t index, uint64_t words) {
    return pm_sam2_add_block(runner, stage, index, words, PUMICE_MEMORY_DEVICE);
}

static pm_value attend_bank(const pm_sam2_runner *runner, pm_sam2_stage *stage, const decoder_key *key,
                            pm_value features) {
    pm_graph *graph = &stage->graph;
    uint32_t width = runner->network->sizes.memory_width;
    uint64_t keys = (uint64_t)key->objects * key->bank_keys;
    uint32_t half = add_device_block(runner, stage, BANK_VALUES, 2 * keys * width).count / 2;
    pm_sam2_bank bank = {key->objects};
    bank.memories = pm_sam2_load(graph, pm_sam2_part(&stage->blocks[BANK_VALUES], 0, half), width);
    bank.positions = pm_sam2_load(graph, pm_sam2_part(&stage->blocks[BANK_VALUES], 1, half), width);
    bank.cells = pm_sam2_load_indices(graph, add_device_block(runner, stage, BANK_CELLS, keys));
    bank.counts = pm_sam2_load_indices(graph, pm_sam2_part(&stage->blocks[COUNTS], 0, key->objects));
    return pm_sam2_attend_memory(graph, runner->network, features, &bank);
}

static pm_sam2_query load_query(const pm_sam2_runner *runner, pm_sam2_stage *stage, const decoder_key *key) {
    const pm_sam2_sizes *sizes = &runner->network->sizes;
    pm_graph *graph = &stage->graph;
    /* The number of each bank's keys, and then that of a prompt's tokens. */
    pm_storage counts = add_device_block(runner, stage, COUNTS, PUMICE_MAX_OBJECTS + 1);
    pm_sam2_query query = {key->objects, pm_sam2_load_encoding(runner, graph), .token_counts = PM_NO_VALUE,
                           .dense = PM_NO_VALUE};
    if (key->context == PM_SAM2_BANK)
        query.encoding.features = attend_bank(runner, stage, key, query.encoding.features);
    else if (key->context == PM_SAM2_NO_MEMORY)
        query.encoding.features = pm_sam2_without_memory(graph, runner->network, query.encoding.features);
    uint64_t token_words = (uint64_t)key->objects * key->token_rows * sizes->width;
    query.tokens = pm_sam2_load(graph, add_device_block(runner, stage, TOKENS, token_words), sizes->width);
    if (key->has_points)
        query.token_counts = pm_sam2_load_indices(graph, pm_sam2_slice(counts, PUMICE_MAX_OBJECTS, 1));
    if (key->has_hint) {
        pm_storage hint = add_device_block(runner, stage, HINT, (uint64_t)sizes->mask * sizes->mask);
        query.dense = pm_sam2_embed_mask(graph, runner->network, pm_sam2_load(graph, hint, sizes->mask), 1);
    }
    return query;
}

/* The logits stay on the device, so the host gets a value for each line, which is finite only if all of the line is. */
static void add_witnesses(const pm_sam2_runner *runner, pm_sam2_stage *stage) {
    pm_graph *graph = &stage->graph;
    pm_storage logits = stage->blocks[LOGITS].storage;
    uint32_t side = runner->network->sizes.mask, lines = logits.count / side;
    pm_value mixed = pm_graph_layer_norm(graph, pm_sam2_load(graph, logits, side), PM_NO_VALUE, PM_NO_VALUE, 1);
    pm_sam2_store(graph, pm_graph_view(graph, mixed, &(pm_view){.rank = 1, .shape = {lines}, .strides = {side}}),
                  pm_sam2_add_block(runner, stage, WITNESSES, lines, PUMICE_MEMORY_READBACK));
}

static void build_decoder(const pm_sam2_runner *runner, pm_sam2_stage *stage, const void *key_bytes) {
    const decoder_key *key = key_bytes;
    pm_graph *graph = &stage->graph;
    uint64_t mask_words = (uint64_t)runner->network->sizes.mask * runner->network->sizes.mask;
    uint32_t candidates = key->objects * PM_SAM2_CANDIDATES;
    uint32_t pointers = pointer_words(runner, key->objects, key->wants_pointers);
    pm_sam2_query query = load_query(runner, stage, key);
    pm_sam2_candidates found = pm_sam2_decode(graph, runner->network, &query);
    pm_sam2_store(graph, found.logits, add_device_block(runner, stage, LOGITS, candidates * mask_words));
    add_witnesses(runner, stage);
    pm_storage report =
        pm_sam2_add_block(runner, stage, REPORT, pointers + candidates + key->objects, PUMICE_MEMORY_READBACK);
    if (key->wants_pointers)
        pm_sam2_store(graph, pm_sam2_make_pointers(graph, runner->network, found.tokens),
                      pm_sam2_slice(report, 0, pointers));
    pm_sam2_store(graph, found.scores, pm_sam2_slice(report, pointers, candidates));
    pm_sam2_store(graph, found.presence, pm_sam2_slice(report, pointers + candidates, key->objects));
    if (key->has_points)
        pm_sam2_add_block(runner, stage, FIRST_LOGITS, mask_words, PUMICE_MEMORY_READBACK);
}

/* Two kinds, so that editing does not push out the stages that tracking needs. */
static const pm_sam2_stage_kind prompted_kind = {sizeof(decoder_key), 2, build_decoder};
static const pm_sam2_stage_kind tracking_kind = {sizeof(decoder_key), 3, build_decoder};

static pumice_status write_tokens(pm_sam2_runner *runner, const pm_sam2_decoder *decoder, uint32_t rows,
                                  pumice_error *err) {
    const pm_sam2_task *task = &decoder->task;
    uint32_t width = runner->network->sizes.width;
    float *tokens = PM_NEW(float, (size_t)width *rows);
    if (!tokens)
        return pm_fail_memory(err);
    pm_sam2_write_tokens(runner->network, task->points, task->point_count, rows, (pm_port){tokens, width});
    pumice_status status = PUMICE_OK;
    for (uint32_t i = 0; i < task->objects && status == PUMICE_OK; i++)
        status = pm_sam2_write(runner, pm_sam2_part(&decoder->stage->blocks[TOKENS], i, rows * width), tokens, err);
    pm_free(tokens);
    return status;
}

pumice_status pm_sam2_prepare_decoder(pm_sam2_runner *runner, const pm_sam2_task *task, pm_sam2_decoder *decoder,
                                      pumice_error *err) {
    bool has_points = task->point_count > 0, has_hint = task->hint.count > 0;
    uint32_t tokens = pm_sam2_token_count(task->point_count);
    uint32_t rows = has_points ? PM_MAX(pm_sam2_token_bucket(tokens), LEAST_PROMPT_ROWS) : tokens;
    decoder_key key = {task->context, task->objects, task->bank_keys, task->wants_pointers, rows, has_points, has_hint};
    decoder->task = *task;
    PM_TRY(pm_sam2_find_stage(runner, has_points || has_hint ? &prompted_kind : &tracking_kind, &key, &decoder->stage,
                              err));
    pm_sam2_stage *stage = decoder->stage;
    /* Without points, the tokens never change. */
    if (has_points || !stage->is_primed)
        PM_TRY(write_tokens(runner, decoder, rows, err));
    stage->is_primed = true;
    if (has_points)
        PM_TRY(pm_sam2_fill(runner, pm_sam2_part(&stage->blocks[COUNTS], PUMICE_MAX_OBJECTS, 1), tokens, err));
    return pm_sam2_copy(runner, stage->blocks[HINT].storage, task->hint, err);
}

void pm_sam2_drop_tracking_decoders(pm_sam2_runner *runner) {
    pm_sam2_drop_stages(runner, &tracking_kind);
}

pm_sam2_bank_places pm_sam2_bank_of(const pm_sam2_decoder *decoder, uint32_t object) {
    const pm_sam2_block *blocks = decoder->stage->blocks;
    uint32_t objects = decoder->task.objects, words = blocks[BANK_VALUES].storage.count / (2 * objects);
    return (pm_sam2_bank_places){pm_sam2_part(&blocks[BANK_VALUES], object, words),
                                 pm_sam2_part(&blocks[BANK_VALUES], objects + object, words),
                                 pm_sam2_part(&blocks[BANK_CELLS], object, decoder->task.bank_keys),
                                 pm_sam2_part(&blocks[COUNTS], object, 1), &decoder->stage->notes[object]};
}

static bool is_stable(const pm_sam2_block *logits) {
    uint32_t narrow = 0, wide = 0;
    for (uint32_t i = 0; i < logits->storage.count; i++) {
        narrow += logits->host[i] > STABLE_MARGIN;
        wide += logits->host[i] > -STABLE_MARGIN;
    }
    return (float)narrow >= STABLE_SHARE * (float)wide;
}

/* Sorts candidates by falling score, and keeps the order of ties. */
static void sort_candidates(uint32_t *order, uint32_t count, const float *scores) {
    for (uint32_t i = 1; i < count; i++)
        for (uint32_t j = i; j > 0 && scores[order[j]] > scores[order[j - 1]]; j--) {
            uint32_t better = order[j];
            order[j] = order[j - 1];
            order[j - 1] = better;
        }
}

/* One point may mean a part or the whole, so the model offers three readings. More points have one, which is the first
 * candidate; if that is unstable the best of the three replaces it, though not its pointer. */
static bool is_ambiguous(const pm_sam2_task *task) {
    return task->point_count <= 1;
}

static pumice_status choose(const pm_sam2_runner *runner, const pm_sam2_decoder *decoder, uint32_t object,
                            pm_sam2_verdict *verdict, pumice_error *err) {
    const pm_sam2_task *task = &decoder->task;
    const pm_sam2_sizes *sizes = &runner->network->sizes;
    const pm_sam2_block *blocks = decoder->stage->blocks;
    const float *all_scores = blocks[REPORT].host + pointer_words(runner, task->objects, task->wants_pointers);
    uint32_t first = object * PM_SAM2_CANDIDATES;
    const float *scores = all_scores + first;
    *verdict = (pm_sam2_verdict){PM_SAM2_CANDIDATES - is_ambiguous(task),
                                 .presence = all_scores[task->objects * PM_SAM2_CANDIDATES + object]};
    if (!isfinite(verdict->presence + scores[0] + scores[1] + scores[2] + scores[3]))
        return pm_fail(err, PUMICE_ERR_NUMERIC, "the model's scores are not finite; a frame of floats may hold NaN");
    const float *witnesses = blocks[WITNESSES].host + (size_t)first * sizes->mask;
    for (uint32_t line = 0; line < PM_SAM2_CANDIDATES * sizes->mask; line++)
        if (!isfinite(witnesses[line]))
            return pm_fail(err, PUMICE_ERR_NUMERIC, "the model's mask is not finite; its weights may be damaged");
    uint32_t order[PM_SAM2_CANDIDATES] = {1, 2, 3, 0};
    sort_candidates(order, PM_SAM2_CANDIDATES - 1, scores);
    if (!is_ambiguous(task)) {
        if (is_stable(&blocks[FIRST_LOGITS])) {
            order[PM_SAM2_CANDIDATES - 1] = order[0];
            order[0] = 0;
        }
        sort_candidates(order + 1, PM_SAM2_CANDIDATES - 1, scores);
    }
    for (uint32_t rank = 0; rank < verdict->count; rank++) {
        verdict->logits[rank] = pm_sam2_part(&blocks[LOGITS], first + order[rank], sizes->mask * sizes->mask);
        verdict->scores[rank] = scores[order[rank]];
    }
    if (task->wants_pointers)
        verdict->pointer = blocks[REPORT].host + (size_t)(first + (is_ambiguous(task) ? order[0] : 0)) * sizes->width;
    return PUMICE_OK;
}

pumice_status pm_sam2_run_decoder(pm_sam2_runner *runner, const pm_sam2_decoder *decoder, pumice_error *err) {
    const pm_sam2_block *blocks = decoder->stage->blocks;
    PM_TRY(pm_sam2_run(runner, decoder->stage, err));
    pm_storage first = blocks[FIRST_LOGITS].storage;
    if (is_ambiguous(&decoder->task))
        return PUMICE_OK;
    return pm_sam2_copy(runner, first, pm_sam2_part(&blocks[LOGITS], 0, first.count), err);
}

pumice_status pm_sam2_judge(pm_sam2_runner *runner, const pm_sam2_decoder *decoder, pm_sam2_verdict *verdicts,
                            pumice_error *err) {
    PM_TRY(pm_sam2_wait(runner, err));
    for (uint32_t i = 0; i < decoder->task.objects; i++)
        PM_TRY(choose(runner, decoder, i, &verdicts[i], err));
    return PUMICE_OK;
}

pumice_mask pm_sam2_describe(const pm_sam2_verdict *verdict, uint32_t rank) {
    float score = verdict->scores[rank];
    return (pumice_mask){.score = score, .confidence = score / (1 + expf(-verdict->presence))};
}
