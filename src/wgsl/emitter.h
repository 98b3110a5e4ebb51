/* The emitter: turns what the entry point reaches into SPIR-V. Types, constants, variables and functions are emitted
 * when first used, so a module needs no binding or feature that only dead code names. */
#pragma once

#include "wgsl/builder.h"
#include "wgsl/builtins.h"

void pm_emit_program(wgsl_compiler *compiler, const wgsl_program *program, pm_wgsl_module *module);

/* The rest is for the emitter's own files. */

typedef struct wgsl_step {
    uint32_t index; /* the id of a u32 */
    bool fixed;     /* it picks a member, and so must be a constant */
} wgsl_step;

/* Memory, as a variable and the way into it. References and pointers stay in this form until they are used. */
typedef struct wgsl_place {
    wgsl_symbol *global; /* NULL for a function's variable or a constant table */
    uint32_t variable;
    const wgsl_type *variable_type, *type;
    wgsl_space space;
    wgsl_step *steps;
    uint32_t step_count;
    uint32_t guard; /* the id of a bool that says whether all indices were in range; 0 if they must be */
} wgsl_place;

/* Vulkan's SPIR-V cannot pass most pointers. So a function is emitted once for each combination of variables and
 * members that its pointers lead to, and receives only their indices. */
typedef struct wgsl_instance {
    wgsl_symbol *function;
    wgsl_place *pointers; /* one for each parameter; unused for those that are values */
    uint32_t id;
    struct wgsl_instance *next;
} wgsl_instance;

typedef struct wgsl_target {
    uint32_t label;
    bool reached;
} wgsl_target;

typedef struct wgsl_input_variable {
    const wgsl_input *input;
    uint32_t id;
} wgsl_input_variable;

typedef struct wgsl_emitter {
    wgsl_compiler *compiler;
    const wgsl_program *program;
    spirv_builder builder;
    bool checked;
    uint32_t features;
    uint32_t glsl, device_scope; /* ids */
    wgsl_position position;      /* of what is being emitted */
    wgsl_symbols globals;
    spirv_words interface;
    PM_LIST(wgsl_input_variable) inputs;
    PM_LIST(wgsl_instance *) instances;
    uint64_t variable_bytes; /* of the arrays and structs that each invocation holds */
    bool exact;
    uint32_t inlined_depth;
    wgsl_target *on_break, *on_continue;
} wgsl_emitter;

/* An instruction without a result, and one with a result of a WGSL type. */
#define EMIT(emitter, opcode, ...) pm_spirv_put(&(emitter)->builder, SECTION_BODY, opcode, WORDS(__VA_ARGS__))
#define COMPUTE(emitter, opcode, type, ...) pm_emit_instruction(emitter, opcode, type, WORDS(__VA_ARGS__))
#define JUMP(emitter, opcode, ...) pm_spirv_jump(&(emitter)->builder, opcode, WORDS(__VA_ARGS__))
#define DECORATE(emitter, ...) pm_spirv_put(&(emitter)->builder, SECTION_DECORATIONS, OP_DECORATE, WORDS(__VA_ARGS__))
#define SCALAR(emitter, kind) pm_wgsl_scalar((emitter)->compiler, kind)

/* emit_type.c */
/* Refuses the kernel if the device lacks the feature. */
void pm_emit_feature(wgsl_emitter *emitter, pumice_feature feature, uint32_t capability, const char *extension);
/* Refuses subgroup matrices that do not all belong to one of the device's shapes: a driver may crash on them. */
void pm_emit_require_shape(wgsl_emitter *emitter, const wgsl_type *const *matrices, size_t count);
/* NULL is void. */
uint32_t pm_emit_type(wgsl_emitter *emitter, const wgsl_type *type);
/* The type as memory of that space holds it, and a pointer to that. */
uint32_t pm_emit_stored_type(wgsl_emitter *emitter, const wgsl_type *type, wgsl_space space);
uint32_t pm_emit_pointer_type(wgsl_emitter *emitter, uint32_t target, wgsl_space space);
/* A struct around the type of a buffer, unless that is a struct with a run-time array. */
uint32_t pm_emit_block_type(wgsl_emitter *emitter, const wgsl_type *type, wgsl_space space);
uint32_t pm_emit_storage_class(wgsl_space space);
uint32_t pm_emit_constant(wgsl_emitter *emitter, wgsl_constant *value);
uint32_t pm_emit_zero(wgsl_emitter *emitter, const wgsl_type *type);
/* A scalar, or a vector of equal lanes. */
uint32_t pm_emit_repeated(wgsl_emitter *emitter, const wgsl_type *type, wgsl_scalar scalar);
uint32_t pm_emit_u32(wgsl_emitter *emitter, uint32_t value);
uint32_t pm_emit_bool(wgsl_emitter *emitter, bool value);

