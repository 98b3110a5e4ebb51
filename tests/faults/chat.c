/* Faults strike a chat, from the model's files to the answer's text. test_chat_sweeps.py writes the model, in each
 * format, and names it in $PUMICE_TEST_MODEL. */
#include "faults/sweep.h"

#include <pumice/generate.h>

#include <stdlib.h>
#include <string.h>

enum { CONTEXT = 128, GENERATED = 6 };

static const char MESSAGES[] =
    "[{\"role\": \"assistant\", \"content\": \"Zo\\u00eb\", \"tool_calls\": [{\"function\": {\"name\": \"look\","
    " \"arguments\": \"{\\\"for\\\": [1.5, \\\"a rather long run of plain characters\\\"]}\"}}]},"
    " {\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"say <end>\"}]}]";
static const char TOOLS[] = "[{\"type\": \"function\", \"function\": {\"name\": \"look\", \"parameters\": {}}}]";
static const char SCHEMA[] =
    "{\"$defs\": {\"age\": {\"type\": \"integer\", \"minimum\": 3, \"maximum\": 120}}, \"type\": \"object\","
    " \"properties\": {\"a\": {\"$ref\": \"#/$defs/age\"}, \"b\": {\"enum\": [\"x\", 2]},"
    " \"c\": {\"anyOf\": [{\"type\": \"null\"}, {\"type\": \"array\", \"items\": {\"type\": \"boolean\"}}]}},"
    " \"required\": [\"a\", \"b\"], \"additionalProperties\": false}";

typedef struct parts {
    pumice_tokenizer *tokenizer;
    pumice_tokens prompt, plain;
    pumice_text text;
    pumice_token_index *index;
    pumice_matcher *matcher;
    pumice_model *model;
    pumice_session *session;
} parts;

static pumice_weight_type quant;

static void note_tokens(pumice_tokens tokens) {
    for (size_t i = 0; i < tokens.count; i++)
        note_results(&(float){(float)tokens.ids[i]}, 1);
}

static pumice_status prepare_prompt(const char *path, parts *p) {
    pumice_error *err = &test_error;
    PM_TRY(pumice_tokenizer_open(path, &p->tokenizer, err));
    const pumice_chat_desc *chat = PUMICE_DESC(pumice_chat_desc, &(pumice_message){"user", " Cafe\u0301 42 "}, 1,
                                               MESSAGES, TOOLS, "{\"enable_thinking\": false}");
    ATTEMPT(pumice_tokenize_chat(p->tokenizer, chat, &p->prompt, err));
    note_tokens(p->prompt);
    ATTEMPT(pumice_tokenize(p->tokenizer, TOOLS, strlen(TOOLS), NULL, &p->plain, err));
    note_tokens(p->plain);
    ATTEMPT(pumice_detokenize(p->tokenizer, p->plain.ids, p->plain.count, NULL, &p->text, err));
    note_bytes(p->text.bytes, p->text.size);
    for (int32_t id = 0; id < 8; id++)
        note_results(&(float){(float)pumice_tokenizer_get_token(p->tokenizer, id).kind}, 1);
    ATTEMPT(pumice_token_index_create(p->tokenizer, &p->index, err));
    ATTEMPT(pumice_matcher_create(p->index, &(pumice_rule){PUMICE_RULE_JSON, SCHEMA}, &p->matcher, err));
    return PUMICE_OK;
}

static pumice_status answer(const parts *p) {
    pumice_error *err = &test_error;
    pumice_generate_desc *desc = PUMICE_DESC(pumice_generate_desc, p->matcher, &(pumice_bias){9, 1}, 1, .seed = 3,
                                             .max_tokens = GENERATED, .stop_strings = (const char *[]){"never"},
                                             .stop_count = 1, .log_probabilities = true, .alternatives = 2);
    ATTEMPT(pumice_model_get_sampling(p->model, desc, err));
    note_results(&desc->temperature, 1);
    ATTEMPT(pumice_session_assign(p->session, p->prompt.ids + p->prompt.count - 9, 9, err));
    ATTEMPT(pumice_session_start(p->session, p->tokenizer, desc, err));
    for (const pumice_piece *piece = NULL; !piece || piece->stop == PUMICE_STOP_NONE;) {
        PM_TRY(pumice_session_next(p->session, &piece, err));
        note_bytes(piece->text, piece->size);
        note_results(&piece->log_probability, 1);
    }
    return PUMICE_OK;
}

static pumice_status chat(pumice_device *device, parts *p) {
    const char *path = getenv("PUMICE_TEST_MODEL");
    PM_TRY(prepare_prompt(path, p));
    PM_TRY(pumice_model_open(device, path, PUMICE_DESC(pumice_model_desc, .context = CONTEXT, .quant = quant),
                             &p->model, &test_error));
    ATTEMPT(pumice_session_create(
        p->model, PUMICE_DESC(pumice_session_desc, .context = CONTEXT, .step = 16, .precision = PUMICE_PRECISION_F32),
        &p->session, &test_error));
    return answer(p);
}

static pumice_status run_chat(pumice_device *device) {
    parts p = {0};
    pumice_status status = chat(device, &p);
    pumice_session_destroy(p.session);
    pumice_model_close(p.model);
    pumice_matcher_destroy(p.matcher);
    pumice_token_index_destroy(p.index);
    pumice_free(p.text.bytes);
    pumice_free(p.plain.ids);
    pumice_free(p.prompt.ids);
    pumice_tokenizer_close(p.tokenizer);
    return status;
}

static void a_chat_survives(void) {
    sweep(&(workload){run_chat, 1e-3F, 4 << 20, .samples = 12, .is_costly = true, .cache = NO_CACHE,
                      .disable = PLAIN_KERNELS});
}

static void a_quantised_chat_survives_on_the_cpu(void) {
    quant = PUMICE_WEIGHTS_Q8_0;
    sweep(&(workload){run_chat, .samples = 300, .is_costly = true, .devices = ONLY_CPU});
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(a_chat_survives), TEST(a_quantised_chat_survives_on_the_cpu));
}
