/* Reads .hwc files. A layer's rows, gathers, table reads, gates and roundings become ops that give the same bits. */
#include "checkpoint/cursor.h"
#include "circuit/circuit.h"
#include "circuit/floats.h"
#include "circuit/hwc.h"

/* A row stays a form until something reads it, so that an op is one op again. */
typedef struct row {
    pumice_sum form;
    pumice_term result; /* with a weight of 1 once the row is a wire */
    bool was_read;
} row;

/* What the last compute left: the wires of the sum of j * bit_j, and of the sum of the bits. */
typedef struct gather_slot {
    uint32_t position, mask;
} gather_slot;

typedef struct reader {
    pm_cursor cursor;
    uint32_t version, value_count, slot_count, layer_count;
    pm_wires wires;
    pumice_cell_info *cells;
    pm_words roots, values; /* `values` has the wire of each position before this layer */
    gather_slot *slots;

    pm_hwc_layer counts;
    PM_LIST(row) rows;
    pm_terms terms, bits;
    pm_words list;
} reader;

#define DAMAGED(r, ...) pm_wires_fail(&(r)->wires, PUMICE_ERR_FORMAT, __VA_ARGS__)

static bool is_sound(reader *r) {
    if (r->cursor.needed)
        (void)DAMAGED(r, "its contents call for more than its %zu bytes", r->cursor.file.size + PM_HWC_CHECKSUM_BYTES);
    return !r->wires.error.status;
}

/* `had_memory` is the result of an allocation. */
static bool allocated(reader *r, bool had_memory) {
    if (!had_memory)
        (void)pm_wires_fail_memory(&r->wires);
    return is_sound(r);
}

static bool has_words(reader *r, uint64_t count) {
    return is_sound(r) && (pm_cursor_has(&r->cursor, count, 4) || is_sound(r));
}

static uint32_t read_word(reader *r) {
    return (uint32_t)pm_cursor_integer(&r->cursor, 4);
}

