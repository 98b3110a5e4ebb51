/* From a model's name to its path: a local file, the cache, or the hub, in that order. */
#include "internal.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

enum { LONGEST_NAME_PART = 96, LARGEST_DESC_BYTES = 4096 };
/* How long a silent hub is awaited, with and without a usable model in the cache. */
enum { SHORT_PATIENCE_SECONDS = 2, LONG_PATIENCE_SECONDS = 30 };

static pumice_status fail_as_path(const hub_request *request) {
    if (strstr(request->model, "://"))
        return hub_fail(request, PUMICE_ERR_IO,
                        "a URL is not opened; name a model on the hub as owner/name or owner/name:Q4_K_M");
    return hub_fail(request, PUMICE_ERR_IO, "no such file or folder");
}

static pumice_status read_desc(hub_request *request, const pumice_hub_desc *desc) {
    if (!desc)
        return PUMICE_OK;
    if (desc->struct_size < sizeof *desc || desc->struct_size > LARGEST_DESC_BYTES)
        return hub_fail(request, PUMICE_ERR_ARGUMENT, "pumice_hub_desc.struct_size is %zu; set it to %zu",
                        desc->struct_size, sizeof *desc);
    for (size_t i = sizeof *desc; i < desc->struct_size; i++)
        if (((const char *)desc)[i])
            return hub_fail(request, PUMICE_ERR_UNSUPPORTED, "pumice_hub_desc sets a field that this version lacks");
    request->desc = *desc;
    return PUMICE_OK;
}

/* The size of the owner's or the repository's name that starts `text`; zero if there is none. */
static int name_part_size(const char *text) {
    size_t size = strspn(text, NAME_CHARACTERS);
    return size <= LONGEST_NAME_PART && text[0] != '.' && text[0] != '-' ? (int)size : 0;
}

static bool has_model_extension(const char *path) {
    static const char *const extensions[] = {".gguf", ".safetensors", ".json", ".bin", ".cmf"};
    for (size_t i = 0; i < sizeof extensions / sizeof *extensions; i++)
        if (hub_ends_with(path, extensions[i]))
            return true;
    return false;
}

static bool parse_name(hub_request *request) {
    const char *owner = request->model;
    int owner_size = name_part_size(owner);
    if (owner_size == 0 || owner[owner_size] != '/')
        return false;
    const char *name = owner + owner_size + 1;
    int name_size = name_part_size(name);
    const char *rest = name + name_size;
    request->tag = rest[0] == ':' && rest[1] ? rest + 1 : NULL;
    if (name_size == 0 || (!request->tag && (rest[0] || has_model_extension(name))))
        return false;
    snprintf(request->repository, sizeof request->repository, "%.*s/%.*s", owner_size, owner, name_size, name);
    snprintf(request->folder, sizeof request->folder, "models--%.*s--%.*s", owner_size, owner, name_size, name);
    return !strstr(request->repository, "--") && !strstr(request->repository, "..");
}

static bool starts_with_local_folder(const hub_request *request) {
    hub_path owner;
    snprintf(owner, sizeof owner, "%.*s/", name_part_size(request->model), request->model);
    struct stat facts;
    return !request->tag && stat(owner, &facts) == 0;
}

/* Gives the object `missing` the names of the model's files that the snapshot lacks. */
static pumice_status find_missing(const hub_request *request, const hub_listing *listing, json_t *missing,
                                  hub_path model) {
    json_object_clear(missing);
    HUB_TRY(hub_choose(request, listing, missing, model));
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe(missing, next, name, value) {
        if (hub_has_file(request, listing, name))
            json_object_del(missing, name);
    }
    return PUMICE_OK;
}

static pumice_status download_all(hub_request *request, const hub_listing *listing, json_t *names) {
    const char *name;
    json_t *value;
    json_object_foreach(names, name, value) {
        request->total += hub_file_size(json_object_get(listing->files, name));
    }
    json_object_foreach(names, name, value) {
        HUB_TRY(hub_download(request, listing, name));
    }
    return PUMICE_OK;
}

/* Files that an earlier commit shares are linked too, so that moving the main branch loses no cached model. A sharded
 * model takes a second round, once its index is here. */
static pumice_status fetch_missing(hub_request *request, const hub_listing *listing, json_t *missing, hub_path model) {
    for (;;) {
        HUB_TRY(hub_link_blobs(request, listing));
        HUB_TRY(find_missing(request, listing, missing, model));
        if (json_object_size(missing) == 0)
            return PUMICE_OK;
        HUB_TRY(download_all(request, listing, missing));
    }
}

