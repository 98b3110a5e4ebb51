/* A driver whose compiler turns sums into differences and products into quotients, in the kernels that it dislikes.
 * Each case needs a $XDG_CACHE_HOME without verdicts. */
#include "base/file.h"
#include "devices/workloads.h"
#include "gpu/reflect.h"
#include "gpu/state.h"
#include "stand_in.h"
#include "wgsl/spirv.h"

#include <stdio.h>
#include <string.h>

/* The capability of the kernels that it dislikes, or one of these. */
enum { HONEST = 0, ALL_KERNELS = CAPABILITY_SHADER, WITHOUT_IMMEDIATES = -1 };

static int dislikes;
static _Atomic int lies;
static PFN_vkCreateShaderModule create_honestly;
static log_counts counts;

static bool has_immediates(const uint32_t *words, size_t count) {
    enum { OP_VARIABLE_OF_4_WORDS = 4 << 16 | 59, PUSH_CONSTANT = 9 };
    for (size_t at = 5; at < count; at += words[at] >> 16)
        if (words[at] == OP_VARIABLE_OF_4_WORDS && words[at + 3] == PUSH_CONSTANT)
            return true;
    return false;
}

static VkResult create_wrongly(VkDevice device, const VkShaderModuleCreateInfo *info,
                               const VkAllocationCallbacks *allocator, VkShaderModule *module) {
    enum { ADD = 129, SUBTRACT = 131, MULTIPLY = 133, DIVIDE = 136 };
    size_t count = info->codeSize / sizeof(uint32_t);
    bool is_disliked = dislikes == WITHOUT_IMMEDIATES
                           ? !has_immediates(info->pCode, count)
                           : dislikes != HONEST && pm_spirv_declares(info->pCode, info->codeSize, (uint32_t)dislikes);
    uint32_t *words = PM_NEW(uint32_t, count);
    CHECK(words);
    memcpy(words, info->pCode, info->codeSize);
    for (size_t at = 5; at < count && is_disliked; at += words[at] >> 16) {
        uint32_t opcode = words[at] & 0xffff;
        words[at] += opcode == ADD ? SUBTRACT - ADD : opcode == MULTIPLY ? DIVIDE - MULTIPLY : 0;
    }
    lies += is_disliked;
    VkShaderModuleCreateInfo changed = *info;
    changed.pCode = words;
    VkResult result = create_honestly(device, &changed, allocator, module);
    pm_free(words);
    return result;
}

static pumice_device *open_liar(const char *select, int disliked, uint32_t needed_features) {
    static const posed_device card = {"Card", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, .memory_gib = 4,
                                      .has_fast_dots = true};
    pumice_device *device = NULL;
    pose_as(&card, 1);
    CHECK_OK(open_stand_in(select, counting_logger(&counts), &device));
    if (needed_features & ~pumice_device_get_info(device)->features) {
        pumice_device_close(device);
        skip_tests("the device lacks the feature to lie about");
    }
    create_honestly = device->vk.CreateShaderModule;
    device->vk.CreateShaderModule = create_wrongly;
    dislikes = disliked;
    lies = 0;
    return device;
}

/* Integer dot products and f16 may be blamed first. The second opening knows from the first, and builds no wrong
 * kernel.
 */
static void check_plainer_kernels_run(const workload *work, int disliked, uint32_t feature) {
    for (int opening = 0; opening < 2; opening++) {
        pumice_device *device = open_liar("Card", disliked, feature);
        check_like_the_cpu(work, device);
        CHECK(counts.warnings >= 1 && counts.warnings <= 3 && counts.takeovers == 0);
        CHECK(opening == 0 ? counts.checks > 0 && lies > 0 : counts.checks == 0 && lies == 0);
        pumice_device_close(device);
    }
}

static void a_model_does_without_subgroups(void) {
    check_plainer_kernels_run(&dense_model, CAPABILITY_SUBGROUP, PUMICE_FEATURE_SUBGROUPS);
}

