/* Invents records that a circuit accepts. */
#include "circuit/circuit.h"
#include "circuit/floats.h"

#include <math.h>
#include <xxhash.h>

static float value_at(const pumice_cell_info *cell, double share) {
    pm_facts facts = pm_facts_of_range(cell->range);
    double step = cell->range.step, value = facts.least + share * ((double)facts.most - facts.least);
    if (cell->value_count)
        value = cell->values[(uint32_t)(share * (cell->value_count - 1) + 0.5)];
    return (float)fmin(fmax(step != 0 ? rint(value / step) * step : value, facts.least), facts.most);
}

static bool is_in_use(const pumice_cell_info *cells, uint32_t cell, const float *record) {
    /* A tag that is not zero is itself in use. */
    for (; cells[cell].tagged; cell = cells[cell].tag)
        if (record[cells[cell].tag] != 0 || cells[cell].variant != 0)
            return record[cells[cell].tag] == (float)cells[cell].variant;
    return true;
}

void pumice_circuit_sample(const pumice_circuit *circuit, uint64_t seed, float *record) {
    const pumice_cell_info *cells = circuit->info.sources;
    fenv_t host = pm_enter_default_floats();
    for (uint32_t cell = 0; cell < circuit->info.source_count; cell++) {
        double spread = (double)XXH3_64bits_withSeed(&cell, sizeof cell, seed) * 0x1p-63 - 0.5;
        double share = seed < 2 ? (double)seed : fmin(fmax(spread, 0), 1);
        record[cell] = is_in_use(cells, cell, record) ? value_at(&cells[cell], share) : 0;
    }
    fesetenv(&host);
}
