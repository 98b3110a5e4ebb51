/* Masks, boxes, cut-outs and overlays. */
#include "matte.h"

#include <stdlib.h>
#include <string.h>

enum { INSIDE = 128, ALPHA = 3, PIXELS_PER_OUTLINE_PIXEL = 600 };

cli_extent cli_matte_extent(const cli_image *matte) {
    cli_extent extent = {.left = matte->width, .top = matte->height};
    for (uint32_t y = 0; y < matte->height; y++) {
        const uint8_t *line = matte->pixels + (size_t)y * matte->width;
        uint32_t inside = 0;
        for (size_t x = 0; x < matte->width; x++)
            inside += line[x] >= INSIDE;
        if (inside == 0)
            continue;
        extent.area += inside;
        extent.top = y < extent.top ? y : extent.top;
        extent.bottom = y + 1;
        for (uint32_t x = 0; x < extent.left; x++)
            if (line[x] >= INSIDE)
                extent.left = x;
        for (uint32_t x = matte->width; x > extent.right; x--)
            if (line[x - 1] >= INSIDE)
                extent.right = x;
    }
    return extent.area ? extent : (cli_extent){0};
}

bool cli_matte_is_blank(const cli_image *matte) {
    size_t count = cli_image_pixel_count(matte);
    while (count > 0 && matte->pixels[count - 1] == 0)
        count--;
    return count == 0;
}

void cli_matte_harden(cli_image *matte) {
    uint8_t *pixels = matte->pixels;
    size_t count = cli_image_pixel_count(matte);
    for (size_t i = 0; i < count; i++)
        pixels[i] = pixels[i] >= INSIDE ? UINT8_MAX : 0;
}

static bool has_transparency(const cli_image *picture) {
    for (size_t i = 0; picture->channels == CLI_RGBA && i < cli_image_pixel_count(picture); i++)
        if (cli_image_byte(picture, i * CLI_RGBA + ALPHA) < INSIDE)
            return true;
    return false;
}

static pumice_status matte_of(const cli_image *picture, cli_image *matte, pumice_error *err) {
    *matte = (cli_image){picture->width, picture->height, CLI_GREY, 1};
    CLI_TRY(cli_image_allocate(matte, err));
    size_t first = has_transparency(picture) ? ALPHA : 0;
    size_t end = first == ALPHA ? CLI_RGBA : CLI_RGB;
    for (size_t i = 0; i < cli_image_pixel_count(picture); i++) {
        uint8_t most = 0;
        for (size_t channel = first; channel < end; channel++) {
            uint8_t value = cli_image_byte(picture, i * picture->channels + channel);
            most = value > most ? value : most;
        }
        matte->pixels[i] = most;
    }
    return PUMICE_OK;
}

pumice_status cli_matte_read(const char *path, uint32_t width, uint32_t height, cli_image *matte, pumice_error *err) {
    cli_image picture;
    pumice_status status = cli_image_read(path, &picture, err);
    if (status == PUMICE_OK && (picture.width != width || picture.height != height))
        status = cli_fail(err, PUMICE_ERR_FORMAT, "%s: the mask is %ux%u, and the picture is %ux%u", path,
                          picture.width, picture.height, width, height);
    if (status == PUMICE_OK)
        status = matte_of(&picture, matte, err);
    free(picture.pixels);
    return status;
}

static void cut_pixel(const cli_image *picture, size_t index, uint32_t cover, cli_image *cutout) {
    size_t from = index * picture->channels;
    size_t to = index * CLI_RGBA;
    bool has_alpha = picture->channels == CLI_RGBA;
    if (picture->sample_bytes == 1) {
        memcpy(cutout->pixels + to, picture->pixels + from, CLI_RGB);
        cutout->pixels[to + ALPHA] =
            (uint8_t)(cover * (has_alpha ? picture->pixels[from + ALPHA] : UINT8_MAX) / UINT8_MAX);
    } else {
        const uint16_t *colour = (const uint16_t *)picture->pixels + from;
        uint16_t *cut = (uint16_t *)cutout->pixels + to;
        memcpy(cut, colour, CLI_RGB * sizeof *cut);
        cut[ALPHA] = (uint16_t)(cover * (has_alpha ? colour[ALPHA] : UINT16_MAX) / UINT8_MAX);
    }
}

pumice_status cli_write_cutout(const char *path, const cli_image *picture, const cli_image *matte, pumice_error *err) {
    cli_image cutout = {picture->width, picture->height, CLI_RGBA, picture->sample_bytes};
    CLI_TRY(cli_image_allocate(&cutout, err));
    memset(cutout.pixels, 0, cli_image_bytes(&cutout));
    size_t count = cli_image_pixel_count(picture);
    for (size_t i = 0; i < count; i++)
        if (matte->pixels[i])
            cut_pixel(picture, i, matte->pixels[i], &cutout);
    pumice_status status = cli_image_write(path, &cutout, err);
    free(cutout.pixels);
    return status;
}

pumice_status cli_overlay_create(const cli_image *picture, cli_image *overlay, pumice_error *err) {
    *overlay = (cli_image){picture->width, picture->height, CLI_RGB, 1};
    CLI_TRY(cli_image_allocate(overlay, err));
    size_t count = cli_image_pixel_count(picture);
    if (cli_image_bytes(picture) == cli_image_bytes(overlay))
        memcpy(overlay->pixels, picture->pixels, cli_image_bytes(picture));
    else
        for (size_t i = 0; i < count; i++)
            for (size_t channel = 0; channel < CLI_RGB; channel++)
                overlay->pixels[i * CLI_RGB + channel] = cli_image_byte(picture, i * picture->channels + channel);
    return PUMICE_OK;
}

static bool is_near_outside(const cli_image *matte, size_t x, size_t y, size_t reach) {
    const uint8_t *here = matte->pixels + y * matte->width + x;
    size_t lines = reach * matte->width;
    return (x >= reach && *(here - reach) < INSIDE) || (x + reach < matte->width && here[reach] < INSIDE) ||
           (y >= reach && *(here - lines) < INSIDE) || (y + reach < matte->height && here[lines] < INSIDE);
}

void cli_overlay_tint(cli_image *overlay, const cli_image *matte, size_t index) {
    static const uint8_t COLOURS[][CLI_RGB] = {{0, 140, 255}, {255, 120, 0},  {0, 210, 110}, {240, 40, 170},
                                               {250, 220, 0}, {140, 80, 255}, {0, 220, 220}, {240, 40, 40}};
    const uint8_t *colour = COLOURS[index % CLI_COUNT(COLOURS)];
    size_t reach = 1 + (matte->width > matte->height ? matte->width : matte->height) / PIXELS_PER_OUTLINE_PIXEL;
    cli_extent extent = cli_matte_extent(matte);
    for (size_t y = extent.top; y < extent.bottom; y++) {
        for (size_t x = extent.left; x < extent.right; x++) {
            if (matte->pixels[y * matte->width + x] < INSIDE)
                continue;
            uint8_t *pixel = overlay->pixels + (y * matte->width + x) * CLI_RGB;
            bool is_outline = is_near_outside(matte, x, y, reach);
            for (size_t channel = 0; channel < CLI_RGB; channel++)
                pixel[channel] = is_outline ? colour[channel] : (uint8_t)((pixel[channel] + colour[channel]) / 2);
        }
    }
}