static void a_model_does_without_dot_products_but_keeps_its_matrices(void) {
    check_plainer_kernels_run(&dense_model, CAPABILITY_DOT_PRODUCT, PUMICE_FEATURE_DOT | PUMICE_FEATURE_MATRIX);
    CHECK(counts.warnings == 1);
}

static void experts_do_without_subgroups(void) {
    check_plainer_kernels_run(&expert_model, CAPABILITY_SUBGROUP, PUMICE_FEATURE_SUBGROUPS);
}

static void a_tracker_does_without_subgroups(void) {
    check_plainer_kernels_run(&sam2_tracker, CAPABILITY_SUBGROUP, PUMICE_FEATURE_SUBGROUPS);
}

static void tensors_do_without_matrices(void) {
    pumice_device *device = open_liar("Card", CAPABILITY_SUBGROUP_MATRIX, PUMICE_FEATURE_MATRIX);
    check_like_the_cpu(&tensor_graph, device);
    CHECK(counts.warnings == 1 && counts.takeovers == 0);
    pumice_device_close(device);
}

static void a_circuit_is_interpreted(void) {
    pumice_device *device = open_liar("Card", WITHOUT_IMMEDIATES, 0);
    check_like_the_cpu(&circuit_batch, device);
    CHECK(counts.warnings == 1 && counts.takeovers == 0);
    pumice_device_close(device);
}

static void wrong_plain_kernels_are_a_failure_of_the_device(void) {
    const workload *const works[] = {&tensor_graph, &circuit_batch};
    for (size_t i = 0; i < PM_COUNT(works); i++) {
        results found = {0};
        pumice_device *device = open_liar("Card", ALL_KERNELS, 0);
        CHECK_FAILS(works[i]->run(device, &found), PUMICE_ERR_DEVICE, "Card gives wrong results");
        pm_free(found.items);
        pumice_device_close(device);

        device = open_liar("auto", ALL_KERNELS, 0);
        check_like_the_cpu(works[i], device);
        CHECK(counts.takeovers > 0);
        pumice_device_close(device);
    }
}

static void spoil(void *user, pm_listed_file listed) {
    (void)user;
    FILE *file = fopen(listed.path, "r+b");
    CHECK(file && fseek(file, -1, SEEK_END) == 0 && fputc(0x55, file) != EOF && fclose(file) == 0);
}

static int count_checks(const workload *work, bool then_spoils_the_cache) {
    pumice_device *device = open_liar("Card", HONEST, 0);
    check_like_the_cpu(work, device);
    CHECK(counts.warnings == 0 && counts.checks_of_kin == 0);
    char *folder = pm_format("%s/pipelines", device->kernels.cache_folder);
    if (then_spoils_the_cache)
        pm_folder_list(folder, spoil, NULL);
    pm_free(folder);
    pumice_device_close(device);
    return counts.checks;
}

static void the_very_kernels_are_checked_once_unless_the_verdict_is_damaged(void) {
    int checks = count_checks(&dense_model, false);
    CHECK(checks > 0);
    CHECK(count_checks(&dense_model, true) == 0);
    CHECK(count_checks(&dense_model, false) == checks);
}

static void the_very_kernels_of_a_product_in_parts_are_checked(void) {
    pumice_device_close(open_liar("Card", HONEST, PUMICE_FEATURE_MATRIX));
    CHECK(count_checks(&product_in_parts, false) > 0 && counts.checks_of_parts == 1);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(a_model_does_without_subgroups), TEST(experts_do_without_subgroups),
                     TEST(a_model_does_without_dot_products_but_keeps_its_matrices),
                     TEST(a_tracker_does_without_subgroups), TEST(tensors_do_without_matrices),
                     TEST(a_circuit_is_interpreted), TEST(wrong_plain_kernels_are_a_failure_of_the_device),
                     TEST(the_very_kernels_are_checked_once_unless_the_verdict_is_damaged),
                     TEST(the_very_kernels_of_a_product_in_parts_are_checked));
}
