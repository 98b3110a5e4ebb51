/* GET requests through libcurl, and what their failures mean. */
#include "http.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { HTTP_PARTIAL = 206, HTTP_UNAUTHORIZED = 401, HTTP_FORBIDDEN = 403, HTTP_NOT_FOUND = 404 };

typedef struct transfer {
    const hub_request *request;
    hub_get *get;
    CURL *curl;
    uint64_t received;
    pumice_status status; /* of our callbacks */
    char cause[CURL_ERROR_SIZE];
} transfer;

char *hub_url(const hub_request *request, const char *query, const char *format, ...) {
    hub_path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    char *escaped = curl_easy_escape(NULL, path, 0);
    char *url = NULL;
    if (!escaped || asprintf(&url, "%s/%s%s", request->endpoint, escaped, query) < 0)
        url = NULL;
    curl_free(escaped);
    for (char *slash = url ? url + strlen(request->endpoint) : NULL; slash && (slash = strstr(slash, "%2F"));) {
        *slash = '/';
        memmove(slash + 1, slash + 3, strlen(slash + 3) + 1);
    }
    return url;
}

static long response_code(CURL *curl) {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
}

static const char *header(CURL *curl, const char *name) {
    struct curl_header *found;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
}

static size_t on_body(char *bytes, size_t one, size_t size, void *user) {
    (void)one;
    transfer *self = user;
    uint64_t start = response_code(self->curl) == HTTP_PARTIAL ? self->get->offset : 0;
    self->status = self->get->receive(self->get->user, start + self->received, bytes, size);
    self->received += size;
    return self->status == PUMICE_OK ? size : 0;
}

static int on_progress(void *user, curl_off_t expected, curl_off_t received, curl_off_t to_send, curl_off_t sent) {
    (void)expected, (void)received, (void)to_send, (void)sent;
    transfer *self = user;
    if (self->status == PUMICE_OK)
        self->status = hub_report(self->request);
    return self->status != PUMICE_OK;
}

static bool is_on_endpoint(const hub_request *request, const char *url) {
    size_t size = strlen(request->endpoint);
    return strncmp(url, request->endpoint, size) == 0 && url[size] == '/';
}

static void configure(transfer *self, const char *url) {
    CURL *curl = self->curl;
    const hub_request *request = self->request;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR,
                     strncasecmp(request->endpoint, "https:", 6) == 0 ? "https" : "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "pumice");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, self->get->patience_seconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, self->get->patience_seconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, self->cause);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, self);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, self);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    const char *certificates = getenv("SSL_CERT_FILE");
    if (certificates && *certificates)
        curl_easy_setopt(curl, CURLOPT_CAINFO, certificates);
    if (self->get->offset) {
        char range[32];
        snprintf(range, sizeof range, "%" PRIu64 "-", self->get->offset);
        curl_easy_setopt(curl, CURLOPT_RANGE, range);
    }
    /* libcurl withholds it once a redirect changes the scheme, the host or the port. */
    if (request->token[0] && is_on_endpoint(request, url)) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request->token);
    }
}

pumice_status hub_fail_gated(const hub_request *request) {
    return hub_fail(request, PUMICE_ERR_NETWORK, "the repository is gated; ask for access on its page, and %s",
                    request->token[0] ? "check that the token is that account's" : "set HF_TOKEN");
}

static pumice_status explain(const transfer *self, CURLcode result) {
    const hub_request *request = self->request;
    const char *subject = self->get->subject;
    long code = result == CURLE_HTTP_RETURNED_ERROR ? response_code(self->curl) : 0;
    if (code && strcmp(header(self->curl, "X-Error-Code"), "GatedRepo") == 0)
        return hub_fail_gated(request);
    if (!subject && (code == HTTP_UNAUTHORIZED || code == HTTP_FORBIDDEN || code == HTTP_NOT_FOUND))
        return hub_fail(request, PUMICE_ERR_NETWORK, "no such file or folder, and no such repository on the hub (%s)",
                        request->token[0] ? "or the token is refused" : "a private one needs HF_TOKEN");
    const char *cause = self->cause[0] ? self->cause : curl_easy_strerror(result);
    if (subject)
        return hub_fail(request, PUMICE_ERR_NETWORK, "cannot download %s: %s", subject, cause);
    return hub_fail(request, PUMICE_ERR_NETWORK, "not a local path, not in the cache, and asking the hub failed: %s",
                    cause);
}

/* The header reads: <URL>; rel="next" */
static pumice_status read_next_page(const transfer *self) {
    const char *links = header(self->curl, "Link");
    const char *end = strstr(links, ">; rel=\"next\"");
    const char *start = end ? memrchr(links, '<', (size_t)(end - links)) : NULL;
    if (start && !(self->get->next_page = strndup(start + 1, (size_t)(end - start - 1))))
        return hub_fail_memory(self->request);
    return PUMICE_OK;
}

pumice_status hub_http_get(const hub_request *request, const char *url, hub_get *get) {
    transfer self = {.request = request, .get = get, .curl = url ? curl_easy_init() : NULL};
    if (!self.curl)
        return hub_fail_memory(request);
    configure(&self, url);
    CURLcode result = curl_easy_perform(self.curl);
    if (self.status == PUMICE_OK)
        self.status = result == CURLE_OK ? read_next_page(&self) : explain(&self, result);
    curl_easy_cleanup(self.curl);
    return self.status;
}