/* emit_memory.c */
/* Refuses a value, or a sum of variables, that could overflow a driver's stack. */
void pm_emit_check_room(wgsl_emitter *emitter, uint64_t bytes);
/* A new variable of the open function that holds `value`. */
wgsl_place pm_emit_local(wgsl_emitter *emitter, const wgsl_type *type, uint32_t value);
wgsl_place pm_emit_global(wgsl_emitter *emitter, wgsl_symbol *variable);
void pm_emit_bind_place(wgsl_emitter *emitter, wgsl_symbol *symbol, wgsl_place place);
/* Whether the expression's value is read from a place. */
bool pm_emit_has_place(const wgsl_expression *expression);
/* The place that a reference names or a pointer leads to. Any other value is put into one. */
wgsl_place pm_emit_place(wgsl_emitter *emitter, const wgsl_expression *expression);
wgsl_place pm_emit_step(wgsl_emitter *emitter, wgsl_place place, const wgsl_type *type, wgsl_step step);
wgsl_place pm_emit_member(wgsl_emitter *emitter, wgsl_place place, uint32_t member);
/* The number of parts that an index can pick from. */
uint32_t pm_emit_length(wgsl_emitter *emitter, const wgsl_place *place);
uint32_t pm_emit_index(wgsl_emitter *emitter, const wgsl_expression *index);
uint32_t pm_emit_clamp_index(wgsl_emitter *emitter, uint32_t index, uint32_t length);
void pm_emit_add_guard(wgsl_emitter *emitter, wgsl_place *place, uint32_t condition);
uint32_t pm_emit_pointer(wgsl_emitter *emitter, const wgsl_place *place, bool reads, bool writes);
/* Writes the memory operands of a load or store, and returns their count: at most 2. */
size_t pm_emit_memory_operands(wgsl_emitter *emitter, const wgsl_place *place, bool stores, uint32_t *operands);
uint32_t pm_emit_load(wgsl_emitter *emitter, const wgsl_place *place);
void pm_emit_store(wgsl_emitter *emitter, const wgsl_place *place, uint32_t value);

/* emit_zeros.c */
bool pm_emit_zeroed_in_loops(const wgsl_type *type);
/* Whether a variable outside functions is too large to start from a constant zero. */
bool pm_emit_zeroed_by_main(const wgsl_symbol *variable);
/* `invocations` share the work, and `first` is the id of this one's number among them. */
void pm_emit_zero_fill(wgsl_emitter *emitter, wgsl_place place, uint32_t first, uint32_t invocations);

/* emit_statement.c */
typedef struct wgsl_branch {
    uint32_t skipped_from, merge;
} wgsl_branch;
/* The code between these two runs only if the condition holds; a condition of 0 always does. With a `type`, the end
 * gives `value` where the code ran and `otherwise` elsewhere, which is zero if 0. */
wgsl_branch pm_emit_begin_if(wgsl_emitter *emitter, uint32_t condition);
uint32_t pm_emit_end_if(wgsl_emitter *emitter, wgsl_branch branch, const wgsl_type *type, uint32_t value,
                        uint32_t otherwise);
typedef struct wgsl_cycle {
    uint32_t header;
    wgsl_target exit, latch;
} wgsl_cycle;
/* A loop's header, and the test that enters its body. */
wgsl_cycle pm_emit_begin_loop(wgsl_emitter *emitter, uint32_t control);
void pm_emit_loop_test(wgsl_emitter *emitter, const wgsl_cycle *cycle, uint32_t condition);
void pm_emit_bind_value(wgsl_emitter *emitter, wgsl_symbol *symbol, uint32_t value);
void pm_emit_statements(wgsl_emitter *emitter, const wgsl_statement *first);
void pm_emit_statements_before(wgsl_emitter *emitter, const wgsl_statement *first, const wgsl_statement *end);

/* emit_expression.c */
uint32_t pm_emit_instruction(wgsl_emitter *emitter, uint32_t opcode, const wgsl_type *type, const uint32_t *words,
                             size_t count);
/* Marks float arithmetic in an @exact function. Returns `id`. */
uint32_t pm_emit_keep_exact(wgsl_emitter *emitter, const wgsl_type *type, uint32_t id);
uint32_t pm_emit_value(wgsl_emitter *emitter, const wgsl_expression *expression);
uint32_t *pm_emit_arguments(wgsl_emitter *emitter, const wgsl_expression *call);
uint32_t pm_emit_convert(wgsl_emitter *emitter, uint32_t value, const wgsl_type *from, const wgsl_type *to);
/* Fails with the name of the override that leaves the expression without a value. */
noreturn void pm_emit_unset_override(wgsl_emitter *emitter, const wgsl_expression *expression);

/* emit_builtin.c */
uint32_t pm_emit_builtin(wgsl_emitter *emitter, const wgsl_expression *call);
void pm_emit_barrier(wgsl_emitter *emitter, uint32_t scope, uint32_t memory);

/* emit_function.c */
/* The id of the function's instance for these pointers. */
uint32_t pm_emit_instance(wgsl_emitter *emitter, wgsl_symbol *function, wgsl_place *pointers);
uint32_t pm_emit_call(wgsl_emitter *emitter, const wgsl_expression *call);
/* `types` are those of the result and then the parameters, whose ids go to `ids`. */
void pm_emit_begin_function(wgsl_emitter *emitter, uint32_t id, const uint32_t *types, size_t count, uint32_t *ids);
void pm_emit_function(wgsl_emitter *emitter, const wgsl_instance *instance);

/* emit_program.c */
uint32_t pm_emit_input(wgsl_emitter *emitter, const wgsl_input *input);