static double read_double(reader *r) {
    uint64_t bits = pm_cursor_integer(&r->cursor, 8);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t read_below(reader *r, size_t count, const char *what) {
    uint32_t word = read_word(r);
    return is_sound(r) && word < count ? word : DAMAGED(r, "%s is %u, and must be below %zu", what, word, count);
}

static uint32_t read_wire(reader *r) {
    uint32_t position = read_below(r, r->values.count, "a position that is read");
    return is_sound(r) ? r->values.items[position] : 0;
}

/* A count and that many positions, into `list`. */
static bool read_list(reader *r, uint32_t least) {
    uint32_t count = read_word(r);
    if (is_sound(r) && (count < least || count > PM_EXACT_INTEGERS))
        (void)DAMAGED(r, "a table has %u entries, and must have %u to %d", count, least, PM_EXACT_INTEGERS);
    if (!has_words(r, count) || !allocated(r, PM_RESERVE(&r->list, count)))
        return false;
    for (r->list.count = 0; r->list.count < count; r->list.count++)
        r->list.items[r->list.count] = read_wire(r);
    return is_sound(r);
}

static void set_row(row *target, uint32_t wire) {
    target->result = (pumice_term){wire, 1};
    target->form = (pumice_sum){-0.0F, 1, &target->result};
}

static uint32_t wire_of(reader *r, row *source) {
    if (source->result.weight == 0)
        set_row(source, pm_wires_affine(&r->wires, source->form));
    return source->result.wire;
}

/* A row that is read again is computed once, so the ops cannot outgrow the file. */
static pumice_sum form_of(reader *r, row *source) {
    if (source->was_read)
        (void)wire_of(r, source);
    source->was_read = true;
    return source->form;
}

/* The list has a spare row, so the first exists also after a failure. */
static row *read_row(reader *r) {
    return &r->rows.items[read_below(r, r->counts.rows, "a row's number")];
}

static void read_forms(reader *r) {
    uint32_t rows = r->counts.rows, entries = r->counts.entries;
    for (uint32_t i = 0; i < rows; i++)
        r->rows.items[i] = (row){{pm_float_of(read_word(r))}};
    r->rows.items[rows] = (row){0};
    uint32_t start = read_below(r, (size_t)entries + 1, "an offset");
    for (uint32_t i = 0; i < rows; i++) {
        uint32_t end = read_below(r, (size_t)entries + 1, "an offset");
        if (end < start)
            (void)DAMAGED(r, "the offsets fall from %u to %u", start, end);
        r->rows.items[i].form.terms = r->terms.items + start;
        r->rows.items[i].form.count = end - start;
        start = end;
    }
    if (start != entries)
        (void)DAMAGED(r, "the offsets end at %u, and there are %u entries", start, entries);
    for (uint32_t i = 0; i < entries; i++)
        r->terms.items[i].wire = read_wire(r);
    for (uint32_t i = 0; i < entries; i++)
        r->terms.items[i].weight = pm_float_of(read_word(r));
}

static uint32_t sum_bits(reader *r, bool weighted) {
    for (size_t i = 0; i < r->list.count; i++)
        r->bits.items[i] = (pumice_term){r->list.items[i], weighted ? (float)i : 1};
    return pm_wires_affine(&r->wires, (pumice_sum){0, (uint32_t)r->list.count, r->bits.items});
}

static void read_compute(reader *r) {
    gather_slot *slot = &r->slots[read_below(r, r->slot_count, "a gather slot")];
    if (read_list(r, 0) && allocated(r, PM_RESERVE(&r->bits, r->list.count))) {
        slot->position = sum_bits(r, true);
        slot->mask = sum_bits(r, false);
    }
}

/* a * b, for a b of either sign. */
static uint32_t multiply(pm_wires *wires, uint32_t a, uint32_t b) {
    uint32_t above = pm_wires_add(wires, (pumice_op){PUMICE_OP_REGLU, 0, PM_COPY_OF(a), PM_COPY_OF(b)});
    if (pm_wire_node(wires, b)->facts.least >= 0)
        return above;
    uint32_t below = pm_wires_add(wires, (pumice_op){PUMICE_OP_REGLU, 0, PM_SUM(-0.0F, {a, -1}), PM_SUM(0, {b, -1})});
    uint32_t one = pm_wires_constant(wires, 1);
    uint32_t is_above = pm_wires_index(wires, PM_COPY_OF(b), &one, 1, PUMICE_ZERO_BELOW);
    return pm_wires_index(wires, PM_COPY_OF(is_above), (uint32_t[]){below, above}, 2, 0);
}

static void read_gather(reader *r) {
    row *target = read_row(r);
    gather_slot slot = r->slots[read_below(r, r->slot_count, "a gather slot")];
    bool masked = read_below(r, 2, "a gather's mask flag");
    if (!read_list(r, 1))
        return;
    uint32_t chosen = pm_wires_index(&r->wires, PM_COPY_OF(slot.position), r->list.items, r->list.count, 0);
    uint32_t added = masked ? multiply(&r->wires, chosen, slot.mask) : chosen;
    set_row(target, pm_wires_affine(&r->wires, PM_SUM(-0.0F, {wire_of(r, target), 1}, {added, 1})));
}

static void read_index(reader *r) {
    row *target = read_row(r), *position = read_row(r);
    uint32_t flags = read_below(r, (PUMICE_ZERO_BELOW | PUMICE_ZERO_ABOVE) + 1, "a table's flags");
    if (read_list(r, 1))
        set_row(target, pm_wires_index(&r->wires, form_of(r, position), r->list.items, r->list.count, flags));
}

static void read_gates_and_booleans(reader *r) {
    for (uint64_t i = 0; i < (uint64_t)r->counts.gates + r->counts.booleans && is_sound(r); i++) {
        row *target = read_row(r);
        pumice_op op = {i < r->counts.gates ? PUMICE_OP_REGLU : PUMICE_OP_BOOLEAN, .form = form_of(r, target)};
        if (op.kind == PUMICE_OP_REGLU)
            op.other = form_of(r, &r->rows.items[r->counts.out + i]);
        set_row(target, pm_wires_add(&r->wires, op));
    }
}

static bool read_counts(reader *r) {
    uint32_t words[PM_HWC_LAYER_COUNTS];
    for (size_t i = 0; i < PM_HWC_LAYER_COUNTS; i++)
        words[i] = read_word(r);
    memcpy(&r->counts, words, sizeof words);
    pm_hwc_layer n = r->counts;
    if (is_sound(r) && (uint64_t)n.out + n.gates > n.rows)
        (void)DAMAGED(r, "its %u outputs and %u gates need more than its %u rows", n.out, n.gates, n.rows);
    if (is_sound(r) && n.out > r->value_count - r->values.count)
        (void)DAMAGED(r, "it has more values than the %u in the header", r->value_count);
    return has_words(r, 2 * ((uint64_t)n.rows + n.entries) + 1 + n.gates + n.booleans) &&
           allocated(r, PM_RESERVE(&r->rows, (size_t)n.rows + 1) && PM_RESERVE(&r->terms, (size_t)n.entries + 1) &&
                            PM_RESERVE(&r->values, r->values.count + n.out));
}

static void read_layer(reader *r) {
    if (!read_counts(r))
        return;
    read_forms(r);
    /* The gates and booleans are listed first and applied last. */
    size_t gates = r->cursor.position;
    (void)pm_cursor_take(&r->cursor, (uint64_t)r->counts.gates + r->counts.booleans, 4);
    for (uint32_t i = 0; i < r->counts.computes && is_sound(r); i++)
        read_compute(r);
    for (uint32_t i = 0; i < r->counts.gather_reads && is_sound(r); i++)
        read_gather(r);
    for (uint32_t i = 0; i < r->counts.index_reads && is_sound(r); i++)
        read_index(r);
    size_t end = r->cursor.position;
    r->cursor.position = gates;
    read_gates_and_booleans(r);
    r->cursor.position = end;
    for (uint32_t i = 0; i < r->counts.out && is_sound(r); i++)
        r->values.items[r->values.count++] = wire_of(r, &r->rows.items[i]);
}

static void read_source(reader *r, uint32_t number) {
    pumice_cell_info *cell = &r->cells[number];
    cell->range.least = read_double(r);
    cell->range.most = read_double(r);
    cell->range.step = r->version >= 2 ? read_double(r) : 0;
    if (r->version >= 3) {
        cell->tag = read_word(r);
        cell->variant = read_word(r);
        cell->tagged = cell->tag != PM_HWC_NO_TAG;
    }
    if (is_sound(r) && pm_check_cell(cell, number, PUMICE_ERR_FORMAT, &r->wires.error) == PUMICE_OK)
        (void)allocated(r, PM_PUSH(&r->values, pm_wires_source(&r->wires, number, pm_facts_of_source(cell))));
}

static void read_value_sets(reader *r, uint32_t set_count) {
    for (uint32_t i = 0, next = 0; i < set_count && is_sound(r); i++) {
        uint32_t number = read_below(r, r->values.count, "the cell of a set of values"), count = read_word(r);
        if (is_sound(r) && (number < next || count == 0))
            (void)DAMAGED(r, "the set of values for cell %u is %s", number, count ? "out of order" : "empty");
        float *values = has_words(r, count) ? PM_ARENA_NEW(&r->wires.arena, float, count) : NULL;
        if (!allocated(r, values != NULL) || !values)
            return;
        for (uint32_t j = 0; j < count; j++)
            values[j] = pm_float_of(read_word(r));
        r->cells[number].values = values;
        r->cells[number].value_count = count;
        next = number + 1;
    }
}

static void read_head(reader *r, pm_circuit_parts *parts) {
    parts->description.size = read_word(r);
    parts->description.bytes = (const char *)pm_cursor_take(&r->cursor, parts->description.size, 1);
    uint32_t source_count = read_word(r);
    r->value_count = read_word(r);
    r->slot_count = read_below(r, PM_MOST_CELLS + 1, "the count of gather slots");
    uint32_t root_count = read_word(r);
    r->layer_count = read_word(r);
    uint32_t set_count = r->version >= 3 ? read_word(r) : 0;
    if (is_sound(r) && source_count > r->value_count)
        (void)DAMAGED(r, "it has %u sources, but only %u values", source_count, r->value_count);
    if (!has_words(r, 4 * (uint64_t)source_count + root_count))
        return;
    parts->cells = r->cells = PM_NEW(pumice_cell_info, PM_MIN(source_count, PM_MOST_CELLS + 1));
    parts->cell_count = source_count;
    r->slots = PM_NEW(gather_slot, (size_t)r->slot_count + 1);
    if (!allocated(r, r->cells && r->slots && PM_RESERVE(&r->roots, root_count)) || !r->slots)
        return;
    for (uint32_t i = 0; i < source_count && is_sound(r); i++)
        read_source(r, i);
    read_value_sets(r, set_count);
    while (r->roots.count < root_count && is_sound(r))
        r->roots.items[r->roots.count++] = read_below(r, r->value_count, "an output's position");
    uint32_t zero = pm_wires_constant(&r->wires, 0);
    for (uint32_t i = 0; i < r->slot_count; i++)
        r->slots[i] = (gather_slot){zero, zero};
}

static pumice_status read_contents(reader *r, pm_circuit_parts *parts, pumice_error *err) {
    read_head(r, parts);
    for (uint32_t i = 0; i < r->layer_count && is_sound(r); i++) {
        read_layer(r);
        if (!is_sound(r))
            pm_error_prefix(&r->wires.error, "layer %u", i + 1);
    }
    if (is_sound(r) && r->values.count != r->value_count)
        (void)DAMAGED(r, "it has %zu values, and its header says %u", r->values.count, r->value_count);
    if (is_sound(r) && r->cursor.position != r->cursor.file.size)
        (void)DAMAGED(r, "%zu bytes follow its last layer", r->cursor.file.size - r->cursor.position);
    PM_TRY(pm_wires_check(&r->wires, err));
    for (size_t i = 0; i < r->roots.count; i++)
        r->roots.items[i] = r->values.items[r->roots.items[i]];
    parts->outputs = r->roots.items;
    parts->output_count = r->roots.count;
    return PUMICE_OK;
}

/* Leaves the cursor after the version, with the checksum cut off. */
static pumice_status open_file(reader *r, const uint8_t *bytes, size_t size, pumice_error *err) {
    if (!bytes || size < PM_HWC_MAGIC_BYTES || memcmp(bytes, PM_HWC_MAGIC, PM_HWC_MAGIC_BYTES) != 0)
        return pm_fail(err, PUMICE_ERR_FORMAT, "not a .hwc file");
    if (size > PM_HWC_MOST_BYTES)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "it has %zu bytes, and the limit is %d", size, PM_HWC_MOST_BYTES);
    size_t content = size - PM_HWC_CHECKSUM_BYTES;
    pm_cursor end = {{bytes, size}, content};
    if (content < PM_HWC_MAGIC_BYTES + 4 || pm_cursor_integer(&end, 4) != pm_hwc_checksum(bytes, content))
        return pm_fail(err, PUMICE_ERR_FORMAT, "its checksum is wrong, so it is damaged or cut short at %zu bytes",
                       size);
    r->cursor = (pm_cursor){{bytes, content}, PM_HWC_MAGIC_BYTES};
    r->version = read_word(r);
    if (r->version < 1 || r->version > PM_HWC_VERSION)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "its version is %u, and only 1 to %d are known", r->version,
                       PM_HWC_VERSION);
    return PUMICE_OK;
}

