/* From a command line to a SAM 2 model. */
#include "sam2_model.h"

#include "system.h"

const cli_option CLI_SAM2_OPTIONS[] = {
    {"precision", 0, CLI_CHOICE, "default|f32", "f32 keeps activations in f32"},
    {0},
};

pumice_status cli_sam2_start(cli_sam2 *sam2, const cli_arguments *arguments, pumice_error *err) {
    CLI_TRY(cli_model_find(&sam2->common, arguments, pumice_sam2_check, err));
    sam2->located_at = cli_seconds();
    CLI_TRY(cli_model_open_device(&sam2->common, arguments, err));
    sam2->device_at = cli_seconds();
    return PUMICE_OK;
}

pumice_status cli_sam2_load_weights(cli_sam2 *sam2, pumice_error *err) {
    const pumice_sam2_desc *desc =
        PUMICE_DESC(pumice_sam2_desc, .precision = cli_precision(sam2->common.arguments), .progress = cli_progress());
    CLI_TRY(pumice_sam2_open(sam2->common.device, sam2->common.path, desc, &sam2->model, err));
    sam2->weights_at = cli_seconds();
    return PUMICE_OK;
}

void cli_sam2_close(cli_sam2 *sam2) {
    pumice_tracker_destroy(sam2->tracker);
    pumice_picture_destroy(sam2->picture);
    pumice_sam2_close(sam2->model);
    cli_model_close(&sam2->common);
}

json_t *cli_mask_as_json(const pumice_mask *mask, cli_extent extent) {
    json_t *box = extent.area ? json_pack("[i, i, i, i]", (int)extent.left, (int)extent.top, (int)extent.right,
                                          (int)extent.bottom)
                              : json_null();
    return json_pack("{s:f, s:f, s:I, s:o}", "score", mask->score, "confidence", mask->confidence, "area",
                     (json_int_t)extent.area, "box", box);
}
