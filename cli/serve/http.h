/* The HTTP server: a thread for each connection, which reads a request, waits for its answer and writes it. */
#pragma once

#include "guard.h"
#include "listen.h"
#include "service.h"

typedef struct serve_http serve_http;

/* Takes the listener's socket over. The guard and the service must outlive the result. */
pumice_status serve_http_start(serve_listener *listener, const serve_guard *guard, const serve_service *service,
                               size_t most_body, serve_http **http, pumice_error *err);
/* Closes all connections and waits for their threads. The engine must have stopped. NULL is fine. */
void serve_http_stop(serve_http *http);