pumice_status pumice_circuit_decode(const void *bytes, size_t size, const pumice_circuit_desc *desc,
                                    pumice_circuit **circuit, pumice_error *err) {
    *circuit = NULL;
    reader r = {0};
    PM_TRY(open_file(&r, bytes, size, err));
    pm_circuit_parts parts = {&r.wires, .is_from_file = true};
    fenv_t host = pm_enter_default_floats();
    pumice_status status = read_contents(&r, &parts, err);
    fesetenv(&host);
    if (status == PUMICE_OK)
        status = pm_circuit_create(&parts, desc, circuit, err);
    void *allocations[] = {r.cells,      r.roots.items, r.values.items, r.slots,
                           r.rows.items, r.terms.items, r.bits.items,   r.list.items};
    for (size_t i = 0; i < PM_COUNT(allocations); i++)
        pm_free(allocations[i]);
    pm_wires_free(&r.wires);
    return status;
}

pumice_status pumice_circuit_load(const char *path, const pumice_circuit_desc *desc, pumice_circuit **circuit,
                                  pumice_error *err) {
    *circuit = NULL;
    pm_mapping file;
    PM_TRY(pm_file_map(path, &file, err));
    pumice_status status = pumice_circuit_decode(file.bytes, file.size, desc, circuit, err);
    if (status != PUMICE_OK)
        pm_error_prefix(err, "%s", path);
    pm_file_unmap(&file);
    return status;
}
