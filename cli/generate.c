/* From the sampling options to an answer on standard output. */
#include "generate.h"

#include "system.h"
#include "template.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_TEMPLATE_BYTES = 1 << 20, MOST_BIASES = 256 };

const cli_option CLI_SAMPLING_OPTIONS[] = {
    {"max-tokens", 'n', CLI_INTEGER, "N", "stop after N new tokens (default: when the model ends)", 0, UINT32_MAX},
    {"temp", 0, CLI_REAL, "T", "temperature; 0 takes the likeliest token (default: the model's, or 0.7)", 0, 1000},
    {"top-k", 0, CLI_INTEGER, "K", "choose among the K likeliest; 0 for all (default: the model's, or 40)", 0,
     UINT32_MAX},
    {"top-p", 0, CLI_REAL, "P", "among those that make up probability P (default: the model's, or 0.95)", 1e-6, 1},
    {"min-p", 0, CLI_REAL, "P", "among those with at least P times the likeliest one's probability", 0, 1},
    {"repeat-penalty", 0, CLI_REAL, "R", "make the tokens seen so far less likely; 1 for no penalty", 1e-3, 1000},
    {"repeat-last-n", 0, CLI_INTEGER, "N", "only the last N of them; 0 for all", 0, UINT32_MAX},
    {"presence-penalty", 0, CLI_REAL, "X", "take X from the logit of each token generated so far", -100, 100},
    {"frequency-penalty", 0, CLI_REAL, "X", "take X for each time that it was generated", -100, 100},
    {"logit-bias", 0, CLI_TEXT, "ID=X", "add X to a token's logit; -inf forbids it (may be repeated)"},
    {"seed", 0, CLI_INTEGER, "N", "repeat the same choices (default: from the clock)", 0, (double)INT64_MAX},
    {"stop", 0, CLI_TEXT, "TEXT", "end the answer before this text (may be repeated)"},
    {"logprobs", 0, CLI_INTEGER, "N", "print a line of JSON a token, with its N likeliest alternatives", 0,
     PUMICE_MAX_ALTERNATIVES},
    {0},
};

const cli_option CLI_TEMPLATE_OPTIONS[] = {
    {"system", 0, CLI_TEXT, "TEXT", "a system message before the others"},
    {"chat-template", 0, CLI_TEXT, "FILE", "a Jinja template to use in place of the model's"},
    {"thinking", 0, CLI_CHOICE, "on|off", "switch the model's reasoning; refused if its template cannot"},
    {0},
};

pumice_status cli_read_chat_template(const cli_arguments *arguments, cli_bytes *source, pumice_error *err) {
    const char *path = cli_text(arguments, "chat-template");
    *source = (cli_bytes){0};
    return path ? cli_read_text(path, MOST_TEMPLATE_BYTES, source, err) : PUMICE_OK;
}

const char *cli_template_variables(const cli_arguments *arguments) {
    const char *thinking = cli_text(arguments, "thinking");
    return thinking ? cli_thinking_variables(strcmp(thinking, "on") == 0) : NULL;
}

pumice_status cli_sampling_defaults(const pumice_model *model, pumice_generate_desc *desc, pumice_error *err) {
    desc->temperature = 0.7F;
    desc->top_k = 40;
    desc->top_p = 0.95F;
    return pumice_model_get_sampling(model, desc, err);
}

