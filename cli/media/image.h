/* Pictures in memory, and in files of every kind that the build knows. */
#pragma once

#include "report.h"

#include <pumice/sam2.h>

enum { CLI_GREY = 1, CLI_RGB = 3, CLI_RGBA = 4 };

/* Lines follow each other with no gap. */
typedef struct cli_image {
    uint32_t width, height;
    uint32_t channels;
    uint32_t sample_bytes; /* 1 or 2, in the host's order */
    uint8_t *pixels;       /* for free() */
} cli_image;

/* Fills in `pixels`. */
pumice_status cli_image_allocate(cli_image *image, pumice_error *err);
size_t cli_image_pixel_count(const cli_image *image);
size_t cli_image_bytes(const cli_image *image);
/* A sample's high byte. */
static inline uint8_t cli_image_byte(const cli_image *image, size_t index) {
    return image->sample_bytes == 1 ? image->pixels[index] : ((const uint16_t *)image->pixels)[index] >> 8;
}
pumice_frame cli_image_as_frame(const cli_image *image);
pumice_status cli_image_check_size(const char *name, size_t width, size_t height, pumice_error *err);

/* Gives RGB or RGBA, as displayed. Free the pixels also after a failure. */
pumice_status cli_image_read(const char *path, cli_image *image, pumice_error *err);
/* The extension chooses the format. */
pumice_status cli_image_write(const char *path, const cli_image *image, pumice_error *err);
