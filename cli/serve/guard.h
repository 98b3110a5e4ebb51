/* Who may call the server. A web page can make a browser send requests to loopback, directly or under a name that its
 * owner has pointed there. The first kind carries the page's Origin, and the second that name as its Host. */
#pragma once

#include "arguments.h"
#include "fault.h"

typedef struct serve_guard {
    const cli_arguments *arguments;
    const char *key; /* NULL for none */
    bool is_loopback;
} serve_guard;

/* Refuses an address that is not loopback unless there is a key. */
pumice_status serve_read_guard(const cli_arguments *arguments, bool is_loopback, serve_guard *guard, pumice_error *err);

/* Each takes a header's value, which is NULL if it is absent, and gives false with a fault. */
bool serve_check_host(const serve_guard *guard, const char *host, serve_fault *fault);
bool serve_check_origin(const serve_guard *guard, const char *origin, serve_fault *fault);
bool serve_check_key(const serve_guard *guard, const char *authorization, serve_fault *fault);
