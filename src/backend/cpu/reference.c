/* The one plain loop that defines each op. Sums are doubles, so that a comparison measures the other side's error. */
#include "backend/cpu/batches.h"
#include "base/half.h"

#include <float.h>
#include <math.h>
#include <string.h>

size_t pm_cpu_read_chunk(const pm_cpu_operand *matrix, size_t row, size_t column, size_t count,
                         float values[PM_CHUNK]) {
    pm_row_piece piece = pm_cpu_piece(matrix, row, column);
    count = PM_MIN(count, PM_CHUNK);
    pm_type_get_info(matrix->type)->decode(&piece, values, count);
    return count;
}

double pm_cpu_reference_dot(const float *x, const pm_cpu_operand *matrix, size_t row, size_t column, size_t count) {
    double sum = 0;
    for (size_t done = 0; done < count; done += PM_CHUNK) {
        float values[PM_CHUNK];
        size_t length = pm_cpu_read_chunk(matrix, row, column + done, count - done, values);
        for (size_t i = 0; i < length; i++)
            sum += (double)x[done + i] * values[i];
    }
    return sum;
}

/* The elements are copied as bits, since they may be indices. */
static void copy_strided(float *to, size_t to_stride, const float *from, size_t from_stride, size_t count) {
    if (to_stride == 1 && from_stride == 1)
        memcpy(to, from, count * sizeof *to);
    else
        for (size_t i = 0; i < count; i++)
            memcpy(to + i * to_stride, from + i * from_stride, sizeof *to);
}

static void load_or_view(const pm_cpu_call *call, uint32_t row) {
    const pm_view *view = &call->node->view;
    const float *from = call->node->op == PM_OP_VIEW ? pm_cpu_row(&call->inputs[0], 0) : call->node->storage.host;
    uint32_t columns = call->output.columns;
    copy_strided(pm_cpu_row(&call->output, row), 1, from + pm_view_locate(view, row * columns),
                 view->strides[view->rank - 1], columns);
}

static void store(const pm_cpu_call *call, uint32_t row) {
    const pm_view *view = &call->node->view;
    uint32_t first = row * call->output.columns;
    copy_strided((float *)call->node->storage.host + pm_view_locate(view, first), view->strides[view->rank - 1],
                 (const float *)pm_cpu_row(&call->inputs[0], 0) + first, 1, call->output.columns);
}

static void concatenate(const pm_cpu_call *call, uint32_t row) {
    uint8_t *y = pm_cpu_row(&call->output, row);
    for (size_t i = 0; i < call->node->input_count; y += call->inputs[i++].row_bytes)
        memcpy(y, pm_cpu_row(&call->inputs[i], row), call->inputs[i].row_bytes);
}

static void gather(const pm_cpu_call *call, uint32_t row) {
    const pm_cpu_operand *table = &call->inputs[0];
    uint32_t index = pm_cpu_index(&call->inputs[1], row);
    float *y = pm_cpu_row(&call->output, row);
    if (index >= table->rows) {
        memset(y, 0, call->output.row_bytes);
        return;
    }
    pm_row_piece entry = pm_cpu_piece(table, index, 0);
    pm_type_get_info(table->type)->decode(&entry, y, table->columns);
}

static void norm_part(const pm_cpu_call *call, const float *x, float *y) {
    const float *gain = pm_cpu_optional_row(call, 1);
    const float *bias = pm_cpu_optional_row(call, 2);
    uint32_t columns = call->node->norm_size;
    double sum = 0;
    for (uint32_t c = 0; c < columns && call->node->op == PM_OP_LAYER_NORM; c++)
        sum += x[c];
    double mean = sum / columns;
    double squares = 0;
    for (uint32_t c = 0; c < columns; c++)
        squares += (x[c] - mean) * (x[c] - mean);
    double root = sqrt(squares / columns + call->node->epsilon);
    for (uint32_t c = 0; c < columns; c++)
        y[c] = (float)((x[c] - mean) / root * (gain ? gain[c] : 1) + (bias ? bias[c] : 0));
}

static void norm(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    for (uint32_t first = 0; first < call->output.columns; first += call->node->norm_size)
        norm_part(call, x + first, y + first);
}

static void softmax(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    uint32_t columns = call->output.columns;
    double highest = -FLT_MAX;
    for (uint32_t c = 0; c < columns; c++)
        highest = fmax(highest, x[c]);
    double total = 0;
    for (uint32_t c = 0; c < columns; c++)
        total += exp(x[c] - highest);
    for (uint32_t c = 0; c < columns; c++)
        y[c] = total == 0 ? 0 : (float)(exp(x[c] - highest) / total);
}

static void pack_bytes(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    uint8_t *y = pm_cpu_row(&call->output, row);
    for (size_t c = 0; c < call->output.row_bytes; c++)
        y[c] = c < call->inputs[0].columns && x[c] > 0 ? (uint8_t)lrintf(PM_MIN(x[c], 1) * UINT8_MAX) : 0;
}

