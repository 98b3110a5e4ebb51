/* A caller's conversation, checked and put in the one form that templates expect. */
#pragma once

#include <jansson.h>
#include <pumice/text.h>

/* Gives an object of template variables, for json_decref: "messages", "tools" and the caller's own. */
pumice_status pm_conversation_read(const pumice_chat_desc *desc, json_t **conversation, pumice_error *err);
/* Fails where the template `source` would lose part of the conversation, and renames a role that it does not know. */
pumice_status pm_conversation_fit(json_t *conversation, const char *source, pumice_error *err);
