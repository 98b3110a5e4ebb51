/* What stands for the server in a build without libmicrohttpd. */
#include "server.h"

pumice_status serve_run(const cli_arguments *arguments, pumice_error *err) {
    (void)arguments;
    return cli_fail(err, PUMICE_ERR_UNSUPPORTED, "this build has no server; it needs -DPUMICE_SERVER=ON");
}
