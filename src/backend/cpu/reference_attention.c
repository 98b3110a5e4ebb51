/* The loop that defines attention. */
#include "backend/cpu/positions.h"

#include <math.h>

static size_t key_head_of(const pm_cpu_call *call, size_t head) {
    return head / (call->inputs[0].columns / call->inputs[1].columns);
}

static double score(const pm_cpu_call *call, uint32_t row, size_t head, uint32_t position) {
    size_t head_size = call->node->attention.head_size;
    const float *query = (const float *)pm_cpu_row(&call->inputs[0], row) + head * head_size;
    size_t key_row = pm_cpu_key_row(call, row, position);
    double product =
        pm_cpu_reference_dot(query, &call->inputs[1], key_row, key_head_of(call, head) * head_size, head_size);
    double scaled = product * call->node->attention.scale;
    double cap = call->node->attention.cap;
    return cap > 0 ? cap * tanh(scaled / cap) : scaled;
}

static void attend_head(const pm_cpu_call *call, uint32_t row, size_t head) {
    size_t value_size = pm_cpu_value_size(call);
    uint32_t first = pm_cpu_first_position(call, row);
    uint32_t last = pm_cpu_last_position(call, row);
    float *y = (float *)pm_cpu_row(&call->output, row) + head * value_size;
    double highest = -INFINITY;
    for (uint32_t position = first; position <= last; position++)
        highest = fmax(highest, score(call, row, head, position));

    for (size_t done = 0; done < value_size; done += PM_CHUNK) {
        double sums[PM_CHUNK] = {0};
        double total = 0;
        size_t length = 0;
        for (uint32_t position = first; position <= last; position++) {
            float values[PM_CHUNK];
            double weight = exp(score(call, row, head, position) - highest);
            length = pm_cpu_read_chunk(&call->inputs[2], pm_cpu_key_row(call, row, position),
                                       key_head_of(call, head) * value_size + done, value_size - done, values);
            total += weight;
            for (size_t i = 0; i < length; i++)
                sums[i] += weight * values[i];
        }
        for (size_t i = 0; i < length; i++)
            y[done + i] = (float)(sums[i] / total);
    }
}

void pm_cpu_reference_attention_row(const pm_cpu_call *call, uint32_t row) {
    for (size_t head = 0; head < call->inputs[0].columns / call->node->attention.head_size; head++)
        attend_head(call, row, head);
}
