/* SAM 2.1: cutting objects out of pictures, and tracking them through video.
 *
 * Coordinates are in the source's pixels, with (0, 0) at the top left one. A call that refuses its arguments changes
 * nothing. */
#ifndef PUMICE_SAM2_H
#define PUMICE_SAM2_H

#include <pumice/compute.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { PUMICE_MAX_CLICKS = 64, PUMICE_MAX_OBJECTS = 32, PUMICE_MAX_FRAME_SIDE = 16384 };

/* Weights on a device. Threads may share it. It must outlive its pictures and trackers, and its files must not change.
 * A path names a Hugging Face folder, or the safetensors file in one. */
typedef struct pumice_sam2 pumice_sam2;

typedef struct pumice_sam2_desc {
    size_t struct_size;
    pumice_precision precision;
    pumice_progress progress;
} pumice_sam2_desc;

/* Owned by the library, which may add fields at the end. */
typedef struct pumice_sam2_info {
    const char *variant; /* "tiny", "small", "base-plus", "large" or "custom" */
    uint32_t input_side; /* frames are stretched to a square of this many pixels a side */
    uint64_t weight_bytes;
} pumice_sam2_info;

/* Finds the faults in a model's files that opening it would find, with no device. */
PUMICE_API pumice_status pumice_sam2_check(const char *path, pumice_error *err);
PUMICE_API pumice_status pumice_sam2_open(pumice_device *device, const char *path, const pumice_sam2_desc *desc,
                                          pumice_sam2 **model, pumice_error *err);
PUMICE_API void pumice_sam2_close(pumice_sam2 *model);
PUMICE_API const pumice_sam2_info *pumice_sam2_get_info(const pumice_sam2 *model);

/* ---- What goes in and what comes out. No call reads or writes the caller's memory after it has returned. */

/* Alpha is ignored: the colours count as they are stored. */
typedef enum pumice_channels { PUMICE_CHANNELS_RGB, PUMICE_CHANNELS_RGBA, PUMICE_CHANNELS_BGRA } pumice_channels;
/* Integers span their whole range, and floats 0 to 1. */
typedef enum pumice_sample { PUMICE_SAMPLE_U8, PUMICE_SAMPLE_U16, PUMICE_SAMPLE_F32 } pumice_sample;

typedef struct pumice_frame {
    uint32_t width, height;
    pumice_channels channels;
    pumice_sample sample;
    const void *pixels;
    size_t stride;      /* bytes from one line to the next; default: no gap */
    pumice_range range; /* in place of `pixels`: on the model's GPU, where the work that fills it is done */
    /* Optional, for pumice_tracker_track: the frame that is likely to be given next, in the same layout. The call
     * copies it while the GPU works, and that copy serves if the next frame has this number and this address. */
    const void *next_pixels;
    int64_t next_number;
} pumice_frame;

typedef struct pumice_click {
    float x, y;
    bool negative; /* this is not part of the object */
} pumice_click;

typedef struct pumice_box {
    float left, top, right, bottom;
} pumice_box;

/* One answer of the model. A picture or a tracker lends these until it next encodes, answers or tracks. */
typedef struct pumice_mask {
    uint32_t object;  /* the caller's number for it; 0 in a picture */
    float score;      /* the IoU that the model expects of this mask */
    float confidence; /* the score, times the probability that the object is in view */
    bool hidden;      /* in video: the object is out of view, and its matte is empty */
} pumice_mask;

typedef struct pumice_masks {
    const pumice_mask *items;
    uint32_t count;
} pumice_masks;

/* All that is said about one object in one frame. */
typedef struct pumice_prompt {
    size_t struct_size;
    const pumice_click *clicks;
    uint32_t click_count;
    const pumice_box *box;
    /* A byte for each of the source's pixels, from 128 up on the object. In video, one that comes alone is the answer.
     */
    const uint8_t *painted;
    size_t painted_stride;      /* default: no gap */
    const pumice_mask *earlier; /* in place of `painted`: one of the latest masks of the same frame, to refine */
} pumice_prompt;

typedef enum pumice_matte_format {
    PUMICE_MATTE_U8,     /* 0 to 255; the object is from 128 up */
    PUMICE_MATTE_F32,    /* 0 to 1; the object is above a half */
    PUMICE_MATTE_LOGITS, /* f32; the object is above 0 */
    /* The same before they are stretched to the source's size: a square of a quarter of `input_side`. */
    PUMICE_MATTE_COARSE_LOGITS
} pumice_matte_format;

