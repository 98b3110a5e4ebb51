/* What generating needs from a session beyond the public calls. */
#pragma once

#include <pumice/llm.h>

uint32_t pm_session_vocabulary(const pumice_session *session);
/* Appends a token, for which there must be room, and leaves running it to the next feed. */
void pm_session_append(pumice_session *session, int32_t token);
