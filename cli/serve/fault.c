/* From statuses to OpenAI's errors. */
#include "fault.h"

#include <string.h>

void serve_classify(serve_fault *fault) {
    pumice_status status = fault->error.status;
    bool is_clients =
        status == PUMICE_ERR_ARGUMENT || status == PUMICE_ERR_UNSUPPORTED || status == PUMICE_ERR_CONTEXT_FULL;
    fault->http_status = is_clients ? 400 : status == PUMICE_ERR_CANCELLED ? 503 : 500;
    fault->code = status == PUMICE_ERR_CONTEXT_FULL ? "context_length_exceeded" : NULL;
    if (fault->http_status == 500)
        cli_notice("a request failed: %s", fault->error.message);
}

/* A message may quote bytes that are not UTF-8, or be cut within a character. */
static json_t *describe_message(pumice_error error) {
    json_t *text = json_string(error.message);
    for (char *letter = error.message; !text && *letter; letter++)
        if (*letter & 0x80)
            *letter = '?';
    return text ? text : json_string(error.message);
}

json_t *serve_describe_fault(const serve_fault *fault) {
    const char *message = fault->error.message;
    const char *type = fault->http_status >= 500   ? "server_error"
                       : fault->http_status == 429 ? "rate_limit_error"
                                                   : "invalid_request_error";
    json_t *member = message[0] == '\'' ? json_stringn(message + 1, strcspn(message + 1, "'")) : NULL;
    return json_pack("{s:{s:o, s:s, s:o?, s:s?}}", "error", "message", describe_message(fault->error), "type", type,
                     "param", member, "code", fault->code);
}
