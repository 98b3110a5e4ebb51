/* Encodes pictures and video. */
#include "ffmpeg.h"
#include "paths.h"

#include <libavutil/opt.h>

#include <stdlib.h>

enum { JPEG_QUANTISER = 3, MAX_THREADS = 16 };

/* Takes images to packets. Zero is empty. */
typedef struct compressor {
    AVCodecContext *codec;
    AVPacket *packet;
} compressor;

struct cli_encoder {
    const char *path;
    cli_path draft;
    compressor compressor;
    AVFormatContext *format;
    int64_t first_time;
    bool has_frames;
};

static pumice_status status_of(int code, const char *path, pumice_error *err) {
    return code >= 0 ? PUMICE_OK : cli_fail(err, PUMICE_ERR_IO, "cannot write %s: %s", path, av_err2str(code));
}

/* The caller sets the codec up further, and opens it. */
static int create_compressor(compressor *made, enum AVCodecID id, uint32_t width, uint32_t height) {
    cli_silence_ffmpeg();
    const AVCodec *kind = avcodec_find_encoder(id);
    if (!kind)
        return AVERROR_ENCODER_NOT_FOUND;
    if (!(made->codec = avcodec_alloc_context3(kind)) || !(made->packet = av_packet_alloc()))
        return AVERROR(ENOMEM);
    made->codec->width = (int)width;
    made->codec->height = (int)height;
    made->codec->time_base = (AVRational){1, CLI_DEFAULT_RATE};
    return 0;
}

static void destroy_compressor(compressor *used) {
    avcodec_free_context(&used->codec);
    av_packet_free(&used->packet);
}

static int convert_frame(const AVCodecContext *codec, const AVFrame *frame, AVFrame *converted) {
    converted->width = frame->width;
    converted->height = frame->height;
    converted->format = codec->pix_fmt;
    converted->colorspace = codec->colorspace;
    converted->color_range = codec->color_range;
    converted->quality = codec->global_quality;
    CLI_AV_TRY(av_frame_get_buffer(converted, 0));
    cli_converter converter = {0};
    int code = cli_convert(&converter, frame, converted);
    sws_freeContext(converter.context);
    return code;
}

/* Borrows the image's pixels if the codec takes them as they are. Free the frame also after a failure. */
static int frame_for(const AVCodecContext *codec, const cli_image *image, AVFrame **frame) {
    AVFrame *borrowed = *frame = cli_frame_over(image);
    if (borrowed && borrowed->format == codec->pix_fmt)
        return 0;
    *frame = av_frame_alloc();
    int code = borrowed && *frame ? convert_frame(codec, borrowed, *frame) : AVERROR(ENOMEM);
    av_frame_free(&borrowed);
    return code;
}

static int set_up_png(AVCodecContext *codec, const cli_image *image) {
    static const enum AVPixelFormat FORMATS[][2] = {
        [CLI_GREY] = {AV_PIX_FMT_GRAY8, AV_PIX_FMT_GRAY16BE},
        [CLI_RGB] = {AV_PIX_FMT_RGB24, AV_PIX_FMT_RGB48BE},
        [CLI_RGBA] = {AV_PIX_FMT_RGBA, AV_PIX_FMT_RGBA64BE},
    };
    codec->pix_fmt = FORMATS[image->channels][image->sample_bytes - 1];
    codec->compression_level = 1; /* keeps up with a GPU */
    return av_opt_set(codec->priv_data, "pred", image->channels == CLI_GREY ? "none" : "up", 0);
}

static void set_up_jpeg(AVCodecContext *codec) {
    codec->pix_fmt = AV_PIX_FMT_YUVJ444P;
    codec->color_range = AVCOL_RANGE_JPEG;
    codec->flags |= AV_CODEC_FLAG_QSCALE;
    codec->global_quality = JPEG_QUANTISER * FF_QP2LAMBDA;
}

static int compress_picture(compressor *picture, bool is_png, const cli_image *image, AVFrame **frame) {
    CLI_AV_TRY(create_compressor(picture, is_png ? AV_CODEC_ID_PNG : AV_CODEC_ID_MJPEG, image->width, image->height));
    if (is_png)
        CLI_AV_TRY(set_up_png(picture->codec, image));
    else
        set_up_jpeg(picture->codec);
    CLI_AV_TRY(avcodec_open2(picture->codec, NULL, NULL));
    CLI_AV_TRY(frame_for(picture->codec, image, frame));
    CLI_AV_TRY(avcodec_send_frame(picture->codec, *frame));
    return avcodec_receive_packet(picture->codec, picture->packet);
}

pumice_status cli_encode_picture(const char *path, const cli_image *image, pumice_error *err) {
    compressor picture = {0};
    AVFrame *frame = NULL;
    int code = compress_picture(&picture, cli_has_extension(path, "png"), image, &frame);
    av_frame_free(&frame);
    pumice_status status =
        code < 0 ? status_of(code, path, err)
                 : cli_write_whole(path, &(cli_piece){picture.packet->data, (size_t)picture.packet->size}, 1, err);
    destroy_compressor(&picture);
    return status;
}

