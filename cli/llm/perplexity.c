/* The `perplexity` command. It cuts a text into windows and scores the second half of each, as llama-perplexity does.
 */
#include "commands.h"
#include "files.h"
#include "model.h"

#include <math.h>
#include <stdlib.h>

enum { DEFAULT_WINDOW = 512, LEAST_WINDOW = 4 };

static const cli_option OPTIONS[] = {
    {"windows", 0, CLI_INTEGER, "N", "score only the first N windows, each of --context tokens, or 512", 1, UINT32_MAX},
    {0},
};

typedef struct job {
    cli_model model;
    cli_bytes text;
    pumice_tokens tokens, start; /* the text's, and what the tokenizer puts before any text */
    size_t window, windows;
    float *log_probabilities; /* of one window */
    size_t scored;
    double sum, sum_of_squares;
} job;

static pumice_status read_tokens(job *run, const cli_arguments *arguments, pumice_error *err) {
    const char *path = arguments->operands[1];
    CLI_TRY(cli_read_text(path, CLI_MOST_TEXT_BYTES, &run->text, err));
    CLI_TRY(cli_model_locate(&run->model, arguments, true, err));
    CLI_TRY(pumice_tokenizer_open(run->model.path, &run->model.tokenizer, err));
    size_t size = run->text.size - (run->text.size > 0 && run->text.bytes[run->text.size - 1] == '\n');
    CLI_TRY(pumice_tokenize(run->model.tokenizer, run->text.bytes, size, NULL, &run->tokens, err));
    CLI_TRY(pumice_tokenize(run->model.tokenizer, "", 0, NULL, &run->start, err));
    run->windows = run->tokens.count / run->window;
    if (run->windows == 0)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s has %zu tokens, but a window takes %zu (see --context)",
                        cli_display_name(path), run->tokens.count, run->window);
    if (run->windows > cli_integer(arguments, "windows", UINT32_MAX))
        run->windows = cli_integer(arguments, "windows", 0);
    return PUMICE_OK;
}

static pumice_status score_window(job *run, int32_t *tokens, pumice_error *err) {
    size_t given = run->window / 2 + 1, count = run->window - given;
    if (run->start.count > 0)
        tokens[0] = run->start.ids[0];
    CLI_TRY(pumice_session_assign(run->model.session, tokens, given, err));
    CLI_TRY(pumice_session_score(run->model.session, tokens + given, count, run->log_probabilities, err));
    for (size_t i = 0; i < count; i++) {
        double loss = -run->log_probabilities[i];
        run->sum += loss;
        run->sum_of_squares += loss * loss;
    }
    run->scored += count;
    return PUMICE_OK;
}

static pumice_status print_result(const job *run, bool as_json, pumice_error *err) {
    double count = (double)run->scored, mean = run->sum / count, perplexity = exp(mean);
    double variance = fmax(run->sum_of_squares / count - mean * mean, 0);
    double error = perplexity * sqrt(variance / fmax(count - 1, 1));
    if (!isfinite(perplexity) || !isfinite(error))
        return cli_fail(err, PUMICE_ERR_NUMERIC, "the perplexity is e to the power of %g, which is too large", mean);
    if (as_json)
        return cli_print_json(json_pack("{s:f, s:f, s:I, s:I, s:I}", "perplexity", perplexity, "standard_error", error,
                                        "tokens", (json_int_t)run->scored, "windows", (json_int_t)run->windows,
                                        "context", (json_int_t)run->window),
                              err);
    printf("perplexity %.4f +/- %.4f, over %zu tokens in %zu window%s of %zu\n", perplexity, error, run->scored,
           run->windows, run->windows == 1 ? "" : "s", run->window);
    return PUMICE_OK;
}

static pumice_status measure(job *run, const cli_arguments *arguments, pumice_error *err) {
    if (run->window < LEAST_WINDOW)
        return cli_usage_error(err, "--context is %zu, but a window needs %d tokens", run->window, LEAST_WINDOW);
    CLI_TRY(read_tokens(run, arguments, err));
    run->log_probabilities = calloc(run->window, sizeof(float));
    if (!run->log_probabilities)
        return cli_memory_error(err);
    CLI_TRY(cli_model_open_device(&run->model, arguments, err));
    run->model.context = (uint32_t)run->window;
    CLI_TRY(cli_model_load_weights(&run->model, err));
    const pumice_session_desc *desc = PUMICE_DESC(pumice_session_desc, .context = (uint32_t)run->window,
                                                  .precision = cli_precision(arguments), .all_logits = true);
    CLI_TRY(pumice_session_create(run->model.model, desc, &run->model.session, err));
    for (size_t i = 0; i < run->windows; i++) {
        CLI_TRY(score_window(run, run->tokens.ids + i * run->window, err));
        CLI_TRY(cli_report("scoring", i + 1, run->windows, err));
    }
    return print_result(run, cli_flag(arguments, "json"), err);
}

static pumice_status perplexity(const cli_arguments *arguments, pumice_error *err) {
    job run = {.window = cli_integer(arguments, "context", DEFAULT_WINDOW)};
    pumice_status status = measure(&run, arguments, err);
    free(run.log_probabilities);
    pumice_free(run.start.ids);
    pumice_free(run.tokens.ids);
    free(run.text.bytes);
    cli_model_close(&run.model);
    return status;
}

const cli_command CLI_PERPLEXITY = {
    .name = "perplexity",
    .usage = "MODEL FILE [OPTIONS]",
    .summary = "Score how well a language model predicts a text.\nLower is better. FILE may be - for standard input.",
    .least_operands = 2,
    .most_operands = 2,
    .options = {OPTIONS, CLI_JSON_OPTION, CLI_SESSION_OPTIONS, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = perplexity,
    .examples = {"model.gguf wiki.test.raw", "model.gguf book.txt --context 2048 --windows 10 --json"},
};
