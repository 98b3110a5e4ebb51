/* A session's default sizes, and the pages of its cache. */
#include "llm/sizes.h"
#include "llm/tiny_model.h"
#include "support/check.h"

/* Llama 3 8B, with no weights behind it. */
static pumice_model large_model(pm_backend *backend) {
    return (pumice_model){
        .device = tiny_device(),
        .backend = backend,
        .architecture = {.layers = 32,
                         .width = 4096,
                         .feed_forward_width = 14336,
                         .heads = 32,
                         .kv_heads = 8,
                         .head_size = 128,
                         .vocabulary = 128256,
                         .context = 131072},
        .weights.bytes = 4900000000,
        .placement.step_bytes = 600000000,
    };
}

static void the_default_context_fits_every_limit(void) {
    pm_backend backend = {.largest_array_bytes = 1 << 30};
    pumice_model model = large_model(&backend);
    CHECK(pm_cache_bytes(&model.architecture, PM_TYPE_F16, 65) == (uint64_t)128 * 128 * 1024);

    model.architecture.layers = 1;
    CHECK(pm_default_context(&model, PM_TYPE_F16) == 8192);
    model.architecture.context = 100;
    CHECK(pm_default_context(&model, PM_TYPE_F16) == 100);
    model.architecture.context = 131072;
    backend.largest_array_bytes = 4 << 20;
    CHECK(pm_default_context(&model, PM_TYPE_F16) == 1024);

    /* So many layers that 1024 tokens would fill the device. */
    uint64_t memory = pumice_device_get_info(model.device)->memory_bytes;
    model.architecture.layers = (uint32_t)(memory / pm_cache_bytes(&model.architecture, PM_TYPE_F16, 1024));
    uint32_t context = pm_default_context(&model, PM_TYPE_F16);
    CHECK_THAT(context >= 512 && context < 1024, "the context is %u", context);
    CHECK(pm_default_context(&model, PM_TYPE_F32) <= context / 2);
}

static uint32_t largest_bucket(const pumice_model *model, uint32_t step, bool all_logits) {
    pm_buckets buckets = pm_choose_buckets(model, step, all_logits);
    return buckets.sizes[buckets.count - 1];
}

static void buckets_cover_the_step_where_they_fit(void) {
    pm_backend backend = {.largest_array_bytes = 128 << 20};
    pumice_model model = large_model(&backend);
    CHECK(largest_bucket(&model, 1, false) == 1);
    CHECK(largest_bucket(&model, 16, false) == 16);
    CHECK(largest_bucket(&model, 17, false) == 32);
    bool on_cpu = pumice_device_get_info(model.device)->kind == PUMICE_DEVICE_CPU;
    CHECK(largest_bucket(&model, 8192, false) == (on_cpu ? 512 : 2048));
    CHECK(largest_bucket(&model, 8192, true) == 256);
    model.weights.bytes /= 2;
    CHECK(largest_bucket(&model, 8192, false) == 512);
}

static void the_parts_of_small_steps_cost_a_large_one_nothing(void) {
    pm_backend backend = {.largest_array_bytes = 128 << 20};
    pm_architecture architecture = large_model(&backend).architecture;
    uint64_t per_1024 = pm_step_bytes(&architecture, 2048, false) - pm_step_bytes(&architecture, 1024, false);
    CHECK(pm_step_bytes(&architecture, 2048, false) < 2 * per_1024 + (1 << 20));
    CHECK(pm_step_bytes(&architecture, 512, false) > per_1024 / 2 + PM_MOST_PART_BYTES);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(the_default_context_fits_every_limit),
                     TEST(buckets_cover_the_step_where_they_fit),
                     TEST(the_parts_of_small_steps_cost_a_large_one_nothing));
}
