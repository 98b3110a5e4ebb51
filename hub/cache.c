/* A repository's folder in the Hugging Face cache:
 *
 *     blobs/HASH               a file's contents
 *     snapshots/COMMIT/NAME    a link to a blob
 *     trees/COMMIT.json        the listing of all the commit's files
 *     refs/main                the commit of the main branch */
#include "internal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TREE_FORMAT = 1 };

void hub_cache_path(const hub_request *request, hub_path path, const char *format, ...) {
    size_t used = (size_t)snprintf(path, sizeof(hub_path), "%s/%s/", request->cache, request->folder);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path + used, sizeof(hub_path) - used, format, arguments);
    va_end(arguments);
}

pumice_status hub_create_parents(const hub_request *request, hub_path path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return hub_fail_file(request, "create the folder", path);
        *slash = '/';
    }
    return PUMICE_OK;
}

/* `prefix` is empty or ends in a slash. */
static void list_snapshot(const hub_request *request, const hub_listing *listing, const char *prefix) {
    hub_path path;
    hub_cache_path(request, path, "snapshots/%s/%s", listing->commit, prefix);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char name[HUB_FILE_NAME_BYTES];
        struct stat facts;
        if (entry->d_name[0] == '.' || fstatat(dirfd(folder), entry->d_name, &facts, 0) != 0)
            continue;
        bool is_folder = S_ISDIR(facts.st_mode);
        if (snprintf(name, sizeof name, "%s%s%s", prefix, entry->d_name, is_folder ? "/" : "") >= (int)sizeof name)
            continue;
        if (is_folder)
            list_snapshot(request, listing, name);
        else
            json_object_set_new(listing->files, name, json_pack("{sI}", "size", (json_int_t)facts.st_size));
    }
    closedir(folder);
}

static json_t *read_tree(const hub_request *request, const char *commit) {
    hub_path path;
    hub_cache_path(request, path, "trees/%s.json", commit);
    json_t *tree = json_load_file(path, 0, NULL);
    json_t *files = json_object_get(tree, "files");
    bool is_known = json_integer_value(json_object_get(tree, "format_version")) == TREE_FORMAT && json_is_object(files);
    files = is_known ? json_incref(files) : NULL;
    json_decref(tree);
    return files;
}

hub_listing hub_cached_listing(const hub_request *request, bool *is_whole) {
    hub_listing listing = {0};
    hub_path path;
    hub_cache_path(request, path, "refs/main");
    hub_read_line(path, listing.commit, sizeof listing.commit);
    *is_whole = false;
    if (!hub_is_hex(listing.commit, HUB_SHA1_DIGITS))
        return listing;
    listing.files = read_tree(request, listing.commit);
    *is_whole = listing.files != NULL;
    if (!*is_whole) {
        listing.files = json_object();
        list_snapshot(request, &listing, "");
    }
    return listing;
}

static bool has_size(const char *path, uint64_t size) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) && (uint64_t)facts.st_size == size;
}

bool hub_has_blob(const hub_request *request, const json_t *file) {
    const char *hash = hub_file_hash(file);
    if (!hash)
        return false;
    hub_path path;
    hub_cache_path(request, path, "blobs/%s", hash);
    return has_size(path, hub_file_size(file));
}

bool hub_has_file(const hub_request *request, const hub_listing *listing, const char *name) {
    hub_path path;
    hub_cache_path(request, path, "snapshots/%s/%s", listing->commit, name);
    return has_size(path, hub_file_size(json_object_get(listing->files, name)));
}

static pumice_status link_blob(const hub_request *request, const hub_listing *listing, const char *name,
                               const char *hash) {
    hub_path path, target;
    char *end = target;
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
        end = stpcpy(end, "../");
    stpcpy(stpcpy(end, "../../blobs/"), hash);
    hub_cache_path(request, path, "snapshots/%s/%s", listing->commit, name);
    HUB_TRY(hub_create_parents(request, path));
    if (symlink(target, path) != 0 && errno != EEXIST)
        return hub_fail_file(request, "create the link", path);
    if (!hub_has_file(request, listing, name))
        return hub_fail(request, PUMICE_ERR_IO, "%s is not the hub's file; move it away to get that one", path);
    return PUMICE_OK;
}

pumice_status hub_link_blobs(const hub_request *request, const hub_listing *listing) {
    const char *name;
    json_t *file;
    json_object_foreach(listing->files, name, file) {
        if (hub_has_blob(request, file) && !hub_has_file(request, listing, name))
            HUB_TRY(link_blob(request, listing, name, hub_file_hash(file)));
    }
    return PUMICE_OK;
}

/* The draft lies outside refs/, where every file counts as a branch. */
static pumice_status replace_file(const hub_request *request, hub_path path, const char *text) {
    hub_path draft;
    unsigned long long unique;
    if (getentropy(&unique, sizeof unique) != 0)
        return hub_fail_file(request, "write", path);
    hub_cache_path(request, draft, "trees/%llx.draft", unique);
    HUB_TRY(hub_create_parents(request, draft));
    HUB_TRY(hub_create_parents(request, path));
    FILE *file = fopen(draft, "wxe");
    if (!file)
        return hub_fail_file(request, "write", draft);
    bool written = fputs(text, file) >= 0;
    if (fclose(file) == 0 && written && rename(draft, path) == 0)
        return PUMICE_OK;
    pumice_status status = hub_fail_file(request, "write", path);
    unlink(draft);
    return status;
}

pumice_status hub_publish(const hub_request *request, const hub_listing *listing) {
    json_t *tree = json_pack("{sisO}", "format_version", TREE_FORMAT, "files", listing->files);
    char *text = json_dumps(tree, JSON_INDENT(1));
    json_decref(tree);
    if (!text)
        return hub_fail_memory(request);
    hub_path path;
    hub_cache_path(request, path, "trees/%s.json", listing->commit);
    pumice_status status = replace_file(request, path, text);
    free(text);
    HUB_TRY(status);
    hub_cache_path(request, path, "refs/main");
    return replace_file(request, path, listing->commit);
}
