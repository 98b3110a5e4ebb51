/* Decodes pictures and video. Frames are counted as they are decoded, and their timestamps are kept, so that a seek can
 * find the same frame again. Where timestamps cannot tell frames apart, going back counts from the start. */
#include "ffmpeg.h"
#include "files.h"

#include <libavutil/pixdesc.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 16, FIRST_STEP_BACK = 8 };

const bool CLI_HAS_CODECS = true;

struct cli_decoder {
    const char *name;
    cli_input input;
    AVStream *stream;
    AVCodecContext *codec;
    AVPacket *packet;
    AVFrame *frame, *incoming;
    cli_converter converter;
    AVRational rate;
    bool is_picture;
    int exif_orientation;
    int ending;     /* what stopped the reading of packets; reported after the frames that came before */
    int64_t number; /* of `frame`; -1 before the first */
    int64_t time;   /* of `frame`; always rises */
    int64_t *times; /* of the frames seen so far, where the input rewinds */
    int64_t time_count, time_capacity;
    bool times_are_made_up;
};

static int open_codec(cli_decoder *decoder) {
    AVFormatContext *format = decoder->input.format;
    decoder->is_picture = strstr(format->iformat->name, "_pipe") != NULL;
    if (!decoder->is_picture)
        CLI_AV_TRY(avformat_find_stream_info(format, NULL));
    const AVCodec *kind = NULL;
    int index = av_find_best_stream(format, AVMEDIA_TYPE_VIDEO, -1, -1, &kind, 0);
    CLI_AV_TRY(index);
    decoder->stream = format->streams[index];
    avcodec_free_context(&decoder->codec);
    AVCodecContext *codec = decoder->codec = avcodec_alloc_context3(kind);
    if (!codec)
        return AVERROR(ENOMEM);
    CLI_AV_TRY(avcodec_parameters_to_context(codec, decoder->stream->codecpar));
    codec->pkt_timebase = decoder->stream->time_base;
    codec->thread_count = decoder->converter.threads;
    if (!decoder->input.rewinds || decoder->is_picture) /* threads for whole frames hold frames and errors back */
        codec->thread_type = FF_THREAD_SLICE;
    if (kind->id == AV_CODEC_ID_MJPEG) /* it would fill a cut file up without a word */
        codec->err_recognition = AV_EF_EXPLODE;
    return avcodec_open2(codec, kind, NULL);
}

static int start(cli_decoder *decoder) {
    decoder->number = -1;
    decoder->ending = 0;
    CLI_AV_TRY(cli_input_start(&decoder->input));
    return open_codec(decoder);
}

/* FFmpeg ends such a file like a whole one, unless the cut falls inside one of the video's packets. */
static bool lists_frames_past_its_end(const cli_decoder *decoder) {
    AVStream *stream = decoder->stream;
    const AVIndexEntry *last = avformat_index_get_entry(stream, avformat_index_get_entries_count(stream) - 1);
    return last && decoder->input.rewinds && last->pos >= avio_size(decoder->input.io);
}

static int read_packet(cli_decoder *decoder) {
    do {
        av_packet_unref(decoder->packet);
        int code = av_read_frame(decoder->input.format, decoder->packet);
        CLI_AV_TRY(decoder->input.io->error);
        CLI_AV_TRY(code == AVERROR_EOF && lists_frames_past_its_end(decoder) ? AVERROR_INVALIDDATA : code);
    } while (decoder->packet->stream_index != decoder->stream->index);
    decoder->exif_orientation = cli_exif_orientation(decoder->codec->codec_id, decoder->packet);
    return decoder->packet->flags & AV_PKT_FLAG_CORRUPT ? AVERROR_INVALIDDATA : 0;
}

/* Replaces `frame`, unless the video has ended. */
static int decode_frame(cli_decoder *decoder) {
    int code = 0;
    while ((code = avcodec_receive_frame(decoder->codec, decoder->incoming)) == AVERROR(EAGAIN)) {
        decoder->ending = read_packet(decoder);
        if (decoder->ending == 0)
            decoder->ending = avcodec_send_packet(decoder->codec, decoder->packet);
        if (decoder->ending < 0)
            CLI_AV_TRY(avcodec_send_packet(decoder->codec, NULL));
    }
    CLI_AV_TRY(code == AVERROR_EOF && decoder->ending ? decoder->ending : code);
    av_frame_unref(decoder->frame);
    av_frame_move_ref(decoder->frame, decoder->incoming);
    return 0;
}

