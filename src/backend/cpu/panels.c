/* Products of many tokens, which arithmetic bounds. A task unpacks a span of its weights into panels, which stay in the
 * cache while all of its tokens meet them, a strip at a time. A strip is finished while it is still there too. */
#include "backend/cpu/product.h"

enum {
    MOST_TOKENS = 172 * PM_TILE_ROWS,
    MOST_OUTPUTS = 6 * PM_TILE_COLUMNS,
    STRIP_TOKENS = 4 * PM_TILE_ROWS,
    /* Unpacking its weights costs a task as much as this many tokens, and fetching its tokens this many outputs. */
    UNPACKING_COST = 24,
    FETCHING_COST = 12
};

typedef struct scratch {
    uint8_t panels[MOST_OUTPUTS / PM_PANEL_ROWS][PM_PANEL_BYTES];
    float decoded[PM_PANEL_ROWS * PM_SPAN];
    float sums[MOST_TOKENS * (MOST_OUTPUTS + PM_PANEL_ROWS)]; /* over the spans so far */
} scratch;

size_t pm_cpu_panel_scratch_bytes(void) {
    return sizeof(scratch);
}

void pm_cpu_pack_floats(const pm_cpu_kernels *kernels, pm_type type, pm_cpu_pieces *pieces, size_t ahead,
                        float *decoded, float *panel) {
    size_t bytes = pm_type_bytes(type, pieces->columns);
    for (size_t i = 0; i < PM_PANEL_ROWS; i++, decoded += pieces->columns) {
        pm_cpu_prefetch_far(pieces->starts[i].planes[0], ahead, bytes);
        if (type == PM_TYPE_F32)
            continue;
        pm_cpu_decode(kernels, type, &pieces->starts[i], decoded, pieces->columns);
        pieces->starts[i].planes[0] = (uint8_t *)decoded;
    }
    kernels->transpose(pieces, panel);
}

static void pack_span(const pm_cpu_product *product, const pm_cpu_share *share, size_t column, scratch *room) {
    size_t ahead = PM_PANEL_ROWS * product->stored_row_bytes[0];
    pm_cpu_pieces pieces;
    pieces.columns = PM_MIN(PM_SPAN, share->weights.columns - column);
    for (size_t done = 0; done < share->region.columns; done += PM_PANEL_ROWS) {
        void *panel = room->panels[done / PM_PANEL_ROWS];
        pm_cpu_find_pieces(product, share, share->region.first_column + done, 1, PM_PANEL_ROWS, column, &pieces);
        if (product->integer)
            product->integer->pack(&pieces, ahead, panel);
        else
            pm_cpu_pack_floats(product->workspace->kernels, share->weights.type, &pieces, ahead, room->decoded, panel);
    }
}

/* What a residual or a gate will bring to a strip of the result. */
static pm_cpu_wish wish_for_operand(const pm_cpu_chain *chain, pm_cpu_region strip) {
    const pm_cpu_call *last = &chain->calls[chain->count - 1];
    if (last->node->op != PM_OP_BINARY)
        return (pm_cpu_wish){0};
    const pm_cpu_operand *other = &last->inputs[last->inputs[0].bytes == last->output.bytes];
    return (pm_cpu_wish){other->bytes, strip.first_row * other->row_bytes + strip.first_column * sizeof(float),
                         other->row_bytes, other->rows > 1 ? strip.rows : 0, strip.columns * sizeof(float)};
}

/* A strip's part of the weights of the span at `column`. */
static pm_cpu_wish wish_for_weights(const pm_cpu_product *product, const pm_cpu_share *share, pm_cpu_region strip,
                                    size_t column) {
    size_t done = strip.first_row - share->region.first_row;
    size_t first = strip.columns * done / share->region.rows;
    size_t end = strip.columns * (done + strip.rows) / share->region.rows;
    size_t pitch = product->stored_row_bytes[0];
    size_t bytes = product->stored_span_bytes[0];
    return (pm_cpu_wish){share->origin.planes[0], (strip.first_column + first) * pitch + column / PM_SPAN * bytes,
                         pitch, end - first, bytes + PM_CACHE_LINE - 1};
}

