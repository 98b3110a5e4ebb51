/* Finding a model's chat template, and giving it the variables that transformers gives it. */
#include "text/chat.h"

#include "text/jinja/jinja.h"
#include "text/parts.h"

struct pm_chat {
    const pm_tokenizer *tokenizer;
    char *source;
};

/* Templates build control tokens such as <|user|> from a message's role, so the usual roles do not count as a user's
 * text. Any other role does. */
static const char *const PLAIN_WORDS[] = {"role",      "content", "system",   "user",    "assistant",   "tool",
                                          "developer", "model",   "function", "ipython", "observation", NULL};

/* A setting holds one template, or a list of named ones. NULL if it holds neither. */
static const char *default_template(const json_t *setting) {
    if (json_array_size(setting) == 0)
        return json_string_value(setting);
    for (size_t i = 0; i < json_array_size(setting); i++) {
        const json_t *entry = json_array_get(setting, i);
        if (pm_span_is(pm_json_span(json_object_get(entry, "name")), "default"))
            return json_string_value(json_object_get(entry, "template"));
    }
    return "{{ raise_exception('the model lists several templates, and none is named \"default\"') }}";
}

static pumice_status copy_template(const json_t *setting, char **source, pumice_error *err) {
    const char *found = default_template(setting);
    return !found || (*source = pm_strdup(found)) ? PUMICE_OK : pm_fail_memory(err);
}

static pumice_status read_source(const pm_checkpoint *checkpoint, char **source, pumice_error *err) {
    if (pm_checkpoint_kind_of(checkpoint) == PM_CHECKPOINT_GGUF)
        return copy_template(json_object_get(pm_checkpoint_settings(checkpoint), "tokenizer.chat_template"), source,
                             err);
    PM_TRY(pm_checkpoint_text(checkpoint, "chat_template.jinja", source, err));
    if (*source)
        return PUMICE_OK;
    json_t *config = NULL;
    PM_TRY(pm_checkpoint_json(checkpoint, "tokenizer_config.json", &config, err));
    pumice_status status = copy_template(json_object_get(config, "chat_template"), source, err);
    json_decref(config);
    return status;
}

pumice_status pm_chat_load(const pm_checkpoint *checkpoint, const pm_tokenizer *tokenizer, pm_chat **chat,
                           pumice_error *err) {
    *chat = NULL;
    char *source = NULL;
    if (tokenizer)
        PM_TRY(read_source(checkpoint, &source, err));
    if (!source || !*source) {
        pm_free(source);
        return PUMICE_OK;
    }
    *chat = PM_NEW(pm_chat, 1);
    if (!*chat) {
        pm_free(source);
        return pm_fail_memory(err);
    }
    **chat = (pm_chat){tokenizer, source};
    return PUMICE_OK;
}

void pm_chat_destroy(pm_chat *chat) {
    if (chat)
        pm_free(chat->source);
    pm_free(chat);
}

static bool set_text(json_t *object, const char *key, pm_span text) {
    return json_object_set_new(object, key, json_stringn_nocheck(text.size ? text.bytes : "", text.size)) == 0;
}

static bool fill_settings(json_t *settings, const pm_tokenizer *tokenizer, bool open_answer) {
    for (pm_token_role role = 0; role < PM_TOKEN_ROLES; role++) {
        int32_t id = tokenizer->roles[role];
        if (id != PM_NO_TOKEN &&
            !set_text(settings, pm_token_role_name(role), tokenizer->vocabulary.pieces.items[id].text))
            return false;
    }
    return json_object_update_new(
               settings, json_pack("{s:b, s:n, s:n}", "add_generation_prompt", open_answer, "tools", "documents")) == 0;
}

static bool fill_messages(json_t *messages, const pm_conversation *conversation) {
    for (size_t i = 0; i < conversation->count; i++) {
        json_t *message = json_object();
        if (json_array_append_new(messages, message) != 0 ||
            !set_text(message, "role", conversation->messages[i].role) ||
            !set_text(message, "content", conversation->messages[i].content))
            return false;
    }
    return messages != NULL;
}

static pumice_status render(const pm_chat *chat, const pm_conversation *conversation, pm_marked_buffer *prompt,
                            pumice_error *err) {
    json_t *settings = json_object(), *user_data = json_pack("{s:[]}", "messages");
    bool filled = fill_settings(settings, chat->tokenizer, conversation->open_answer) &&
                  fill_messages(json_object_get(user_data, "messages"), conversation);
    pumice_status status = filled
                               ? pm_jinja_render(pm_span_of(chat->source),
                                                 &(pm_jinja_variables){settings, user_data, PLAIN_WORDS}, prompt, err)
                               : pm_fail_memory(err);
    if (status != PUMICE_OK)
        pm_error_prefix(err, "the model's chat template");
    json_decref(settings);
    json_decref(user_data);
    return status;
}

pumice_status pm_chat_encode(const pm_chat *chat, const pm_conversation *conversation, pm_token_list *tokens,
                             pumice_error *err) {
    pm_marked_buffer prompt = {0};
    pm_marked text;
    pumice_status status = render(chat, conversation, &prompt, err);
    if (status == PUMICE_OK)
        status = pm_marked_view(&prompt, &text, err);
    if (status == PUMICE_OK)
        status =
            pm_tokenizer_encode_marked(chat->tokenizer, text, (pm_encode_options){.parse_control = true}, tokens, err);
    pm_marked_free(&prompt);
    return status;
}