static pumice_status check_settings(hub_request *request, const hub_listing *listing, json_t *missing, hub_path model) {
    request->desc.skip_weights = true;
    pumice_status status = fetch_missing(request, listing, missing, model);
    request->desc.skip_weights = false;
    HUB_TRY(status);
    pumice_error verdict = {0};
    if (request->desc.check(model, &verdict) != PUMICE_ERR_UNSUPPORTED)
        return PUMICE_OK;
    size_t path_size = strlen(model);
    bool has_path =
        strncmp(verdict.message, model, path_size) == 0 && strncmp(verdict.message + path_size, ": ", 2) == 0;
    return hub_fail(request, PUMICE_ERR_UNSUPPORTED, "%s", verdict.message + (has_path ? path_size + 2 : 0));
}

static pumice_status complete(hub_request *request, const hub_listing *listing, json_t *missing, hub_path model) {
    if (request->desc.check && !request->desc.skip_weights && hub_has_weights_folder(request, listing))
        HUB_TRY(check_settings(request, listing, missing, model));
    HUB_TRY(fetch_missing(request, listing, missing, model));
    return hub_publish(request, listing);
}

static pumice_status resolve_name(hub_request *request, json_t *missing, hub_path model) {
    HUB_TRY(hub_read_settings(request));
    bool is_whole;
    hub_listing listing = hub_cached_listing(request, &is_whole);
    bool is_usable = (!request->desc.update || request->is_offline) && listing.files &&
                     find_missing(request, &listing, missing, model) == PUMICE_OK && json_object_size(missing) == 0;
    json_decref(listing.files);
    /* Without a saved listing, only the hub knows whether a folder lacks a file such as its chat template. */
    if (is_usable && (is_whole || request->tag || request->is_offline))
        return PUMICE_OK;

    listing = (hub_listing){0};
    pumice_status status =
        request->is_offline
            ? hub_fail(request, PUMICE_ERR_NETWORK, "not a local path, not in the cache %s, and HF_HUB_OFFLINE is set",
                       request->cache)
            : hub_fetch_listing(request, is_usable ? SHORT_PATIENCE_SECONDS : LONG_PATIENCE_SECONDS, &listing);
    if (status == PUMICE_OK) {
        hub_path fresh;
        status = complete(request, &listing, missing, fresh);
        if (status == PUMICE_OK)
            memcpy(model, fresh, sizeof fresh);
        else if (status == PUMICE_ERR_IO && is_usable && request->total == 0)
            status = PUMICE_OK; /* a read-only cache that lacks nothing but the listing */
    } else if (status != PUMICE_ERR_CANCELLED && is_usable) {
        status = PUMICE_OK;
    } else if (status == PUMICE_ERR_NETWORK && starts_with_local_folder(request)) {
        status = fail_as_path(request);
    }
    json_decref(listing.files);
    return status;
}

static pumice_status copy_path(const hub_request *request, const char *found, char **path) {
    *path = strdup(found);
    return *path ? PUMICE_OK : hub_fail_memory(request);
}

static pumice_status resolve(hub_request *request, const pumice_hub_desc *desc, char **path) {
    if (!path)
        return hub_fail(request, PUMICE_ERR_ARGUMENT, "the pointer for the path is NULL");
    *path = NULL;
    if (!request->model[0])
        return hub_fail(request, PUMICE_ERR_ARGUMENT, "the model's name is empty");
    HUB_TRY(read_desc(request, desc));
    struct stat facts;
    if (stat(request->model, &facts) == 0)
        return copy_path(request, request->model, path);
    int cause = errno;
    if (!parse_name(request))
        return cause == ENOENT ? fail_as_path(request) : hub_fail(request, PUMICE_ERR_IO, "%s", strerror(cause));
    hub_path found;
    json_t *missing = json_object();
    pumice_status status = missing ? resolve_name(request, missing, found) : hub_fail_memory(request);
    json_decref(missing);
    return status == PUMICE_OK ? copy_path(request, found, path) : status;
}

pumice_status pumice_hub_resolve(const char *model, const pumice_hub_desc *desc, char **path, pumice_error *err) {
    pumice_error attempt = {0}; /* a failure that the cache makes up for must not reach the caller */
    hub_request request = {.model = model ? model : "", .err = &attempt};
    pumice_status status = resolve(&request, desc, path);
    if (status != PUMICE_OK && err)
        *err = attempt;
    return status;
}