static int keep_time(cli_decoder *decoder) {
    if (decoder->time_count == decoder->time_capacity) {
        int64_t *grown = realloc(decoder->times, (size_t)(2 * decoder->time_count + 1) * sizeof *grown);
        if (!grown)
            return AVERROR(ENOMEM);
        decoder->times = grown;
        decoder->time_capacity = 2 * decoder->time_count + 1;
    }
    decoder->times[decoder->time_count++] = decoder->time;
    return 0;
}

static int advance(cli_decoder *decoder) {
    CLI_AV_TRY(decode_frame(decoder));
    int64_t time = decoder->frame->best_effort_timestamp;
    if (time == AV_NOPTS_VALUE || (decoder->number >= 0 && time <= decoder->time)) {
        int64_t step = av_rescale_q(1, av_inv_q(decoder->rate), decoder->stream->time_base);
        time = decoder->number < 0 ? 0 : av_sat_add64(decoder->time, FFMAX(step, 1));
        decoder->times_are_made_up = true;
    }
    decoder->time = time;
    decoder->number++;
    return decoder->input.rewinds && decoder->number == decoder->time_count ? keep_time(decoder) : 0;
}

/* Seeks to a key frame at or before `from`, and decodes up to `number`. False if that frame did not come. */
static bool seek_from(cli_decoder *decoder, int64_t from, int64_t number) {
    int64_t wanted = decoder->times[number];
    if (av_seek_frame(decoder->input.format, decoder->stream->index, decoder->times[from], AVSEEK_FLAG_BACKWARD) < 0)
        return false;
    avcodec_flush_buffers(decoder->codec);
    decoder->ending = 0;
    do {
        if (read_packet(decoder) < 0)
            return false;
    } while (!(decoder->packet->flags & AV_PKT_FLAG_KEY));
    if (decoder->packet->pts == AV_NOPTS_VALUE || decoder->packet->pts > wanted ||
        avcodec_send_packet(decoder->codec, decoder->packet) < 0)
        return false;
    do {
        if (decode_frame(decoder) < 0)
            return false;
    } while (decoder->frame->best_effort_timestamp < wanted);
    decoder->number = number;
    decoder->time = wanted;
    return decoder->frame->best_effort_timestamp == wanted;
}

/* Some containers seek past the key frame that is needed, so each try starts further back. */
static int go_back(cli_decoder *decoder, int64_t number) {
    if (!decoder->input.rewinds)
        return AVERROR(ESPIPE);
    for (int64_t back = 0; back < number && !decoder->times_are_made_up; back = 2 * back + FIRST_STEP_BACK)
        if (seek_from(decoder, number - back, number))
            return 0;
    return start(decoder);
}

static pumice_status refuse_frame(const cli_decoder *decoder, int64_t number, const char *cause, pumice_error *err) {
    if (decoder->is_picture && number == 0)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: cannot decode the picture: %s", decoder->name, cause);
    return cli_fail(err, PUMICE_ERR_FORMAT, "%s: cannot decode frame %" PRId64 ": %s", decoder->name, number, cause);
}

static const char *const DAMAGED = "it is damaged, cut short, or of a kind that FFmpeg cannot read";

pumice_status cli_decoder_go_to(cli_decoder *decoder, int64_t number, int64_t *reached, pumice_error *err) {
    int code = number < decoder->number ? go_back(decoder, number) : 0;
    while (code >= 0 && decoder->number < number)
        code = advance(decoder);
    *reached = decoder->number;
    if (code >= 0 || (code == AVERROR_EOF && decoder->number >= 0))
        return PUMICE_OK;
    if (code == AVERROR_EXIT)
        return cli_fail(err, PUMICE_ERR_CANCELLED, "interrupted");
    bool is_damaged = code == AVERROR_INVALIDDATA || code == AVERROR_EOF || code == -1;
    return refuse_frame(decoder, decoder->number + 1, is_damaged ? DAMAGED : av_err2str(code), err);
}

