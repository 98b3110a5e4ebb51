/* OpenAI's sampling parameters, and the additions that other servers have made common. */
#include "sampling.h"

#include "fields.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ALTERNATIVES = 20, COMPLETION_TOKENS = 16, MOST_BIAS = 100 };

/* What OpenAI and other servers take and this one cannot honour, with the value, as JSON, that changes nothing. Empty
 * values never do. Members that are in no list are taken to change nothing, as "user" and "metadata" do. */
static const char *const UNHONOURED[][2] = {
    {"audio"},
    {"modalities", "[\"text\"]"},
    {"web_search_options"},
    {"verbosity", "\"medium\""},
    {"functions"},
    {"function_call", "\"none\""},
    {"echo", "false"},
    {"suffix"},
    {"best_of", "1"},
    {"add_generation_prompt", "true"},
    {"add_special_tokens"},
    {"allowed_token_ids"},
    {"bad_words"},
    {"chat_template"},
    {"continue_final_message", "false"},
    {"do_sample"},
    {"documents"},
    {"dry_multiplier", "0"},
    {"dynatemp_range", "0"},
    {"ebnf"},
    {"grammar"},
    {"guided_choice"},
    {"guided_grammar"},
    {"guided_json"},
    {"guided_regex"},
    {"include_reasoning", "true"},
    {"include_stop_str_in_output", "false"},
    {"json_schema"},
    {"length_penalty", "1"},
    {"logits_processors"},
    {"lora"},
    {"lora_path"},
    {"max_new_tokens"},
    {"min_new_tokens", "0"},
    {"min_tokens", "0"},
    {"mirostat", "0"},
    {"mirostat_mode", "0"},
    {"n_predict", "-1"},
    {"no_repeat_ngram_size", "0"},
    {"no_stop_trim", "false"},
    {"num_beams", "1"},
    {"prompt_logprobs"},
    {"reasoning"},
    {"regex"},
    {"samplers"},
    {"skip_special_tokens", "true"},
    {"stop_regex"},
    {"stop_token_ids"},
    {"structured_outputs"},
    {"tfs_z", "1"},
    {"thinking"},
    {"thinking_token_budget"},
    {"top_a", "0"},
    {"top_n_sigma", "-1"},
    {"truncate_prompt_tokens"},
    {"typical_p", "1"},
    {"use_beam_search", "false"},
    {"xtc_probability", "0"},
};

static bool changes_nothing(const json_t *value, const char *neutral) {
    if (!value || serve_is_text(value, "") || (json_is_array(value) && json_array_size(value) == 0))
        return true;
    json_t *same = neutral ? json_loads(neutral, JSON_DECODE_ANY, NULL) : NULL;
    bool is_same = json_is_number(same) && json_is_number(value) ? json_number_value(same) == json_number_value(value)
                                                                 : json_equal(same, value);
    json_decref(same);
    return is_same;
}

static pumice_status refuse_unhonoured(const json_t *body, pumice_error *err) {
    for (size_t i = 0; i < CLI_COUNT(UNHONOURED); i++)
        if (!changes_nothing(serve_member(body, UNHONOURED[i][0]), UNHONOURED[i][1]))
            return serve_refuse(err, "'%s' is not supported%s%s", UNHONOURED[i][0],
                                UNHONOURED[i][1] ? ", except as " : "", UNHONOURED[i][1] ? UNHONOURED[i][1] : "");
    return PUMICE_OK;
}

static pumice_status read_stops(const json_t *body, serve_sampling *sampling, pumice_error *err) {
    const json_t *given = serve_member(body, "stop");
    size_t count = json_is_array(given) ? json_array_size(given) : given != NULL;
    sampling->settings.stop_strings = sampling->stops;
    for (size_t i = 0; i < count; i++) {
        const char *text = serve_text_of(json_is_array(given) ? json_array_get(given, i) : given);
        if (!text || strlen(text) > PUMICE_MAX_STOP_SIZE || count > PUMICE_MAX_STOP_STRINGS)
            return serve_refuse(err, "'stop' must be a string, or up to %d strings, of up to %d bytes with no NUL",
                                PUMICE_MAX_STOP_STRINGS, PUMICE_MAX_STOP_SIZE);
        if (*text)
            sampling->stops[sampling->settings.stop_count++] = text;
    }
    return PUMICE_OK;
}

