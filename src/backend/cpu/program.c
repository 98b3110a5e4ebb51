/* Programs: each graph's values get places in one shared block of memory, and a run walks the nodes in order. */
#include "backend/cpu/program.h"

#include "backend/cpu/ops.h"
#include "backend/cpu/positions.h"
#include "tensor/alias.h"
#include "tensor/plan.h"

/* The ops of a chain all run where its last one stands, and in that one's memory. Each other op is a chain of one. */
typedef struct link {
    pm_value first, next, last;
} link;

typedef struct planned_graph {
    const pm_graph *graph;
    pm_block *places; /* one for each node; empty for what lies elsewhere */
    pm_alias *aliases;
    link *links;
} planned_graph;

struct pm_program {
    const pm_cpu_backend *backend;
    pm_program_options options;
    pm_arena arena;
    planned_graph *graphs;
    uint8_t *memory; /* the values, then the workspace's scratch */
    size_t memory_bytes;
    pm_cpu_workspace workspace;
};

static uint8_t *address_of(const pm_program *program, const planned_graph *plan, pm_value value) {
    while (plan->aliases[value].is_its_input)
        value = plan->graph->nodes.items[value].inputs[0];
    value = plan->links[value].last;
    const pm_node *mover = plan->aliases[value].lies_in;
    if (mover)
        return (uint8_t *)((float *)mover->storage.host + mover->view.offset);
    const pm_cpu_tensor *tensor = (const pm_cpu_tensor *)pm_graph_tensor_of(plan->graph, value);
    return tensor ? tensor->bytes : program->memory + plan->places[value].offset;
}

/* Without extents, gives the largest shape and no memory. */
static pm_cpu_operand bind_value(const pm_program *program, const planned_graph *plan, pm_value value,
                                 const uint32_t *extents) {
    const pm_node *node = &plan->graph->nodes.items[value];
    const pm_tensor *tensor = pm_graph_tensor_of(plan->graph, value);
    pm_type type = tensor ? tensor->type : PM_TYPE_F32;
    pm_cpu_operand operand = {NULL, pm_type_bytes(type, node->columns), type, node->rows.most, node->columns};
    if (extents) {
        operand.stack = tensor ? ((const pm_cpu_tensor *)tensor)->stack : NULL;
        operand.bytes = address_of(program, plan, value);
        operand.rows = node->rows.extent ? extents[node->rows.extent] : node->rows.most;
    }
    return operand;
}

static pm_cpu_call bind_call(const pm_program *program, const planned_graph *plan, pm_value value,
                             const uint32_t *extents) {
    const pm_node *node = &plan->graph->nodes.items[value];
    pm_cpu_call call = {.node = node, .output = bind_value(program, plan, value, extents)};
    for (uint32_t i = 0; i < node->input_count; i++)
        call.inputs[i] = bind_value(program, plan, node->inputs[i], extents);
    call.rows = node->op == PM_OP_CACHE_WRITE ? call.inputs[1].rows : call.output.rows;
    return call;
}

static bool is_from_host(const pm_node *node) {
    return node->op == PM_OP_INDICES || node->op == PM_OP_INPUT;
}

static bool is_attention(const pm_node *node) {
    return node->op == PM_OP_ATTENTION || node->op == PM_OP_DENSE_ATTENTION;
}

static bool is_resizing(const pm_node *node) {
    return node->op == PM_OP_RESIZE || node->op == PM_OP_LOAD_PICTURE;
}

/* Whether the value is where it belongs without being computed or copied. */
static bool needs_no_work(const planned_graph *plan, pm_value value) {
    const pm_node *node = &plan->graph->nodes.items[value];
    return !pm_node_runs(node) || plan->aliases[value].is_its_input || plan->aliases[value].lies_in == node ||
           plan->links[value].last != value;
}

static bool is_chain(const pm_graph *graph, const pm_step *step) {
    (void)graph;
    return step->kind == PM_STEP_PRODUCT && step->rope == PM_NO_VALUE && step->cache_write == PM_NO_VALUE;
}

/* A step's norm, gather and partner run on their own. Each of its other ops is the one reader of the last. */
static void link_chain(const planned_graph *plan, const pm_step *step) {
    pm_value previous = step->node;
    for (pm_value value = previous + 1; value <= step->result; value++) {
        const pm_node *node = &plan->graph->nodes.items[value];
        if ((node->input_count > 0 && node->inputs[0] == previous) ||
            (node->input_count > 1 && node->inputs[1] == previous)) {
            plan->links[previous] = (link){step->node, value, step->result};
            previous = value;
        }
    }
    plan->links[step->result].first = step->node;
}

