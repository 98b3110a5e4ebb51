/* The one plain loop that defines each op. Sums are doubles, so that a comparison measures the other side's error. */
#include "backend/cpu/call.h"
#include "base/half.h"

#include <math.h>

enum { CHUNK = PM_MAX_BLOCK_VALUES };

/* Decodes up to CHUNK of the `count` values that start at a column, and returns how many. */
static size_t read_chunk(const pm_cpu_operand *matrix, size_t row, size_t column, size_t count, float values[CHUNK]) {
    const uint8_t *bytes = pm_cpu_row(matrix, row);
    count = PM_MIN(count, CHUNK);
    pm_type_get_info(matrix->type)->decode(bytes + pm_type_bytes(matrix->type, column), values, count);
    return count;
}

/* The product of x with `count` values of a row, from a column on. */
static double dot(const float *x, const pm_cpu_operand *matrix, size_t row, size_t column, size_t count) {
    double sum = 0;
    for (size_t done = 0; done < count; done += CHUNK) {
        float values[CHUNK];
        size_t length = read_chunk(matrix, row, column + done, count - done, values);
        for (size_t i = 0; i < length; i++)
            sum += (double)x[done + i] * values[i];
    }
    return sum;
}

static void gather(const pm_cpu_call *call, uint32_t row) {
    const pm_cpu_operand *table = &call->inputs[0];
    const void *entry = pm_cpu_row(table, pm_cpu_index(&call->inputs[1], row));
    pm_type_get_info(table->type)->decode(entry, pm_cpu_row(&call->output, row), table->columns);
}

static void rms_norm(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    const float *gain = pm_cpu_row(&call->inputs[1], 0);
    float *y = pm_cpu_row(&call->output, row);
    uint32_t columns = call->output.columns;
    double root = sqrt(dot(x, &call->inputs[0], row, 0, columns) / columns + call->node->epsilon);
    for (uint32_t c = 0; c < columns; c++)
        y[c] = (float)(x[c] / root * gain[c]);
}

static void matmul(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    const pm_cpu_operand *weights = &call->inputs[1];
    float *y = pm_cpu_row(&call->output, row);
    for (uint32_t n = 0; n < weights->rows; n++)
        y[n] = (float)dot(x, weights, n, 0, weights->columns);
}

static void unary(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    for (uint32_t c = 0; c < call->output.columns; c++)
        switch (call->node->unary) {
        case PM_UNARY_SILU:
            y[c] = x[c] / (1 + expf(-x[c]));
            break;
        }
}

static void binary(const pm_cpu_call *call, uint32_t row) {
    const float *a = pm_cpu_row(&call->inputs[0], row);
    const float *b = pm_cpu_row(&call->inputs[1], row);
    float *y = pm_cpu_row(&call->output, row);
    for (uint32_t c = 0; c < call->output.columns; c++)
        switch (call->node->binary) {
        case PM_BINARY_ADD:
            y[c] = a[c] + b[c];
            break;
        case PM_BINARY_MULTIPLY:
            y[c] = a[c] * b[c];
            break;
        }
}

static void rope(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    const float *turns = pm_cpu_row(&call->inputs[1], row);
    float *y = pm_cpu_row(&call->output, row);
    size_t head_size = call->node->rope.head_size;
    bool adjacent = call->node->rope.pairing == PM_PAIR_ADJACENT;
    for (size_t head = 0; head < call->output.columns; head += head_size)
        for (size_t i = 0; i < head_size / 2; i++) {
            size_t a = head + (adjacent ? 2 * i : i);
            size_t b = a + (adjacent ? 1 : head_size / 2);
            float cosine = turns[2 * i];
            float sine = turns[2 * i + 1];
            y[a] = x[a] * cosine - x[b] * sine;
            y[b] = x[a] * sine + x[b] * cosine;
        }
}

static void cache_write(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[1], row);
    void *slot = pm_cpu_row(&call->output, pm_cpu_index(&call->inputs[2], row));
    for (uint32_t c = 0; c < call->output.columns; c++) {
        if (call->output.type == PM_TYPE_F32) {
            ((float *)slot)[c] = x[c];
        } else {
            uint16_t half = pm_f32_to_f16(x[c]);
            ((uint16_t *)slot)[c] = isinf(pm_f16_to_f32(half)) ? pm_f32_to_f16(NAN) : half;
        }
    }
}

/* The column at which the keys and values of a query head begin. */
static size_t key_column(const pm_cpu_call *call, size_t head) {
    size_t queries_per_key = call->inputs[0].columns / call->inputs[1].columns;
    return head / queries_per_key * call->node->attention.head_size;
}

static double score(const pm_cpu_call *call, uint32_t row, size_t head, uint32_t position) {
    size_t head_size = call->node->attention.head_size;
    const float *query = (const float *)pm_cpu_row(&call->inputs[0], row) + head * head_size;
    size_t cache_row = pm_cpu_cache_row(&call->inputs[4], position);
    return dot(query, &call->inputs[1], cache_row, key_column(call, head), head_size) * call->node->attention.scale;
}

static void attend_head(const pm_cpu_call *call, uint32_t row, size_t head) {
    size_t head_size = call->node->attention.head_size;
    uint32_t last = pm_cpu_index(&call->inputs[3], row);
    float *y = (float *)pm_cpu_row(&call->output, row) + head * head_size;
    double highest = -INFINITY;
    for (uint32_t position = 0; position <= last; position++)
        highest = fmax(highest, score(call, row, head, position));

    for (size_t done = 0; done < head_size; done += CHUNK) {
        double sums[CHUNK] = {0};
        double total = 0;
        size_t length = 0;
        for (uint32_t position = 0; position <= last; position++) {
            float values[CHUNK];
            double weight = exp(score(call, row, head, position) - highest);
            length = read_chunk(&call->inputs[2], pm_cpu_cache_row(&call->inputs[4], position),
                                key_column(call, head) + done, head_size - done, values);
            total += weight;
            for (size_t i = 0; i < length; i++)
                sums[i] += weight * values[i];
        }
        for (size_t i = 0; i < length; i++)
            y[done + i] = (float)(sums[i] / total);
    }
}

static void attention(const pm_cpu_call *call, uint32_t row) {
    for (size_t head = 0; head < call->output.columns / call->node->attention.head_size; head++)
        attend_head(call, row, head);
}

void pm_cpu_reference_row(const pm_cpu_call *call, uint32_t row) {
    static void (*const loops[])(const pm_cpu_call *, uint32_t) = {
        [PM_OP_GATHER] = gather,           [PM_OP_RMS_NORM] = rms_norm,
        [PM_OP_MATMUL] = matmul,           [PM_OP_UNARY] = unary,
        [PM_OP_BINARY] = binary,           [PM_OP_ROPE] = rope,
        [PM_OP_CACHE_WRITE] = cache_write, [PM_OP_ATTENTION] = attention,
    };
    loops[call->node->op](call, row);
}
