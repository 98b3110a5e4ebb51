/* Pixel formats, through libswscale. */
#include "ffmpeg.h"

#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>

#include <string.h>

static bool is_rgb(int format) {
    return av_pix_fmt_desc_get(format)->flags & AV_PIX_FMT_FLAG_RGB;
}

static bool has_full_range(const AVFrame *frame) {
    const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(frame->format);
    return frame->color_range == AVCOL_RANGE_JPEG || format->nb_components < CLI_RGB ||
           strncmp(format->name, "yuvj", strlen("yuvj")) == 0;
}

static int set_up(cli_converter *converter, struct cli_conversion wanted) {
    sws_freeContext(converter->context);
    converter->conversion = (struct cli_conversion){0};
    if (!(converter->context = sws_alloc_context()))
        return AVERROR(ENOMEM);
    int from_full = is_rgb(wanted.from) || wanted.full_range;
    int to_full = is_rgb(wanted.to) || wanted.full_range;
    const struct {
        const char *name;
        int value;
    } settings[] = {
        {"srcw", wanted.width},
        {"srch", wanted.height},
        {"dstw", wanted.width},
        {"dsth", wanted.height},
        {"src_format", wanted.from},
        {"dst_format", wanted.to},
        {"src_range", from_full},
        {"dst_range", to_full},
        {"threads", FFMAX(converter->threads, 1)},
        {"sws_flags", SWS_BILINEAR | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT},
    };
    for (size_t i = 0; i < CLI_COUNT(settings); i++)
        CLI_AV_TRY(av_opt_set_int(converter->context, settings[i].name, settings[i].value, 0));
    CLI_AV_TRY(sws_init_context(converter->context, NULL, NULL));
    const int *matrix = sws_getCoefficients(wanted.matrix);
    const int unchanged = 1 << 16;
    sws_setColorspaceDetails(converter->context, matrix, from_full, matrix, to_full, 0, unchanged, unchanged);
    converter->conversion = wanted;
    return 0;
}

int cli_convert(cli_converter *converter, const AVFrame *from, AVFrame *to) {
    const AVFrame *yuv = is_rgb(from->format) ? to : from;
    struct cli_conversion wanted = {from->width, from->height,    from->format,
                                    to->format,  yuv->colorspace, has_full_range(yuv)};
    if (memcmp(&wanted, &converter->conversion, sizeof wanted) != 0)
        CLI_AV_TRY(set_up(converter, wanted));
    return sws_scale_frame(converter->context, to, from);
}

static void keep_pixels(void *context, uint8_t *pixels) { // NOLINT(readability-non-const-parameter): FFmpeg's type
    (void)context, (void)pixels;
}

AVFrame *cli_frame_over(const cli_image *image) {
    static const enum AVPixelFormat FORMATS[][2] = {
        [CLI_GREY] = {AV_PIX_FMT_GRAY8, AV_PIX_FMT_GRAY16},
        [CLI_RGB] = {AV_PIX_FMT_RGB24, AV_PIX_FMT_RGB48},
        [CLI_RGBA] = {AV_PIX_FMT_RGBA, AV_PIX_FMT_RGBA64},
    };
    AVFrame *frame = av_frame_alloc();
    if (!frame || !(frame->buf[0] = av_buffer_create(image->pixels, cli_image_bytes(image), keep_pixels, NULL, 0))) {
        av_frame_free(&frame);
        return NULL;
    }
    frame->width = (int)image->width;
    frame->height = (int)image->height;
    frame->format = FORMATS[image->channels][image->sample_bytes - 1];
    frame->data[0] = image->pixels;
    frame->linesize[0] = (int)(image->width * image->channels * image->sample_bytes);
    return frame;
}