/* The defining loops run one op at a time, and copy every load and store. */
static pumice_status find_chains_and_aliases(const pm_program *program, const planned_graph *plan, pumice_error *err) {
    bool fuses = !program->options.reference && !program->options.unfused && program->backend->kernels->pointwise;
    pm_steps steps = {0};
    pumice_status status = pm_fuse(plan->graph, fuses ? is_chain : NULL, &steps, err);
    for (pm_value value = 0; value < plan->graph->nodes.count; value++)
        plan->links[value] = (link){value, PM_NO_VALUE, value};
    for (size_t i = 0; i < steps.count; i++)
        link_chain(plan, &steps.items[i]);
    pm_value_layout layout = {1, sizeof(float), program->options.reference ? 0 : UINT64_MAX};
    pm_find_aliases(plan->graph, &steps, layout, plan->aliases);
    pm_free(steps.items);
    return status;
}

static pumice_status plan_graph(pm_program *program, const pm_graph *graph, planned_graph *plan, pumice_error *err) {
    if (graph->error.status != PUMICE_OK)
        return pm_fail(err, graph->error.status, "%s", graph->error.message);
    uint32_t count = (uint32_t)graph->nodes.count;
    *plan = (planned_graph){graph, PM_ARENA_NEW(&program->arena, pm_block, count),
                            PM_ARENA_NEW(&program->arena, pm_alias, count), PM_ARENA_NEW(&program->arena, link, count)};
    if (!plan->places || !plan->aliases || !plan->links)
        return pm_fail_memory(err);
    PM_TRY(find_chains_and_aliases(program, plan, err));
    for (uint32_t i = 0; i < count; i++) {
        const pm_node *node = &graph->nodes.items[i];
        const pm_alias *alias = &plan->aliases[i];
        if (node->op == PM_OP_CALLBACK)
            return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the CPU cannot run a graph that holds GPU commands");
        bool lies_elsewhere = pm_graph_tensor_of(graph, i) || alias->is_its_input || alias->lies_in ||
                              node->op == PM_OP_STORE || plan->links[i].last != i;
        uint64_t values = lies_elsewhere ? 0 : (uint64_t)node->rows.most * node->columns;
        if (values > program->backend->base.largest_array_bytes / sizeof(float))
            return pm_fail(err, PUMICE_ERR_MEMORY, "out of memory for %u x %u values", node->rows.most, node->columns);
        plan->places[i] =
            (pm_block){.size = values * sizeof(float),
                       .first = is_from_host(node) ? 0 : i,
                       .last = is_from_host(node) || node->is_output ? count : PM_MAX(alias->last_use, i)};
    }
    uint64_t total = 0;
    PM_TRY(pm_plan_blocks(plan->places, count, PM_CACHE_LINE, &total, err));
    program->memory_bytes = PM_MAX(program->memory_bytes, PM_ROUND_UP(total, PM_CACHE_LINE));
    return PUMICE_OK;
}

static void raise_scratch_size(const pm_program *program, const planned_graph *plan, pm_cpu_scratch_size *size) {
    for (pm_value value = 0; value < plan->graph->nodes.count; value++) {
        pm_cpu_call call = bind_call(program, plan, value, NULL);
        pm_cpu_scratch_size needed = {0};
        if (call.node->op == PM_OP_MATMUL)
            needed = pm_cpu_matmul_scratch(&call);
        else if (is_attention(call.node))
            needed = pm_cpu_attention_scratch(&call);
        else if (is_resizing(call.node))
            needed = pm_cpu_resize_scratch(&call);
        size->shared = PM_MAX(size->shared, PM_ROUND_UP(needed.shared, PM_CACHE_LINE));
        size->per_thread = PM_MAX(size->per_thread, PM_ROUND_UP(needed.per_thread, PM_CACHE_LINE));
    }
}

static pumice_status plan_program(pm_program *program, const pm_graph *graphs, size_t count, pumice_error *err) {
    program->graphs = PM_ARENA_NEW(&program->arena, planned_graph, count);
    if (!program->graphs)
        return pm_fail_memory(err);
    program->memory_bytes = PM_CACHE_LINE;
    pm_cpu_scratch_size scratch = {0};
    for (size_t i = 0; i < count; i++) {
        PM_TRY(plan_graph(program, &graphs[i], &program->graphs[i], err));
        raise_scratch_size(program, &program->graphs[i], &scratch);
    }
    size_t value_bytes = program->memory_bytes;
    program->memory_bytes += scratch.shared + scratch.per_thread * pm_pool_threads(program->backend->pool);
    program->memory = pm_pages_alloc(program->memory_bytes);
    if (!program->memory)
        return pm_fail(err, PUMICE_ERR_MEMORY, "out of memory for %zu bytes of activations", program->memory_bytes);
    pm_pages_prefer_large(program->memory, program->memory_bytes);
    program->workspace = (pm_cpu_workspace){.kernels = program->backend->kernels,
                                            .pool = program->backend->pool,
                                            .may_narrow = program->options.precision != PUMICE_PRECISION_F32,
                                            .shared = program->memory + value_bytes,
                                            .per_thread = program->memory + value_bytes + scratch.shared,
                                            .per_thread_bytes = scratch.per_thread};
    return PUMICE_OK;
}

