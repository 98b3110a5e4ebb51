/* Building, fusing and planning graphs. */
#include "support/check.h"
#include "tensor/fuse.h"
#include "tensor/plan.h"

#include <string.h>

enum { WIDTH = 64 };
static const pm_rows tokens = {8, 1};
static pm_tensor square = {PM_TYPE_Q8_0, WIDTH, WIDTH};
static pm_tensor other_square = {PM_TYPE_F16, WIDTH, WIDTH};
static pm_tensor gain = {PM_TYPE_F32, 1, WIDTH, PM_LAYOUT_ARRAY};
static pm_tensor cache = {PM_TYPE_F16, PM_PAGE_ROWS, WIDTH, PM_LAYOUT_ARRAY};

static pm_value times(pm_graph *graph, pm_value x, pm_tensor *weights) {
    return pm_graph_matmul(graph, x, pm_graph_tensor(graph, weights));
}

static pm_value normed(pm_graph *graph, pm_value x) {
    return pm_graph_rms_norm(graph, x, pm_graph_tensor(graph, &gain), 1e-5F);
}

static bool accepts_all(const pm_graph *graph, const pm_step *step) {
    return graph && step;
}

static bool refuses_rope(const pm_graph *graph, const pm_step *step) {
    return graph && step->rope == PM_NO_VALUE;
}

static pm_steps fused(const pm_graph *graph, pm_step_filter accepts) {
    pm_steps steps = {0};
    CHECK_THAT(graph->error.status == PUMICE_OK, "%s", graph->error.message);
    CHECK_OK(pm_fuse(graph, accepts, &steps, &test_error));
    return steps;
}

static size_t count_steps(const pm_graph *graph, pm_step_filter accepts) {
    pm_steps steps = fused(graph, accepts);
    pm_free(steps.items);
    return steps.count;
}

static void the_first_error_is_kept(void) {
    pm_graph graph = {0};
    pm_value narrow = pm_graph_input(&graph, tokens, WIDTH / 2);
    pm_value failed = times(&graph, narrow, &square);
    size_t count = graph.nodes.count;
    pm_graph_output(&graph, pm_graph_binary(&graph, PM_BINARY_ADD, failed, 1000));
    CHECK(graph.error.status == PUMICE_ERR_ARGUMENT && graph.nodes.count == count);
    CHECK(strcmp(graph.error.message, "matmul: the weights have 64 columns and the input has 32") == 0);
    pm_graph_free(&graph);

    pm_graph_unary(&graph, PM_UNARY_SILU, pm_graph_indices(&graph, tokens));
    CHECK(strcmp(graph.error.message, "unary: input 1 is the wrong kind of value") == 0);
    pm_graph_free(&graph);
}

static void a_gated_product_is_one_step_in_either_order(void) {
    for (int up_first = 0; up_first < 2; up_first++) {
        pm_graph graph = {0};
        pm_value x = pm_graph_input(&graph, tokens, WIDTH);
        pm_value norm = normed(&graph, x);
        pm_value products[2];
        for (int i = 0; i < 2; i++)
            products[i] = times(&graph, norm, &square);
        pm_value gate = pm_graph_unary(&graph, PM_UNARY_SILU, products[up_first]);
        pm_value gated = pm_graph_binary(&graph, PM_BINARY_MULTIPLY, products[!up_first], gate);
        pm_value sum = pm_graph_binary(&graph, PM_BINARY_ADD, x, gated);
        pm_graph_output(&graph, sum);

        pm_steps steps = fused(&graph, accepts_all);
        CHECK(steps.count == 1);
        pm_step step = steps.items[0];
        CHECK(step.kind == PM_STEP_PRODUCT && step.node == products[up_first] && step.partner == products[!up_first]);
        CHECK(step.input == x && step.norm == norm && step.activation == gate);
        CHECK(step.residual == x && step.result == sum);
        CHECK(count_steps(&graph, NULL) == 6);
        pm_free(steps.items);
        pm_graph_free(&graph);
    }
}

static void twins_must_share_a_type(void) {
    pm_graph graph = {0};
    pm_value x = pm_graph_input(&graph, tokens, WIDTH);
    pm_value gate = times(&graph, x, &square);
    pm_graph_output(&graph, pm_graph_binary(&graph, PM_BINARY_MULTIPLY, gate, times(&graph, x, &other_square)));
    CHECK(count_steps(&graph, accepts_all) == 3);
    pm_graph_free(&graph);
}

static void a_value_that_others_read_stays(void) {
    pm_graph graph = {0};
    pm_value norm = normed(&graph, pm_graph_input(&graph, tokens, WIDTH));
    pm_value product = times(&graph, norm, &square);
    pm_graph_output(&graph, pm_graph_unary(&graph, PM_UNARY_SILU, product));
    CHECK(count_steps(&graph, accepts_all) == 1);
    pm_graph_output(&graph, product);
    CHECK(count_steps(&graph, accepts_all) == 2);
    pm_graph_output(&graph, norm);
    CHECK(count_steps(&graph, accepts_all) == 3);
    pm_graph_free(&graph);
}

static void a_step_waits_for_its_residual(void) {
    pm_graph graph = {0};
    pm_value x = pm_graph_input(&graph, tokens, WIDTH);
    pm_value first = times(&graph, x, &square);
    pm_value second = times(&graph, x, &other_square);
    pm_graph_output(&graph, pm_graph_binary(&graph, PM_BINARY_ADD, first, second));
    pm_steps steps = fused(&graph, accepts_all);
    CHECK(steps.count == 2 && steps.items[0].result == second && steps.items[1].residual == second);
    pm_free(steps.items);
    pm_graph_free(&graph);
}

static void the_back_end_can_refuse_a_pattern(void) {
    pm_graph graph = {0};
    pm_value turns = pm_graph_input(&graph, tokens, 16);
    pm_value slots = pm_graph_indices(&graph, tokens);
    pm_value keys = times(&graph, pm_graph_input(&graph, tokens, WIDTH), &square);
    keys = pm_graph_rope(&graph, keys, turns, PM_PAIR_HALVES);
    pm_graph_cache_write(&graph, pm_graph_tensor(&graph, &cache), keys, slots);
    CHECK(count_steps(&graph, accepts_all) == 1);
    CHECK(count_steps(&graph, refuses_rope) == 3);
    pm_graph_free(&graph);
}

static void live_blocks_never_overlap(void) {
    pm_block blocks[200];
    uint64_t sum = 0;
    for (size_t i = 0; i < PM_COUNT(blocks); i++) {
        uint32_t first = random_bits() % 100;
        blocks[i] = (pm_block){1 + random_bits() % 5000, first, first + random_bits() % 8};
        sum += blocks[i].size;
    }
    uint64_t total;
    CHECK_OK(pm_plan_blocks(blocks, PM_COUNT(blocks), 64, &total, &test_error));
    CHECK(total < sum / 4);
    for (const pm_block *a = blocks; a < blocks + PM_COUNT(blocks); a++) {
        CHECK(a->offset % 64 == 0 && a->offset + a->size <= total);
        for (const pm_block *b = blocks; b < a; b++)
            CHECK(a->last < b->first || b->last < a->first || a->offset + a->size <= b->offset ||
                  b->offset + b->size <= a->offset);
    }
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(the_first_error_is_kept), TEST(a_gated_product_is_one_step_in_either_order),
                     TEST(twins_must_share_a_type), TEST(a_value_that_others_read_stays),
                     TEST(a_step_waits_for_its_residual), TEST(the_back_end_can_refuse_a_pattern),
                     TEST(live_blocks_never_overlap));
}
