/* Cuts out what a click lands on, and writes its matte as a PGM:  segment MODEL X Y < picture.ppm > matte.pgm */
#include <pumice/sam2.h>

#include <stdio.h>
#include <stdlib.h>

/* A binary PPM of 8 bits, with no comments. */
static uint8_t *read_picture(pumice_frame *frame) {
    char width[6], height[6];
    if (scanf("P6 %5[0-9] %5[0-9] 255", width, height) != 2 || getchar() != '\n')
        return NULL;
    *frame = (pumice_frame){(uint32_t)strtoul(width, NULL, 10), (uint32_t)strtoul(height, NULL, 10)};
    size_t size = (size_t)frame->width * frame->height * 3;
    uint8_t *pixels = malloc(size);
    if (pixels && fread(pixels, 1, size, stdin) == size) {
        frame->pixels = pixels;
        return pixels;
    }
    free(pixels);
    return NULL;
}

int main(int argc, char **argv) {
    pumice_frame frame;
    uint8_t *pixels = argc == 4 ? read_picture(&frame) : NULL;
    if (!pixels) {
        fprintf(stderr, "usage: segment MODEL X Y < picture.ppm > matte.pgm\n");
        return 2;
    }
    pumice_error error = {.message = "cannot write the matte"};
    pumice_device *device = NULL;
    pumice_sam2 *model = NULL;
    pumice_picture *picture = NULL;
    pumice_click click = {strtof(argv[2], NULL), strtof(argv[3], NULL)};
    const pumice_prompt *prompt = PUMICE_DESC(pumice_prompt, .clicks = &click, .click_count = 1);
    pumice_masks masks;

    /* Once the picture is encoded, its memory can take the matte. */
    bool failed = pumice_device_open(NULL, &device, &error) ||
                  pumice_sam2_open(device, argv[1], NULL, &model, &error) ||
                  pumice_picture_create(model, &picture, &error) || pumice_picture_encode(picture, &frame, &error) ||
                  pumice_picture_segment(picture, prompt, &masks, &error) ||
                  pumice_picture_draw(picture, &masks.items[0], &(pumice_matte){PUMICE_MATTE_U8, pixels}, &error) ||
                  printf("P5 %u %u 255\n", frame.width, frame.height) < 0 ||
                  fwrite(pixels, frame.width, frame.height, stdout) != frame.height || fflush(stdout) != 0;
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        fprintf(stderr, "score %.3f\n", masks.items[0].score);

    pumice_picture_destroy(picture);
    pumice_sam2_close(model);
    pumice_device_close(device);
    free(pixels);
    return failed;
}
