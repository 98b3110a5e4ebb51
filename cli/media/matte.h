/* What is made from a matte: an image of a byte a pixel, in which the object is from 128 up. */
#pragma once

#include "image.h"

/* `right` and `bottom` are one past the object. All is zero for an empty matte. */
typedef struct cli_extent {
    uint64_t area;
    uint32_t left, top, right, bottom;
} cli_extent;

cli_extent cli_matte_extent(const cli_image *matte);
bool cli_matte_is_blank(const cli_image *matte);
/* Leaves only black and white. */
void cli_matte_harden(cli_image *matte);
/* A picture's alpha if any of it is transparent, or else its brightest channel. It must have this size. Free the pixels
 * also after a failure. */
pumice_status cli_matte_read(const char *path, uint32_t width, uint32_t height, cli_image *matte, pumice_error *err);
/* Writes the picture with the matte as alpha. Wholly transparent pixels keep nothing of their colour. */
pumice_status cli_write_cutout(const char *path, const cli_image *picture, const cli_image *matte, pumice_error *err);

/* An 8-bit RGB copy of the picture, to tint. */
pumice_status cli_overlay_create(const cli_image *picture, cli_image *overlay, pumice_error *err);
/* Tints the object and draws its outline, in the colour that the index chooses. */
void cli_overlay_tint(cli_image *overlay, const cli_image *matte, size_t index);