/* Room for a value for each of the source's pixels. */
typedef struct pumice_matte {
    pumice_matte_format format;
    void *pixels;
    size_t stride;      /* bytes from one line to the next; default: no gap */
    pumice_range range; /* in place of `pixels`: on the model's GPU, filled when the call returns */
} pumice_matte;

/* ---- Pictures: encode once, and ask many times. One thread uses a picture at a time. */

typedef struct pumice_picture pumice_picture;

/* It starts empty. Use one for many pictures in turn, since it keeps its memory and kernels. */
PUMICE_API pumice_status pumice_picture_create(pumice_sam2 *model, pumice_picture **picture, pumice_error *err);
PUMICE_API void pumice_picture_destroy(pumice_picture *picture);
/* Returns when the encoding is done. */
PUMICE_API pumice_status pumice_picture_encode(pumice_picture *picture, const pumice_frame *frame, pumice_error *err);
/* Gives the best mask first, and then the other candidates by falling score. */
PUMICE_API pumice_status pumice_picture_segment(pumice_picture *picture, const pumice_prompt *prompt,
                                                pumice_masks *masks, pumice_error *err);
/* Draws one of the latest masks at the source's size. */
PUMICE_API pumice_status pumice_picture_draw(pumice_picture *picture, const pumice_mask *mask,
                                             const pumice_matte *matte, pumice_error *err);

/* ---- Video. The caller numbers frames and objects; frame numbers rise with time. All of a tracker's frames have one
 * size. Where a call takes a frame, NULL stands for the one that the cache holds under that number. One thread uses a
 * tracker at a time. */

typedef struct pumice_tracker pumice_tracker;

typedef struct pumice_tracker_desc {
    size_t struct_size;
    uint64_t cache_bytes;  /* device memory for the encodings of recent frames, at least one; default: 64 MiB */
    uint64_t prompt_bytes; /* host memory for prompts, past which more are refused; default: 1 GiB */
    /* Starts with the objects and prompts of a tracker of the same checkpoint, on any device, even a lost one. */
    const pumice_tracker *prompts_from;
} pumice_tracker_desc;

typedef enum pumice_direction { PUMICE_FORWARDS, PUMICE_BACKWARDS } pumice_direction;

PUMICE_API pumice_status pumice_tracker_create(pumice_sam2 *model, const pumice_tracker_desc *desc,
                                               pumice_tracker **tracker, pumice_error *err);
PUMICE_API void pumice_tracker_destroy(pumice_tracker *tracker);
PUMICE_API bool pumice_tracker_has_frame(const pumice_tracker *tracker, int64_t number);

/* Sets an object's prompt on a frame, in place of any that it had there. A new object joins, and on a frame that was
 * tracked this is a correction. Tracking never changes the mask of a prompted frame. `mask` may be NULL. */
PUMICE_API pumice_status pumice_tracker_prompt(pumice_tracker *tracker, int64_t number, const pumice_frame *frame,
                                               uint32_t object, const pumice_prompt *prompt, const pumice_mask **mask,
                                               pumice_error *err);
/* Gives the mask that the prompt would give, and keeps only the frame's encoding. */
PUMICE_API pumice_status pumice_tracker_preview(pumice_tracker *tracker, int64_t number, const pumice_frame *frame,
                                                uint32_t object, const pumice_prompt *prompt, const pumice_mask **mask,
                                                pumice_error *err);
/* An object leaves with its last prompt. */
PUMICE_API pumice_status pumice_tracker_remove_prompt(pumice_tracker *tracker, int64_t number, uint32_t object,
                                                      pumice_error *err);
PUMICE_API pumice_status pumice_tracker_remove_object(pumice_tracker *tracker, uint32_t object, pumice_error *err);

/* Finds every object in a frame, from its prompts and from the frames that were just tracked on the way here. The masks
 * are in the order that the objects joined. */
PUMICE_API pumice_status pumice_tracker_track(pumice_tracker *tracker, int64_t number, const pumice_frame *frame,
                                              pumice_direction direction, pumice_masks *masks, pumice_error *err);
/* Draws one of the latest masks at the source's size. */
PUMICE_API pumice_status pumice_tracker_draw(pumice_tracker *tracker, const pumice_mask *mask,
                                             const pumice_matte *matte, pumice_error *err);

#ifdef __cplusplus
}
#endif
#endif
