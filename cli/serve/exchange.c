/* Passes a request's jobs to the engine, and their pieces to the reply. */
#include "exchange.h"

#include <stdlib.h>

bool serve_exchange_start(serve_exchange *exchange, const serve_service *service, const serve_buffer *body,
                          bool is_chat) {
    serve_request *request = &exchange->request;
    pumice_error *err = &exchange->fault.error;
    pumice_status status =
        body->failed ? cli_memory_error(err) : serve_request_read(service, body, is_chat, request, err);
    if (status == PUMICE_OK)
        status = serve_order_place(service->engine, request->jobs, request->job_count, request->is_streamed,
                                   &exchange->order, err);
    if (status == PUMICE_OK && !exchange->order)
        return serve_reject(&exchange->fault, 429, "rate_limit_exceeded",
                            "the server is busy: %zu answers may run or wait (see --queue); try again later",
                            service->capacity);
    if (status == PUMICE_OK && !(exchange->reply = serve_reply_create(service, request, &exchange->out)))
        status = cli_memory_error(err);
    if (status != PUMICE_OK)
        serve_classify(&exchange->fault);
    return status == PUMICE_OK;
}

void serve_exchange_advance(serve_exchange *exchange) {
    serve_piece *pieces = NULL;
    pumice_status status = serve_order_collect(exchange->order, &pieces, &exchange->fault.error);
    for (const serve_piece *piece = pieces; piece; piece = piece->next)
        exchange->is_complete = serve_reply_add(exchange->reply, piece);
    serve_free_pieces(pieces);
    if (exchange->out.failed) {
        status = cli_memory_error(&exchange->fault.error);
        free(exchange->out.bytes);
        exchange->out = (serve_buffer){0};
    }
    if (status == PUMICE_OK)
        return;
    serve_classify(&exchange->fault);
    exchange->is_complete = true;
    if (exchange->request.is_streamed)
        serve_append_event(&exchange->out, serve_describe_fault(&exchange->fault));
}

void serve_exchange_free(serve_exchange *exchange) {
    serve_order_release(exchange->order);
    serve_reply_destroy(exchange->reply);
    serve_request_free(&exchange->request);
    free(exchange->out.bytes);
}
