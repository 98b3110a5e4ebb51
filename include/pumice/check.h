/* Runs a device's kernels against the plain loops that define each op, to find faults in a driver or in Pumice. */
#ifndef PUMICE_CHECK_H
#define PUMICE_CHECK_H

#include <pumice/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Valid during the callback. The library may add fields at the end. */
typedef struct pumice_check_result {
    const char *suite, *name;
    const pumice_error *error; /* NULL for a case that passed; a wrong result has PUMICE_ERR_NUMERIC */
} pumice_check_result;

typedef struct pumice_check_desc {
    size_t struct_size;
    const char *only; /* runs the suites that have this in their names; default: all */
    bool thorough;    /* tries more sizes, for which a GPU compiles many more kernels */
    uint32_t seed;    /* of the inputs */
    /* Called on the calling thread after each case. Returning false ends the call with PUMICE_ERR_CANCELLED. */
    bool (*report)(void *user, const pumice_check_result *result);
    void *user;
    pumice_device *opened; /* optional: the same device, already open, so that its profile shows the cases */
} pumice_check_desc;

/* Opens the device itself, since some cases need it with lower limits. Goes on after a case fails, and then returns the
 * first failure's status. */
PUMICE_API pumice_status pumice_check(const pumice_device_desc *device, const pumice_check_desc *desc,
                                      pumice_error *err);

#ifdef __cplusplus
}
#endif
#endif
