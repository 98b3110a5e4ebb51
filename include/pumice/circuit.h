/* Exact circuits: straight-line f32 programs that give the same 32 bits on every device, run over batches of records.
 * docs/circuits.md has the semantics, the limits and the file format. */
#ifndef PUMICE_CIRCUIT_H
#define PUMICE_CIRCUIT_H

#include <pumice/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Collects ops. One thread at a time may use it. */
typedef struct pumice_circuit_builder pumice_circuit_builder;
/* Never changes, and is safe to share between threads. It needs no device. */
typedef struct pumice_circuit pumice_circuit;
/* Runs one circuit on one device, both of which must outlive it. One thread at a time may use it. */
typedef struct pumice_circuit_runner pumice_circuit_runner;

/* ---- Building ---- */

/* Every value is an f32. Integers lie strictly inside +-2^24, and a call whose integer result could leave that range
 * fails, so integer arithmetic never rounds. A bool is an integer that is 0 or 1. */
typedef enum pumice_wire_kind { PUMICE_WIRE_REAL, PUMICE_WIRE_INTEGER, PUMICE_WIRE_BOOL } pumice_wire_kind;

/* A value of each record. Copy it freely; it lasts as long as its builder. The first call that fails leaves its error
 * in the builder and later ones do nothing, so one check, or pumice_circuit_compile, serves for all. */
typedef struct pumice_wire {
    pumice_circuit_builder *builder;
    uint32_t index;
    pumice_wire_kind kind;
} pumice_wire;

/* The values from `least` to `most` that are multiples of `step`, which is a power of two, or 0 for any f32. */
typedef struct pumice_interval {
    double least, most, step;
} pumice_interval;

PUMICE_API pumice_status pumice_circuit_builder_create(pumice_circuit_builder **builder, pumice_error *err);
PUMICE_API void pumice_circuit_builder_destroy(pumice_circuit_builder *builder);
/* The first failure so far. */
PUMICE_API pumice_status pumice_circuit_builder_check(const pumice_circuit_builder *builder, pumice_error *err);

/* The next cell of the record. An integer's step is at least 1; a bool ignores `range`. */
PUMICE_API pumice_wire pumice_wire_source(pumice_circuit_builder *builder, pumice_wire_kind kind,
                                          pumice_interval range);
PUMICE_API pumice_wire pumice_wire_real(pumice_circuit_builder *builder, float value);
PUMICE_API pumice_wire pumice_wire_integer(pumice_circuit_builder *builder, int64_t value);
PUMICE_API pumice_wire pumice_wire_bool(pumice_circuit_builder *builder, bool value);
/* What is proven of the wire's values. */
PUMICE_API pumice_interval pumice_wire_get_range(pumice_wire wire);

/* Starts from `bias`, and adds weight * wire for each term in order. Each product and each sum is rounded to f32. */
typedef struct pumice_form {
    float bias;
    const float *weights;
    const pumice_wire *wires;
    size_t count;
} pumice_form;

/* What a position outside a table gives. By default it is the nearest end. */
typedef enum pumice_table_flags { PUMICE_ZERO_BELOW = 1, PUMICE_ZERO_ABOVE = 2 } pumice_table_flags;

/* The four ops, kept exactly as written. The first two give reals. */
PUMICE_API pumice_wire pumice_wire_affine(pumice_circuit_builder *builder, pumice_form form);
/* value * relu(gate) */
PUMICE_API pumice_wire pumice_wire_reglu(pumice_circuit_builder *builder, pumice_form value, pumice_form gate);
/* form >= 0.5, for a form that stays within 0 to 1. */
PUMICE_API pumice_wire pumice_wire_boolean(pumice_circuit_builder *builder, pumice_form form);
/* The bits of table[floor(position)]. */
PUMICE_API pumice_wire pumice_wire_index(pumice_wire position, const pumice_wire *table, size_t count, uint32_t flags);
/* The same for a table of constants, which are taken as `kind`. */
PUMICE_API pumice_wire pumice_wire_lookup(pumice_wire position, pumice_wire_kind kind, const float *table, size_t count,
                                          uint32_t flags);

