/* The members of a request that say how tokens are chosen. */
#pragma once

#include "service.h"

/* Zero is empty. Free it with free(sampling.biases). */
typedef struct serve_sampling {
    pumice_generate_desc settings; /* points into the request's body and the fields below */
    const char *stops[PUMICE_MAX_STOP_STRINGS];
    pumice_bias *biases;
} serve_sampling;

/* Also refuses the members that would change the output and are not honoured. */
pumice_status serve_read_sampling(const serve_service *service, const json_t *body, bool is_chat,
                                  serve_sampling *sampling, pumice_error *err);
