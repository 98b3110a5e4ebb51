/* Routes, headers and bodies, over libmicrohttpd. */
#define _POSIX_C_SOURCE 200809L
#include "http.h"

#include "exchange.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

enum {
    IDLE_SECONDS = 60,
    SPARE_CONNECTIONS = 256,
    CONNECTION_BYTES = 64 << 10, /* which bounds the headers */
    STACK_BYTES = 8 << 20,       /* templates and schemas recurse, and some systems give threads little */
    STREAM_BLOCK_BYTES = 16 << 10,
    /* Most clients read no reply until they have sent their whole body, so a refused one is read and dropped. */
    MOST_DROPPED_BYTES = 64 << 20
};

struct serve_http {
    const serve_guard *guard;
    const serve_service *service;
    size_t most_body;
    struct MHD_Daemon *daemon;
};

typedef enum route { HEALTH, MODELS, MODEL, COMPLETION, CHAT, PREFLIGHT } route;

typedef struct call {
    const serve_http *http;
    struct MHD_Connection *connection;
    route route;
    const char *origin; /* if it is an allowed one */
    size_t received;
    serve_buffer body;
    serve_exchange exchange;
} call;

static const char *header(const call *own, const char *name) {
    return MHD_lookup_connection_value(own->connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result send_response(const call *own, unsigned status, struct MHD_Response *response,
                                     const char *type) {
    if (!response)
        return MHD_NO;
    bool is_preflight = own->route == PREFLIGHT && own->origin;
    const char *headers[][2] = {
        {"Content-Type", type},
        {"Cache-Control", "no-store"},
        {"WWW-Authenticate", status == MHD_HTTP_UNAUTHORIZED ? "Bearer" : NULL},
        {"Allow", status != MHD_HTTP_METHOD_NOT_ALLOWED ? NULL
                  : own->route >= COMPLETION            ? "POST"
                                                        : "GET, HEAD"},
        {"Retry-After", status == MHD_HTTP_TOO_MANY_REQUESTS ? "1" : NULL},
        {"Access-Control-Allow-Origin", own->origin},
        {"Access-Control-Allow-Methods", is_preflight ? "GET, POST" : NULL},
        {"Access-Control-Allow-Headers", is_preflight ? header(own, "Access-Control-Request-Headers") : NULL},
    };
    for (size_t i = 0; i < CLI_COUNT(headers); i++)
        if (headers[i][1])
            MHD_add_response_header(response, headers[i][0], headers[i][1]);
    enum MHD_Result result = MHD_queue_response(own->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* The exchange's buffer lasts until the request is over. */
static enum MHD_Result send_buffer(call *own, unsigned status) {
    const serve_buffer *out = &own->exchange.out;
    return send_response(own, status,
                         out->failed ? NULL
                                     : MHD_create_response_from_buffer(out->size, out->bytes, MHD_RESPMEM_PERSISTENT),
                         "application/json");
}

static enum MHD_Result send_json(call *own, unsigned status, json_t *value) {
    serve_drop(&own->exchange.out, own->exchange.out.size);
    serve_append_json(&own->exchange.out, value);
    return send_buffer(own, status);
}

static enum MHD_Result send_fault(call *own) {
    return send_json(own, own->exchange.fault.http_status, serve_describe_fault(&own->exchange.fault));
}

/* The time that an answer takes is not the client's idleness, and setting the limit anew restarts its clock. */
static void limit_idleness(const call *own, bool is_limited) {
    MHD_set_connection_option(own->connection, MHD_CONNECTION_OPTION_TIMEOUT, is_limited ? (unsigned)IDLE_SECONDS : 0U);
}

/* Waits until there is something to send. False if the client has hung up. */
static bool await_output(call *own) {
    serve_exchange *exchange = &own->exchange;
    int socket = MHD_get_connection_info(own->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    limit_idleness(own, false);
    while (!exchange->is_complete && exchange->out.size == 0) {
        if (serve_has_hung_up(socket))
            return false;
        serve_exchange_advance(exchange);
    }
    limit_idleness(own, true);
    return true;
}

static ssize_t read_stream(void *user, uint64_t position, char *block, size_t room) {
    (void)position;
    call *own = user;
    serve_buffer *out = &own->exchange.out;
    if (!await_output(own))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (out->size == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    size_t size = out->size < room ? out->size : room;
    memcpy(block, out->bytes, size);
    serve_drop(out, size);
    return (ssize_t)size;
}

static enum MHD_Result complete(call *own) {
    limit_idleness(own, false);
    bool is_started = serve_exchange_start(&own->exchange, own->http->service, &own->body, own->route == CHAT);
    limit_idleness(own, true);
    if (is_started && own->exchange.request.is_streamed)
        return send_response(
            own, MHD_HTTP_OK,
            MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, own, NULL),
            "text/event-stream; charset=utf-8");
    if (is_started && !await_output(own))
        return MHD_NO;
    return own->exchange.fault.http_status ? send_fault(own) : send_buffer(own, MHD_HTTP_OK);
}

static json_t *describe_model(const serve_service *service) {
    return json_pack("{s:s, s:s, s:I, s:s, s:I}", "id", json_string_value(service->name), "object", "model", "created",
                     (json_int_t)service->started, "owned_by", "pumice", "max_model_len", (json_int_t)service->context);
}

static enum MHD_Result answer(call *own) {
    const serve_service *service = own->http->service;
    if (own->exchange.fault.http_status)
        return send_fault(own);
    switch (own->route) {
    case HEALTH:
        return send_json(own, MHD_HTTP_OK,
                         json_pack("{s:s, s:I, s:I}", "status", "ok", "answers",
                                   (json_int_t)serve_engine_count_jobs(service->engine), "capacity",
                                   (json_int_t)service->capacity));
    case MODELS:
        return send_json(own, MHD_HTTP_OK,
                         json_pack("{s:s, s:[o]}", "object", "list", "data", describe_model(service)));
    case MODEL:
        return send_json(own, MHD_HTTP_OK, describe_model(service));
    case PREFLIGHT:
        return send_buffer(own, MHD_HTTP_NO_CONTENT);
    default:
        return complete(own);
    }
}

static bool find_route(call *own, const char *method, const char *path) {
    static const char *const paths[] = {"/health", "/v1/models", "/v1/models/", "/v1/completions",
                                        "/v1/chat/completions"};
    serve_fault *fault = &own->exchange.fault;
    own->route = HEALTH;
    while (own->route < PREFLIGHT &&
           strncmp(path, paths[own->route], strlen(paths[own->route]) + (own->route != MODEL)) != 0)
        own->route++;
    if (own->route == PREFLIGHT)
        return serve_reject(
            fault, MHD_HTTP_NOT_FOUND, "unknown_url",
            "there is no %.100s; the server has /v1/chat/completions, /v1/completions, /v1/models and /health", path);
    if (strcmp(method, "OPTIONS") == 0) {
        own->route = PREFLIGHT;
        return true;
    }
    bool takes_body = own->route >= COMPLETION;
    return strcmp(method, takes_body ? "POST" : "GET") == 0 || (!takes_body && strcmp(method, "HEAD") == 0) ||
           serve_reject(fault, MHD_HTTP_METHOD_NOT_ALLOWED, NULL, "%.100s takes %s", path, takes_body ? "POST" : "GET");
}

static bool check_size(call *own, uint64_t size) {
    return size <= own->http->most_body ||
           serve_reject(&own->exchange.fault, 413, "request_too_large", "the body has over %zu bytes (see --max-body)",
                        own->http->most_body);
}

/* Browsers send no key when they ask what a page may do, and monitors need none. */
static bool admit(call *own, const char *method, const char *path) {
    const serve_guard *guard = own->http->guard;
    serve_fault *fault = &own->exchange.fault;
    if (!serve_check_host(guard, header(own, "Host"), fault) ||
        !serve_check_origin(guard, header(own, "Origin"), fault))
        return false;
    own->origin = header(own, "Origin");
    return find_route(own, method, path) && (own->route == HEALTH || own->route == PREFLIGHT ||
                                             serve_check_key(guard, header(own, "Authorization"), fault));
}

static enum MHD_Result read_headers(call *own, const char *method, const char *path) {
    const char *length = header(own, "Content-Length");
    uint64_t size = length ? strtoull(length, NULL, 10) : 0;
    bool is_refused = !admit(own, method, path) || !check_size(own, size);
    return is_refused && (header(own, "Expect") || size > MOST_DROPPED_BYTES) ? send_fault(own) : MHD_YES;
}

static enum MHD_Result read_body(call *own, const char *bytes, size_t size) {
    own->received += size;
    if (!own->exchange.fault.http_status && check_size(own, own->received))
        serve_append(&own->body, bytes, size);
    return own->received > MOST_DROPPED_BYTES ? MHD_NO : MHD_YES;
}

/* Called with the headers, then with each part of the body, then once more. */
static enum MHD_Result handle(void *http, struct MHD_Connection *connection, const char *path, const char *method,
                              const char *version, const char *bytes, size_t *size, void **state) {
    (void)version;
    call *own = *state;
    if (!own) {
        *state = own = calloc(1, sizeof *own);
        if (!own)
            return MHD_NO;
        own->http = http;
        own->connection = connection;
        return read_headers(own, method, path);
    }
    size_t given = *size;
    *size = 0;
    return given > 0 ? read_body(own, bytes, given) : answer(own);
}

static void finish(void *http, struct MHD_Connection *connection, void **state, enum MHD_RequestTerminationCode how) {
    (void)http, (void)connection, (void)how;
    call *own = *state;
    if (!own)
        return;
    serve_exchange_free(&own->exchange);
    free(own->body.bytes);
    free(own);
    *state = NULL;
}

pumice_status serve_http_start(serve_listener *listener, const serve_guard *guard, const serve_service *service,
                               size_t most_body, serve_http **http, pumice_error *err) {
    CLI_TRY(serve_listen(listener, err));
    serve_http *created = malloc(sizeof *created);
    if (!created)
        return cli_memory_error(err);
    *created = (serve_http){guard, service, most_body};
    json_object_seed(0); /* before there are threads */
    created->daemon =
        MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
                         handle, created, MHD_OPTION_LISTEN_SOCKET, listener->socket, MHD_OPTION_NOTIFY_COMPLETED,
                         finish, NULL, MHD_OPTION_CONNECTION_LIMIT, (unsigned)service->capacity + SPARE_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
                         (size_t)CONNECTION_BYTES, MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_BYTES, MHD_OPTION_END);
    if (!created->daemon) {
        free(created);
        return cli_fail(err, PUMICE_ERR_NETWORK, "cannot start the HTTP server at %s", listener->url);
    }
    listener->socket = -1;
    *http = created;
    return PUMICE_OK;
}

void serve_http_stop(serve_http *http) {
    if (http)
        MHD_stop_daemon(http->daemon);
    free(http);
}
