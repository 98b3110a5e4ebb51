/* A circuit as the fast evaluators take it: the same bits from ops that are short and few in kind. */
#pragma once

#include "circuit/wires.h"

enum { PM_MOST_TERMS = 32, PM_MOST_CHOICES = 8 };
/* Products of two values on this grid, and all sums of those, are zero or normal. */
enum { PM_SAFE_GRID = PM_NORMAL_GRID / 2 };

/* Constants are folded, no op is a boolean, and no form passes PM_MOST_TERMS. A table with more than PM_MOST_CHOICES
 * entries holds only constants: it is a lookup, and its values are in `constants`. */
typedef struct pm_circuit_program {
    pm_wires wires;
    uint32_t source_count, output_count;
    /* Where ranges had to be assumed, output 0 is 1 for a record that breaks one, whose other outputs then mean
     * nothing. The circuit's own outputs follow. */
    bool has_doubt;
    uint32_t *outputs;
    pm_words constants;
    uint32_t *table_starts; /* by wire, for lookups */
    /* By wire. GPUs may flush subnormals and lose the sign of a zero, so there these values are held as u32. */
    bool *emulated;
    bool *needs_sign; /* by wire: it may be -0, and that may reach an output */
} pm_circuit_program;

/* `sizes` is NULL, or for a circuit that is not proven finite holds the largest magnitude seen on each wire. */
pumice_status pm_circuit_lower(const pm_wires *wires, const pumice_circuit_info *info, const float *sizes,
                               pm_circuit_program *program, pumice_error *err);
void pm_circuit_program_free(pm_circuit_program *program);

/* Whether a form of an emulated wire is worth leaving to the hardware for the records whose operands are on the safe
 * grid. */
bool pm_can_guard(const pm_circuit_program *program, uint32_t wire, pumice_sum form);

static inline bool pm_is_lookup(const pumice_op *op) {
    return op->kind == PUMICE_OP_INDEX && op->other.count > PM_MOST_CHOICES;
}

/* The operands, from op->form.terms on, that an evaluator reads as wires. */
static inline uint32_t pm_read_count(const pumice_op *op) {
    return pm_is_lookup(op) ? op->form.count : pm_operand_count(op);
}

static inline bool pm_is_literal(const pumice_op *op) {
    return op->kind == PUMICE_OP_AFFINE && op->form.count == 0;
}

static inline uint32_t pm_statement_count(const pumice_op *op) {
    return op->kind == PUMICE_OP_AFFINE ? op->form.count : pm_read_count(op) + (op->kind == PUMICE_OP_REGLU);
}
