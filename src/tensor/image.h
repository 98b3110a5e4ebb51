/* The shapes of images in a graph, and of the pictures that they are loaded from. */
#pragma once

#include "base/status.h"

/* As a value, images have a row for each pixel and a column for each channel. With one channel they have a row for each
 * line and a column for each pixel of it, since a device would pad a row of one. The number of rows is fixed. */
typedef struct pm_images {
    uint32_t count, height, width, channels;
} pm_images;

static inline uint32_t pm_images_columns(pm_images images) {
    return images.channels == 1 ? images.width : images.channels;
}

/* A square that slides over images, which have `padding` pixels of zeros on every side. */
typedef struct pm_window {
    uint32_t size, stride, padding;
} pm_window;

/* Integers span 0 to 1. The value of each is its size in bytes. */
typedef enum pm_sample { PM_SAMPLE_U8 = 1, PM_SAMPLE_U16 = 2, PM_SAMPLE_F32 = 4 } pm_sample;

/* Interleaved pixels in memory. */
typedef struct pm_picture {
    uint32_t height, width;
    uint32_t line_bytes; /* from one line to the next; a multiple of a sample's size */
    pm_sample sample;
    uint32_t samples; /* in a pixel: 3, or 4 of which the last is ignored */
    bool blue_first;
} pm_picture;

/* From the first pixel to the end of the last. */
static inline uint64_t pm_picture_bytes(pm_picture picture) {
    return (uint64_t)(picture.height - 1) * picture.line_bytes +
           (uint64_t)picture.width * picture.samples * picture.sample;
}
