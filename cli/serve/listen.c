/* Addresses and sockets. */
#define _DEFAULT_SOURCE
#include "listen.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { LOOPBACK_NETWORK = 127 };

bool serve_parse_address(const char *text, size_t size, serve_address *address) {
    char bare[INET6_ADDRSTRLEN];
    size_t bracket = size > 2 && text[0] == '[' && text[size - 1] == ']';
    *address = (serve_address){0};
    if (size - 2 * bracket >= sizeof bare)
        return false;
    snprintf(bare, sizeof bare, "%.*s", (int)(size - 2 * bracket), text + bracket);
    if (inet_pton(AF_INET, strcasecmp(bare, "localhost") == 0 ? "127.0.0.1" : bare, &address->v4.sin_addr) == 1) {
        address->v4.sin_family = AF_INET;
        address->size = sizeof address->v4;
        address->is_loopback = ntohl(address->v4.sin_addr.s_addr) >> 24 == LOOPBACK_NETWORK;
    } else if (inet_pton(AF_INET6, bare, &address->v6.sin6_addr) == 1) {
        address->v6.sin6_family = AF_INET6;
        address->size = sizeof address->v6;
        address->is_loopback = IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    }
    return address->size > 0;
}

static bool is_v6(const serve_address *address) {
    return address->any.sa_family == AF_INET6;
}

static in_port_t *port_of(serve_address *address) {
    return is_v6(address) ? &address->v6.sin6_port : &address->v4.sin_port;
}

static void write_url(serve_listener *listener) {
    serve_address *address = &listener->address;
    char host[INET6_ADDRSTRLEN] = "";
    inet_ntop(address->any.sa_family, is_v6(address) ? (void *)&address->v6.sin6_addr : (void *)&address->v4.sin_addr,
              host, sizeof host);
    snprintf(listener->url, sizeof listener->url, is_v6(address) ? "http://[%s]:%u" : "http://%s:%u", host,
             ntohs(*port_of(address)));
}

pumice_status serve_read_address(const cli_arguments *arguments, serve_listener *listener, pumice_error *err) {
    const char *host = cli_flag(arguments, "host") ? cli_text(arguments, "host") : "localhost";
    if (!serve_parse_address(host, strlen(host), &listener->address))
        return cli_usage_error(err, "--host takes an IP address or localhost, not '%.60s'", host);
    *port_of(&listener->address) = htons((uint16_t)cli_integer(arguments, "port", 8080));
    write_url(listener);
    return PUMICE_OK;
}

static pumice_status fail_to_listen(const serve_listener *listener, pumice_error *err) {
    return cli_fail(err, PUMICE_ERR_NETWORK, "cannot listen at %s: %s", listener->url, strerror(errno));
}

pumice_status serve_bind(serve_listener *listener, pumice_error *err) {
    serve_address *address = &listener->address;
    listener->socket = socket(address->any.sa_family, SOCK_STREAM, 0);
    if (listener->socket < 0 || setsockopt(listener->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(listener->socket, &address->any, address->size) != 0 ||
        getsockname(listener->socket, &address->any, &address->size) != 0)
        return fail_to_listen(listener, err);
    write_url(listener);
    return PUMICE_OK;
}

pumice_status serve_listen(const serve_listener *listener, pumice_error *err) {
    return listen(listener->socket, SOMAXCONN) == 0 ? PUMICE_OK : fail_to_listen(listener, err);
}

void serve_close(serve_listener *listener) {
    if (listener->socket >= 0)
        close(listener->socket);
}

bool serve_has_hung_up(int socket) {
    char byte = 0;
    ssize_t size = recv(socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    return size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}
