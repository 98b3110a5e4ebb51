/* The inside of a model. */
#pragma once

#include "sam2/network.h"

#include <pumice/sam2.h>

struct pumice_sam2 {
    pumice_device *device;
    pumice_precision precision;
    pm_sam2_network *network;
    pumice_sam2_info info;
    void *twin; /* a model on the CPU */
};

/* After a failure of work with `*model`, replaces that with its twin if the CPU takes over. Else passes the failure on.
 */
pumice_status pm_sam2_take_over(pumice_sam2 **model, const pumice_error *failure, pumice_error *err);
