/* Opens the model that test_checkpoints.py names, with each of the allocations failing in turn. */
#include "sam2/network.h"
#include "support/check.h"
#include "support/faults.h"

int main(int argc, char **argv) {
    CHECK_THAT(argc == 2, "usage: %s MODEL", argv[0]);
    pumice_device *device = NULL;
    CHECK_OK(pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = 1), &device, &test_error));
    size_t spared = 0;
    for (bool has_failed = true; has_failed; spared++) {
        pm_sam2_network *network = NULL;
        fail_allocation_after(spared, false);
        pumice_status status =
            pm_sam2_network_open(device, argv[1], PUMICE_PRECISION_DEFAULT, NULL, &network, &test_error);
        has_failed = stop_failing_allocations();
        CHECK_THAT(status == (has_failed ? PUMICE_ERR_MEMORY : PUMICE_OK), "allocation %zu: %s", spared,
                   status == PUMICE_OK ? "its failure was not reported" : test_error.message);
        CHECK((network == NULL) == has_failed);
        pm_sam2_network_close(network);
    }
    CHECK(spared > 1);
    pumice_device_close(device);
    return 0;
}
