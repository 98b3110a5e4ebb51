/* Callers' structs as columns of cells, what each cell may hold, and the reference's way through a batch. */
#pragma once

#include "circuit/circuit.h"

typedef struct pm_column {
    pumice_field_type type;
    size_t offset, bytes;
    const char *name; /* its field's, or NULL */
    size_t element;   /* within that, or SIZE_MAX for a lone value */
    /* Unless `is_checked` is off because nothing else can come, the SIMD loops take only multiples of the step within
     * these bounds. */
    bool is_checked;
    float least, most, step;
    bool is_packed_word; /* it and the next three are bytes that need no check, and lie as the GPU takes them */
} pm_column;

typedef struct pm_columns {
    pm_column *items;
    uint32_t count;
    size_t size; /* of a record */
} pm_columns;

typedef struct pm_record_format {
    const pumice_circuit *circuit;
    pm_columns sources, results;
    bool has_rules; /* tags, sets of values or huge steps, which only pm_find_refused_cell checks */
    pm_arena arena;
} pm_record_format;

pumice_status pm_record_format_init(pm_record_format *format, const pumice_circuit *circuit,
                                    const pumice_circuit_runner_desc *desc, pumice_error *err);

/* The first cell whose value, values[cell * stride], is not allowed, or else the count of cells. `in_use` has room for
 * all. */
uint32_t pm_find_refused_cell(const pumice_circuit_info *info, const float *values, size_t stride, bool *in_use);

/* Part of a batch. */
typedef struct pm_records {
    const uint8_t *records;
    uint8_t *results;
    size_t count;
} pm_records;

static inline pm_records pm_records_from(const pm_record_format *format, pm_records all, size_t start, size_t most) {
    return (pm_records){all.records + start * format->sources.size, all.results + start * format->results.size,
                        PM_MIN(all.count - start, most)};
}

/* Checks, evaluates and writes each record in turn, counting them in `done`. The faster evaluators only notice that a
 * tile has a fault, and leave finding and naming it to this. */
pumice_status pm_run_reference(const pm_record_format *format, pm_records part, size_t *done, pumice_error *err);
