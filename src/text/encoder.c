/* Text to ids. Each stage hands its pieces straight to the next, so no list of pieces is ever built. */
#include "text/parts.h"
#include "text/unicode.h"

typedef struct encoder {
    const pm_tokenizer *tokenizer;
    bool parse_control;
    pm_token_list *tokens;
    pm_matcher *matcher;
    pm_merger merger;
    pm_marked_buffer normalized[PM_MAX_STEPS], rewritten[PM_MAX_STEPS];
    pumice_error *err;
} encoder;

/* A split under way. The piece from `start` to `end` is held back, since the next one may join it. */
typedef struct splitter {
    size_t step;
    pm_span text;
    bool at_start;
    size_t start, end;
    bool after_match;
} splitter;

static pumice_status pre_tokenize(encoder *state, size_t step, pm_span text, bool at_start);

static pumice_status flush_piece(encoder *state, splitter *split) {
    size_t start = split->start;
    split->start = split->end;
    pm_span piece = {split->text.bytes + start, split->end - start};
    return piece.size ? pre_tokenize(state, split->step + 1, piece, split->at_start && start == 0) : PUMICE_OK;
}

/* Takes the text up to `end`, which is a match or lies between two. */
static pumice_status take_piece(encoder *state, splitter *split, size_t end, bool is_match) {
    const pm_step *step = &state->tokenizer->pre_tokenizer.items[split->step];
    is_match = is_match != step->inverted;
    bool joins = (step->rule == PM_SPLIT_JOINS_PREVIOUS && is_match && !split->after_match) ||
                 (step->rule == PM_SPLIT_JOINS_NEXT && !is_match && split->after_match) ||
                 (step->rule == PM_SPLIT_CONTIGUOUS && is_match == split->after_match);
    if (!joins)
        PM_TRY(flush_piece(state, split));
    if (step->rule == PM_SPLIT_REMOVED && is_match)
        split->start = end;
    split->end = end;
    split->after_match = is_match;
    return PUMICE_OK;
}

/* Splits the valid UTF-8 from the splitter's end up to `end`. */
static pumice_status split_run(encoder *state, splitter *split, size_t end) {
    const pm_pattern *pattern = state->tokenizer->pre_tokenizer.items[split->step].pattern;
    size_t base = split->end;
    pm_span run = {split->text.bytes + base, end - base};
    for (size_t offset = 0; offset < run.size;) {
        pm_match match;
        PM_TRY(pm_pattern_find(pattern, state->matcher, run, offset, &match, state->err));
        if (base + match.start > split->end)
            PM_TRY(take_piece(state, split, base + match.start, false));
        if (match.found)
            PM_TRY(take_piece(state, split, base + match.end, true));
        offset = match.end;
        if (match.start == match.end && offset < run.size)
            offset += pm_character_at(run, offset).size;
    }
    return split->end < end ? take_piece(state, split, end, false) : PUMICE_OK;
}

/* No pattern matches a byte that is not UTF-8. */
static pumice_status split_text(encoder *state, splitter *split) {
    for (size_t offset = 0; offset < split->text.size;) {
        pm_character character = pm_character_at(split->text, offset);
        if (character.code == PM_NOT_UTF8) {
            PM_TRY(split_run(state, split, offset));
            PM_TRY(take_piece(state, split, offset + 1, state->tokenizer->pre_tokenizer.items[split->step].inverted));
        }
        offset += character.size;
    }
    PM_TRY(split_run(state, split, split->text.size));
    return flush_piece(state, split);
}

static pumice_status pre_tokenize(encoder *state, size_t step, pm_span text, bool at_start) {
    const pm_steps *steps = &state->tokenizer->pre_tokenizer;
    pm_marked piece = {text, NULL};
    for (; step < steps->count; step++) {
        if (steps->items[step].kind == PM_STEP_SPLIT)
            return split_text(state, &(splitter){.step = step, .text = piece.span, .at_start = at_start});
        PM_TRY(pm_step_rewrite(&steps->items[step], at_start, &state->rewritten[step], &piece, state->err));
    }
    return pm_vocabulary_encode(&state->tokenizer->vocabulary, &state->merger, piece.span, state->tokens, state->err);
}

/* Runs twice: on the input, and on each normalised stretch between the tokens that the first run finds. */
static pumice_status encode_around_added(encoder *state, pm_marked text, bool normalized, bool at_start) {
    const pm_tokenizer *tokenizer = state->tokenizer;
    const pm_added_set *set = normalized ? &tokenizer->normalized_added : &tokenizer->raw_added;
    for (size_t offset = 0; offset < text.span.size; at_start = false) {
        pm_added_match match = pm_added_find(set, text, offset, state->parse_control);
        pm_marked between = pm_marked_slice(text, offset, match.start);
        if (between.span.size && normalized) {
            PM_TRY(pre_tokenize(state, 0, between.span, at_start));
        } else if (between.span.size) {
            PM_TRY(pm_steps_rewrite(&tokenizer->normalizer, state->normalized, &between, state->err));
            PM_TRY(encode_around_added(state, between, true, at_start));
        }
        if (match.token && !PM_PUSH(state->tokens, match.token->id))
            return pm_fail_memory(state->err);
        offset = match.end;
    }
    return PUMICE_OK;
}

/* Puts the tokenizer's own tokens around those from `first` on, unless the text spelled out the leading ones. */
static pumice_status surround(const pm_tokenizer *tokenizer, size_t first, bool stays_open, pm_token_list *tokens,
                              pumice_error *err) {
    size_t before = tokenizer->before.count, count = tokens->count - first;
    if (!PM_RESERVE(tokens, tokens->count + before + tokenizer->after.count))
        return pm_fail_memory(err);
    if (before &&
        (count < before || memcmp(tokens->items + first, tokenizer->before.items, before * sizeof(int32_t)) != 0)) {
        memmove(tokens->items + first + before, tokens->items + first, count * sizeof(int32_t));
        memcpy(tokens->items + first, tokenizer->before.items, before * sizeof(int32_t));
        tokens->count += before;
    }
    for (size_t i = 0; !stays_open && i < tokenizer->after.count; i++)
        tokens->items[tokens->count++] = tokenizer->after.items[i];
    return PUMICE_OK;
}

pumice_status pm_tokenizer_encode_marked(const pm_tokenizer *tokenizer, pm_marked text, pm_encode_options options,
                                         pm_token_list *tokens, pumice_error *err) {
    encoder state = {tokenizer, options.parse_control, tokens, pm_matcher_create(text.span.size), .err = err};
    size_t first = tokens->count;
    bool is_ready = state.matcher && pm_merger_init(&state.merger, text.span.size);
    pumice_status status = is_ready ? encode_around_added(&state, text, false, true) : pm_fail_memory(err);
    if (status == PUMICE_OK && options.add_start)
        status = surround(tokenizer, first, options.stays_open, tokens, err);
    if (status != PUMICE_OK)
        tokens->count = first;
    pm_matcher_destroy(state.matcher);
    pm_merger_free(&state.merger);
    for (size_t i = 0; i < PM_MAX_STEPS; i++) {
        pm_marked_free(&state.normalized[i]);
        pm_marked_free(&state.rewritten[i]);
    }
    return status;
}

pumice_status pm_tokenizer_encode(const pm_tokenizer *tokenizer, pm_span text, pm_encode_options options,
                                  pm_token_list *tokens, pumice_error *err) {
    return pm_tokenizer_encode_marked(tokenizer, (pm_marked){text, NULL}, options, tokens, err);
}
