/* Which products race, and what becomes of the outcome. The times are scripted, and no product has to run. */
#include "backend/gpu/gpu.h"
#include "backend/gpu/tuning.h"
#include "base/memory.h"
#include "gpu/state.h"
#include "gpu_support.h"
#include "support/faults.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { ROWS = 4096, WIDTH = 256, PRODUCTS = 2 };

/* Two products, of which the second has twice the work. */
typedef struct scene {
    pumice_device *device;
    pm_backend *backend;
    pm_gpu_tensor weights[PRODUCTS];
    pm_graph graph;
    char kernels[PRODUCTS][128];
} scene;

static struct {
    double others_share; /* of the first rival's time, for the last; those between are slow */
    pumice_status status;
    uint32_t races, places[PRODUCTS];
    char last_rival[64];
} script;

static pumice_status scripted_race(const pm_gpu_backend *gpu, const pm_untiled *product, const pm_rivals *rivals,
                                   double seconds[PM_MOST_RIVALS], pumice_error *err) {
    (void)err;
    CHECK(script.races < PRODUCTS && rivals->count > 1);
    script.places[script.races++] = product->shape.places;
    for (uint32_t i = 0; i < rivals->count; i++) {
        CHECK(rivals->tilings[i].split == rivals->tilings[0].split);
        seconds[i] = i == 0 ? 1 : i + 1 < rivals->count ? 2 : script.others_share;
    }
    pm_recipe last = {0};
    pm_recipe_gemm_tiling(&last, &gpu->lanes, rivals->tilings[rivals->count - 1]);
    snprintf(script.last_rival, sizeof script.last_rival, "%s", last.name.bytes);
    pm_recipe_free(&last);
    return script.status;
}

static const pm_gpu_backend *gpu_of(const scene *s) {
    return (const pm_gpu_backend *)s->backend;
}

static void open_scene(scene *s) {
    static pumice_buffer *no_parts[1];
    *s = (scene){open_test_device(NULL)};
    /* Earlier runs of this test must leave no notes. */
    pm_free(s->device->kernels.cache_folder);
    s->device->kernels.cache_folder = NULL;
    CHECK_OK(pm_gpu_backend_create(s->device, &s->backend, &test_error));
    if (!gpu_of(s)->lanes.operands_fit)
        skip_tests("the device has no matrix units");
    pm_value x = pm_graph_input(&s->graph, (pm_rows){ROWS}, WIDTH);
    for (uint32_t i = 0; i < PRODUCTS; i++) {
        s->weights[i] = (pm_gpu_tensor){{PM_TYPE_F16, WIDTH << i, WIDTH, PM_LAYOUT_MATRIX},
                                        .suits_f16 = true,
                                        .part_rows = WIDTH << i,
                                        .part_count = 1,
                                        .parts = no_parts};
        pm_graph_output(&s->graph, pm_graph_matmul(&s->graph, x, pm_graph_tensor(&s->graph, &s->weights[i].base)));
    }
    script.races = 0;
}

static void close_scene(scene *s) {
    s->backend->ops->destroy(s->backend);
    pm_graph_free(&s->graph);
    pumice_device_close(s->device);
}

static void replace_backend(scene *s) {
    s->backend->ops->destroy(s->backend);
    CHECK_OK(pm_gpu_backend_create(s->device, &s->backend, &test_error));
}

/* Lowers the graph, keeps its products' names, and has the tuner count it as run. */
static pumice_status use(scene *s, uint64_t runs) {
    pm_cookbook book = {0};
    pm_schedule schedule = {gpu_of(s), &s->graph, {0}, &book};
    pumice_status status = pm_schedule_build(&schedule, &test_error);
    for (size_t i = 0, found = 0; status == PUMICE_OK && i < schedule.launches.count; i++)
        if (schedule.launches.items[i].tally > 0)
            snprintf(s->kernels[found++], sizeof s->kernels[0], "%s",
                     book.recipes.items[schedule.launches.items[i].kernel].name.bytes);
    pm_tuner_count(&schedule, runs);
    pm_schedule_free(&schedule);
    pm_cookbook_free(&book);
    return status;
}

static uint32_t count_races(const scene *s, double others_share, pumice_status status, double seconds) {
    script.others_share = others_share;
    script.status = status;
    script.races = 0;
    pm_tune(gpu_of(s), (pm_tuning_terms){10, 15ULL * ROWS * WIDTH * WIDTH, seconds, scripted_race});
    return script.races;
}

static void heavy_products_race_once_and_later_back_ends_take_the_winner(void) {
    scene s;
    open_scene(&s);
    CHECK_OK(use(&s, 9));
    scene before = s;
    CHECK(count_races(&s, 0.5, PUMICE_OK, INFINITY) == 0);
    CHECK_OK(use(&s, 1));
    CHECK(count_races(&s, 0.5, PUMICE_OK, 0) == 0);
    CHECK(count_races(&s, 0.5, PUMICE_OK, INFINITY) == 1 && script.places[0] == 2 * WIDTH);
    replace_backend(&s);
    CHECK_OK(use(&s, 100));
    CHECK(strcmp(s.kernels[0], before.kernels[0]) == 0);
    CHECK(strcmp(s.kernels[1], before.kernels[1]) != 0 && strstr(s.kernels[1], script.last_rival));
    CHECK(count_races(&s, 0.5, PUMICE_OK, INFINITY) == 1 && script.places[0] == WIDTH);
    close_scene(&s);
}

static void a_near_tie_or_a_failure_changes_nothing(void) {
    scene s;
    open_scene(&s);
    CHECK_OK(use(&s, 100));
    scene before = s;
    CHECK(count_races(&s, 0.5, PUMICE_ERR_DEVICE_MEMORY, INFINITY) == 2);
    replace_backend(&s);
    CHECK_OK(use(&s, 100));
    CHECK(count_races(&s, 0.99, PUMICE_OK, INFINITY) == 2 && script.places[0] == 2 * WIDTH);
    replace_backend(&s);
    CHECK_OK(use(&s, 100));
    CHECK(strcmp(s.kernels[0], before.kernels[0]) == 0 && strcmp(s.kernels[1], before.kernels[1]) == 0);
    CHECK(count_races(&s, 0.5, PUMICE_OK, INFINITY) == 0);
    close_scene(&s);
}

static void lowering_reports_each_failed_allocation(void) {
    scene s;
    open_scene(&s);
    for (size_t count = 0, fired = true; fired; count++) {
        pm_gpu_backend *gpu = (pm_gpu_backend *)s.backend;
        pm_tuner_destroy(gpu->tuner);
        gpu->tuner = pm_tuner_create();
        fail_allocation_after(count, false);
        pumice_status status = use(&s, 0);
        fired = stop_failing_allocations();
        CHECK(status == (fired ? PUMICE_ERR_MEMORY : PUMICE_OK));
    }
    close_scene(&s);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(heavy_products_race_once_and_later_back_ends_take_the_winner),
                     TEST(a_near_tie_or_a_failure_changes_nothing), TEST(lowering_reports_each_failed_allocation));
}
