/* The loop that defines the ops. Every other evaluator is tested against it. */
#include "circuit/circuit.h"
#include "circuit/floats.h"

static float sum_of(pumice_sum form, const float *values) {
    float sum = form.bias;
    for (uint32_t i = 0; i < form.count; i++) {
        float product = form.terms[i].weight * values[form.terms[i].wire];
        sum += product;
    }
    return sum;
}

static float evaluate(const pumice_op *op, const float *values) {
    float value = sum_of(op->form, values);
    if (op->kind == PUMICE_OP_REGLU) {
        float gate = sum_of(op->other, values);
        return value * (gate > 0 ? gate : 0);
    }
    if (op->kind == PUMICE_OP_BOOLEAN) {
        float raised = value + PM_BOOLEAN_ROUNDER;
        return raised - PM_BOOLEAN_ROUNDER;
    }
    return op->kind == PUMICE_OP_INDEX ? values[op->other.terms[pm_index_entry(op, value)].wire] : value;
}

bool pm_circuit_evaluate(const pumice_circuit *circuit, float *values) {
    if (fetestexcept(FE_OVERFLOW))
        feclearexcept(FE_OVERFLOW);
    for (size_t wire = circuit->info.source_count; wire < circuit->wires.nodes.count; wire++)
        values[wire] = evaluate(&circuit->wires.nodes.items[wire].op, values);
    return !fetestexcept(FE_OVERFLOW);
}