pumice_status pm_cpu_program_create(pm_backend *backend, const pm_graph *graphs, size_t count,
                                    const pm_program_options *options, pm_program **program, pumice_error *err) {
    *program = PM_NEW(pm_program, 1);
    if (!*program)
        return pm_fail_memory(err);
    (*program)->backend = (const pm_cpu_backend *)backend;
    (*program)->options = *options;
    pumice_status status = plan_program(*program, graphs, count, err);
    if (status != PUMICE_OK) {
        pm_cpu_program_destroy(*program);
        *program = NULL;
    }
    return status;
}

void pm_cpu_program_destroy(pm_program *program) {
    if (!program)
        return;
    if (program->memory)
        pm_pages_free(program->memory, program->memory_bytes);
    pm_arena_free(&program->arena);
    pm_free(program);
}

pm_port pm_cpu_program_port(pm_program *program, size_t graph, pm_value value) {
    const planned_graph *plan = &program->graphs[graph];
    return (pm_port){address_of(program, plan, value), plan->graph->nodes.items[value].columns};
}

pumice_status pm_cpu_check_below(const pm_cpu_operand *indices, uint32_t count, uint64_t limit, const char *what,
                                 pumice_error *err) {
    for (uint32_t i = 0; i < count; i++)
        if (pm_cpu_index(indices, i) >= limit)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s %u is not below %llu", what, pm_cpu_index(indices, i),
                           (unsigned long long)limit);
    return PUMICE_OK;
}

/* The kernels trust extents and indices. */
static pumice_status check_call(const pm_cpu_call *call, pumice_error *err) {
    if (call->output.rows == 0 || call->output.rows > call->node->rows.most)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "extent %u is %u, not from 1 to %u", call->node->rows.extent,
                       call->output.rows, call->node->rows.most);
    if (call->node->op == PM_OP_CACHE_WRITE)
        return pm_cpu_check_below(&call->inputs[2], call->rows, call->output.rows, "cache_write: slot", err);
    return call->node->op == PM_OP_ATTENTION ? pm_cpu_check_positions(call, err) : PUMICE_OK;
}

static bool reads_loaded_indices(const pm_graph *graph, const pm_node *node) {
    for (uint32_t i = 0; i < node->input_count; i++)
        if (graph->nodes.items[node->inputs[i]].op == PM_OP_LOAD_INDICES)
            return true;
    return false;
}

static void run_chain(pm_program *program, const pm_cpu_chain *chain) {
    const pm_cpu_call *call = chain->calls;
    if (program->options.reference)
        for (uint32_t row = 0; row < call->rows; row++)
            pm_cpu_reference_row(call, row);
    else if (call->node->op == PM_OP_MATMUL)
        pm_cpu_matmul(&program->workspace, chain);
    else if (is_attention(call->node))
        pm_cpu_attention(&program->workspace, call);
    else if (is_resizing(call->node))
        pm_cpu_resize(&program->workspace, call);
    else
        pm_cpu_row_op(&program->workspace, call);
}

/* What comes from the host is checked first, so that a run that is refused for it changes nothing. */
pumice_status pm_cpu_program_run(pm_program *program, size_t graph, const uint32_t extents[PM_MAX_EXTENTS],
                                 pumice_error *err) {
    const planned_graph *plan = &program->graphs[graph];
    for (pm_value value = 0; value < plan->graph->nodes.count; value++) {
        pm_cpu_call call = bind_call(program, plan, value, extents);
        if (!reads_loaded_indices(plan->graph, call.node))
            PM_TRY(check_call(&call, err));
    }
    program->workspace.prepared = (pm_cpu_prepared){0};
    for (pm_value value = 0; value < plan->graph->nodes.count; value++) {
        if (needs_no_work(plan, value))
            continue;
        pm_cpu_chain chain;
        chain.count = 0;
        pm_value member = plan->links[value].first;
        do {
            chain.calls[chain.count++] = bind_call(program, plan, member, extents);
            member = plan->links[member].next;
        } while (member != PM_NO_VALUE);
        if (reads_loaded_indices(plan->graph, chain.calls->node))
            PM_TRY(check_call(chain.calls, err));
        run_chain(program, &chain);
    }
    return PUMICE_OK;
}

pumice_status pm_cpu_program_enqueue(pm_program *program, size_t graph, pumice_stream *stream, pumice_error *err) {
    (void)stream;
    return pm_cpu_program_run(program, graph, (uint32_t[PM_MAX_EXTENTS]){0}, err);
}
