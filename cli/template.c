/* Finding out whether a template heeds the messages and the options that it is given. */
#include "template.h"

#include <string.h>

const char *cli_thinking_variables(bool thinks) {
    return thinks ? "{\"enable_thinking\": true}" : "{\"enable_thinking\": false}";
}

static pumice_status check_thinking(const pumice_tokenizer *tokenizer, pumice_chat_desc probe, pumice_error *err) {
    pumice_text on = {0}, off = {0};
    probe.variables_json = cli_thinking_variables(true);
    pumice_status status = pumice_render_chat(tokenizer, &probe, &on, err);
    probe.variables_json = cli_thinking_variables(false);
    /* A template that refuses one of the two does look at the switch. */
    bool is_same = status == PUMICE_OK && pumice_render_chat(tokenizer, &probe, &off, err) == PUMICE_OK &&
                   strcmp(on.bytes, off.bytes) == 0;
    pumice_free(on.bytes);
    pumice_free(off.bytes);
    return is_same ? cli_usage_error(
                         err, "the chat template has no switch for reasoning, so --thinking would change nothing")
                   : PUMICE_OK;
}

pumice_status cli_check_template(const pumice_tokenizer *tokenizer, const pumice_chat_desc *chat, pumice_error *err) {
    static const pumice_message PROBE[] = {{"system", "2718281828"}, {"user", "3141592653"}};
    bool has_system = chat->message_count > 0 && strcmp(chat->messages[0].role, "system") == 0;
    pumice_chat_desc probe = *chat;
    probe.messages = PROBE + !has_system;
    probe.message_count = CLI_COUNT(PROBE) - !has_system;
    pumice_text text;
    CLI_TRY(pumice_render_chat(tokenizer, &probe, &text, err));
    bool writes_system = strstr(text.bytes, PROBE[0].content), writes_user = strstr(text.bytes, PROBE[1].content);
    pumice_free(text.bytes);
    if (!writes_user)
        return cli_fail(err, PUMICE_ERR_FORMAT,
                        "the chat template would leave the user's message out; --chat-template takes a file of Jinja "
                        "that writes `messages`");
    if (has_system && !writes_system)
        return cli_usage_error(err, "the chat template would leave the system message out; put it in the prompt, or "
                                    "give another template with --chat-template");
    return chat->variables_json ? check_thinking(tokenizer, probe, err) : PUMICE_OK;
}
