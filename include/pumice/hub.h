/* Models by name, from the Hugging Face hub. A second small library, pumice::hub, which links libcurl. */
#ifndef PUMICE_HUB_H
#define PUMICE_HUB_H

#include <pumice/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pumice_hub_desc {
    size_t struct_size;
    /* Leaves out a model folder's weights. A GGUF file holds its own tokenizer, and comes whole. */
    bool skip_weights;
    /* Counts the bytes of all the files to download, under the activity "downloading". It is called at least once a
     * second while the network or another process is awaited, with a total of zero until the total is known. */
    pumice_progress progress;
    /* Asks the hub for the latest commit even if the cache holds the model, and fails if the hub does not answer. */
    bool update;
    /* Sees a folder's settings before its weights are downloaded, and may be pumice_model_check. If it gives
     * PUMICE_ERR_UNSUPPORTED, so does the call. Other failures, such as for the missing weights, are passed over. */
    pumice_status (*check)(const char *path, pumice_error *err);
} pumice_hub_desc;

/* Turns `model` into the path of a local file or folder, for pumice_free. `model` is one of:
 *
 *     a path that exists    it comes back as it is
 *     owner/name            that repository's safetensors model, or else its GGUF file
 *     owner/name:Q4_K_M     the GGUF file with that tag, or that whole name
 *
 * Files go to the standard Hugging Face cache, and a model that is already there needs no network. A download that
 * fails or is cancelled resumes on the next call. Threads and processes may share a cache. The call honours HF_HOME,
 * HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN, HF_TOKEN_PATH, HF_HUB_DISABLE_IMPLICIT_TOKEN and HF_HUB_OFFLINE. */
PUMICE_API pumice_status pumice_hub_resolve(const char *model, const pumice_hub_desc *desc, char **path,
                                            pumice_error *err);

/* Owned by the library, which may add fields at the end. It lasts for one call of `visit`. */
typedef struct pumice_hub_model {
    const char *name; /* that pumice_hub_resolve takes */
    const char *path; /* that it gives */
    uint64_t bytes;   /* of all the model's files */
} pumice_hub_model;

/* Calls `visit` for each model that the cache holds whole, whichever program downloaded it. Needs no network. */
PUMICE_API pumice_status pumice_hub_list(void (*visit)(void *user, const pumice_hub_model *model), void *user,
                                         pumice_error *err);

#ifdef __cplusplus
}
#endif
#endif
