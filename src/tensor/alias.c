#include "tensor/alias.h"

typedef struct finder {
    const pm_node *nodes;
    pm_value_layout layout;
    pm_alias *aliases;
} finder;

pumice_range pm_storage_span(const pm_node *node) {
    const pm_storage *storage = &node->storage;
    uint64_t start = storage->range.buffer ? storage->range.offset : (uintptr_t)storage->host;
    uint64_t end = storage->has_spare_gaps ? storage->count : pm_view_end(&node->view);
    return (pumice_range){storage->range.buffer, start + node->view.offset * sizeof(float),
                          (end - node->view.offset) * sizeof(float)};
}

static bool overlap(pumice_range a, pumice_range b) {
    return a.buffer == b.buffer && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

static uint64_t bytes_of(const pm_node *node) {
    return (uint64_t)node->rows.most * node->columns * sizeof(float);
}

static bool is_padded(const finder *f, const pm_node *node) {
    return node->columns % f->layout.row_multiple != 0 && node->op != PM_OP_LOAD_INDICES;
}

static bool is_its_input(const finder *f, const pm_node *node) {
    if (node->op != PM_OP_VIEW)
        return false;
    const pm_node *input = &f->nodes[node->inputs[0]];
    bool pads_alike = node->columns == input->columns || !(is_padded(f, node) || is_padded(f, input));
    return pm_view_is_contiguous(&node->view) && node->view.offset == 0 && pads_alike && !node->is_output;
}

/* An op inside a step reads its inputs where the step ends, and a view that is its input keeps that in use. */
static void find_last_uses(const finder *f, const pm_steps *steps, pm_value count) {
    size_t later_steps = steps->count;
    for (pm_value value = count; value-- > 0;) {
        const pm_node *node = &f->nodes[value];
        pm_alias *alias = &f->aliases[value];
        bool ends_step = later_steps > 0 && steps->items[later_steps - 1].result == value;
        later_steps -= ends_step;
        alias->is_its_input = is_its_input(f, node);
        pm_value use = !ends_step || alias->is_its_input ? PM_MAX(alias->last_use, value) : value;
        for (uint32_t i = 0; i < node->input_count; i++)
            f->aliases[node->inputs[i]].last_use = PM_MAX(f->aliases[node->inputs[i]].last_use, use);
    }
}

static bool has_its_padding(const finder *f, const pm_node *node, const pm_node *value) {
    const pm_view *view = &node->view;
    return node->storage.has_spare_gaps && view->rank == 2 && view->shape[0] == value->rows.most &&
           view->strides[0] == PM_ROUND_UP(value->columns, f->layout.row_multiple) && view->strides[1] == 1;
}

/* Whether the storage under a load or a store is laid out as this value is, with or without padding. */
static bool lies_as_value(const finder *f, const pm_node *node, const pm_node *value, bool padded) {
    pumice_range span = pm_storage_span(node);
    bool has_its_layout =
        padded ? has_its_padding(f, node, value) : pm_view_is_contiguous(&node->view) && span.size == bytes_of(value);
    return has_its_layout && span.offset % f->layout.alignment == 0 && span.size <= f->layout.largest_bytes &&
           !value->is_output;
}

static bool load_can_stay(const finder *f, pm_value load) {
    const pm_node *node = &f->nodes[load];
    for (const pm_node *later = node + 1; later <= &f->nodes[f->aliases[load].last_use]; later++)
        if (later->op == PM_OP_CALLBACK ||
            (later->op == PM_OP_STORE && overlap(pm_storage_span(node), pm_storage_span(later))))
            return false;
    return lies_as_value(f, node, node, is_padded(f, node));
}

/* Whether a step would spoil a loaded value that is still needed, were it to write to `span`. */
static bool spoils_a_load(const finder *f, const pm_step *step, pumice_range span) {
    bool writes_what_it_read =
        step->kind == PM_STEP_POINTWISE && step->rope == PM_NO_VALUE && step->norm == PM_NO_VALUE;
    for (pm_value value = 0; value < step->result; value++) {
        const pm_alias *alias = &f->aliases[value];
        if (!alias->lies_in || alias->last_use < step->result)
            continue;
        pumice_range held = pm_storage_span(alias->lies_in);
        held.size = bytes_of(&f->nodes[value]);
        bool is_in_place = writes_what_it_read && alias->last_use == step->result && held.offset == span.offset &&
                           held.size == span.size;
        if (overlap(held, span) && !is_in_place)
            return true;
    }
    return false;
}

/* A kernel cannot bind less than one whole group of values. */
static bool can_omit_padding(const finder *f, const pm_step *step) {
    return pm_stores_through_epilogue(step) &&
           bytes_of(&f->nodes[step->result]) >= f->layout.row_multiple * sizeof(float);
}

/* The store must be the result's last use, and only views that are their inputs may come between. */
static void write_straight_to_storage(const finder *f, const pm_step *step) {
    pm_value last = f->aliases[step->result].last_use;
    const pm_node *store = &f->nodes[last];
    if (last <= step->result || store->op != PM_OP_STORE)
        return;
    for (pm_value value = step->result + 1; value <= last; value++)
        if (f->nodes[value].inputs[0] != value - 1 || (value < last && !f->aliases[value].is_its_input))
            return;
    const pm_node *result = &f->nodes[step->result];
    bool omits_padding = is_padded(f, result) && !has_its_padding(f, store, result) && can_omit_padding(f, step);
    if (!lies_as_value(f, store, result, is_padded(f, result) && !omits_padding) ||
        spoils_a_load(f, step, pm_storage_span(store)))
        return;
    f->aliases[step->result].lies_in = f->aliases[last].lies_in = store;
    f->aliases[step->result].omits_padding = omits_padding;
}

void pm_find_aliases(const pm_graph *graph, const pm_steps *steps, pm_value_layout layout, pm_alias *aliases) {
    finder f = {graph->nodes.items, layout, aliases};
    find_last_uses(&f, steps, (pm_value)graph->nodes.count);
    for (size_t i = 0; i < steps->count; i++) {
        const pm_step *step = &steps->items[i];
        const pm_node *node = &f.nodes[step->result];
        pm_alias *alias = &aliases[step->result];
        if (node->op == PM_OP_LOAD || node->op == PM_OP_LOAD_INDICES)
            alias->lies_in = load_can_stay(&f, step->result) ? node : NULL;
        else if (alias->is_its_input)
            alias->lies_in = aliases[node->inputs[0]].lies_in;
        else
            write_straight_to_storage(&f, step);
    }
}
