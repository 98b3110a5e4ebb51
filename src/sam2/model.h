/* The inside of a model. */
#pragma once

#include "sam2/network.h"

#include <pumice/sam2.h>

struct pumice_sam2 {
    pumice_device *device;
    pumice_precision precision;
    pm_sam2_network *network;
    pumice_sam2_info info;
};
