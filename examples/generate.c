/* Answers a question with a chat model:  generate MODEL "Why is the sky blue?" */
#include <pumice/generate.h>

#include <stdio.h>

int main(int argc, char **argv) {
    pumice_error error = {.message = "usage: generate MODEL QUESTION"};
    pumice_tokenizer *tokenizer = NULL;
    pumice_tokens prompt = {0};
    pumice_device *device = NULL;
    pumice_model *model = NULL;
    pumice_session *session = NULL;
    const pumice_generate_desc *how = PUMICE_DESC(pumice_generate_desc, .max_tokens = 200, .starts_text = true);

    bool failed = argc != 3 || pumice_tokenizer_open(argv[1], &tokenizer, &error) ||
                  pumice_tokenize_chat(
                      tokenizer,
                      PUMICE_DESC(pumice_chat_desc, .messages = &(pumice_message){"user", argv[2]}, .message_count = 1),
                      &prompt, &error) ||
                  pumice_device_open(NULL, &device, &error) ||
                  pumice_model_open(device, argv[1], NULL, &model, &error) ||
                  pumice_session_create(model, NULL, &session, &error) ||
                  pumice_session_assign(session, prompt.ids, prompt.count, &error) ||
                  pumice_session_start(session, tokenizer, how, &error);
    for (const pumice_piece *piece = NULL; !failed && !(piece && piece->stop);) {
        failed = pumice_session_next(session, &piece, &error) != PUMICE_OK;
        if (!failed)
            fputs(piece->text, stdout);
        fflush(stdout);
    }
    fprintf(stderr, "%s\n", failed ? error.message : "");

    pumice_session_destroy(session);
    pumice_model_close(model);
    pumice_device_close(device);
    pumice_free(prompt.ids);
    pumice_tokenizer_close(tokenizer);
    return failed;
}
