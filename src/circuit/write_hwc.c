/* Writes .hwc files of version 3. Each op is a row of its layer, with a second row for a gate or a position. */
#include "base/file.h"
#include "circuit/circuit.h"
#include "circuit/floats.h"
#include "circuit/hwc.h"

typedef struct writer {
    const pm_circuit_node *nodes;
    pm_string file;
    uint32_t *positions; /* by wire */
    uint32_t *wires;     /* by position */
    uint32_t *ends;      /* by layer: the position after its last */
    PM_LIST(pumice_sum) rows;
} writer;

static void put_word(writer *w, uint32_t word) {
    const uint8_t bytes[] = {word & 0xff, word >> 8 & 0xff, word >> 16 & 0xff, word >> 24};
    pm_string_append(&w->file, bytes, sizeof bytes);
}

static void put_double(writer *w, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put_word(w, (uint32_t)bits);
    put_word(w, (uint32_t)(bits >> 32));
}

static void put_cells(writer *w, const pumice_cell_info *cells, uint32_t count) {
    for (const pumice_cell_info *cell = cells; cell != cells + count; cell++) {
        put_double(w, cell->range.least);
        put_double(w, cell->range.most);
        put_double(w, cell->range.step);
        put_word(w, cell->tagged ? cell->tag : PM_HWC_NO_TAG);
        put_word(w, cell->variant);
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!cells[i].value_count)
            continue;
        put_word(w, i);
        put_word(w, cells[i].value_count);
        for (uint32_t j = 0; j < cells[i].value_count; j++)
            put_word(w, pm_bits_of(cells[i].values[j]));
    }
}

static void put_head(writer *w, const pumice_circuit_info *info) {
    uint32_t set_count = 0, description_size = (uint32_t)strlen(info->description);
    for (uint32_t i = 0; i < info->source_count; i++)
        set_count += info->sources[i].value_count > 0;
    pm_string_append(&w->file, PM_HWC_MAGIC, PM_HWC_MAGIC_BYTES);
    put_word(w, PM_HWC_VERSION);
    put_word(w, description_size);
    pm_string_append(&w->file, info->description, description_size);
    const uint32_t counts[] = {
        info->source_count, info->source_count + info->op_count, 0, info->output_count, info->layer_count, set_count};
    for (size_t i = 0; i < PM_COUNT(counts); i++)
        put_word(w, counts[i]);
    put_cells(w, info->sources, info->source_count);
    for (uint32_t i = 0; i < info->output_count; i++)
        put_word(w, w->positions[info->outputs[i]]);
}

static void add_row(writer *w, pm_hwc_layer *counts, pumice_sum form) {
    w->file.failed |= !PM_PUSH(&w->rows, form);
    counts->rows++;
    counts->entries += form.count;
}

/* The outputs, then the gates, then the positions. */
static pm_hwc_layer list_rows(writer *w, const uint32_t *wires, uint32_t count) {
    pm_hwc_layer counts = {count};
    w->rows.count = 0;
    for (uint32_t i = 0; i < count; i++) {
        const pumice_op *op = &w->nodes[wires[i]].op;
        add_row(w, &counts, op->kind == PUMICE_OP_INDEX ? (pumice_sum){0} : op->form);
        counts.gates += op->kind == PUMICE_OP_REGLU;
        counts.booleans += op->kind == PUMICE_OP_BOOLEAN;
        counts.index_reads += op->kind == PUMICE_OP_INDEX;
    }
    for (uint32_t i = 0; i < count; i++)
        if (w->nodes[wires[i]].op.kind == PUMICE_OP_REGLU)
            add_row(w, &counts, w->nodes[wires[i]].op.other);
    for (uint32_t i = 0; i < count; i++)
        if (w->nodes[wires[i]].op.kind == PUMICE_OP_INDEX)
            add_row(w, &counts, w->nodes[wires[i]].op.form);
    return counts;
}

static void put_rows(writer *w) {
    const pumice_sum *rows = w->rows.items, *end = rows + w->rows.count;
    for (const pumice_sum *row = rows; row != end; row++)
        put_word(w, pm_bits_of(row->bias));
    uint32_t offset = 0;
    put_word(w, offset);
    for (const pumice_sum *row = rows; row != end; row++)
        put_word(w, offset += row->count);
    for (const pumice_sum *row = rows; row != end; row++)
        for (uint32_t i = 0; i < row->count; i++)
            put_word(w, w->positions[row->terms[i].wire]);
    for (const pumice_sum *row = rows; row != end; row++)
        for (uint32_t i = 0; i < row->count; i++)
            put_word(w, pm_bits_of(row->terms[i].weight));
}

