/* What stands for the codecs in a build without FFmpeg. No decoder or encoder ever opens. */
#include "codecs.h"

const bool CLI_HAS_CODECS = false;

static pumice_status refuse(const char *name, pumice_error *err) {
    return cli_fail(err, PUMICE_ERR_UNSUPPORTED,
                    "%s: this build has no FFmpeg, so it takes only .npy pictures and folders of them", name);
}

pumice_status cli_decode_picture(const char *path, cli_image *image, pumice_error *err) {
    (void)image;
    return refuse(path, err);
}

pumice_status cli_encode_picture(const char *path, const cli_image *image, pumice_error *err) {
    (void)image;
    return refuse(path, err);
}

pumice_status cli_decoder_open(const char *path, uint32_t threads, cli_decoder **decoder, cli_clip *clip,
                               pumice_error *err) {
    (void)threads, (void)decoder, (void)clip;
    return refuse(path, err);
}

void cli_decoder_close(cli_decoder *decoder) {
    (void)decoder;
}

pumice_status cli_decoder_go_to(cli_decoder *decoder, int64_t number, int64_t *reached, pumice_error *err) {
    (void)decoder, (void)number;
    *reached = -1;
    return refuse("video", err);
}

pumice_status cli_decoder_get(cli_decoder *decoder, cli_image *image, int64_t *time, pumice_error *err) {
    (void)decoder, (void)image;
    *time = 0;
    return refuse("video", err);
}

void cli_decoder_cancel(cli_decoder *decoder) {
    (void)decoder;
}

pumice_status cli_encoder_open(const char *path, uint32_t width, uint32_t height, cli_timing timing, uint32_t threads,
                               cli_encoder **encoder, pumice_error *err) {
    (void)width, (void)height, (void)timing, (void)threads, (void)encoder;
    return refuse(path, err);
}

pumice_status cli_encoder_convert(const cli_encoder *encoder, const cli_image *image, cli_video_frame **frame,
                                  pumice_error *err) {
    (void)encoder, (void)image, (void)frame;
    return refuse("video", err);
}

void cli_video_frame_destroy(cli_video_frame *frame) {
    (void)frame;
}

pumice_status cli_encoder_add(cli_encoder *encoder, cli_video_frame *frame, int64_t time, pumice_error *err) {
    (void)encoder, (void)frame, (void)time;
    return refuse("video", err);
}

pumice_status cli_encoder_finish(cli_encoder *encoder, pumice_error *err) {
    (void)encoder;
    return refuse("video", err);
}

void cli_encoder_close(cli_encoder *encoder) {
    (void)encoder;
}
