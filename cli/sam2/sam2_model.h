/* What the commands that take a SAM 2 model share. */
#pragma once

#include "media/matte.h"
#include "model.h"

extern const cli_option CLI_SAM2_OPTIONS[];

/* Zero is empty. Each part stays NULL until its call has succeeded. */
typedef struct cli_sam2 {
    cli_model common; /* the path and the device */
    pumice_sam2 *model;
    pumice_picture *picture;
    pumice_tracker *tracker;
    double located_at, device_at, weights_at; /* seconds since the process started */
} cli_sam2;

/* Finds and checks the model that the first operand names, and opens the device. */
pumice_status cli_sam2_start(cli_sam2 *sam2, const cli_arguments *arguments, pumice_error *err);
pumice_status cli_sam2_load_weights(cli_sam2 *sam2, pumice_error *err);
void cli_sam2_close(cli_sam2 *sam2);

/* A mask's scores, area and box. NULL when out of memory. */
json_t *cli_mask_as_json(const pumice_mask *mask, cli_extent extent);
