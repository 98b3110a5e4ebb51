/* The server, from its command line to its end. */
#pragma once

#include "arguments.h"

pumice_status serve_run(const cli_arguments *arguments, pumice_error *err);