pumice_status cli_decoder_get(cli_decoder *decoder, cli_image *image, int64_t *time, pumice_error *err) {
    const AVFrame *frame = decoder->frame;
    if (frame->decode_error_flags || frame->flags & AV_FRAME_FLAG_CORRUPT)
        return refuse_frame(decoder, decoder->number, DAMAGED, err);
    CLI_TRY(cli_image_check_size(decoder->name, (size_t)frame->width, (size_t)frame->height, err));
    const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(frame->format);
    *image = (cli_image){(uint32_t)frame->width, (uint32_t)frame->height,
                         format->flags & AV_PIX_FMT_FLAG_ALPHA ? CLI_RGBA : CLI_RGB, format->comp[0].depth > 8 ? 2 : 1};
    CLI_TRY(cli_image_allocate(image, err));
    AVFrame *converted = cli_frame_over(image);
    int code = converted ? cli_convert(&decoder->converter, frame, converted) : AVERROR(ENOMEM);
    av_frame_free(&converted);
    if (code < 0)
        return cli_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: cannot convert its %s pixels: %s", decoder->name,
                        format->name, av_err2str(code));
    *time = decoder->time;
    return cli_orient(image, cli_orientation_of(decoder->stream, frame, decoder->exif_orientation), err);
}

static cli_clip describe(const cli_decoder *decoder) {
    AVFormatContext *format = decoder->input.format;
    AVStream *stream = decoder->stream;
    AVRational shape = av_guess_sample_aspect_ratio(format, stream, decoder->frame);
    if (shape.num && cli_orientation_of(stream, decoder->frame, decoder->exif_orientation).transposed)
        shape = av_inv_q(shape);
    int64_t frames = stream->nb_frames;
    if (frames <= 0 && format->duration > 0)
        frames = av_rescale_q(format->duration, AV_TIME_BASE_Q, av_inv_q(decoder->rate));
    const cli_timing timing = {
        {stream->time_base.num, stream->time_base.den}, {decoder->rate.num, decoder->rate.den}, {shape.num, shape.den}};
    return (cli_clip){timing, frames, decoder->input.rewinds};
}

static pumice_status refuse_file(const cli_decoder *decoder, int code, pumice_error *err) {
    if (code == AVERROR_STREAM_NOT_FOUND)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: it holds no picture or video", decoder->name);
    if (code == AVERROR_INVALIDDATA || code == AVERROR_EOF || code == AVERROR(EINVAL) || code == -1)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: it is not a picture or a video, or it is damaged", decoder->name);
    return cli_fail(err, PUMICE_ERR_IO, "%s: %s", decoder->name, av_err2str(code));
}

pumice_status cli_decoder_open(const char *path, uint32_t threads, cli_decoder **decoder, cli_clip *clip,
                               pumice_error *err) {
    cli_decoder *made = *decoder = calloc(1, sizeof *made);
    if (!made)
        return cli_memory_error(err);
    made->name = cli_display_name(path);
    made->converter.threads = (int)FFMIN(threads, MAX_THREADS);
    int code = cli_input_open(&made->input, path);
    if (code < 0)
        return cli_fail(err, PUMICE_ERR_IO, "%s: %s", made->name, av_err2str(code));
    if (!(made->packet = av_packet_alloc()) || !(made->frame = av_frame_alloc()) ||
        !(made->incoming = av_frame_alloc()))
        return cli_memory_error(err);
    if ((code = start(made)) < 0)
        return refuse_file(made, code, err);
    made->rate = av_guess_frame_rate(made->input.format, made->stream, NULL);
    if (made->rate.num <= 0 || made->rate.den <= 0)
        made->rate = (AVRational){CLI_DEFAULT_RATE, 1};
    int64_t reached = 0;
    CLI_TRY(cli_decoder_go_to(made, 0, &reached, err));
    *clip = describe(made);
    return PUMICE_OK;
}

void cli_decoder_cancel(cli_decoder *decoder) {
    decoder->input.cancelled = true;
}

void cli_decoder_close(cli_decoder *decoder) {
    if (!decoder)
        return;
    sws_freeContext(decoder->converter.context);
    av_frame_free(&decoder->frame);
    av_frame_free(&decoder->incoming);
    av_packet_free(&decoder->packet);
    avcodec_free_context(&decoder->codec);
    cli_input_close(&decoder->input);
    free(decoder->times);
    free(decoder);
}

pumice_status cli_decode_picture(const char *path, cli_image *image, pumice_error *err) {
    cli_decoder *decoder = NULL;
    cli_clip clip;
    int64_t time = 0;
    pumice_status status = cli_decoder_open(path, 1, &decoder, &clip, err);
    if (status == PUMICE_OK)
        status = cli_decoder_get(decoder, image, &time, err);
    cli_decoder_close(decoder);
    return status;
}
