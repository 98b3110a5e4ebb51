/* The API key, and the lists of hosts and origins. */
#define _POSIX_C_SOURCE 200809L
#include "guard.h"

#include "listen.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool is_origin(const char *text) {
    const char *host = strstr(text, "://");
    return host && host > text && host[3] && !strpbrk(host + 3, "/* ");
}

static bool is_sendable(const char *key) {
    const char *letter = key;
    while (*letter > ' ' && *letter < '\x7f')
        letter++;
    return letter > key && !*letter;
}

pumice_status serve_read_guard(const cli_arguments *arguments, bool is_loopback, serve_guard *guard,
                               pumice_error *err) {
    const char *key = cli_flag(arguments, "api-key") ? cli_text(arguments, "api-key") : getenv("PUMICE_API_KEY");
    *guard = (serve_guard){arguments, key, is_loopback};
    if (key && !is_sendable(key))
        return cli_usage_error(err, "an API key must be one or more ASCII characters, with no white space");
    if (!key && !is_loopback)
        return cli_usage_error(err, "%s is not a loopback address, so it needs an API key: set PUMICE_API_KEY",
                               cli_text(arguments, "host"));
    for (const cli_given *given = arguments->given; given < arguments->given + arguments->given_count; given++) {
        if (strcmp(given->option->name, "allow-origin") == 0 && !is_origin(given->value))
            return cli_usage_error(
                err, "--allow-origin takes a scheme and a host, such as http://localhost:3000, not '%.60s'",
                given->value);
        if (strcmp(given->option->name, "allow-host") == 0 && (!*given->value || strpbrk(given->value, ":/* ")))
            return cli_usage_error(err, "--allow-host takes one name with no port, not '%.60s'", given->value);
    }
    return PUMICE_OK;
}

static bool is_listed(const serve_guard *guard, const char *option, const char *text, size_t size) {
    const cli_arguments *arguments = guard->arguments;
    for (const cli_given *given = arguments->given; given < arguments->given + arguments->given_count; given++)
        if (strcmp(given->option->name, option) == 0 && strlen(given->value) == size &&
            strncasecmp(given->value, text, size) == 0)
            return true;
    return false;
}

/* Nobody can point an IP address elsewhere, so a server that other machines reach takes any. */
bool serve_check_host(const serve_guard *guard, const char *host, serve_fault *fault) {
    host = host ? host : "";
    const char *port = strrchr(host, ':');
    size_t size = port && !port[1 + strspn(port + 1, "0123456789")] ? (size_t)(port - host) : strlen(host);
    serve_address address;
    return (serve_parse_address(host, size, &address) && (address.is_loopback || !guard->is_loopback)) ||
           is_listed(guard, "allow-host", host, size) ||
           serve_reject(fault, 403, "host_not_allowed", "the host '%.100s' is not allowed (see --allow-host)", host);
}

bool serve_check_origin(const serve_guard *guard, const char *origin, serve_fault *fault) {
    return !origin || is_listed(guard, "allow-origin", origin, strlen(origin)) ||
           serve_reject(fault, 403, "origin_not_allowed", "the origin '%.100s' is not allowed (see --allow-origin)",
                        origin);
}

/* The time that it takes depends on the two lengths alone. */
static bool is_key(const char *key, const char *sent) {
    size_t key_size = strlen(key);
    size_t sent_size = strlen(sent);
    volatile size_t difference = key_size ^ sent_size;
    for (size_t i = 0; i < sent_size; i++)
        difference |= (unsigned char)(sent[i] ^ key[i % key_size]);
    return difference == 0;
}

bool serve_check_key(const serve_guard *guard, const char *authorization, serve_fault *fault) {
    static const char scheme[] = "Bearer ";
    bool has_key = authorization && strncasecmp(authorization, scheme, strlen(scheme)) == 0;
    return !guard->key || (has_key && is_key(guard->key, authorization + strlen(scheme))) ||
           serve_reject(fault, 401, "invalid_api_key", "the API key is %s",
                        has_key ? "wrong" : "missing; send it as 'Authorization: Bearer KEY'");
}
