#include "backend/cpu/batches.h"

#include <math.h>
#include <string.h>

enum { EXPERT_MASK = (1 << PM_GROUP_ROWS_SHIFT) - 1 };

static uint32_t *words_of(const pm_cpu_operand *table) {
    return pm_cpu_row(table, 0);
}

pm_cpu_batch pm_cpu_batch_of(const pm_cpu_call *product, size_t batch) {
    pm_cpu_batch part = {product->inputs[1], product->rows / product->node->batches};
    part.weights.rows = product->output.columns;
    if (pm_is_routed(product->node)) {
        uint32_t group = words_of(&product->inputs[2])[batch];
        part.weights.bytes = (uint8_t *)part.weights.stack[group & EXPERT_MASK];
        part.rows = group >> PM_GROUP_ROWS_SHIFT;
    } else {
        part.weights.bytes = pm_cpu_row(&part.weights, batch * part.weights.rows);
    }
    return part;
}

const float *pm_cpu_product_input(const pm_cpu_call *product, size_t row) {
    const pm_node *node = product->node;
    return pm_cpu_row(&product->inputs[0],
                      node->reads_tokens ? words_of(&product->inputs[2])[node->batches + row] : row);
}

/* Orders all floats, so that even NaN scores choose distinct experts. */
static uint32_t key_of(float score) {
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return bits > 0x80000000U ? ~bits : bits | 0x80000000U;
}

static void choose(const pm_routing *routing, const float *scores, uint32_t count, uint32_t *chosen, uint32_t *shares) {
    uint32_t found = 0;
    for (uint32_t expert = 0; expert < count; expert++) {
        uint32_t rank = found;
        for (; rank > 0 && key_of(scores[expert]) > key_of(scores[chosen[rank - 1]]); rank--)
            if (rank < routing->chosen)
                chosen[rank] = chosen[rank - 1];
        if (rank < routing->chosen)
            chosen[rank] = expert;
        found += found < routing->chosen;
    }
    float total = 0;
    for (uint32_t i = 0; i < (routing->normalised ? routing->chosen : count); i++)
        total += expf(scores[routing->normalised ? chosen[i] : i] - scores[chosen[0]]);
    for (uint32_t i = 0; i < routing->chosen; i++)
        memcpy(&shares[i], &(float){expf(scores[chosen[i]] - scores[chosen[0]]) / total}, sizeof(float));
}

void pm_cpu_route(const pm_cpu_call *call, uint32_t row) {
    (void)row;
    const pm_routing *routing = &call->node->routing;
    const pm_cpu_operand *scores = &call->inputs[0];
    uint32_t *groups = words_of(&call->output);
    uint32_t *places = groups + pm_routing_places(routing);
    memset(groups, 0, routing->groups * sizeof *groups);
    uint32_t next_places[PM_MOST_EXPERTS] = {0};
    uint32_t used_groups = 0;
    for (uint32_t token = 0; token < scores->rows; token++) {
        size_t first = (size_t)token * routing->chosen;
        choose(routing, pm_cpu_row(scores, token), scores->columns, places + first,
               groups + pm_routing_shares(routing) + first);
        for (size_t pair = first; pair < first + routing->chosen; pair++) {
            uint32_t expert = places[pair];
            if (next_places[expert] % routing->group_rows == 0) {
                groups[used_groups] = expert;
                next_places[expert] = used_groups++ * routing->group_rows;
            }
            uint32_t place = places[pair] = next_places[expert]++;
            groups[place / routing->group_rows] += 1U << PM_GROUP_ROWS_SHIFT;
            groups[routing->groups + place] = token;
        }
    }
}

void pm_cpu_mix(const pm_cpu_call *call, uint32_t row) {
    const pm_routing *routing = &call->node->routing;
    const uint32_t *table = words_of(&call->inputs[1]);
    float *y = pm_cpu_row(&call->output, row);
    memcpy(y, pm_cpu_row(&call->inputs[2], row), call->output.row_bytes);
    for (uint32_t pair = row * routing->chosen; pair < (row + 1) * routing->chosen; pair++) {
        const float *result = pm_cpu_row(&call->inputs[0], table[pm_routing_places(routing) + pair]);
        float share;
        memcpy(&share, &table[pm_routing_shares(routing) + pair], sizeof share);
        for (uint32_t c = 0; c < call->output.columns; c++)
            y[c] += share * result[c];
    }
}
