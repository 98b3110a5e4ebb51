/* Takes the place of the network in a build without libcurl. */
#include "internal.h"

static pumice_status refuse(const hub_request *request) {
    return hub_fail(request, PUMICE_ERR_NETWORK,
                    "not a local path, not in the cache %s, and this build of Pumice cannot download", request->cache);
}

pumice_status hub_fetch_listing(hub_request *request, long patience_seconds, hub_listing *listing) {
    (void)patience_seconds, (void)listing;
    return refuse(request);
}

pumice_status hub_download(hub_request *request, const hub_listing *listing, const char *name) {
    (void)listing, (void)name;
    return refuse(request);
}
