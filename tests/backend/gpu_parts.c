/* How many parts the estimate gives a product, on a made-up card. */
#include "backend/gpu/gemm_tiling.h"
#include "support/check.h"

static uint32_t parts_for(pm_product_shape *shape, uint64_t binding_bytes) {
    static const pumice_device_info info = {
        .subgroup_size = 32,
        .processors = 132,
        .limits = {.workgroup_bytes = 48 << 10, .invocations = 1024, .workgroup_size = {1024}}};
    pm_gpu_backend gpu = {
        .base.largest_array_bytes = binding_bytes, .info = &info, .lanes = {true, true, .tile = 16, .run = 4}};
    return shape->parts = pm_gemm_parts(&gpu, shape);
}

static void only_products_with_few_tiles_have_parts(void) {
    CHECK(parts_for(&(pm_product_shape){PM_TYPE_F16, 1, 130, 50000, 130}, 1 << 30) > 4);
    CHECK(parts_for(&(pm_product_shape){PM_TYPE_Q4_K, 1, 64, 14336, 4096}, 1 << 30) > 1);
    CHECK(parts_for(&(pm_product_shape){PM_TYPE_Q4_K, 1, 512, 4096, 28672}, 1 << 30) == 1);
    CHECK(parts_for(&(pm_product_shape){PM_TYPE_F16, 1, PM_MOST_PARTED_ROWS + 1, 50000, 130}, 1 << 30) == 1);
}

static void parts_stay_within_what_is_promised_and_what_binds(void) {
    for (int trial = 0; trial < 2000; trial++) {
        pm_product_shape shape = {trial % 2 ? PM_TYPE_F16 : PM_TYPE_Q4_0, 1, 2 + random_bits() % 600,
                                  32 * (1 + random_bits() % 1000), 4 * (1 + random_bits() % 2000)};
        uint64_t binding_bytes = (uint64_t)(1 + random_bits() % 64) << 20;
        if (parts_for(&shape, binding_bytes) == 1)
            continue;
        uint32_t sums = shape.parts * shape.places;
        CHECK(sums <= shape.columns || sums <= PM_PARTS_OF_ANY_PRODUCT * PM_MIN(shape.places, shape.columns));
        CHECK(pm_gemm_result_bytes(&shape) <= PM_MIN(binding_bytes, PM_MOST_PART_BYTES));
    }
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(only_products_with_few_tiles_have_parts),
                     TEST(parts_stay_within_what_is_promised_and_what_binds));
}