/* These give C's values, but a zero is always +0. The result is real if an operand is, and else an integer. */
PUMICE_API pumice_wire pumice_wire_add(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_subtract(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_multiply(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_negate(pumice_wire a);
PUMICE_API pumice_wire pumice_wire_abs(pumice_wire a);
/* Real division, by a constant power of two of either sign. */
PUMICE_API pumice_wire pumice_wire_divide(pumice_wire a, pumice_wire b);

/* These give exact bools. They subtract, so the ranges must not let a - b overflow. */
PUMICE_API pumice_wire pumice_wire_equal(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_not_equal(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_less(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_less_equal(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_greater(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_greater_equal(pumice_wire a, pumice_wire b);

/* Logic takes any value but zero as true, and gives bools. */
PUMICE_API pumice_wire pumice_wire_not(pumice_wire a);
PUMICE_API pumice_wire pumice_wire_and(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_or(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_xor(pumice_wire a, pumice_wire b);

/* These copy an operand's bits. Of two equal values, min and max give `a`. */
PUMICE_API pumice_wire pumice_wire_select(pumice_wire condition, pumice_wire if_true, pumice_wire if_false);
PUMICE_API pumice_wire pumice_wire_min(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_max(pumice_wire a, pumice_wire b);

/* From a real within +-2^22 to an integer. Round takes a half to the even side. */
PUMICE_API pumice_wire pumice_wire_floor(pumice_wire a);
PUMICE_API pumice_wire pumice_wire_ceil(pumice_wire a);
PUMICE_API pumice_wire pumice_wire_truncate(pumice_wire a);
PUMICE_API pumice_wire pumice_wire_round(pumice_wire a);
PUMICE_API pumice_wire pumice_wire_to_real(pumice_wire a);
PUMICE_API pumice_wire pumice_wire_to_bool(pumice_wire a);

/* Integer division. Both sides of a select are always computed, so a divisor may be zero, which gives 0. */
PUMICE_API pumice_wire pumice_wire_quotient(pumice_wire a, pumice_wire b);       /* C's /, toward zero */
PUMICE_API pumice_wire pumice_wire_remainder(pumice_wire a, pumice_wire b);      /* C's % */
PUMICE_API pumice_wire pumice_wire_floor_quotient(pumice_wire a, pumice_wire b); /* Python's // */
PUMICE_API pumice_wire pumice_wire_modulo(pumice_wire a, pumice_wire b);         /* Python's % */

/* On integers in two's complement. And, or and xor of two bools give a bool. */
PUMICE_API pumice_wire pumice_wire_bit_not(pumice_wire a);
PUMICE_API pumice_wire pumice_wire_bit_and(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_bit_or(pumice_wire a, pumice_wire b);
PUMICE_API pumice_wire pumice_wire_bit_xor(pumice_wire a, pumice_wire b);
/* A negative amount counts as 0. No bits are lost on the left, and the sign is kept on the right. */
PUMICE_API pumice_wire pumice_wire_shift_left(pumice_wire a, pumice_wire amount);
PUMICE_API pumice_wire pumice_wire_shift_right(pumice_wire a, pumice_wire amount);
/* The bits that are set in the magnitude. */
PUMICE_API pumice_wire pumice_wire_count_ones(pumice_wire a);

/* ---- Circuits ---- */

typedef struct pumice_circuit_desc {
    size_t struct_size;
    const char *description;   /* UTF-8, for the file; default: none, or the loaded file's */
    uint32_t stage_statements; /* the length of a GPU stage; no op is cut, and one has at most about 70 */
} pumice_circuit_desc;

/* Keeps every source, and only those ops that the outputs need. The builder can go on, or be destroyed. */
PUMICE_API pumice_status pumice_circuit_compile(pumice_circuit_builder *builder, const pumice_wire *outputs,
                                                size_t output_count, const pumice_circuit_desc *desc,
                                                pumice_circuit **circuit, pumice_error *err);
PUMICE_API void pumice_circuit_destroy(pumice_circuit *circuit);

/* .hwc files: versions 1 to 3 are read, and version 3 is written. A saved file appears whole or not at all. */
PUMICE_API pumice_status pumice_circuit_load(const char *path, const pumice_circuit_desc *desc,
                                             pumice_circuit **circuit, pumice_error *err);
PUMICE_API pumice_status pumice_circuit_save(const pumice_circuit *circuit, const char *path, pumice_error *err);
/* The same in memory. The encoded bytes are for pumice_free. */
PUMICE_API pumice_status pumice_circuit_decode(const void *bytes, size_t size, const pumice_circuit_desc *desc,
                                               pumice_circuit **circuit, pumice_error *err);
PUMICE_API pumice_status pumice_circuit_encode(const pumice_circuit *circuit, void **bytes, size_t *size,
                                               pumice_error *err);

/* What a cell of a record may hold. Only files have tags and sets of values. */
typedef struct pumice_cell_info {
    pumice_interval range;
    /* A tagged cell is in use only where the earlier cell `tag` is in use and holds `variant`. Elsewhere it is zero. */
    bool tagged;
    uint32_t tag, variant;
    const float *values; /* if there are any, the only ones allowed */
    uint32_t value_count;
} pumice_cell_info;

/* Owned by the circuit. The library may add fields at the end. */
typedef struct pumice_circuit_info {
    const char *description;
    const pumice_cell_info *sources;
    const pumice_interval *output_ranges; /* as proven */
    const uint32_t *outputs;              /* their wires, which number the sources and then the ops */
    uint32_t source_count, output_count;
    uint32_t op_count, layer_count;
    uint64_t statement_count; /* about one for each addition, product and choice */
    uint64_t emulated_count;  /* those that a GPU does with integers' help, for a subnormal or the sign of a zero */
    uint32_t stage_count;
    uint32_t carried_value_count; /* passed from one stage to a later one */
    uint32_t carry_bytes;         /* that those take for each record, packed and with room reused */
} pumice_circuit_info;

PUMICE_API const pumice_circuit_info *pumice_circuit_get_info(const pumice_circuit *circuit);
/* Fills the cells of a flat record with allowed values, often their ends. Seed 0 gives the least and 1 the most. */
PUMICE_API void pumice_circuit_sample(const pumice_circuit *circuit, uint64_t seed, float *record);
/* The text is for pumice_free. */
PUMICE_API pumice_status pumice_circuit_get_wgsl(const pumice_circuit *circuit, uint32_t stage, char **text,
                                                 pumice_error *err);

typedef enum pumice_op_kind {
    PUMICE_OP_SOURCE,
    PUMICE_OP_AFFINE,
    PUMICE_OP_REGLU,
    PUMICE_OP_BOOLEAN,
    PUMICE_OP_INDEX
} pumice_op_kind;

typedef struct pumice_term {
    uint32_t wire;
    float weight;
} pumice_term;

/* A form over earlier wires. */
typedef struct pumice_sum {
    float bias;
    uint32_t count;
    const pumice_term *terms;
} pumice_sum;

/* `other` is a reglu's gate, or lists an index's table, whose entries stand for the positions from `first` on and
 * whose ends reach outward. */
typedef struct pumice_op {
    pumice_op_kind kind;
    int32_t first;
    pumice_sum form, other;
} pumice_op;

/* What makes a wire, for tools that translate circuits; NULL past the last. `range` may be NULL. */
PUMICE_API const pumice_op *pumice_circuit_get_op(const pumice_circuit *circuit, uint32_t wire, pumice_interval *range);

/* ---- Running ---- */

typedef enum pumice_field_type {
    PUMICE_FIELD_F32,
    PUMICE_FIELD_BOOL, /* one byte, 0 or 1 */
    PUMICE_FIELD_U8,
    PUMICE_FIELD_I8,
    PUMICE_FIELD_U16,
    PUMICE_FIELD_I16,
    PUMICE_FIELD_U32,
    PUMICE_FIELD_I32,
    PUMICE_FIELD_U64,
    PUMICE_FIELD_I64
} pumice_field_type;

/* A member of a struct, or with a `count` above 1 an array. It need not be aligned. */
typedef struct pumice_field {
    pumice_field_type type;
    size_t offset, count;
    const char *name; /* for messages; may be NULL */
} pumice_field;

/* A struct whose fields' elements, in the order listed, are the circuit's sources or its outputs. Other bytes are
 * neither checked nor written. With no fields, it is one f32 for each. */
typedef struct pumice_record_layout {
    const pumice_field *fields;
    size_t field_count;
    size_t size; /* from one record to the next */
} pumice_record_layout;

typedef enum pumice_circuit_engine {
    /* On a GPU, the stages. They compile in the background once there are enough records to repay that. Until then
     * the GPU interprets, or the CPU if the device was `auto`. */
    PUMICE_ENGINE_DEFAULT,
    PUMICE_ENGINE_REFERENCE,   /* the plain loop that defines the ops, on the calling thread */
    PUMICE_ENGINE_INTERPRETER, /* threaded SIMD loops on the CPU, or one fixed kernel on a GPU */
    PUMICE_ENGINE_STAGES       /* as the default, but a GPU's runner is created only when they are compiled */
} pumice_circuit_engine;

typedef struct pumice_circuit_runner_desc {
    size_t struct_size;
    pumice_record_layout records, results;
    pumice_circuit_engine engine;
    uint32_t dispatch_records; /* the most in one dispatch; default: by the records' size and the device's limits */
} pumice_circuit_runner_desc;

/* A NULL device is the process's default one. */
PUMICE_API pumice_status pumice_circuit_runner_create(pumice_device *device, const pumice_circuit *circuit,
                                                      const pumice_circuit_runner_desc *desc,
                                                      pumice_circuit_runner **runner, pumice_error *err);
PUMICE_API void pumice_circuit_runner_destroy(pumice_circuit_runner *runner);

typedef struct pumice_circuit_run_desc {
    size_t struct_size;
    const void *records;
    size_t record_bytes; /* of all records; a partial one is refused */
    void *results;       /* must not overlap the records */
    size_t result_bytes; /* the room there */
    uint64_t first;      /* the number that messages give the first record */
    size_t *refused;     /* if a record is refused, receives its position in this batch */
    pumice_progress progress;
} pumice_circuit_run_desc;

/* Returns when all results are written. The first record with a value that its cell or its result's field cannot hold,
 * or that overflows, gives PUMICE_ERR_ARGUMENT. After a failure the results are unspecified. */
PUMICE_API pumice_status pumice_circuit_run(pumice_circuit_runner *runner, const pumice_circuit_run_desc *batch,
                                            pumice_error *err);

/* Who did a runner's work so far. */
typedef struct pumice_circuit_counts {
    uint64_t cpu_records, interpreted_records, staged_records; /* the last two on the GPU */
    uint64_t dispatches;
} pumice_circuit_counts;
PUMICE_API pumice_circuit_counts pumice_circuit_runner_get_counts(const pumice_circuit_runner *runner);

#ifdef __cplusplus
}
#endif
#endif
