#include "circuit/wires.h"

#include <math.h>
#include <string.h>

/* An op's key is its other fields in the room of this many terms, and then its terms. */
enum { HEAD_TERMS = 3 };

void pm_wires_free(pm_wires *wires) {
    pm_free(wires->nodes.items);
    pm_free(wires->key.items);
    pm_map_free(&wires->known);
    pm_arena_free(&wires->arena);
}

pumice_status pm_wires_check(const pm_wires *wires, pumice_error *err) {
    pumice_status status = wires->error.status;
    return status ? pm_fail(err, status, "%s", wires->error.message) : PUMICE_OK;
}

const pm_circuit_node *pm_wire_node(const pm_wires *wires, uint32_t wire) {
    static const pm_circuit_node zero = {.op.kind = PUMICE_OP_AFFINE};
    return wires->error.status ? &zero : &wires->nodes.items[wire];
}

static uint32_t push(pm_wires *wires, pm_circuit_node node) {
    if (wires->nodes.count == PM_MOST_WIRES)
        return pm_wires_fail(wires, PUMICE_ERR_UNSUPPORTED, "the circuit has more than %d ops", PM_MOST_WIRES);
    return PM_PUSH(&wires->nodes, node) ? (uint32_t)wires->nodes.count - 1 : pm_wires_fail_memory(wires);
}

uint32_t pm_wires_source(pm_wires *wires, uint32_t cell, pm_facts facts) {
    static const pumice_term none[1];
    pumice_op op = {PUMICE_OP_SOURCE, (int32_t)cell, .form.terms = none, .other.terms = none};
    return wires->error.status ? 0 : push(wires, (pm_circuit_node){op, facts});
}

static void write_key(pumice_term *key, const pumice_op *op) {
    *key++ = (pumice_term){op->kind, op->form.bias};
    *key++ = (pumice_term){(uint32_t)op->first, op->other.bias};
    *key++ = (pumice_term){op->form.count};
    for (uint32_t i = 0; i < op->form.count; i++)
        *key++ = op->form.terms[i];
    for (uint32_t i = 0; i < op->other.count; i++)
        *key++ = op->other.terms[i];
}

static bool is_finite(pumice_sum sum) {
    for (uint32_t i = 0; i < sum.count; i++)
        if (!isfinite(sum.terms[i].weight))
            return false;
    return isfinite(sum.bias);
}

uint32_t pm_wires_add(pm_wires *wires, pumice_op op) {
    if (!is_finite(op.form) || !is_finite(op.other))
        return pm_wires_fail(wires, PUMICE_ERR_UNSUPPORTED, "a bias or a weight is an infinity or a NaN");
    size_t operands = pm_operand_count(&op), wire;
    if (wires->error.status || !PM_RESERVE(&wires->key, HEAD_TERMS + operands))
        return pm_wires_fail_memory(wires);
    write_key(wires->key.items, &op);
    pm_span key = {(const char *)wires->key.items, (HEAD_TERMS + operands) * sizeof(pumice_term)};
    bool is_shared = wires->shares_ops || operands == 0;
    if (is_shared && pm_map_get(&wires->known, key, &wire))
        return (uint32_t)wire;
    if ((wires->operand_count += operands) > PM_MOST_OPERANDS)
        return pm_wires_fail(wires, PUMICE_ERR_UNSUPPORTED, "the circuit has more than %d terms and table entries",
                             PM_MOST_OPERANDS);
    pumice_term *kept = PM_ARENA_NEW(&wires->arena, pumice_term, HEAD_TERMS + operands);
    if (!kept)
        return pm_wires_fail_memory(wires);
    key.bytes = memcpy(kept, key.bytes, key.size);
    op.form.terms = kept + HEAD_TERMS;
    op.other.terms = op.form.terms + op.form.count;
    wire = push(wires, (pm_circuit_node){op, pm_facts_of_op(wires->nodes.items, &op)});
    return !is_shared || pm_map_put(&wires->known, key, wire) ? (uint32_t)wire : pm_wires_fail_memory(wires);
}

uint32_t pm_wires_affine(pm_wires *wires, pumice_sum form) {
    return pm_wires_add(wires, (pumice_op){PUMICE_OP_AFFINE, .form = form});
}

uint32_t pm_wires_constant(pm_wires *wires, float value) {
    return pm_wires_affine(wires, (pumice_sum){value});
}

