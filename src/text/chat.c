/* Finding a model's chat template, and giving it the variables that transformers gives it. */
#include "text/chat.h"

#include "text/conversation.h"
#include "text/jinja/jinja.h"
#include "text/parts.h"

struct pm_chat {
    const pm_tokenizer *tokenizer;
    char *source, *tool_source; /* either may be NULL; some models keep a second template for use with tools */
    bool adds_start; /* llama.cpp does, so some converters take the start token out of a GGUF file's template */
};

/* Templates build control tokens such as <|user|> from a message's role, so the usual roles do not count as a user's
 * text. Any other role does. */
static const char *const PLAIN_WORDS[] = {"role",      "content", "system",   "user",    "assistant",   "tool",
                                          "developer", "model",   "function", "ipython", "observation", NULL};

static const char *find_named(const json_t *list, const char *name) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        if (pm_span_is(pm_json_span(json_object_get(entry, "name")), name))
            return json_string_value(json_object_get(entry, "template"));
    }
    return NULL;
}

/* A setting holds one template, or a list of named ones. NULL if it holds neither. */
static const char *default_template(const json_t *setting) {
    if (json_array_size(setting) == 0)
        return json_string_value(setting);
    const char *named = find_named(setting, "default");
    return named ? named : "{{ raise_exception('the model lists several templates, and none is named \"default\"') }}";
}

static pumice_status keep(const char *found, char **source, pumice_error *err) {
    return !found || (*source = pm_strdup(found)) ? PUMICE_OK : pm_fail_memory(err);
}

static pumice_status read_gguf(pm_chat *chat, const json_t *settings, pumice_error *err) {
    chat->adds_start = true;
    PM_TRY(keep(json_string_value(json_object_get(settings, "tokenizer.chat_template")), &chat->source, err));
    return keep(json_string_value(json_object_get(settings, "tokenizer.chat_template.tool_use")), &chat->tool_source,
                err);
}

static pumice_status read_folder(pm_chat *chat, const pm_checkpoint *checkpoint, pumice_error *err) {
    PM_TRY(pm_checkpoint_text(checkpoint, "chat_template.jinja", &chat->source, err));
    if (chat->source)
        return pm_checkpoint_text(checkpoint, "additional_chat_templates/tool_use.jinja", &chat->tool_source, err);
    json_t *config = NULL;
    PM_TRY(pm_checkpoint_json(checkpoint, "tokenizer_config.json", &config, err));
    const json_t *setting = json_object_get(config, "chat_template");
    pumice_status status = keep(default_template(setting), &chat->source, err);
    if (status == PUMICE_OK)
        status = keep(find_named(setting, "tool_use"), &chat->tool_source, err);
    json_decref(config);
    return status;
}

pumice_status pm_chat_load(const pm_checkpoint *checkpoint, const pm_tokenizer *tokenizer, pm_chat **chat,
                           pumice_error *err) {
    *chat = NULL;
    pm_chat *created = PM_NEW(pm_chat, 1);
    if (!created)
        return pm_fail_memory(err);
    created->tokenizer = tokenizer;
    pumice_status status = pm_checkpoint_kind_of(checkpoint) == PM_CHECKPOINT_FOLDER
                               ? read_folder(created, checkpoint, err)
                               : read_gguf(created, pm_checkpoint_settings(checkpoint), err);
    if (status == PUMICE_OK)
        *chat = created;
    else
        pm_chat_destroy(created);
    return status;
}

void pm_chat_destroy(pm_chat *chat) {
    if (!chat)
        return;
    pm_free(chat->source);
    pm_free(chat->tool_source);
    pm_free(chat);
}

const char *pm_chat_source(const pm_chat *chat) {
    return chat->source && *chat->source ? chat->source : NULL;
}

static bool fill_settings(json_t *settings, const pm_tokenizer *tokenizer) {
    for (pm_token_role role = 0; role < PM_TOKEN_ROLES; role++) {
        if (tokenizer->roles[role] == PM_NO_TOKEN)
            continue;
        pm_span text = tokenizer->vocabulary.pieces.items[tokenizer->roles[role]].text;
        if (json_object_set_new(settings, pm_token_role_name(role), json_stringn_nocheck(text.bytes, text.size)) != 0)
            return false;
    }
    return json_object_set_new(settings, "documents", json_null()) == 0;
}

static pumice_status render_with(const pm_chat *chat, const char *source, json_t *conversation,
                                 pm_marked_buffer *prompt, pumice_error *err) {
    PM_TRY(pm_conversation_fit(conversation, source, err));
    json_t *settings = json_object();
    pumice_status status =
        fill_settings(settings, chat->tokenizer)
            ? pm_jinja_render(pm_span_of(source), &(pm_jinja_variables){settings, conversation, PLAIN_WORDS}, prompt,
                              err)
            : pm_fail_memory(err);
    json_decref(settings);
    return status;
}

pumice_status pm_chat_render(const pm_chat *chat, const pumice_chat_desc *desc, pm_marked_buffer *prompt,
                             pumice_error *err) {
    json_t *conversation = NULL;
    PM_TRY(pm_conversation_read(desc, &conversation, err));
    bool for_tools = chat->tool_source && json_is_array(json_object_get(conversation, "tools"));
    const char *own = for_tools ? chat->tool_source : pm_chat_source(chat);
    const char *source = desc->chat_template ? desc->chat_template : own;
    pumice_status status = source ? render_with(chat, source, conversation, prompt, err)
                                  : pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the model has no chat template");
    if (source && status != PUMICE_OK)
        pm_error_prefix(err, "the %s chat template", desc->chat_template ? "given" : "model's");
    json_decref(conversation);
    return status;
}

pumice_status pm_chat_encode(const pm_chat *chat, const pumice_chat_desc *desc, pm_token_list *tokens,
                             pumice_error *err) {
    pm_marked_buffer prompt = {0};
    pm_marked text;
    pumice_status status = pm_chat_render(chat, desc, &prompt, err);
    if (status == PUMICE_OK)
        status = pm_marked_view(&prompt, &text, err);
    pm_encode_options options = {.add_start = chat->adds_start, .stays_open = true, .parse_control = true};
    if (status == PUMICE_OK)
        status = pm_tokenizer_encode_marked(chat->tokenizer, text, options, tokens, err);
    pm_marked_free(&prompt);
    return status;
}
