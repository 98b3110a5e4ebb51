/* Errors as clients see them. */
#pragma once

#include "report.h"

/* Zero is no fault. */
typedef struct serve_fault {
    unsigned http_status;
    const char *code; /* for programs; may be NULL */
    pumice_error error;
} serve_fault;

/* Fills the fault and evaluates to false. */
#define serve_reject(fault, status, name, ...)                \
    ((fault)->http_status = (status), (fault)->code = (name), \
     cli_error_set(&(fault)->error, PUMICE_ERR_ARGUMENT, __VA_ARGS__), false)
/* Sets the HTTP status and the code that go with the fault's error, and tells of faults that are the server's. */
void serve_classify(serve_fault *fault);
/* The body of the reply, in OpenAI's form. */
json_t *serve_describe_fault(const serve_fault *fault);