static uint64_t seed_from_clock(void) {
    struct timespec now = {0};
    timespec_get(&now, TIME_UTC);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void read_numbers(const cli_arguments *arguments, pumice_generate_desc *desc) {
    desc->max_tokens = (uint32_t)cli_integer(arguments, "max-tokens", UINT32_MAX);
    desc->temperature = (float)cli_real(arguments, "temp", desc->temperature);
    desc->top_k = (uint32_t)cli_integer(arguments, "top-k", desc->top_k);
    desc->top_p = (float)cli_real(arguments, "top-p", desc->top_p);
    desc->min_p = (float)cli_real(arguments, "min-p", desc->min_p);
    desc->repetition_penalty = (float)cli_real(arguments, "repeat-penalty", desc->repetition_penalty);
    desc->repetition_window = (uint32_t)cli_integer(arguments, "repeat-last-n", desc->repetition_window);
    desc->presence_penalty = (float)cli_real(arguments, "presence-penalty", 0);
    desc->frequency_penalty = (float)cli_real(arguments, "frequency-penalty", 0);
    desc->seed = cli_integer(arguments, "seed", seed_from_clock());
    desc->log_probabilities = cli_flag(arguments, "logprobs");
    desc->alternatives = (uint32_t)cli_integer(arguments, "logprobs", 0);
}

static pumice_status parse_bias(const char *text, pumice_bias *bias, pumice_error *err) {
    char *equals = NULL, *end = NULL;
    long long token = strtoll(text, &equals, 10);
    if (equals != text && *equals == '=')
        *bias = (pumice_bias){(int32_t)token, strtof(equals + 1, &end)};
    if (!end || end == equals + 1 || *end || token < 0 || token > INT32_MAX)
        return cli_usage_error(err, "--logit-bias takes a token's id and a number, such as 15043=-2.5, not '%s'", text);
    return PUMICE_OK;
}

/* The options that may be repeated. */
typedef struct lists {
    const char *stops[PUMICE_MAX_STOP_STRINGS];
    pumice_bias biases[MOST_BIASES];
} lists;

static pumice_status read_lists(const cli_arguments *arguments, lists *room, pumice_generate_desc *desc,
                                pumice_error *err) {
    desc->stop_strings = room->stops;
    desc->biases = room->biases;
    for (const cli_given *given = arguments->given; given < arguments->given + arguments->given_count; given++) {
        bool is_stop = strcmp(given->option->name, "stop") == 0,
             is_bias = strcmp(given->option->name, "logit-bias") == 0;
        if ((is_stop && desc->stop_count == PUMICE_MAX_STOP_STRINGS) || (is_bias && desc->bias_count == MOST_BIASES))
            return cli_usage_error(err, "--%s may be given %d times at most", given->option->name,
                                   is_stop ? PUMICE_MAX_STOP_STRINGS : MOST_BIASES);
        if (is_stop)
            room->stops[desc->stop_count++] = given->value;
        if (is_bias)
            CLI_TRY(parse_bias(given->value, &room->biases[desc->bias_count++], err));
    }
    return PUMICE_OK;
}

static pumice_status print_as_json(const pumice_piece *piece, pumice_error *err) {
    json_t *alternatives = json_array();
    for (uint32_t i = 0; i < piece->alternative_count; i++)
        json_array_append_new(alternatives, json_pack("{s:i, s:f}", "token", piece->alternatives[i].token, "logprob",
                                                      (double)piece->alternatives[i].log_probability));
    json_t *line = json_pack("{s:i, s:s%, s:f, s:o}", "token", piece->token, "text", piece->text, piece->size,
                             "logprob", (double)piece->log_probability, "alternatives", alternatives);
    if (!line)
        return cli_memory_error(err);
    json_dumpf(line, stdout, JSON_REAL_PRECISION(7));
    json_decref(line);
    putchar('\n');
    return PUMICE_OK;
}

static pumice_status keep_text(cli_bytes *text, const char *bytes, size_t size, pumice_error *err) {
    char *longer = realloc(text->bytes, text->size + size + 1);
    if (!longer)
        return cli_memory_error(err);
    memcpy(longer + text->size, bytes, size + 1);
    *text = (cli_bytes){longer, text->size + size};
    return PUMICE_OK;
}

/* The device is idle during a write, so tokens that come faster than a screen shows them share one. */
static pumice_status flush_if_due(double *due, pumice_error *err) {
    const double interval = 0.01;
    double now = cli_seconds();
    if (now < *due && !ferror(stdout))
        return PUMICE_OK;
    *due = now + interval;
    return cli_flush_output(err);
}

static pumice_status stream(pumice_session *session, bool as_json, cli_answer *answer, pumice_error *err) {
    double flush_at = 0;
    while (answer->stop == PUMICE_STOP_NONE && !cli_interrupted()) {
        const pumice_piece *piece = NULL;
        pumice_status status = pumice_session_next(session, &piece, err);
        cli_clear_progress();
        if (status != PUMICE_OK)
            return status == PUMICE_ERR_CANCELLED ? PUMICE_OK : status;
        if (!as_json)
            fwrite(piece->text, 1, piece->size, stdout);
        else if (piece->token >= 0)
            CLI_TRY(print_as_json(piece, err));
        CLI_TRY(flush_if_due(&flush_at, err));
        CLI_TRY(keep_text(&answer->text, piece->text, piece->size, err));
        answer->stop = piece->stop;
    }
    return PUMICE_OK;
}

pumice_status cli_generate(const cli_model *model, const cli_arguments *arguments, bool starts_text, cli_answer *answer,
                           pumice_error *err) {
    *answer = (cli_answer){0};
    CLI_TRY(keep_text(&answer->text, "", 0, err));
    pumice_generate_desc desc = {.struct_size = sizeof desc, .starts_text = starts_text};
    lists room;
    CLI_TRY(cli_sampling_defaults(model->model, &desc, err));
    read_numbers(arguments, &desc);
    CLI_TRY(read_lists(arguments, &room, &desc, err));
    CLI_TRY(pumice_session_start(model->session, model->tokenizer, &desc, err));
    if (desc.max_tokens == 0)
        answer->stop = PUMICE_STOP_MAX_TOKENS;
    pumice_status status = stream(model->session, desc.log_probabilities, answer, err);
    const cli_bytes *text = &answer->text;
    if (!desc.log_probabilities && text->size > 0 && text->bytes[text->size - 1] != '\n' && cli_is_terminal(stdout))
        putchar('\n');
    pumice_status flushed = cli_flush_output(status == PUMICE_OK ? err : &(pumice_error){0});
    return status == PUMICE_OK ? flushed : status;
}