static pumice_status read_biases(const json_t *body, uint32_t vocabulary, serve_sampling *sampling, pumice_error *err) {
    json_t *given = NULL;
    CLI_TRY(serve_read_member(body, "logit_bias", JSON_OBJECT, &given, err));
    sampling->settings.biases = sampling->biases = calloc(json_object_size(given) + 1, sizeof(pumice_bias));
    if (!sampling->biases)
        return cli_memory_error(err);
    for (void *entry = json_object_iter(given); entry; entry = json_object_iter_next(given, entry)) {
        const char *key = json_object_iter_key(entry);
        const json_t *bias = json_object_iter_value(entry);
        char *end = NULL;
        long token = strtol(key, &end, 10);
        if (end == key || *end || token < 0 || token >= (long)vocabulary || !json_is_number(bias) ||
            fabs(json_number_value(bias)) > MOST_BIAS)
            return serve_refuse(err, "'logit_bias' must map token ids below %u to numbers from -%d to %d", vocabulary,
                                MOST_BIAS, MOST_BIAS);
        sampling->biases[sampling->settings.bias_count++] =
            (pumice_bias){(int32_t)token, (float)json_number_value(bias)};
    }
    return PUMICE_OK;
}

/* Clients of other servers send -1 for no limit, which the library calls 0. */
static pumice_status read_limit(const json_t *body, const char *name, uint32_t least, uint32_t *value,
                                pumice_error *err) {
    if (json_number_value(serve_member(body, name)) != -1)
        return serve_read_count(body, name, least, UINT32_MAX, value, err);
    *value = 0;
    return PUMICE_OK;
}

static pumice_status read_choosing(const json_t *body, pumice_generate_desc *settings, pumice_error *err) {
    CLI_TRY(serve_read_real(body, "temperature", 0, 2, &settings->temperature, err));
    CLI_TRY(serve_read_real(body, "top_p", 0, 1, &settings->top_p, err));
    /* To the library a top_p of 0 means no limit, and to clients the tightest one. */
    if (serve_member(body, "top_p") && settings->top_p == 0)
        settings->top_p = FLT_MIN;
    CLI_TRY(read_limit(body, "top_k", 0, &settings->top_k, err));
    CLI_TRY(serve_read_real(body, "min_p", 0, 1, &settings->min_p, err));
    CLI_TRY(serve_read_real(body, "presence_penalty", -2, 2, &settings->presence_penalty, err));
    CLI_TRY(serve_read_real(body, "frequency_penalty", -2, 2, &settings->frequency_penalty, err));
    CLI_TRY(serve_read_real(body, "repeat_penalty", 0.01, 100, &settings->repetition_penalty, err));
    CLI_TRY(serve_read_real(body, "repetition_penalty", 0.01, 100, &settings->repetition_penalty, err));
    CLI_TRY(read_limit(body, "repeat_last_n", 0, &settings->repetition_window, err));
    const json_t *window = serve_member(body, "repeat_last_n");
    if (window && json_number_value(window) == 0)
        settings->repetition_penalty = 0;
    const json_t *seed = serve_member(body, "seed");
    if (seed && !json_is_integer(seed))
        return serve_refuse(err, "'seed' must be an integer");
    settings->seed = seed && json_integer_value(seed) != -1 ? (uint64_t)json_integer_value(seed) : serve_random();
    return serve_read_flag(body, "ignore_eos", &settings->ignore_end, err);
}

static pumice_status read_log_probabilities(const json_t *body, bool is_chat, pumice_generate_desc *settings,
                                            pumice_error *err) {
    if (!is_chat) {
        settings->log_probabilities = serve_member(body, "logprobs") && !json_is_false(serve_member(body, "logprobs"));
        return settings->log_probabilities
                   ? serve_read_count(body, "logprobs", 0, MOST_ALTERNATIVES, &settings->alternatives, err)
                   : PUMICE_OK;
    }
    CLI_TRY(serve_read_flag(body, "logprobs", &settings->log_probabilities, err));
    CLI_TRY(serve_read_count(body, "top_logprobs", 0, MOST_ALTERNATIVES, &settings->alternatives, err));
    if (settings->alternatives > 0 && !settings->log_probabilities)
        return serve_refuse(err, "'top_logprobs' needs 'logprobs' to be true");
    return PUMICE_OK;
}

pumice_status serve_read_sampling(const serve_service *service, const json_t *body, bool is_chat,
                                  serve_sampling *sampling, pumice_error *err) {
    pumice_generate_desc *settings = &sampling->settings;
    *settings = service->defaults;
    settings->starts_text = is_chat;
    settings->max_tokens = is_chat ? 0 : COMPLETION_TOKENS;
    CLI_TRY(refuse_unhonoured(body, err));
    CLI_TRY(read_limit(body, "max_tokens", 1, &settings->max_tokens, err));
    CLI_TRY(read_limit(body, "max_completion_tokens", 1, &settings->max_tokens, err));
    CLI_TRY(read_choosing(body, settings, err));
    CLI_TRY(read_log_probabilities(body, is_chat, settings, err));
    CLI_TRY(read_stops(body, sampling, err));
    return read_biases(body, service->vocabulary, sampling, err);
}