uint32_t pm_wires_index(pm_wires *wires, pumice_sum position, const uint32_t *table, size_t count, uint32_t flags) {
    uint32_t below = flags & PUMICE_ZERO_BELOW ? 1 : 0, above = flags & PUMICE_ZERO_ABOVE ? 1 : 0;
    pumice_term *entries = PM_NEW(pumice_term, count + 2);
    if (!entries)
        return pm_wires_fail_memory(wires);
    entries[0].wire = entries[below + count].wire = flags ? pm_wires_constant(wires, 0) : 0;
    for (size_t i = 0; i < count; i++)
        entries[below + i].wire = table[i];
    pumice_sum listed = {0, below + (uint32_t)count + above, entries};
    uint32_t wire = pm_wires_add(wires, (pumice_op){PUMICE_OP_INDEX, -(int32_t)below, position, listed});
    pm_free(entries);
    return wire;
}

pumice_op pm_wires_renumber(pm_wires *wires, const pumice_op *op, const uint32_t *numbers, pm_terms *terms) {
    if (!PM_RESERVE(terms, (size_t)pm_operand_count(op) + 1)) {
        (void)pm_wires_fail_memory(wires);
        return (pumice_op){PUMICE_OP_AFFINE};
    }
    for (uint32_t i = 0; i < pm_operand_count(op); i++)
        terms->items[i] = (pumice_term){numbers[op->form.terms[i].wire], op->form.terms[i].weight};
    pumice_op copy = *op;
    copy.form.terms = terms->items;
    copy.other.terms = terms->items + op->form.count;
    return copy;
}

bool pm_wires_may_overflow(const pm_wires *wires) {
    for (size_t wire = 0; wire < wires->nodes.count; wire++)
        if (wires->nodes.items[wire].facts.overflows)
            return true;
    return false;
}

uint32_t *pm_wires_layers(const pm_wires *wires) {
    uint32_t *layers = PM_NEW(uint32_t, wires->nodes.count);
    for (size_t wire = 0; layers && wire < wires->nodes.count; wire++) {
        const pumice_op *op = &wires->nodes.items[wire].op;
        layers[wire] = op->kind != PUMICE_OP_SOURCE;
        for (uint32_t i = 0; i < pm_operand_count(op); i++)
            layers[wire] = PM_MAX(layers[wire], layers[op->form.terms[i].wire] + 1);
    }
    return layers;
}

#define UNPLACED UINT32_MAX

typedef struct visit {
    uint32_t wire, step;
} visit;

typedef struct extraction {
    const pm_circuit_node *nodes;
    pm_wires *kept;
    uint32_t *layers, *numbers;
    visit *path;
    pm_terms terms;
} extraction;

/* Depth first, and the deepest operands before the others, which are then made just before their use. */
static void place(extraction *e, uint32_t output) {
    size_t depth = 0;
    if (e->numbers[output] == UNPLACED)
        e->path[depth++] = (visit){output};
    while (depth > 0) {
        visit *at = &e->path[depth - 1];
        const pumice_op *op = &e->nodes[at->wire].op;
        uint32_t count = pm_operand_count(op), step = at->step++;
        if (step == 2 * count) {
            e->numbers[at->wire] = pm_wires_add(e->kept, pm_wires_renumber(e->kept, op, e->numbers, &e->terms));
            depth--;
            continue;
        }
        uint32_t operand = op->form.terms[step < count ? step : step - count].wire;
        if (e->numbers[operand] == UNPLACED && (step >= count || e->layers[operand] + 1 == e->layers[at->wire]))
            e->path[depth++] = (visit){operand};
    }
}

pumice_status pm_wires_extract(const pm_wires *all, uint32_t *outputs, size_t count, pm_wires *kept,
                               pumice_error *err) {
    PM_TRY(pm_wires_check(all, err));
    size_t wires = all->nodes.count;
    extraction e = {all->nodes.items, kept, pm_wires_layers(all), PM_NEW(uint32_t, wires), PM_NEW(visit, wires)};
    if (e.layers && e.numbers && e.path) {
        for (size_t wire = 0; wire < wires; wire++) {
            const pm_circuit_node *node = &e.nodes[wire];
            bool is_source = node->op.kind == PUMICE_OP_SOURCE;
            e.numbers[wire] = is_source ? pm_wires_source(kept, (uint32_t)node->op.first, node->facts) : UNPLACED;
        }
        for (size_t i = 0; i < count; i++) {
            place(&e, outputs[i]);
            outputs[i] = e.numbers[outputs[i]];
        }
    } else {
        (void)pm_wires_fail_memory(kept);
    }
    pm_map_free(&kept->known);
    pm_free(e.terms.items);
    pm_free(e.path);
    pm_free(e.numbers);
    pm_free(e.layers);
    return pm_wires_check(kept, err);
}
