/* GET requests to the hub. */
#pragma once

#include "internal.h"

typedef struct hub_get {
    const char *subject; /* what messages call the thing asked for; NULL for the repository itself */
    long patience_seconds;
    uint64_t offset; /* asks for the bytes from here on */
    /* Takes the body of a good response, which starts at zero if the server ignores the offset. */
    pumice_status (*receive)(void *user, uint64_t position, const char *bytes, size_t size);
    void *user;
    char *next_page; /* set, for free, if the response links to one */
} hub_get;

/* Follows redirects. The token goes only to the endpoint's own scheme, host and port. */
pumice_status hub_http_get(const hub_request *request, const char *url, hub_get *get);
/* A path on the endpoint, escaped, for free. NULL when out of memory. */
char *hub_url(const hub_request *request, const char *query, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
pumice_status hub_fail_gated(const hub_request *request);
