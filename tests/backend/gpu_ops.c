/* Every GPU kernel against the CPU's defining loops. */
#include "check/trial.h"
#include "gpu_checks.h"

static void on_the_whole_device(void) {
    check_gpu(whole_device(), NULL, false);
}

static void on_the_floor(void) {
    check_gpu(floor_device(), NULL, false);
}

/* Here alone, attention has subgroups and no matrices. */
static void attention_without_matrices(void) {
    check_gpu(without_matrices(), "attention", false);
}

static void grids_beyond_65535(void) {
    check_gpu(whole_device(), "65535", true);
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
    return RUN_TESTS(argc, argv, TEST(on_the_whole_device), TEST(on_the_floor), TEST(attention_without_matrices),
                     TEST(grids_beyond_65535), TEST(refuses_an_array_larger_than_a_binding));
}
