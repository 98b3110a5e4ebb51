/* Copies a step from its result back to what it reads, telling each op the shape that is wanted of it. */
#include "check/excerpt.h"

#include "tensor/builder.h"

#include <math.h>

/* Rows of weights that fill the widest workgroup, and whole blocks of any type where a second product reads them. */
enum { KEPT_PLACES = 256 };
enum { KEPT_BATCHES = 2, KEPT_TABLE_ROWS = 5, MOST_INPUT_VALUES = 1 << 22, MOST_COPIES = 32 };

typedef struct cutter {
    pm_excerpt *excerpt;
    const pm_schedule *s;
    const pm_step *first, *last;
    pm_excerpt_size size;
    struct {
        pm_value original, copy;
    } copies[MOST_COPIES];
    size_t copy_count;
} cutter;

typedef struct shape {
    pm_rows rows;
    uint32_t columns;
} shape;

static bool is_attention(const pm_node *node) {
    return node->op == PM_OP_ATTENTION || node->op == PM_OP_DENSE_ATTENTION;
}

bool pm_can_excerpt(const pm_schedule *s, const pm_step *step) {
    return step->kind == PM_STEP_PRODUCT || step->kind == PM_STEP_NORM || is_attention(pm_node_of(s, step->node));
}

static bool comes_from_outside(const cutter *c, pm_value value) {
    for (const pm_step *step = c->s->steps.items; step < c->last; step++)
        if (step->result == value && step != c->first)
            return true;
    return !pm_node_runs(pm_node_of(c->s, value));
}

/* A matrix ends in the same part of a tile as before, and keeps whole heads. */
static uint32_t kept_places(const pm_schedule *s, const pm_step *product) {
    uint32_t places = pm_node_of(s, product->node)->columns;
    uint32_t kept = product->rope == PM_NO_VALUE
                        ? KEPT_PLACES + places % KEPT_PLACES
                        : PM_ROUND_UP(KEPT_PLACES, pm_node_of(s, product->rope)->rope.head_size);
    return PM_MIN(places, kept);
}

static uint32_t batches_of(const pm_node *node) {
    return node->op == PM_OP_MATMUL ? node->batches : is_attention(node) ? node->attention.batches : 1;
}

static uint32_t kept_batches(const pm_node *node) {
    return PM_MIN(batches_of(node), KEPT_BATCHES);
}

static pm_value add_tensor(cutter *c, const pm_gpu_tensor *like, shape wanted) {
    pm_excerpt *excerpt = c->excerpt;
    if (excerpt->tensor_count == PM_MOST_EXCERPT_TENSORS)
        return PM_REFUSE(&excerpt->graph, "a step reads more than %d tensors", PM_MOST_EXCERPT_TENSORS);
    pm_gpu_tensor *tensor = &excerpt->tensors[excerpt->tensor_count++];
    *tensor = *like;
    tensor->base.rows = wanted.rows.most;
    tensor->base.columns = wanted.columns;
    tensor->base.stacked = PM_MIN(like->base.stacked, KEPT_BATCHES);
    tensor->part_rows = like->base.stacked ? wanted.rows.most : PM_MAX(like->part_rows, wanted.rows.most);
    tensor->part_count = 1;
    return pm_graph_tensor(&excerpt->graph, &tensor->base);
}

static pm_value add_source(cutter *c, pm_value value, shape wanted) {
    static pumice_buffer *const no_parts[1];
    const pm_gpu_tensor routing_table = {{PM_TYPE_F32, .layout = PM_LAYOUT_ARRAY}, .parts = (pumice_buffer **)no_parts};
    const pm_gpu_tensor *tensor = pm_gpu_tensor_of(c->s->graph, value);
    pm_op op = pm_node_of(c->s, value)->op;
    if (tensor || op == PM_OP_ROUTE)
        return add_tensor(c, tensor ? tensor : &routing_table, wanted);
    if (op == PM_OP_INDICES || op == PM_OP_LOAD_INDICES)
        return pm_graph_indices(&c->excerpt->graph, wanted.rows);
    pm_value input = pm_graph_input(&c->excerpt->graph, wanted.rows, wanted.columns);
    /* Only an op's result can be stored as f16. */
    return c->s->values[value].type == PM_TYPE_F16 ? pm_graph_scale(&c->excerpt->graph, input, 1) : input;
}

static pm_rows table_rows(const pm_node *table) {
    return (pm_rows){PM_MIN(table->rows.most, KEPT_TABLE_ROWS)};
}

/* One is never written. */
static pm_rows cache_rows(shape written) {
    return (pm_rows){written.rows.most + 1};
}

static shape product_input(const cutter *c, const pm_node *node, uint32_t index, shape result) {
    const pm_node *x = pm_node_of(c->s, node->inputs[0]);
    bool is_chained = c->first->kind == PM_STEP_PRODUCT && node->inputs[0] == c->first->result;
    uint32_t columns = is_chained ? kept_places(c->s, c->first) : x->columns;
    if (index == 0)
        return (shape){node->reads_tokens ? table_rows(x) : result.rows, columns};
    if (index == 1)
        return (shape){{result.columns * (pm_is_routed(node) ? 1 : kept_batches(node))}, columns};
    return (shape){{1}, kept_batches(node) + result.rows.most};
}

