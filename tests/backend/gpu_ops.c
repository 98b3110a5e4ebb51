/* The GPU's kernels that need no matrix units against the CPU's defining loops. */
#include "check/trial.h"
#include "gpu_checks.h"

static void without_the_matrix_units(void) {
    check_gpu(without_matrices(), NULL, false);
}

static void refuses_an_array_larger_than_a_binding(void) {
    pumice_device_desc device = whole_device();
    device.limits.binding_bytes = 36 << 10;
    pumice_device_close(open_test_device(&device));
    pm_target small;
    CHECK_OK(pm_target_open(&device, &small, &test_error));
    pm_tensor *tensor;
    pm_tensor_desc cache = {{"cache", PM_TYPE_F16, 1024, 64}, PM_LAYOUT_ARRAY};
    CHECK_FAILS(small.backend->ops->tensors_create(small.backend, &cache, 1, NULL, &tensor, &test_error),
                PUMICE_ERR_UNSUPPORTED, "cache: it has 131072 bytes, and this device binds at most 36864");
    pm_target_close(&small);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(without_the_matrix_units), TEST(refuses_an_array_larger_than_a_binding));
}