/* The activations of the next strip, or after the last those of the next span's first. */
static pm_cpu_wish wish_for_tokens(const pm_cpu_product *product, const pm_cpu_share *share, pm_cpu_region strip,
                                   size_t column) {
    size_t next = strip.first_row + strip.rows;
    if (next == share->region.first_row + share->region.rows) {
        next = share->region.first_row;
        column += PM_SPAN;
    }
    if (column >= share->weights.columns)
        return (pm_cpu_wish){0};
    size_t depth = PM_MIN(PM_SPAN, share->weights.columns - column);
    return (pm_cpu_wish){pm_cpu_span_of(product, next, column), 0, product->token_pitch,
                         PM_MIN(STRIP_TOKENS, share->region.rows),
                         product->integer ? product->token_pitch : depth * sizeof(float)};
}

static void multiply_strip(const pm_cpu_product *product, const pm_cpu_share *share, pm_cpu_region strip, size_t column,
                           scratch *room) {
    const pm_cpu_operand *output = &product->chain->calls->output;
    size_t depth = PM_MIN(PM_SPAN, share->weights.columns - column);
    bool is_last = column + depth == share->weights.columns;
    size_t sums_pitch = (product->task_outputs + PM_PANEL_ROWS) * sizeof(float);
    float *sums = pm_cpu_floats_at(room->sums, (strip.first_row - share->region.first_row) * sums_pitch);
    pm_cpu_tile tile = {.left = pm_cpu_span_of(product, strip.first_row, column),
                        .right = room->panels,
                        .starts = column > 0 ? sums : NULL,
                        .results = is_last ? (float *)pm_cpu_row(output, strip.first_row) + strip.first_column : sums,
                        .left_pitch = product->token_pitch,
                        .right_pitch = PM_PANEL_ROWS * sizeof(float),
                        .panel_pitch = PM_PANEL_BYTES,
                        .starts_pitch = sums_pitch,
                        .results_pitch = is_last ? output->row_bytes : sums_pitch,
                        .rows = strip.rows,
                        .columns = strip.columns,
                        .depth = depth};
    tile.wishes[0] = wish_for_tokens(product, share, strip, column);
    tile.wishes[1] =
        is_last ? wish_for_operand(product->chain, strip) : wish_for_weights(product, share, strip, column + PM_SPAN);
    (product->integer ? product->integer->multiply : product->workspace->kernels->multiply)(&tile);
    if (is_last)
        pm_cpu_finish(product, strip);
}

static void multiply_share(void *context, size_t task, uint32_t thread) {
    const pm_cpu_product *product = context;
    const pm_cpu_share share = pm_cpu_share_of(product, task);
    scratch *room = pm_cpu_thread_scratch(product->workspace, thread);
    size_t end = share.region.first_row + share.region.rows;
    for (size_t column = 0; column < share.weights.columns && share.region.rows > 0; column += PM_SPAN) {
        pack_span(product, &share, column, room);
        for (pm_cpu_region strip = share.region; strip.first_row < end; strip.first_row += strip.rows) {
            strip.rows = PM_MIN(STRIP_TOKENS, end - strip.first_row);
            multiply_strip(product, &share, strip, column, room);
        }
    }
}

/* Takes the size of tasks with which the busiest thread ends first. Threads are never quite level, so a part of one
 * more task is counted. */
pm_task pm_cpu_plan_panels(pm_cpu_product *product, size_t tokens) {
    const pm_cpu_call *call = product->chain->calls;
    size_t threads = pm_pool_threads(product->workspace->pool);
    size_t fewest = PM_DIVIDE_UP(tokens, MOST_TOKENS);
    uint64_t best = UINT64_MAX;
    for (size_t outputs = PM_TILE_COLUMNS; outputs <= MOST_OUTPUTS; outputs += PM_TILE_COLUMNS)
        for (size_t down = fewest; down < fewest + threads; down++) {
            size_t rows = PM_ROUND_UP(PM_DIVIDE_UP(tokens, down), PM_TILE_ROWS);
            size_t tasks = call->node->batches * down * PM_DIVIDE_UP(call->output.columns, outputs);
            uint64_t time = (uint64_t)(4 * PM_DIVIDE_UP(tasks, threads) + (threads > 1)) * (rows + UNPACKING_COST) *
                            (PM_MIN(outputs, call->output.columns) + FETCHING_COST);
            if (time < best) {
                best = time;
                product->task_tokens = rows;
                product->task_outputs = outputs;
            }
        }
    return multiply_share;
}
