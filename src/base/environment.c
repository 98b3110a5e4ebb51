/* Environment variables. */
#include "base/system.h"

#include <stdlib.h>

const char *pm_environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
