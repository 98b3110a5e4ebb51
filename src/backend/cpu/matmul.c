/* Products with weights: preparing the activations, and sharing out the result. A few tokens stream the weights as they
 * are stored (streams.c), and more meet them unpacked (panels.c). */
#include "backend/cpu/batches.h"
#include "backend/cpu/product.h"

#include <string.h>

enum { CACHE_WAY_BYTES = 8192 };

static void copy_span(const float *x, size_t count, int centre, void *span) {
    (void)centre;
    memcpy(span, x, count * sizeof *x);
}

static const pm_cpu_narrowing copying = {copy_span, 0, PM_SPAN * sizeof(float)};

/* Floats are read where they lie, unless their rows are scattered, or would push each other out of the caches. */
static bool needs_a_copy(const pm_cpu_call *call) {
    return call->node->reads_tokens || call->inputs[0].row_bytes % CACHE_WAY_BYTES == 0;
}

pm_cpu_scratch_size pm_cpu_matmul_scratch(const pm_cpu_call *call) {
    uint64_t columns = PM_ROUND_UP((uint64_t)call->inputs[0].columns, PM_SPAN);
    bool prepares = pm_is_quantised(call->inputs[1].type) || needs_a_copy(call);
    return (pm_cpu_scratch_size){prepares ? call->rows * columns * sizeof(float) : 0, pm_cpu_panel_scratch_bytes()};
}

static void prepare_token(const void *context, size_t token) {
    const pm_cpu_product *product = context;
    const pm_cpu_call *call = product->chain->calls;
    size_t tokens = call->rows / call->node->batches;
    if (token % tokens >= pm_cpu_batch_of(call, token / tokens).rows)
        return;
    const pm_cpu_narrowing *narrowing = &product->narrowing;
    const float *x = pm_cpu_product_input(call, token);
    for (size_t column = 0, columns = call->inputs[0].columns; column < columns; column += PM_SPAN)
        narrowing->narrow(x + column, PM_MIN(PM_SPAN, columns - column), narrowing->centre,
                          (void *)pm_cpu_span_of(product, token, column));
}

static bool are_same(const pm_cpu_prepared *a, const pm_cpu_prepared *b) {
    return a->narrowing.narrow == b->narrowing.narrow && a->narrowing.centre == b->narrowing.centre &&
           a->value == b->value && a->routes == b->routes && a->streamed == b->streamed;
}

/* What a kernel reads next lies next in memory: a token's spans when streaming, else a span's tokens. */
static void prepare(pm_cpu_workspace *workspace, pm_cpu_product *product, bool streamed) {
    const pm_cpu_call *call = product->chain->calls;
    pm_cpu_prepared needed = {product->narrowing, call->node->inputs[0],
                              pm_is_routed(call->node) ? call->node->inputs[2] : PM_NO_VALUE, streamed};
    size_t columns = call->inputs[0].columns;
    product->x = workspace->shared;
    product->token_pitch = needed.narrowing.span_bytes * (streamed ? PM_DIVIDE_UP(columns, PM_SPAN) : 1);
    product->span_pitch = needed.narrowing.span_bytes * (streamed ? 1 : call->rows);
    if (!are_same(&workspace->prepared, &needed))
        pm_cpu_for_rows(workspace->pool, call->rows, columns, prepare_token, product);
    workspace->prepared = needed;
}

pm_cpu_share pm_cpu_share_of(const pm_cpu_product *product, size_t task) {
    const pm_cpu_call *call = product->chain->calls;
    size_t number = task / product->batch_tasks;
    pm_cpu_batch batch = pm_cpu_batch_of(call, number);
    size_t across = PM_DIVIDE_UP(call->output.columns, product->task_outputs);
    size_t token = PM_MIN(task % product->batch_tasks / across * product->task_tokens, batch.rows);
    size_t output = task % across * product->task_outputs;
    return (pm_cpu_share){{number * (call->rows / call->node->batches) + token,
                           PM_MIN(product->task_tokens, batch.rows - token), output,
                           PM_MIN(product->task_outputs, call->output.columns - output)},
                          batch.weights,
                          pm_cpu_piece(&batch.weights, 0, 0)};
}

void pm_cpu_finish(const pm_cpu_product *product, pm_cpu_region region) {
    for (size_t i = 1; i < product->chain->count; i++)
        product->workspace->kernels->pointwise(&product->chain->calls[i], region);
}

/* Streaming costs more for each token than panels do, and spares their unpacking. Short rows spend it on adding lanes.
 */
static size_t most_streamed_tokens(const pm_cpu_product *product, const pm_cpu_operand *weights) {
    enum { WITH_CODES = 8, WITH_FLOATS = 2 * PM_JOINT_TOKENS };
    if (weights->columns < PM_SPAN)
        return PM_MOST_STREAMED_TOKENS;
    return product->workspace->kernels->types[weights->type].dots ? WITH_FLOATS : WITH_CODES;
}

void pm_cpu_matmul(pm_cpu_workspace *workspace, const pm_cpu_chain *chain) {
    const pm_cpu_call *call = chain->calls;
    const pm_cpu_operand *weights = &call->inputs[1];
    const pm_cpu_integer_kernels *integer =
        workspace->may_narrow ? workspace->kernels->types[weights->type].integer : NULL;
    pm_cpu_product product = {workspace,
                              chain,
                              integer,
                              integer ? integer->narrowing() : copying,
                              .x = call->inputs[0].bytes,
                              .token_pitch = call->inputs[0].row_bytes,
                              .span_pitch = copying.span_bytes};
    for (uint32_t plane = 0; plane < PM_MAX_PLANES; plane++) {
        product.stored_row_bytes[plane] = pm_plane_row_bytes(weights->type, plane, weights->columns);
        product.stored_span_bytes[plane] = pm_plane_offset(weights->type, plane, PM_SPAN);
    }
    size_t tokens = call->rows / call->node->batches;
    bool streamed = tokens <= most_streamed_tokens(&product, weights);
    if (product.integer || needs_a_copy(call))
        prepare(workspace, &product, streamed);
    pm_task task = (streamed ? pm_cpu_plan_streams : pm_cpu_plan_panels)(&product, tokens);
    product.batch_tasks =
        PM_DIVIDE_UP(call->output.columns, product.task_outputs) * PM_DIVIDE_UP(tokens, product.task_tokens);
    pm_pool_run(workspace->pool, call->node->batches * product.batch_tasks, task, &product);
}
