/* Sessions that share one key/value cache, and run in the same steps.
 *
 * To serve a request: pumice_batch_add_session, pumice_session_assign and pumice_session_start. Call pumice_batch_step
 * while any session generates, and pumice_session_destroy when its last piece has come or its client has left. */
#ifndef PUMICE_BATCH_H
#define PUMICE_BATCH_H

#include <pumice/generate.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One thread at a time uses a batch and its sessions. It must outlive them. */
typedef struct pumice_batch pumice_batch;

enum { PUMICE_MAX_SEQUENCES = 256 };
/* Sessions take room in the cache, and share it, in pages of this many tokens. */
enum { PUMICE_PAGE_TOKENS = 64 };

typedef struct pumice_batch_desc {
    size_t struct_size;
    uint32_t sequences;    /* most sessions in one step; default: 16 */
    uint32_t context;      /* most tokens of one session; default: as for a session */
    uint32_t cache_tokens; /* of all together, at least `context`; default: one for each, up to half of what fits */
    uint32_t step;         /* most tokens to run at once, which is how long prompts hold others up; default: 512 */
    pumice_precision precision;
} pumice_batch_desc;

/* Owned by the library, which may add fields at the end. */
typedef struct pumice_batch_info {
    uint32_t sequences, context, cache_tokens, step;
    uint64_t cache_bytes;
} pumice_batch_info;

/* Builds every kernel and reserves all of the device's memory that the batch will use. */
PUMICE_API pumice_status pumice_batch_create(pumice_model *model, const pumice_batch_desc *desc, pumice_batch **batch,
                                             pumice_error *err);
PUMICE_API void pumice_batch_destroy(pumice_batch *batch);
PUMICE_API const pumice_batch_info *pumice_batch_get_info(const pumice_batch *batch);

/* An empty session, which costs the device nothing, so there may be any number. Tokens that it begins with are not read
 * again if another session has read them, even one that is gone, as long as the cache had no better use for the room.
 */
PUMICE_API pumice_status pumice_batch_add_session(pumice_batch *batch, pumice_session **session, pumice_error *err);

/* Does one round of work for the sessions that generate: a token for each that has read its prompt, and a part of the
 * prompts of the others. Those that started first go first; one that finds no place or no room waits. There is at most
 * one piece for a session, and the array lasts until the next step. Allocates nothing. A failure leaves the sessions'
 * tokens as they were. */
PUMICE_API pumice_status pumice_batch_step(pumice_batch *batch, const pumice_piece *const **pieces, size_t *count,
                                           pumice_error *err);

typedef struct pumice_feed {
    pumice_session *session;
    const int32_t *tokens;
    size_t count;
    const float *logits; /* set by the call: those after the session's last token, until the batch next runs */
} pumice_feed;

/* pumice_session_feed for up to `sequences` sessions at once, whose tokens must fit the cache together. */
PUMICE_API pumice_status pumice_batch_feed(pumice_batch *batch, pumice_feed *feeds, size_t count, pumice_error *err);

#ifdef __cplusplus
}
#endif
#endif
