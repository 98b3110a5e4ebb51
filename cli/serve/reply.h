/* Replies in OpenAI's form: whole, or as a stream of server-sent events. */
#pragma once

#include "request.h"

typedef struct serve_reply serve_reply;

/* The reply's text is appended to `out` as it becomes known. NULL when out of memory. */
serve_reply *serve_reply_create(const serve_service *service, const serve_request *request, serve_buffer *out);
void serve_reply_destroy(serve_reply *reply);
/* True once the reply is complete. Lack of memory shows in `out`. */
bool serve_reply_add(serve_reply *reply, const serve_piece *piece);

/* Releases the value. */
void serve_append_event(serve_buffer *out, json_t *value);
