/* The library's version, which the build supplies. */
#include <pumice/base.h>

const char *pumice_version(void) {
    return PUMICE_VERSION;
}
