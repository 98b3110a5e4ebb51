/* A request to /v1/chat/completions or /v1/completions, read into jobs for the batch. */
#pragma once

#include "parser.h"
#include "sampling.h"
#include "tools.h"

enum { SERVE_MOST_CHOICES = 128 };

/* Zero is empty. It must not move. */
typedef struct serve_request {
    json_t *body;
    bool is_chat, is_streamed, streams_usage;
    bool is_structured; /* an answer must be JSON or a call */
    serve_sampling sampling;
    serve_tools tools;
    serve_shape shape;
    size_t prompt_count, job_count;
    pumice_tokens prompts[SERVE_MOST_CHOICES];
    serve_job *jobs; /* a choice each; those of one prompt are neighbours */
} serve_request;

/* The request needs freeing also after a failure. */
pumice_status serve_request_read(const serve_service *service, const serve_buffer *body, bool is_chat,
                                 serve_request *request, pumice_error *err);
void serve_request_free(serve_request *request);
