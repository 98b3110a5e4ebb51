/* Turns pictures as their EXIF tags and display matrices ask. */
#include "ffmpeg.h"

#include <libavutil/intreadwrite.h>

#include <stdlib.h>
#include <string.h>

enum { TIFF_HEADER_BYTES = 8, TIFF_ENTRY_BYTES = 12, TIFF_VALUE_OFFSET = 8, ORIENTATION_TAG = 0x112 };
enum { PNG_SIGNATURE_BYTES = 8, PNG_CHUNK_HEAD_BYTES = 8, PNG_CHECKSUM_BYTES = 4, TILE_SIDE = 64 };

static int tiff_short(const uint8_t *tiff, size_t position) {
    return tiff[0] == 'I' ? AV_RL16(tiff + position) : AV_RB16(tiff + position);
}

/* EXIF data is a TIFF file with no picture. */
static int tiff_orientation(const uint8_t *tiff, size_t size) {
    size_t directory = size < TIFF_HEADER_BYTES ? size : tiff[0] == 'I' ? AV_RL32(tiff + 4) : AV_RB32(tiff + 4);
    int entries = directory + 2 <= size ? tiff_short(tiff, directory) : 0;
    for (size_t entry = directory + 2; entries-- > 0 && entry + TIFF_ENTRY_BYTES <= size; entry += TIFF_ENTRY_BYTES)
        if (tiff_short(tiff, entry) == ORIENTATION_TAG)
            return tiff_short(tiff, entry + TIFF_VALUE_OFFSET);
    return 0;
}

static int png_orientation(const uint8_t *file, size_t size) {
    for (size_t chunk = PNG_SIGNATURE_BYTES; chunk + PNG_CHUNK_HEAD_BYTES <= size;) {
        size_t content = chunk + PNG_CHUNK_HEAD_BYTES;
        size_t content_bytes = FFMIN(AV_RB32(file + chunk), size - content);
        if (memcmp(file + chunk + 4, "eXIf", 4) == 0)
            return tiff_orientation(file + content, content_bytes);
        chunk = content + content_bytes + PNG_CHECKSUM_BYTES;
    }
    return 0;
}

int cli_exif_orientation(enum AVCodecID codec, const AVPacket *packet) {
    if (codec == AV_CODEC_ID_PNG)
        return png_orientation(packet->data, (size_t)packet->size);
    return codec == AV_CODEC_ID_TIFF ? tiff_orientation(packet->data, (size_t)packet->size) : 0;
}

static const int32_t *display_matrix(const AVStream *stream, const AVFrame *frame) {
    const AVFrameSideData *own = av_frame_get_side_data(frame, AV_FRAME_DATA_DISPLAYMATRIX);
    if (own)
        return (const int32_t *)own->data;
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 0)
    const AVPacketSideData *shared = av_packet_side_data_get(
        stream->codecpar->coded_side_data, stream->codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
    return shared ? (const int32_t *)shared->data : NULL;
#else
    return (const int32_t *)av_stream_get_side_data(stream, AV_PKT_DATA_DISPLAYMATRIX, NULL);
#endif
}

cli_orientation cli_orientation_of(const AVStream *stream, const AVFrame *frame, int exif_number) {
    static const cli_orientation BY_EXIF_NUMBER[] = {
        [2] = {.mirrored = true},
        [3] = {.mirrored = true, .upside_down = true},
        [4] = {.upside_down = true},
        [5] = {.transposed = true},
        [6] = {.transposed = true, .mirrored = true},
        [7] = {.transposed = true, .mirrored = true, .upside_down = true},
        [8] = {.transposed = true, .upside_down = true},
    };
    const AVDictionaryEntry *tag = av_dict_get(frame->metadata, "Orientation", NULL, 0);
    long number = tag ? strtol(tag->value, NULL, 10) : exif_number;
    if (number > 0 && number < (long)CLI_COUNT(BY_EXIF_NUMBER))
        return BY_EXIF_NUMBER[number];
    /* It shows the stored point (x, y) at (matrix[0] x + matrix[3] y, matrix[1] x + matrix[4] y). */
    const int32_t *matrix = display_matrix(stream, frame);
    if (!matrix)
        return (cli_orientation){0};
    bool transposed = llabs(matrix[1]) > llabs(matrix[0]);
    return (cli_orientation){transposed, matrix[transposed ? 3 : 0] < 0, matrix[transposed ? 1 : 4] < 0};
}

/* Fills a band of columns, narrow enough that the lines it reads stay in the cache. */
static inline void turn_band(const cli_image *stored, cli_orientation orientation, const cli_image *shown, size_t left,
                             size_t pixel_bytes) {
    size_t right = FFMIN(left + TILE_SIDE, shown->width);
    for (size_t y = 0; y < shown->height; y++) {
        size_t down = orientation.upside_down ? shown->height - 1 - y : y;
        for (size_t x = left; x < right; x++) {
            size_t across = orientation.mirrored ? shown->width - 1 - x : x;
            size_t from = orientation.transposed ? across * stored->width + down : down * stored->width + across;
            memcpy(shown->pixels + (y * shown->width + x) * pixel_bytes, stored->pixels + from * pixel_bytes,
                   pixel_bytes);
        }
    }
}

pumice_status cli_orient(cli_image *image, cli_orientation orientation, pumice_error *err) {
    if (!orientation.transposed && !orientation.mirrored && !orientation.upside_down)
        return PUMICE_OK;
    cli_image shown = *image;
    if (orientation.transposed)
        FFSWAP(uint32_t, shown.width, shown.height);
    CLI_TRY(cli_image_allocate(&shown, err));
    size_t pixel_bytes = image->channels * image->sample_bytes;
    for (size_t left = 0; left < shown.width; left += TILE_SIDE) {
        if (pixel_bytes == CLI_RGB) /* a constant size makes the usual copy a plain move */
            turn_band(image, orientation, &shown, left, CLI_RGB);
        else
            turn_band(image, orientation, &shown, left, pixel_bytes);
    }
    free(image->pixels);
    *image = shown;
    return PUMICE_OK;
}
