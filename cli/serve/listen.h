/* The server's socket. It is bound before the model loads, so that a port that is taken shows at once. */
#pragma once

#include "arguments.h"

#include <netinet/in.h>
#include <sys/socket.h>

typedef struct serve_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t size;
    bool is_loopback;
} serve_address;

/* Takes an IP address, with or without brackets, and "localhost". It looks no name up. */
bool serve_parse_address(const char *text, size_t size, serve_address *address);

typedef struct serve_listener {
    serve_address address;
    int socket; /* or -1 */
    char url[sizeof "http://[]:65535" + INET6_ADDRSTRLEN];
} serve_listener;

/* Reads --host and --port. */
pumice_status serve_read_address(const cli_arguments *arguments, serve_listener *listener, pumice_error *err);
pumice_status serve_bind(serve_listener *listener, pumice_error *err);
pumice_status serve_listen(const serve_listener *listener, pumice_error *err);
void serve_close(serve_listener *listener);
/* Whether the other end has closed this connection. */
bool serve_has_hung_up(int socket);