/* A table that starts at -1 starts with the zero below it. One past the format's limit ends with the zero above it. */
static void put_table(writer *w, const pumice_op *op) {
    uint32_t below = op->first<0, above = op->other.count - below> PM_EXACT_INTEGERS;
    put_word(w, below * PUMICE_ZERO_BELOW + above * PUMICE_ZERO_ABOVE);
    put_word(w, op->other.count - below - above);
    for (uint32_t i = below; i < op->other.count - above; i++)
        put_word(w, w->positions[op->other.terms[i].wire]);
}

static void put_rows_of_kind(writer *w, const uint32_t *wires, uint32_t count, pumice_op_kind kind) {
    for (uint32_t i = 0; i < count; i++)
        if (w->nodes[wires[i]].op.kind == kind)
            put_word(w, i);
}

static void put_layer(writer *w, const uint32_t *wires, uint32_t count) {
    pm_hwc_layer counts = list_rows(w, wires, count);
    if (w->file.failed)
        return;
    uint32_t words[PM_HWC_LAYER_COUNTS];
    memcpy(words, &counts, sizeof words);
    for (size_t i = 0; i < PM_HWC_LAYER_COUNTS; i++)
        put_word(w, words[i]);
    put_rows(w);
    put_rows_of_kind(w, wires, count, PUMICE_OP_REGLU);
    put_rows_of_kind(w, wires, count, PUMICE_OP_BOOLEAN);
    for (uint32_t i = 0, position_row = count + counts.gates; i < count; i++) {
        if (w->nodes[wires[i]].op.kind != PUMICE_OP_INDEX)
            continue;
        put_word(w, i);
        put_word(w, position_row++);
        put_table(w, &w->nodes[wires[i]].op);
    }
}

static void sort_by_layer(writer *w, const uint32_t *layers, uint32_t wire_count, uint32_t layer_count) {
    for (uint32_t wire = 0; wire < wire_count; wire++)
        w->ends[layers[wire] + 1]++;
    for (uint32_t layer = 0; layer < layer_count; layer++)
        w->ends[layer + 1] += w->ends[layer];
    for (uint32_t wire = 0; wire < wire_count; wire++) {
        w->positions[wire] = w->ends[layers[wire]]++;
        w->wires[w->positions[wire]] = wire;
    }
}

pumice_status pumice_circuit_encode(const pumice_circuit *circuit, void **bytes, size_t *size, pumice_error *err) {
    const pumice_circuit_info *info = &circuit->info;
    uint32_t count = info->source_count + info->op_count, *layers = pm_wires_layers(&circuit->wires);
    writer w = {circuit->wires.nodes.items, .positions = PM_NEW(uint32_t, count), .wires = PM_NEW(uint32_t, count),
                .ends = PM_NEW(uint32_t, info->layer_count + 2)};
    w.file.failed = !layers || !w.positions || !w.wires || !w.ends;
    if (!w.file.failed) {
        sort_by_layer(&w, layers, count, info->layer_count);
        put_head(&w, info);
        for (uint32_t layer = 0; layer < info->layer_count; layer++)
            put_layer(&w, w.wires + w.ends[layer], w.ends[layer + 1] - w.ends[layer]);
        put_word(&w, pm_hwc_checksum((const uint8_t *)w.file.bytes, w.file.size));
    }
    void *allocations[] = {layers, w.positions, w.wires, w.ends, w.rows.items, w.file.failed ? w.file.bytes : NULL};
    for (size_t i = 0; i < PM_COUNT(allocations); i++)
        pm_free(allocations[i]);
    *bytes = w.file.failed ? NULL : w.file.bytes;
    *size = w.file.failed ? 0 : w.file.size;
    return w.file.failed ? pm_fail_memory(err) : PUMICE_OK;
}

pumice_status pumice_circuit_save(const pumice_circuit *circuit, const char *path, pumice_error *err) {
    void *bytes;
    size_t size;
    PM_TRY(pumice_circuit_encode(circuit, &bytes, &size, err));
    pumice_status status = pm_file_replace(path, bytes, size, err);
    pm_free(bytes);
    return status;
}
