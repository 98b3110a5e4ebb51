/* What the files that call FFmpeg share. Functions that give an int give FFmpeg's codes. */
#pragma once

#include "codecs.h"

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libswscale/swscale.h>

#include <stdatomic.h>

#define CLI_AV_TRY(call)     \
    do {                     \
        int tried_ = (call); \
        if (tried_ < 0)      \
            return tried_;   \
    } while (0)

/* Keeps FFmpeg's own messages off standard error. */
void cli_silence_ffmpeg(void);

/* A file or a pipe. FFmpeg reads it through these calls and may open nothing itself, so a name is never a URL or a
 * pattern, and a playlist leads nowhere. */
typedef struct cli_input {
    int descriptor;
    bool rewinds;
    atomic_bool cancelled;
    AVIOContext *io;
    AVFormatContext *format;
} cli_input;

/* Close it also after a failure. */
int cli_input_open(cli_input *input, const char *path);
/* Reads the container from its start. */
int cli_input_start(cli_input *input);
void cli_input_close(cli_input *input);

/* Changes pixel formats, and keeps what it set up from one frame to the next. Zero is empty. */
typedef struct cli_converter {
    struct SwsContext *context;
    struct cli_conversion {
        int width, height, from, to, matrix, full_range;
    } conversion;
    int threads;
} cli_converter;

/* Both frames have their buffers. The one that is YUV gives the matrix and the range. */
int cli_convert(cli_converter *converter, const AVFrame *from, AVFrame *to);
/* A frame that borrows the image's pixels. NULL when out of memory. */
AVFrame *cli_frame_over(const cli_image *image);

/* How a stored picture is to be shown: first transposed, then mirrored. */
typedef struct cli_orientation {
    bool transposed, mirrored, upside_down;
} cli_orientation;

/* The number that EXIF gives the orientation in a PNG or TIFF file, which FFmpeg passes over; 0 for none. */
int cli_exif_orientation(enum AVCodecID codec, const AVPacket *packet);
cli_orientation cli_orientation_of(const AVStream *stream, const AVFrame *frame, int exif_number);
pumice_status cli_orient(cli_image *image, cli_orientation orientation, pumice_error *err);
