/* The models that the cache holds, under the names that resolve to them. */
#include "internal.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FOLDER_PREFIX "models--"

typedef struct survey {
    hub_request request;
    hub_listing listing;
    void (*visit)(void *user, const pumice_hub_model *model);
    void *user;
    bool lacks_memory;
} survey;

/* Visits what the tag, which may be NULL, comes to, if that is the snapshot's `file` and all its parts are there. */
static bool try_tag(survey *self, const char *tag, const char *file) {
    hub_request *request = &self->request;
    hub_path path, wanted, name;
    hub_cache_path(request, wanted, "snapshots/%s%s%s", self->listing.commit, *file ? "/" : "", file);
    request->tag = tag;
    json_t *parts = json_object(), *value;
    pumice_status status = parts ? hub_choose(request, &self->listing, parts, path) : PUMICE_ERR_MEMORY;
    self->lacks_memory |= status == PUMICE_ERR_MEMORY;
    bool is_whole = status == PUMICE_OK && strcmp(path, wanted) == 0;
    pumice_hub_model model = {name, path};
    const char *part;
    json_object_foreach(parts, part, value) {
        is_whole = is_whole && hub_has_file(request, &self->listing, part);
        model.bytes += hub_file_size(json_object_get(self->listing.files, part));
    }
    json_decref(parts);
    snprintf(name, sizeof name, "%s%s%s", request->repository, tag ? ":" : "", tag ? tag : "");
    if (is_whole)
        self->visit(self->user, &model);
    return is_whole;
}

static void list_repository(survey *self, const char *folder) {
    hub_request *request = &self->request;
    const char *owner = folder + strlen(FOLDER_PREFIX), *name = strstr(owner, "--");
    if (!name || strlen(owner) >= sizeof request->repository)
        return;
    snprintf(request->repository, sizeof request->repository, "%.*s/%s", (int)(name - owner), owner, name + 2);
    snprintf(request->folder, sizeof request->folder, FOLDER_PREFIX "%.*s", HUB_NAME_BYTES, owner);
    bool is_whole;
    self->listing = hub_cached_listing(request, &is_whole);
    try_tag(self, NULL, "");
    const char *file;
    json_t *facts;
    json_object_foreach(self->listing.files, file, facts) {
        char tag[HUB_FILE_NAME_BYTES];
        if (hub_gguf_tag(file, tag) && hub_has_file(request, &self->listing, file) && !try_tag(self, tag, file))
            try_tag(self, file, file);
    }
    json_decref(self->listing.files);
}

static int is_repository(const struct dirent *entry) {
    return strncmp(entry->d_name, FOLDER_PREFIX, strlen(FOLDER_PREFIX)) == 0;
}

static pumice_status list_cache(survey *self) {
    if (!self->visit)
        return hub_fail(&self->request, PUMICE_ERR_ARGUMENT, "listing models takes a function to call");
    HUB_TRY(hub_read_settings(&self->request));
    struct dirent **folders;
    int count = scandir(self->request.cache, &folders, is_repository, alphasort);
    if (count < 0)
        return errno == ENOENT ? PUMICE_OK : hub_fail_file(&self->request, "read", self->request.cache);
    for (int i = 0; i < count; i++) {
        list_repository(self, folders[i]->d_name);
        free(folders[i]);
    }
    free((void *)folders);
    return self->lacks_memory ? hub_fail_memory(&self->request) : PUMICE_OK;
}

pumice_status pumice_hub_list(void (*visit)(void *user, const pumice_hub_model *model), void *user, pumice_error *err) {
    pumice_error attempt = {0}; /* a name that comes to nothing is no failure */
    survey self = {{.model = "", .err = &attempt}, .visit = visit, .user = user};
    pumice_status status = list_cache(&self);
    if (status != PUMICE_OK && err)
        *err = attempt;
    return status;
}
