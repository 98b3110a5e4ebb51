/* Asks the hub for a repository's main commit and its files. */
#include "http.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_LISTING_BYTES = 64 << 20, MOST_PAGES = 200 };

typedef struct reply {
    hub_request *request;
    FILE *stream;
} reply;

static pumice_status collect(void *user, uint64_t position, const char *bytes, size_t size) {
    const reply *self = user;
    (void)position;
    self->request->listing_bytes += size;
    if (self->request->listing_bytes > LARGEST_LISTING_BYTES)
        return hub_fail(self->request, PUMICE_ERR_NETWORK, "the list of files has over %d bytes",
                        LARGEST_LISTING_BYTES);
    return fwrite(bytes, 1, size, self->stream) == size ? PUMICE_OK : hub_fail_memory(self->request);
}

static pumice_status fail_reply(const hub_request *request) {
    return hub_fail(request, PUMICE_ERR_NETWORK, "the reply is not a hub's; check HF_ENDPOINT and any proxy");
}

/* Frees `*url` and puts the next page's there, if any. `*json` is NULL if the reply is not JSON. */
static pumice_status fetch_json(hub_request *request, long patience_seconds, char **url, json_t **json) {
    char *text = NULL;
    size_t size = 0;
    reply body = {request, open_memstream(&text, &size)};
    hub_get get = {.patience_seconds = patience_seconds, .receive = collect, .user = &body};
    pumice_status status = body.stream ? hub_http_get(request, *url, &get) : hub_fail_memory(request);
    if (body.stream)
        fclose(body.stream);
    *json = status == PUMICE_OK ? json_loadb(text, size, 0, NULL) : NULL;
    free(text);
    free(*url);
    *url = get.next_page;
    return status;
}

static pumice_status fetch_commit(hub_request *request, long patience_seconds, hub_listing *listing) {
    char *url = hub_url(request, "", "api/models/%s/revision/main", request->repository);
    json_t *info;
    pumice_status status = fetch_json(request, patience_seconds, &url, &info);
    const char *commit = json_string_value(json_object_get(info, "sha"));
    if (hub_is_hex(commit, HUB_SHA1_DIGITS))
        memcpy(listing->commit, commit, sizeof listing->commit);
    else if (status == PUMICE_OK)
        status = fail_reply(request);
    json_decref(info);
    free(url);
    return status;
}

/* Folders are left out, and so are names that could reach outside the snapshot. */
static pumice_status add_entry(const hub_request *request, json_t *entry, json_t *files) {
    const char *type, *name, *blob;
    json_int_t size = 0;
    if (json_unpack(entry, "{s:s, s:s, s:s, s?I}", "type", &type, "path", &name, "oid", &blob, "size", &size) != 0 ||
        size < 0)
        return fail_reply(request);
    if (strcmp(type, "file") != 0 || !hub_is_safe_name(name))
        return PUMICE_OK;
    json_t *large = json_object_get(entry, "lfs");
    json_t *file = json_pack("{s:I, s:s, s:O*, s:O*, s:O*}", "size", size, "blob_id", blob, "lfs_sha256",
                             json_object_get(large, "oid"), "lfs_size", json_object_get(large, "size"), "xet_hash",
                             json_object_get(entry, "xetHash"));
    return json_object_set_new(files, name, file) == 0 ? PUMICE_OK : hub_fail_memory(request);
}

static pumice_status fetch_page(hub_request *request, long patience_seconds, char **url, json_t *files) {
    json_t *entries;
    HUB_TRY(fetch_json(request, patience_seconds, url, &entries));
    pumice_status status = json_is_array(entries) ? PUMICE_OK : fail_reply(request);
    for (size_t i = 0; status == PUMICE_OK && i < json_array_size(entries); i++)
        status = add_entry(request, json_array_get(entries, i), files);
    json_decref(entries);
    return status;
}

pumice_status hub_fetch_listing(hub_request *request, long patience_seconds, hub_listing *listing) {
    HUB_TRY(fetch_commit(request, patience_seconds, listing));
    listing->files = json_object();
    char *url = hub_url(request, "?recursive=true", "api/models/%s/tree/%s", request->repository, listing->commit);
    pumice_status status = url && listing->files ? PUMICE_OK : hub_fail_memory(request);
    for (int page = 0; status == PUMICE_OK && url; page++)
        status = page < MOST_PAGES
                     ? fetch_page(request, patience_seconds, &url, listing->files)
                     : hub_fail(request, PUMICE_ERR_NETWORK, "the list of files has over %d pages", MOST_PAGES);
    free(url);
    return status;
}