static shape attention_input(const cutter *c, const pm_node *node, uint32_t index, shape result) {
    const pm_node *input = pm_node_of(c->s, node->inputs[index]);
    uint32_t batches = kept_batches(node);
    if (index == 0)
        return (shape){result.rows, input->columns};
    if (node->op == PM_OP_DENSE_ATTENTION) {
        uint32_t keys = PM_MAX(c->size.keys, node->attention.causal ? result.rows.most / batches : 0);
        keys = PM_MIN(keys, input->rows.most / node->attention.batches);
        return (shape){{index == 3 ? batches : batches * keys}, input->columns};
    }
    uint32_t tables = node->attention.separate ? node->rows.most : 1;
    uint32_t pages = PM_MIN(pm_node_of(c->s, node->inputs[4])->rows.most / tables, c->size.keys / PM_PAGE_ROWS);
    if (index < 3)
        return (shape){{pages * PM_PAGE_ROWS}, input->columns};
    return (shape){index == 3 ? result.rows : (pm_rows){pages * (node->attention.separate ? result.rows.most : 1)}, 1};
}

/* What an op needs of an input, to give this result. */
static shape input_shape(const cutter *c, const pm_node *node, uint32_t index, shape result) {
    const pm_node *input = pm_node_of(c->s, node->inputs[index]);
    if (node->op == PM_OP_MATMUL)
        return product_input(c, node, index, result);
    if (is_attention(node))
        return attention_input(c, node, index, result);
    if (node->op == PM_OP_CACHE_WRITE)
        return (shape){index == 0 ? cache_rows(result) : result.rows, result.columns};
    if (node->op == PM_OP_GATHER)
        return (shape){index == 0 ? table_rows(input) : result.rows, result.columns};
    if (node->op == PM_OP_ROPE && index == 1)
        return (shape){node->input_count > 2 ? table_rows(input) : result.rows, input->columns};
    return (shape){pm_same_rows(input, node) ? result.rows : (pm_rows){1},
                   input->columns == node->columns ? result.columns : 1};
}

/* Numbers that no kernel is specialised on become ones that suit data of order 1. A step function would turn rounding
 * errors into whole ones, so its place goes to the activation that is most like it. */
static void tame(pm_node *node, uint32_t columns) {
    if (node->op == PM_OP_MATMUL) {
        node->batches = kept_batches(node);
    } else if (is_attention(node)) {
        node->attention.batches = kept_batches(node);
        node->attention.scale = fminf(8 / sqrtf((float)node->attention.head_size), 1);
        node->attention.cap = node->attention.cap > 0 ? 6 : 0;
    } else if (node->op == PM_OP_SCALE) {
        node->factor = 0.75F;
    } else if (node->op == PM_OP_RMS_NORM || node->op == PM_OP_LAYER_NORM) {
        node->epsilon = 0.01F;
        node->norm_size = columns;
    } else if (node->op == PM_OP_UNARY && (node->unary == PM_UNARY_STEP || node->unary == PM_UNARY_ROUND_BF16)) {
        node->unary = PM_UNARY_RELU;
    }
}

static pm_value copy(cutter *c, pm_value value, shape wanted) {
    pm_graph *graph = &c->excerpt->graph;
    for (size_t i = 0; i < c->copy_count && graph->error.status == PUMICE_OK; i++) {
        const pm_node *earlier = pm_node_at(graph, c->copies[i].copy);
        if (c->copies[i].original == value && earlier->rows.most == wanted.rows.most &&
            earlier->rows.extent == wanted.rows.extent && earlier->columns == wanted.columns)
            return c->copies[i].copy;
    }
    pm_value made;
    if (comes_from_outside(c, value)) {
        made = add_source(c, value, wanted);
    } else {
        const pm_node *original = pm_node_of(c->s, value);
        pm_node node = *original;
        for (uint32_t i = 0; i < node.input_count; i++)
            node.inputs[i] = copy(c, original->inputs[i], input_shape(c, original, i, wanted));
        node.is_output = false;
        tame(&node, wanted.columns);
        made = pm_append_node(graph, node, node.op == PM_OP_CACHE_WRITE ? cache_rows(wanted) : wanted.rows,
                              wanted.columns);
    }
    if (c->copy_count < MOST_COPIES) {
        c->copies[c->copy_count].original = value;
        c->copies[c->copy_count++].copy = made;
    }
    return made;
}

/* A step that narrows its result for a product has no other form of it, so that product comes along. */
static const pm_step *last_step_for(const pm_schedule *s, const pm_step *step) {
    const pm_step *last = step;
    while (s->values[step->result].has_loose_scales && pm_node_of(s, last->node)->inputs[0] != step->result)
        last++;
    return last;
}

void pm_excerpt_cut(pm_excerpt *excerpt, const pm_schedule *s, const pm_step *step, pm_excerpt_size size) {
    *excerpt = (pm_excerpt){0};
    cutter c = {excerpt, s, step, last_step_for(s, step), size};
    const pm_node *node = pm_node_of(s, step->node);
    uint32_t rows = PM_MIN(size.rows, PM_MAX(MOST_INPUT_VALUES / pm_node_of(s, step->input)->columns, 3));
    shape result = {{kept_batches(node) * PM_MIN(node->rows.most / batches_of(node), rows), node->rows.extent != 0},
                    c.last->kind == PM_STEP_PRODUCT ? kept_places(s, c.last) : node->columns};
    pm_value last = copy(&c, c.last->result, result);
    if (c.last->cache_write == PM_NO_VALUE)
        pm_graph_output(&excerpt->graph, last);
}
