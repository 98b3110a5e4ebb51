/* One request for a completion, from its body to the end of its reply. It knows nothing of HTTP but the statuses. */
#pragma once

#include "fault.h"
#include "reply.h"

/* Zero is empty. It must not move. */
typedef struct serve_exchange {
    serve_request request;
    serve_order *order;
    serve_reply *reply;
    serve_buffer out; /* what is not yet sent */
    bool is_complete; /* nothing more will be added to `out` */
    serve_fault fault;
} serve_exchange;

/* Reads the request and hands it to the batch. False after a fault. */
bool serve_exchange_start(serve_exchange *exchange, const serve_service *service, const serve_buffer *body,
                          bool is_chat);
/* Waits a short while at most, and adds what was generated. A fault completes the exchange, and is a stream's last
 * event. */
void serve_exchange_advance(serve_exchange *exchange);
void serve_exchange_free(serve_exchange *exchange);
