/* Feeds FFmpeg from a local file or a pipe. */
#define _XOPEN_SOURCE 700
#include "ffmpeg.h"
#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUFFER_BYTES = 1 << 16, MILLISECONDS_BETWEEN_CHECKS = 50 };

static void set_quiet(void) {
    av_log_set_level(AV_LOG_QUIET);
}

void cli_silence_ffmpeg(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_quiet);
}

static int read_bytes(void *context, uint8_t *bytes, int size) {
    cli_input *input = context;
    while (!input->cancelled && !cli_interrupted()) {
        if (poll(&(struct pollfd){input->descriptor, POLLIN}, 1, MILLISECONDS_BETWEEN_CHECKS) <= 0)
            continue;
        ssize_t count = read(input->descriptor, bytes, (size_t)size);
        if (count >= 0)
            return count ? (int)count : AVERROR_EOF;
        if (errno != EINTR && errno != EAGAIN)
            return AVERROR(errno);
    }
    return AVERROR_EXIT;
}

static int64_t seek_bytes(void *context, int64_t offset, int whence) {
    cli_input *input = context;
    struct stat file;
    if (whence == AVSEEK_SIZE)
        return fstat(input->descriptor, &file) == 0 ? file.st_size : AVERROR(errno);
    off_t position = lseek(input->descriptor, offset, whence & ~AVSEEK_FORCE);
    return position >= 0 ? position : AVERROR(errno);
}

int cli_input_open(cli_input *input, const char *path) {
    cli_silence_ffmpeg();
    input->descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY);
    struct stat file;
    if (input->descriptor < 0 || fstat(input->descriptor, &file) != 0)
        return AVERROR(errno);
    input->rewinds = S_ISREG(file.st_mode);
    return 0;
}

static void stop(cli_input *input) {
    avformat_close_input(&input->format);
    if (input->io)
        av_freep((void *)&input->io->buffer);
    avio_context_free(&input->io);
}

int cli_input_start(cli_input *input) {
    stop(input);
    if (input->rewinds)
        CLI_AV_TRY((int)seek_bytes(input, 0, SEEK_SET));
    uint8_t *buffer = av_malloc(BUFFER_BYTES);
    if (buffer)
        input->io =
            avio_alloc_context(buffer, BUFFER_BYTES, 0, input, read_bytes, NULL, input->rewinds ? seek_bytes : NULL);
    if (!input->io) {
        av_free(buffer);
        return AVERROR(ENOMEM);
    }
    input->format = avformat_alloc_context();
    if (!input->format || !(input->format->protocol_whitelist = av_strdup("none")))
        return AVERROR(ENOMEM);
    input->format->pb = input->io;
    if (!input->rewinds) { /* the first frames must not wait for later ones */
        input->format->max_analyze_duration = AV_TIME_BASE / 10;
        input->format->fps_probe_size = 0;
    }
    return avformat_open_input(&input->format, "", NULL, NULL);
}

void cli_input_close(cli_input *input) {
    stop(input);
    if (input->descriptor >= 0)
        close(input->descriptor);
}
