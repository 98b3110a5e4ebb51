/* A list of ops in which each reads only earlier ones, with the facts of each. */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "circuit/facts.h"

enum { PM_MOST_WIRES = 1 << 22, PM_MOST_OPERANDS = 1 << 26, PM_MOST_CELLS = 1 << 20 };

typedef PM_LIST(pumice_term) pm_terms;
typedef PM_LIST(uint32_t) pm_words;

/* Zero is empty. After a failure, which stays in `error`, every call gives wire 0 and pm_wire_node a zero constant. */
typedef struct pm_wires {
    PM_LIST(pm_circuit_node) nodes;
    pm_arena arena;  /* the terms */
    bool shares_ops; /* equal ops are kept once; equal constants always are */
    pm_map known;
    pm_terms key;
    size_t operand_count;
    pumice_error error;
} pm_wires;

void pm_wires_free(pm_wires *wires);
/* Keeps the first failure only. Evaluates to wire 0. */
#define pm_wires_fail(wires, ...) ((wires)->error.status ? 0U : (pm_error_set(&(wires)->error, __VA_ARGS__), 0U))
#define pm_wires_fail_memory(wires) pm_wires_fail(wires, PUMICE_ERR_MEMORY, "out of memory")
pumice_status pm_wires_check(const pm_wires *wires, pumice_error *err);

const pm_circuit_node *pm_wire_node(const pm_wires *wires, uint32_t wire);

/* A source's `first` is the number of its cell. */
uint32_t pm_wires_source(pm_wires *wires, uint32_t cell, pm_facts facts);
/* Copies the terms. */
uint32_t pm_wires_add(pm_wires *wires, pumice_op op);
uint32_t pm_wires_affine(pm_wires *wires, pumice_sum form);
uint32_t pm_wires_constant(pm_wires *wires, float value);
/* An index with pumice_table_flags. */
uint32_t pm_wires_index(pm_wires *wires, pumice_sum position, const uint32_t *table, size_t count, uint32_t flags);

/* PM_SUM(bias, {wire, weight}, ...) lasts to the end of the block. */
#define PM_SUM(bias, ...) \
    ((pumice_sum){bias, sizeof((pumice_term[]){__VA_ARGS__}) / sizeof(pumice_term), (pumice_term[]){__VA_ARGS__}})
/* The form whose bits are the wire's: of all biases, only -0 leaves both zeros as they are. */
#define PM_COPY_OF(wire) PM_SUM(-0.0F, {wire, 1})

/* Both parts of an op that a list holds lie together, from op->form.terms on. */
static inline uint32_t pm_operand_count(const pumice_op *op) {
    return op->form.count + op->other.count;
}

/* Copies an op's terms to `terms`, which the result borrows, with each wire replaced by its entry in `numbers`. */
pumice_op pm_wires_renumber(pm_wires *wires, const pumice_op *op, const uint32_t *numbers, pm_terms *terms);

/* Fills the empty `kept` with all sources and then what the outputs need, in an order that keeps few values waiting,
 * and renumbers the outputs. */
pumice_status pm_wires_extract(const pm_wires *all, uint32_t *outputs, size_t count, pm_wires *kept, pumice_error *err);
#define PM_OVERFLOW_MESSAGE "the declared ranges allow an infinity or a NaN"
bool pm_wires_may_overflow(const pm_wires *wires);
/* For pm_free: each wire's layer, which is 0 for a source and else 1 more than its deepest operand's. */
uint32_t *pm_wires_layers(const pm_wires *wires);
