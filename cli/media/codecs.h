/* Picture and video files, through FFmpeg's libraries. In a build without them, every file is refused. */
#pragma once

#include "image.h"

extern const bool CLI_HAS_CODECS;

/* What can be written, as cli_has_extension takes it. */
#define CLI_EXACT_PICTURES "png|npy"
#define CLI_PICTURES "png|jpg|jpeg|npy"
#define CLI_VIDEOS "mp4|mov|mkv"

enum { CLI_DEFAULT_RATE = 25 }; /* of frames that come with no times */

typedef struct cli_ratio {
    int above, below;
} cli_ratio;

typedef struct cli_timing {
    cli_ratio tick;        /* seconds in one unit of a frame's time */
    cli_ratio rate;        /* frames a second */
    cli_ratio pixel_shape; /* width to height; 0 above where it is not known */
} cli_timing;

/* As cli_image_read and cli_image_write. Of a video, this reads the first frame. */
pumice_status cli_decode_picture(const char *path, cli_image *image, pumice_error *err);
pumice_status cli_encode_picture(const char *path, const cli_image *image, pumice_error *err);

/* Frames are numbered from 0, in the order that they are shown. */
typedef struct cli_decoder cli_decoder;

typedef struct cli_clip {
    cli_timing timing;
    int64_t likely_frames; /* 0 where there is no telling */
    bool rewinds;          /* false for a pipe */
} cli_clip;

/* The path "-" is standard input. Close the decoder also after a failure. */
pumice_status cli_decoder_open(const char *path, uint32_t threads, cli_decoder **decoder, cli_clip *clip,
                               pumice_error *err);
void cli_decoder_close(cli_decoder *decoder);
/* Goes to a frame. `reached` is less than `number` if the video ends before: it is then the last frame's. */
pumice_status cli_decoder_go_to(cli_decoder *decoder, int64_t number, int64_t *reached, pumice_error *err);
/* The frame that it went to, as cli_image_read gives it, and its time in ticks. */
pumice_status cli_decoder_get(cli_decoder *decoder, cli_image *image, int64_t *time, pumice_error *err);
/* Ends a wait for a pipe, and every later read. Any thread may call it. */
void cli_decoder_cancel(cli_decoder *decoder);

typedef struct cli_encoder cli_encoder;

/* Close the encoder also after a failure. */
pumice_status cli_encoder_open(const char *path, uint32_t width, uint32_t height, cli_timing timing, uint32_t threads,
                               cli_encoder **encoder, pumice_error *err);
/* An image in the pixel format that an encoder takes. */
typedef struct AVFrame cli_video_frame;
/* Threads may call this side by side, and beside cli_encoder_add. Destroy the frame also after a failure. */
pumice_status cli_encoder_convert(const cli_encoder *encoder, const cli_image *image, cli_video_frame **frame,
                                  pumice_error *err);
void cli_video_frame_destroy(cli_video_frame *frame);
/* Times rise. The video starts at the first. */
pumice_status cli_encoder_add(cli_encoder *encoder, cli_video_frame *frame, int64_t time, pumice_error *err);
/* Only now does the file appear. */
pumice_status cli_encoder_finish(cli_encoder *encoder, pumice_error *err);
void cli_encoder_close(cli_encoder *encoder);
