/* Pictures in memory and in .npy files. Other files go to the codecs. */
#include "image.h"

#include "codecs.h"
#include "npy.h"
#include "paths.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SPARE_BYTES = 64 }; /* FFmpeg's vector code may reach past the last line */

size_t cli_image_pixel_count(const cli_image *image) {
    return (size_t)image->width * image->height;
}

size_t cli_image_bytes(const cli_image *image) {
    return cli_image_pixel_count(image) * image->channels * image->sample_bytes;
}

pumice_status cli_image_allocate(cli_image *image, pumice_error *err) {
    image->pixels = malloc(cli_image_bytes(image) + SPARE_BYTES);
    return image->pixels ? PUMICE_OK : cli_memory_error(err);
}

pumice_frame cli_image_as_frame(const cli_image *image) {
    return (pumice_frame){image->width, image->height,
                          image->channels == CLI_RGBA ? PUMICE_CHANNELS_RGBA : PUMICE_CHANNELS_RGB,
                          image->sample_bytes == 2 ? PUMICE_SAMPLE_U16 : PUMICE_SAMPLE_U8, image->pixels};
}

pumice_status cli_image_check_size(const char *name, size_t width, size_t height, pumice_error *err) {
    if (width < 1 || height < 1 || width > PUMICE_MAX_FRAME_SIDE || height > PUMICE_MAX_FRAME_SIDE)
        return cli_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: it is %zux%zu, and a side must be from 1 to %d pixels", name,
                        width, height, PUMICE_MAX_FRAME_SIDE);
    return PUMICE_OK;
}

static pumice_status check_array(const char *path, const cli_npy *array, pumice_error *err) {
    bool has_channels =
        array->rank == 3 && (array->shape[2] == CLI_GREY || array->shape[2] == CLI_RGB || array->shape[2] == CLI_RGBA);
    if (array->rank != 2 && !has_channels)
        return cli_fail(err, PUMICE_ERR_FORMAT,
                        "%s: its shape is not one picture's: [height, width], or [height, width, 1, 3 or 4]", path);
    bool is_known = array->kind == 'f' ? array->item_size == sizeof(float) || array->item_size == sizeof(double)
                                       : strchr("ub", array->kind) && array->item_size <= 2;
    if (!is_known)
        return cli_fail(err, PUMICE_ERR_UNSUPPORTED,
                        "%s: its type is %c%zu, not uint8, uint16, bool, float32 or float64", path, array->kind,
                        array->item_size);
    return cli_image_check_size(path, array->shape[1], array->shape[0], err);
}

static double fraction_at(const cli_npy *array, size_t index) {
    if (array->kind == 'f')
        return array->item_size == sizeof(float) ? ((float *)array->data)[index] : ((double *)array->data)[index];
    if (array->item_size == 2)
        return ((uint16_t *)array->data)[index] / (double)UINT16_MAX;
    return ((uint8_t *)array->data)[index] / (array->kind == 'b' ? 1.0 : UINT8_MAX);
}

static pumice_status take_array(const char *path, cli_npy *array, cli_image *image, pumice_error *err) {
    CLI_TRY(check_array(path, array, err));
    bool is_grey = array->rank == 2 || array->shape[2] == CLI_GREY;
    *image = (cli_image){(uint32_t)array->shape[1], (uint32_t)array->shape[0],
                         is_grey ? CLI_RGB : (uint32_t)array->shape[2], array->item_size == 1 ? 1 : 2};
    if (array->kind == 'u' && !is_grey) {
        image->pixels = array->data;
        array->data = NULL;
        return PUMICE_OK;
    }
    CLI_TRY(cli_image_allocate(image, err));
    for (size_t i = 0; i < cli_image_pixel_count(image) * image->channels; i++) {
        double fraction = fraction_at(array, is_grey ? i / CLI_RGB : i);
        if (!(fraction >= 0 && fraction <= 1))
            return cli_fail(err, PUMICE_ERR_FORMAT, "%s: it holds %g, and floats must be from 0 to 1", path, fraction);
        if (image->sample_bytes == 1)
            image->pixels[i] = (uint8_t)lround(fraction * UINT8_MAX);
        else
            ((uint16_t *)image->pixels)[i] = (uint16_t)lround(fraction * UINT16_MAX);
    }
    return PUMICE_OK;
}

pumice_status cli_image_read(const char *path, cli_image *image, pumice_error *err) {
    *image = (cli_image){0};
    if (!cli_has_extension(path, "npy"))
        return cli_decode_picture(path, image, err);
    cli_npy array;
    CLI_TRY(cli_npy_read(path, &array, err));
    pumice_status status = take_array(path, &array, image, err);
    free(array.data);
    return status;
}

pumice_status cli_image_write(const char *path, const cli_image *image, pumice_error *err) {
    if (!cli_has_extension(path, "npy"))
        return cli_encode_picture(path, image, err);
    const cli_npy array = {'u',
                           image->sample_bytes,
                           image->channels == CLI_GREY ? 2 : 3,
                           {image->height, image->width, image->channels},
                           image->pixels};
    return cli_npy_write(path, &array, err);
}
