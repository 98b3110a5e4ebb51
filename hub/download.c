/* Downloads one blob under huggingface_hub's lock. It grows as HASH.incomplete, and gets its name once it is checked.
 */
#include "http.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 60, LOCK_POLL_MICROSECONDS = 50000 };

typedef struct download {
    hub_request *request;
    const char *name, *hash;
    uint64_t size, held, done_before;
    char *url;
    hub_path path;
    FILE *file;
    EVP_MD_CTX *digest; /* of the bytes held */
} download;

static void set_held(download *self, uint64_t held) {
    self->held = held;
    self->request->done = self->done_before + held;
}

/* A large file is known by its SHA-256, and a small one by its SHA-1 as a git object. */
static pumice_status start_digest(download *self) {
    set_held(self, 0);
    bool is_large = strlen(self->hash) == HUB_SHA256_DIGITS;
    char git_header[32];
    int header_size = is_large ? 0 : snprintf(git_header, sizeof git_header, "blob %" PRIu64, self->size) + 1;
    if (!EVP_DigestInit_ex(self->digest, is_large ? EVP_sha256() : EVP_sha1(), NULL) ||
        (header_size && !EVP_DigestUpdate(self->digest, git_header, (size_t)header_size)))
        return hub_fail(self->request, PUMICE_ERR_UNSUPPORTED, "OpenSSL cannot compute the hash of %s", self->name);
    return PUMICE_OK;
}

static bool digest_matches(const download *self) {
    unsigned char bytes[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    char digits[2 * EVP_MAX_MD_SIZE + 1] = "";
    EVP_DigestFinal_ex(self->digest, bytes, &size);
    for (size_t i = 0; i < size; i++)
        snprintf(digits + 2 * i, 3, "%02x", bytes[i]);
    return strcmp(digits, self->hash) == 0;
}

static pumice_status start_over(download *self) {
    if (fseek(self->file, 0, SEEK_SET) != 0 || ftruncate(fileno(self->file), 0) != 0)
        return hub_fail_file(self->request, "write", self->path);
    return start_digest(self);
}

static pumice_status read_held(download *self) {
    HUB_TRY(start_digest(self));
    char bytes[32 << 10];
    for (size_t size; (size = fread(bytes, 1, sizeof bytes, self->file)) > 0;) {
        if (size > self->size - self->held)
            return start_over(self);
        EVP_DigestUpdate(self->digest, bytes, size);
        set_held(self, self->held + size);
        HUB_TRY(hub_report(self->request));
    }
    return ferror(self->file) ? hub_fail_file(self->request, "read", self->path) : PUMICE_OK;
}

static pumice_status receive(void *user, uint64_t position, const char *bytes, size_t size) {
    download *self = user;
    if (position != self->held)
        HUB_TRY(start_over(self));
    if (size > self->size - self->held)
        return hub_fail(self->request, PUMICE_ERR_NETWORK, "the hub sent more than the %" PRIu64 " bytes of %s",
                        self->size, self->name);
    if (fwrite(bytes, 1, size, self->file) != size)
        return hub_fail_file(self->request, "write", self->path);
    EVP_DigestUpdate(self->digest, bytes, size);
    set_held(self, self->held + size);
    return PUMICE_OK;
}

/* A broken connection is taken up again for as long as each gets further than the last. */
static pumice_status fetch_rest(download *self) {
    while (self->held < self->size) {
        hub_get get = {self->name, PATIENCE_SECONDS, self->held, receive, self};
        pumice_status status = hub_http_get(self->request, self->url, &get);
        free(get.next_page);
        bool advanced = self->held > get.offset;
        if (status != PUMICE_OK && !(status == PUMICE_ERR_NETWORK && advanced))
            return status;
        if (!advanced)
            return hub_fail(self->request, PUMICE_ERR_NETWORK,
                            "the hub sent %" PRIu64 " of the %" PRIu64 " bytes of %s", self->held, self->size,
                            self->name);
    }
    return PUMICE_OK;
}

static pumice_status fetch_checked(download *self) {
    HUB_TRY(read_held(self));
    for (bool is_resumed = self->held > 0;; is_resumed = false) {
        HUB_TRY(fetch_rest(self));
        if (digest_matches(self))
            return PUMICE_OK;
        HUB_TRY(start_over(self));
        if (!is_resumed)
            return hub_fail(self->request, PUMICE_ERR_NETWORK, "%s arrived damaged: its hash is not %s", self->name,
                            self->hash);
    }
}

static pumice_status fetch_blob(download *self) {
    hub_path blob;
    hub_cache_path(self->request, blob, "blobs/%s", self->hash);
    hub_cache_path(self->request, self->path, "blobs/%s.incomplete", self->hash);
    HUB_TRY(hub_create_parents(self->request, self->path));
    self->file = fopen(self->path, "a+be");
    if (!self->file)
        return hub_fail_file(self->request, "write", self->path);
    pumice_status status = fetch_checked(self);
    if (status == PUMICE_OK &&
        (fflush(self->file) != 0 || fsync(fileno(self->file)) != 0 || rename(self->path, blob) != 0))
        status = hub_fail_file(self->request, "write", blob);
    fclose(self->file);
    if (status != PUMICE_OK && self->held == 0)
        unlink(self->path);
    return status;
}

/* The lock lasts until `*lock`, if it is not negative, is closed. */
static pumice_status take_lock(const hub_request *request, const char *hash, int *lock) {
    hub_path path;
    snprintf(path, sizeof path, "%s/.locks/%s/%s.lock", request->cache, request->folder, hash);
    HUB_TRY(hub_create_parents(request, path));
    *lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    while (*lock < 0 || flock(*lock, LOCK_EX | LOCK_NB) != 0) {
        if (*lock < 0 || errno != EWOULDBLOCK)
            return hub_fail_file(request, "lock", path);
        HUB_TRY(hub_report(request));
        usleep(LOCK_POLL_MICROSECONDS);
    }
    return PUMICE_OK;
}

pumice_status hub_download(hub_request *request, const hub_listing *listing, const char *name) {
    const json_t *file = json_object_get(listing->files, name);
    download self = {request, name, hub_file_hash(file), hub_file_size(file), .done_before = request->done};
    if (!self.hash) {
        /* The hub writes a gated file's hash as asterisks. */
        const char *masked = json_string_value(json_object_get(file, "lfs_sha256"));
        if (masked && masked[0] == '*')
            return hub_fail_gated(request);
        return hub_fail(request, PUMICE_ERR_NETWORK, "the hub gives no valid hash for %s", name);
    }
    int lock = -1;
    pumice_status status = take_lock(request, self.hash, &lock);
    if (status == PUMICE_OK && !hub_has_blob(request, file)) {
        self.url = hub_url(request, "", "%s/resolve/%s/%s", request->repository, listing->commit, name);
        self.digest = EVP_MD_CTX_new();
        status = self.digest ? fetch_blob(&self) : hub_fail_memory(request);
        EVP_MD_CTX_free(self.digest);
        free(self.url);
    }
    if (lock >= 0)
        close(lock);
    HUB_TRY(status);
    set_held(&self, self.size);
    return hub_report(request);
}
