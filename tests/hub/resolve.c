/* Drives pumice_hub_resolve for test_hub.py: prints each report of progress, then the path or the error.
 * usage: test_hub_resolve MODEL [--skip-weights | --cancel-after BYTES] */
#include <pumice/hub.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static bool report(void *user, const char *activity, uint64_t done, uint64_t total) {
    printf("%s %" PRIu64 " %" PRIu64 "\n", activity, done, total);
    fflush(stdout);
    return done < *(const uint64_t *)user;
}

int main(int argc, char **argv) {
    uint64_t limit = argc == 4 ? strtoull(argv[3], NULL, 10) : UINT64_MAX;
    char *path;
    pumice_error error;
    pumice_status status = pumice_hub_resolve(
        argv[1], PUMICE_DESC(pumice_hub_desc, .skip_weights = argc == 3, .progress = {report, &limit}), &path, &error);
    printf("%d %s\n", status, status == PUMICE_OK ? path : error.message);
    pumice_free(path);
    return EXIT_SUCCESS;
}
