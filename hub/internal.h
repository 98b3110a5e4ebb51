/* What the hub library's files share. */
#pragma once

#include <pumice/hub.h>

#include <jansson.h>

#define HUB_TRY(call)                  \
    do {                               \
        pumice_status tried_ = (call); \
        if (tried_ != PUMICE_OK)       \
            return tried_;             \
    } while (0)

/* Every part of a path has a checked limit, so that their sum fits a hub_path. */
enum { HUB_SETTING_BYTES = 2048, HUB_NAME_BYTES = 200, HUB_FILE_NAME_BYTES = 1024 };
enum { HUB_SHA1_DIGITS = 40, HUB_SHA256_DIGITS = 64 };
typedef char hub_path[4096];

/* One call of the library. */
typedef struct hub_request {
    pumice_hub_desc desc;
    pumice_error *err;
    const char *model;
    const char *tag;                  /* what follows the colon, or NULL */
    char repository[HUB_NAME_BYTES];  /* owner/name */
    char folder[HUB_NAME_BYTES + 16]; /* models--owner--name */
    char cache[HUB_SETTING_BYTES], endpoint[HUB_SETTING_BYTES], token[HUB_SETTING_BYTES];
    bool is_offline;
    uint64_t done, total;   /* bytes */
    uint64_t listing_bytes; /* of all the hub's replies about the repository */
} hub_request;

/* A repository at one commit. As in huggingface_hub's cached trees, `files` maps each name to an object with "size",
 * "blob_id" and, for a large file, "lfs_sha256". */
typedef struct hub_listing {
    char commit[HUB_SHA1_DIGITS + 1];
    json_t *files;
} hub_listing;

/* common.c */
/* The message gets the model's name in front. */
void hub_set_error(const hub_request *request, pumice_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define hub_fail(request, status, ...) (hub_set_error(request, status, __VA_ARGS__), (status))
#define hub_fail_memory(request) hub_fail(request, PUMICE_ERR_MEMORY, "out of memory")
/* Takes the cause from errno. */
pumice_status hub_fail_file(const hub_request *request, const char *action, const char *path);
pumice_status hub_report(const hub_request *request);
bool hub_is_hex(const char *text, size_t digits);
/* A relative path that stays inside its folder. */
bool hub_is_safe_name(const char *name);
bool hub_ends_with(const char *text, const char *suffix);
/* The file's first line without the white space around it; empty if there is no file. */
void hub_read_line(const char *path, char *line, size_t capacity);
uint64_t hub_file_size(const json_t *file);
/* The hash that names the file's blob, or NULL if the listing has no valid one. */
const char *hub_file_hash(const json_t *file);

/* settings.c */
pumice_status hub_read_settings(hub_request *request);

/* choose.c */
/* Adds the names of the files that the model needs to the object `chosen`, and gives the path that stands for the
 * model. Shards are named by an index, so they are chosen only once it is in the snapshot. */
pumice_status hub_choose(const hub_request *request, const hub_listing *listing, json_t *chosen, hub_path model);
/* Whether the model is a folder with safetensors weights. */
bool hub_has_weights_folder(const hub_request *request, const hub_listing *listing);
/* False unless the file starts a GGUF model. The tag is the last word of its name, such as Q4_K_M. */
bool hub_gguf_tag(const char *name, char tag[HUB_FILE_NAME_BYTES]);

/* cache.c */
/* A path inside the repository's folder in the cache. */
void hub_cache_path(const hub_request *request, hub_path path, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
pumice_status hub_create_parents(const hub_request *request, hub_path path);
/* The listing of the cached main branch, without files if there is none. One that was not saved is made from the
 * snapshot's contents, and may lack files. */
hub_listing hub_cached_listing(const hub_request *request, bool *is_whole);
bool hub_has_blob(const hub_request *request, const json_t *file);
bool hub_has_file(const hub_request *request, const hub_listing *listing, const char *name);
/* Links into the snapshot each listed file whose blob is there. */
pumice_status hub_link_blobs(const hub_request *request, const hub_listing *listing);
/* Saves the listing, and makes its commit the cache's main branch. */
pumice_status hub_publish(const hub_request *request, const hub_listing *listing);

/* listing.c and download.c, or no_network.c */
pumice_status hub_fetch_listing(hub_request *request, long patience_seconds, hub_listing *listing);
/* Puts the file's blob in the cache, and adds its size to `done`. */
pumice_status hub_download(hub_request *request, const hub_listing *listing, const char *name);