static int open_video_codec(cli_encoder *encoder, cli_timing timing, uint32_t threads) {
    AVCodecContext *codec = encoder->compressor.codec;
    /* Players like halved colour best, which needs even sides. */
    codec->pix_fmt = codec->width % 2 || codec->height % 2 ? AV_PIX_FMT_YUV444P : AV_PIX_FMT_YUV420P;
    codec->colorspace = AVCOL_SPC_BT709;
    codec->color_range = AVCOL_RANGE_MPEG;
    codec->time_base = (AVRational){timing.tick.above, timing.tick.below};
    codec->framerate = (AVRational){timing.rate.above, timing.rate.below};
    if (timing.pixel_shape.above)
        codec->sample_aspect_ratio = (AVRational){timing.pixel_shape.above, timing.pixel_shape.below};
    codec->max_b_frames = 0;
    codec->thread_count = (int)FFMIN(threads, MAX_THREADS);
    if (encoder->format->oformat->flags & AVFMT_GLOBALHEADER)
        codec->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    av_opt_set(codec, "preset", "veryfast", AV_OPT_SEARCH_CHILDREN);
    return avcodec_open2(codec, NULL, NULL);
}

static int start_video(cli_encoder *encoder, uint32_t width, uint32_t height, cli_timing timing, uint32_t threads) {
    CLI_AV_TRY(avformat_alloc_output_context2(&encoder->format, NULL, NULL, encoder->path));
    CLI_AV_TRY(create_compressor(&encoder->compressor, encoder->format->oformat->video_codec, width, height));
    CLI_AV_TRY(open_video_codec(encoder, timing, threads));
    const AVCodecContext *codec = encoder->compressor.codec;
    AVStream *stream = avformat_new_stream(encoder->format, NULL);
    if (!stream)
        return AVERROR(ENOMEM);
    stream->time_base = codec->time_base;
    stream->avg_frame_rate = codec->framerate;
    stream->sample_aspect_ratio = codec->sample_aspect_ratio;
    CLI_AV_TRY(avcodec_parameters_from_context(stream->codecpar, codec));
    char url[sizeof encoder->draft + sizeof "file:"];
    snprintf(url, sizeof url, "file:%s", encoder->draft.text);
    CLI_AV_TRY(avio_open(&encoder->format->pb, url, AVIO_FLAG_WRITE));
    return avformat_write_header(encoder->format, NULL);
}

pumice_status cli_encoder_open(const char *path, uint32_t width, uint32_t height, cli_timing timing, uint32_t threads,
                               cli_encoder **encoder, pumice_error *err) {
    cli_encoder *made = *encoder = calloc(1, sizeof *made);
    if (!made)
        return cli_memory_error(err);
    made->path = path;
    if (cli_is_stream(path))
        return cli_fail(err, PUMICE_ERR_IO, "cannot write %s: a video needs a file, not a pipe or device", path);
    CLI_TRY(cli_create_draft(path, &made->draft, err));
    return status_of(start_video(made, width, height, timing, threads), path, err);
}

static int write_packets(cli_encoder *encoder) {
    AVCodecContext *codec = encoder->compressor.codec;
    AVPacket *packet = encoder->compressor.packet;
    int code = 0;
    while ((code = avcodec_receive_packet(codec, packet)) >= 0) {
        packet->duration = av_rescale_q(1, av_inv_q(codec->framerate), codec->time_base);
        av_packet_rescale_ts(packet, codec->time_base, encoder->format->streams[0]->time_base);
        CLI_AV_TRY(av_interleaved_write_frame(encoder->format, packet));
    }
    return code == AVERROR(EAGAIN) || code == AVERROR_EOF ? 0 : code;
}

pumice_status cli_encoder_convert(const cli_encoder *encoder, const cli_image *image, cli_video_frame **frame,
                                  pumice_error *err) {
    return status_of(frame_for(encoder->compressor.codec, image, frame), encoder->path, err);
}

void cli_video_frame_destroy(cli_video_frame *frame) {
    av_frame_free(&frame);
}

pumice_status cli_encoder_add(cli_encoder *encoder, cli_video_frame *frame, int64_t time, pumice_error *err) {
    if (!encoder->has_frames)
        encoder->first_time = time;
    encoder->has_frames = true;
    frame->pts = av_sat_sub64(time, encoder->first_time);
    int code = avcodec_send_frame(encoder->compressor.codec, frame);
    return status_of(code < 0 ? code : write_packets(encoder), encoder->path, err);
}

static int end_video(cli_encoder *encoder) {
    CLI_AV_TRY(avcodec_send_frame(encoder->compressor.codec, NULL));
    CLI_AV_TRY(write_packets(encoder));
    CLI_AV_TRY(av_write_trailer(encoder->format));
    return avio_closep(&encoder->format->pb);
}

pumice_status cli_encoder_finish(cli_encoder *encoder, pumice_error *err) {
    pumice_status status = status_of(end_video(encoder), encoder->path, err);
    status = cli_publish(&encoder->draft, encoder->path, status, err);
    *encoder->draft.text = '\0';
    return status;
}

void cli_encoder_close(cli_encoder *encoder) {
    if (!encoder)
        return;
    if (encoder->format)
        avio_closep(&encoder->format->pb);
    if (*encoder->draft.text)
        remove(encoder->draft.text);
    avformat_free_context(encoder->format);
    destroy_compressor(&encoder->compressor);
    free(encoder);
}
