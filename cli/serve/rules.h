/* The grammar of an answer: its reasoning, and then its content in the wanted format or its tool calls. */
#pragma once

#include "parser.h"
#include "service.h"
#include "tools.h"

/* Gives each job a matcher of its own, unless any answer will do. The caller destroys them, also after a failure. */
pumice_status serve_constrain(const serve_service *service, const json_t *body, const serve_tools *tools,
                              const serve_shape *shape, serve_job *jobs, size_t count, pumice_error *err);
