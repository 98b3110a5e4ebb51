/* The builder, and the steps from which its comparisons, arithmetic and bit operations are made.
 *
 * Every construction keeps its result's proven range tight, because integers are limited by it, and
 * values are packed by it, in a loaded file as well. That is why tests of sign are table reads: their ranges cannot
 * drift. */
#pragma once

#include "circuit/wires.h"

/* Two's complement with the lowest bit first. The last is the sign, and stands for all higher ones. */
enum { PM_WIRE_BITS = 25 };
typedef struct pm_wire_bits {
    uint32_t wire;
    uint32_t bits[PM_WIRE_BITS];
} pm_wire_bits;

struct pumice_circuit_builder {
    pm_wires wires;
    PM_LIST(pumice_cell_info) cells;
    pm_map bits_of_wires; /* to positions in `bits` */
    PM_LIST(const pm_wire_bits *) bits;
};

#define pm_wire_fail(builder, ...) \
    ((pumice_wire){builder, pm_wires_fail(&(builder)->wires, PUMICE_ERR_ARGUMENT, __VA_ARGS__)})

/* Whether the builder has not failed and both wires are its own. It fails otherwise. */
bool pm_wires_agree(pumice_circuit_builder *builder, pumice_wire a, pumice_wire b);
/* The same for a.builder, and also that neither is real. `action` names the call in the message. */
bool pm_wires_are_integers(pumice_wire a, pumice_wire b, const char *action);
/* The wire after a failure. */
pumice_wire pm_wire_failed(pumice_wire any);

pm_facts pm_wire_facts(pumice_wire wire);
bool pm_wire_constant(pumice_wire wire, float *value);
/* Fails for an integer whose range passes the limit. */
pumice_wire pm_wire_as(pumice_wire wire, pumice_wire_kind kind);
/* Real, else integer, else bool. */
pumice_wire_kind pm_common_kind(pumice_wire a, pumice_wire b);

/* These four give reals, fold constants, and move a constant term into a zero bias. */
pumice_wire pm_wire_sum(pumice_circuit_builder *builder, pumice_sum form);
pumice_wire pm_wire_product(pumice_circuit_builder *builder, pumice_sum value, pumice_sum gate);
pumice_wire pm_wire_choose(pumice_circuit_builder *builder, pumice_sum position, const uint32_t *table, size_t count,
                           uint32_t flags);
/* 1 where the form is at least 0, or with PUMICE_ZERO_ABOVE where it is also below 1. */
pumice_wire pm_wire_test(pumice_circuit_builder *builder, pumice_sum form, uint32_t flags);

/* The same values, for a wire that is known to stay within the bounds although its facts are looser. */
pumice_wire pm_wire_narrow(pumice_wire wire, float least, float most);
