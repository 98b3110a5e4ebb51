/* What can be proven of a wire from the declared ranges and grids alone. Nothing here is a promise taken on trust, so
 * a circuit that is saved and loaded has the same facts. */
#pragma once

#include <pumice/circuit.h>

enum { PM_FINEST_GRID = -149, PM_NORMAL_GRID = -126, PM_COARSEST_GRID = 127 };

typedef struct pm_facts {
    float least, most;
    int16_t grid;       /* every value is a multiple of 2^grid */
    bool negative_zero; /* may be one */
    bool subnormal;     /* may be one */
    bool met_subnormal; /* the value, an operand, a product or a partial sum may be one */
    bool overflows;     /* one of those may be infinite; the rest holds for the records where none is */
} pm_facts;

typedef struct pm_circuit_node {
    pumice_op op;
    pm_facts facts;
} pm_circuit_node;

pm_facts pm_facts_of_constant(float value);
/* The ends move inward to f32 values on the grid, and pass each other if there is none. */
pm_facts pm_facts_of_range(pumice_interval range);
pm_facts pm_facts_of_source(const pumice_cell_info *cell);
/* `nodes` holds every wire that is read. */
pm_facts pm_facts_of_sum(const pm_circuit_node *nodes, pumice_sum sum);
/* An affine op whose `first` is set is assumed to stay within +-2^first, which its maker must check. */
pm_facts pm_facts_of_op(const pm_circuit_node *nodes, const pumice_op *op);

pumice_interval pm_facts_range(pm_facts facts);
/* Whether `step` is 0, or a power of two that an f32 holds. */
bool pm_is_step(double step);
/* Whether the node always has the same bits, and which. */
bool pm_is_constant_node(const pm_circuit_node *node, float *value);
/* Whether weight * x never rounds, so that fusing it with a sum changes nothing. No subnormal may be involved. */
bool pm_product_is_exact(float weight, pm_facts x);
/* The entry of an index's table that a position reads. */
uint32_t pm_index_entry(const pumice_op *op, float position);
