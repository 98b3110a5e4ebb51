/* Language models: text to tokens, tokens to logits, and generating text.
 *
 * A path names a GGUF or CMF file, a Hugging Face folder, or a safetensors file in such a folder. */
#ifndef PUMICE_LLM_H
#define PUMICE_LLM_H

#include <pumice/device.h>
#include <pumice/tensor.h>
#include <pumice/text.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Weights on a device. Threads may share it. It must outlive its sessions. Its files may be removed or replaced by
 * renaming; if one is written to, calls that need it fail. */
typedef struct pumice_model pumice_model;

typedef struct pumice_model_desc {
    size_t struct_size;
    pumice_progress progress;
    /* A model that does not fit a GPU beside a cache of this size and precision is split with the CPU. */
    uint32_t context; /* tokens that its sessions will hold in all; default: 4096, or fewer where memory is short */
    pumice_precision precision;
    pumice_weight_type quant; /* quantises the matrices while loading, to Q8_0, Q4_0 or Q4TP; default: as stored */
} pumice_model_desc;

/* Owned by the library, which may add fields at the end. */
typedef struct pumice_model_info {
    uint32_t vocabulary; /* logits for each token */
    uint32_t context;    /* tokens that it was trained to hold */
    uint64_t weight_bytes;
} pumice_model_info;

/* Finds the faults in a model's files that opening it would find, within milliseconds and with no device. */
PUMICE_API pumice_status pumice_model_check(const char *path, pumice_error *err);
/* A split is reported to the device's logger. */
PUMICE_API pumice_status pumice_model_open(pumice_device *device, const char *path, const pumice_model_desc *desc,
                                           pumice_model **model, pumice_error *err);
PUMICE_API void pumice_model_close(pumice_model *model);
PUMICE_API const pumice_model_info *pumice_model_get_info(const pumice_model *model);

/* In bytes. */
typedef struct pumice_memory_need {
    uint64_t weights, cache;
    uint64_t other; /* activations, and memory that is reserved but free */
} pumice_memory_need;

typedef struct pumice_estimate {
    uint32_t context; /* the one that was asked for, or else a session's default */
    uint32_t trained_context;
    uint32_t layers;
    uint32_t host_layers;        /* that the CPU runs whole */
    uint32_t host_expert_layers; /* whose experts it runs, those included */
    pumice_memory_need gpu;      /* its sum is a bound */
    pumice_memory_need host;     /* its weights are mostly pages of the files, which the system can drop */
} pumice_estimate;

/* What opening the model now, and one session of it, would take. It reads no weights. */
PUMICE_API pumice_status pumice_model_estimate(pumice_device *device, const char *path, const pumice_model_desc *desc,
                                               pumice_estimate *estimate, pumice_error *err);

/* A sequence of tokens and the model's memory of it. One thread uses it at a time. */
typedef struct pumice_session pumice_session;

typedef struct pumice_session_desc {
    size_t struct_size;
    uint32_t context; /* most tokens to hold; default: the model's, up to 8192 and to what fits the device */
    uint32_t step;    /* most tokens to run at once; default: what suits the model and the device */
    pumice_precision precision;
    bool all_logits;          /* feeding gives the logits of every token, and takes a step's tokens at most */
    pumice_progress progress; /* reports on feeding that takes several steps */
} pumice_session_desc;

/* Owned by the library, which may add fields at the end. It follows the session as that changes. */
typedef struct pumice_session_info {
    uint32_t context, step;
    uint32_t length;       /* tokens held */
    const int32_t *tokens; /* those tokens */
    uint64_t cache_bytes;
    uint32_t reused; /* of the tokens last assigned, those that did not have to be read */
} pumice_session_info;

/* Builds every kernel and reserves all memory, so that feeding and generating do neither for each token. */
PUMICE_API pumice_status pumice_session_create(pumice_model *model, const pumice_session_desc *desc,
                                               pumice_session **session, pumice_error *err);
PUMICE_API void pumice_session_destroy(pumice_session *session);
PUMICE_API const pumice_session_info *pumice_session_get_info(const pumice_session *session);

/* Borrowed until the session next feeds or generates. Row r starts at values[r * pitch]. */
typedef struct pumice_logits {
    const float *values;
    size_t rows, pitch;
} pumice_logits;

/* Appends tokens, and gives the logits that follow the session's last token. `logits` may be NULL. Tokens that do not
 * fit are PUMICE_ERR_CONTEXT_FULL. After any failure the session holds the tokens that it held before. */
PUMICE_API pumice_status pumice_session_feed(pumice_session *session, const int32_t *tokens, size_t count,
                                             pumice_logits *logits, pumice_error *err);
/* Appends tokens to a session that holds at least one, and gives the natural logarithm of each one's probability after
 * those before it. That takes a step for each token, unless the session has `all_logits`. */
PUMICE_API pumice_status pumice_session_score(pumice_session *session, const int32_t *tokens, size_t count,
                                              float *log_probabilities, pumice_error *err);
/* Makes the session hold exactly these tokens, to be read when logits are next wanted. What it has read of their start
 * is not read again. Tokens that do not fit are PUMICE_ERR_CONTEXT_FULL, and leave the session as it was. */
PUMICE_API pumice_status pumice_session_assign(pumice_session *session, const int32_t *tokens, size_t count,
                                               pumice_error *err);
/* Forgets all but the first `length` tokens. */
PUMICE_API pumice_status pumice_session_rewind(pumice_session *session, size_t length, pumice_error *err);

enum { PUMICE_NAME_SIZE = 64 };
/* The values inside a model have names, such as "layers.3.attention", for finding where two devices part. They count
 * from 0 in the order that they are computed. False past the last. */
PUMICE_API bool pumice_model_get_value_name(const pumice_model *model, uint32_t index, char name[PUMICE_NAME_SIZE]);
/* Keeps the value from now on, even one that fusion would remove. The next feed compiles the session anew. */
PUMICE_API pumice_status pumice_session_watch(pumice_session *session, const char *name, pumice_error *err);

/* Borrowed until the session next feeds, generates or watches. Row r starts at values[r * pitch]. */
typedef struct pumice_watched {
    const float *values;
    size_t rows, columns, pitch;
} pumice_watched;

/* A row for each token of the last step that ran, even if its logits were not finite. Without `all_logits`, what
 * follows the last layer's attention has only the last of those rows. */
PUMICE_API pumice_status pumice_session_fetch(const pumice_session *session, const char *name, pumice_watched *watched,
                                              pumice_error *err);

#ifdef __cplusplus
}
#endif
#endif