static void matmul(const pm_cpu_call *call, uint32_t row) {
    uint32_t batch_rows = call->rows / call->node->batches;
    pm_cpu_batch batch = pm_cpu_batch_of(call, row / batch_rows);
    if (row % batch_rows >= batch.rows)
        return;
    const float *x = pm_cpu_product_input(call, row);
    float *y = pm_cpu_row(&call->output, row);
    for (uint32_t n = 0; n < call->output.columns; n++)
        y[n] = (float)pm_cpu_reference_dot(x, &batch.weights, n, 0, batch.weights.columns);
}

static void scale(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    for (uint32_t c = 0; c < call->output.columns; c++)
        y[c] = x[c] * call->node->factor;
}

static void unary(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    for (uint32_t c = 0; c < call->output.columns; c++)
        switch (call->node->unary) {
        case PM_UNARY_SILU:
            y[c] = x[c] / (1 + expf(-x[c]));
            break;
        case PM_UNARY_RELU:
            y[c] = x[c] < 0 ? 0 : x[c];
            break;
        case PM_UNARY_GELU:
            y[c] = (float)(x[c] * erfc(-x[c] / sqrt(2)) / 2);
            break;
        case PM_UNARY_SIGMOID:
            y[c] = 1 / (1 + expf(-x[c]));
            break;
        case PM_UNARY_STEP:
            y[c] = x[c] > 0 ? 1 : 0;
            break;
        case PM_UNARY_ROUND_BF16:
            y[c] = pm_bf16_to_f32(pm_f32_to_bf16(x[c]));
            break;
        case PM_UNARY_GELU_TANH:
            y[c] = (float)(x[c] * (1 + tanh(0.7978845608028654 * (x[c] + 0.044715 * x[c] * x[c] * x[c]))) / 2);
            break;
        case PM_UNARY_TANH:
            y[c] = tanhf(x[c]);
            break;
        }
}

static void binary(const pm_cpu_call *call, uint32_t row) {
    const float *a = pm_cpu_row(&call->inputs[0], row);
    const float *b = pm_cpu_repeated_row(call, row);
    size_t step = call->inputs[1].columns > 1;
    float *y = pm_cpu_row(&call->output, row);
    for (uint32_t c = 0; c < call->output.columns; c++)
        switch (call->node->binary) {
        case PM_BINARY_ADD:
            y[c] = a[c] + b[c * step];
            break;
        case PM_BINARY_MULTIPLY:
            y[c] = a[c] * b[c * step];
            break;
        case PM_BINARY_DIVIDE:
            y[c] = a[c] / b[c * step];
            break;
        }
}

static void rope(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    uint32_t choice = call->node->input_count > 2 ? pm_cpu_index(&call->inputs[2], row) : row;
    const float *turns = pm_cpu_row(&call->inputs[1], PM_MIN(choice, call->inputs[1].rows - 1));
    float *y = pm_cpu_row(&call->output, row);
    size_t head_size = call->node->rope.head_size;
    size_t turned = call->node->rope.turned;
    if (turned < head_size)
        memcpy(y, x, call->output.row_bytes);
    bool adjacent = call->node->rope.pairing == PM_PAIR_ADJACENT;
    for (size_t head = 0; head < call->output.columns; head += head_size)
        for (size_t i = 0; i < turned / 2; i++) {
            size_t a = head + (adjacent ? 2 * i : i);
            size_t b = a + (adjacent ? 1 : turned / 2);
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

void pm_cpu_reference_row(const pm_cpu_call *call, uint32_t row) {
    static void (*const loops[PM_OP_COUNT])(const pm_cpu_call *, uint32_t) = {
        [PM_OP_LOAD] = load_or_view,
        [PM_OP_LOAD_INDICES] = load_or_view,
        [PM_OP_STORE] = store,
        [PM_OP_VIEW] = load_or_view,
        [PM_OP_CONCATENATE] = concatenate,
        [PM_OP_GATHER] = gather,
        [PM_OP_RMS_NORM] = norm,
        [PM_OP_LAYER_NORM] = norm,
        [PM_OP_HEAD_NORM] = norm,
        [PM_OP_SOFTMAX] = softmax,
        [PM_OP_PATCHES] = pm_cpu_reference_image_row,
        [PM_OP_CONVOLVE] = pm_cpu_reference_image_row,
        [PM_OP_MAX_POOL] = pm_cpu_reference_image_row,
        [PM_OP_RESIZE] = pm_cpu_reference_image_row,
        [PM_OP_LOAD_PICTURE] = pm_cpu_reference_image_row,
        [PM_OP_PACK_BYTES] = pack_bytes,
        [PM_OP_MATMUL] = matmul,
        [PM_OP_SCALE] = scale,
        [PM_OP_UNARY] = unary,
        [PM_OP_BINARY] = binary,
        [PM_OP_ROPE] = rope,
        [PM_OP_CACHE_WRITE] = cache_write,
        [PM_OP_ATTENTION] = pm_cpu_reference_attention_row,
        [PM_OP_DENSE_ATTENTION] = pm_cpu_reference_attention_row,
        [PM_OP_ROUTE] = pm_cpu_route,
        [PM_OP_MIX] = pm_cpu_mix,
    };
    loops[call->node->op](call, row);
}
