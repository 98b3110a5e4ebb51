/* Finding out whether a template writes the system message. */
#include "system_message.h"

#include <string.h>

pumice_status cli_check_system_message(const pumice_tokenizer *tokenizer, const pumice_chat_desc *chat,
                                       pumice_error *err) {
    static const pumice_message PROBE[] = {{"system", "2718281828"}, {"user", "Hello"}};
    if (strcmp(chat->messages[0].role, "system") != 0)
        return PUMICE_OK;
    pumice_chat_desc probe = *chat;
    probe.messages = PROBE;
    probe.message_count = CLI_COUNT(PROBE);
    pumice_text text;
    CLI_TRY(pumice_render_chat(tokenizer, &probe, &text, err));
    bool is_written = strstr(text.bytes, PROBE[0].content);
    pumice_free(text.bytes);
    return is_written ? PUMICE_OK
                      : cli_usage_error(err, "the chat template would leave the system message out; put it in the "
                                             "prompt, or give another template with --chat-template");
}
