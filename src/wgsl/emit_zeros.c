/* Fills memory with zeros in loops. Drivers expand the store of a whole array part by part, which takes them minutes
 * for a large one. */
#include "wgsl/emitter.h"

/* Smaller arrays may live in registers, and there one store is best. */
enum { MOST_BYTES_STORED_AT_ONCE = 2048 };

bool pm_emit_zeroed_in_loops(const wgsl_type *type) {
    return type->size > MOST_BYTES_STORED_AT_ONCE && type->holds & KIND(TYPE_ARRAY) &&
           !(type->holds & KIND(TYPE_SUBGROUP_MATRIX));
}

bool pm_emit_zeroed_by_main(const wgsl_symbol *variable) {
    return variable->space == SPACE_PRIVATE && pm_emit_zeroed_in_loops(variable->type) &&
           (!variable->initializer || !variable->initializer->value->parts);
}

/* The way from a variable down to the parts of one type that it holds, through every element of each array.
 */
typedef struct route {
    const struct route *outer;
    const wgsl_type *type;
    uint32_t member; /* that leads here, if the outer type is a struct */
} route;

/* The `number`th of the parts that the route leads to. */
static wgsl_place follow_route(wgsl_emitter *emitter, wgsl_place variable, const route *last, uint32_t number) {
    if (!last->outer)
        return variable;
    const wgsl_type *u32 = SCALAR(emitter, TYPE_U32), *whole = last->outer->type;
    if (whole->kind == TYPE_STRUCT)
        return pm_emit_member(emitter, follow_route(emitter, variable, last->outer, number), last->member);
    uint32_t count = pm_emit_u32(emitter, whole->count);
    wgsl_place array = follow_route(emitter, variable, last->outer, COMPUTE(emitter, OP_U_DIV, u32, number, count));
    return pm_emit_step(emitter, array, last->type, (wgsl_step){COMPUTE(emitter, OP_U_MOD, u32, number, count)});
}

/* The invocations take turns over the `copies` parts that the route leads to. */
static void zero_parts(wgsl_emitter *emitter, wgsl_place variable, const route *last, uint32_t copies, uint32_t first,
                       uint32_t invocations) {
    const wgsl_type *u32 = SCALAR(emitter, TYPE_U32), *type = last->type;
    if (type->kind == TYPE_ARRAY) {
        zero_parts(emitter, variable, &(route){last, type->element}, copies * type->count, first, invocations);
        return;
    }
    if (type->kind == TYPE_STRUCT) {
        for (uint32_t i = 0; i < type->count; i++)
            zero_parts(emitter, variable, &(route){last, type->members[i].type, i}, copies, first, invocations);
        return;
    }
    wgsl_place counter = pm_emit_local(emitter, u32, first);
    wgsl_cycle cycle = pm_emit_begin_loop(emitter, 0);
    uint32_t number = pm_emit_load(emitter, &counter);
    pm_emit_loop_test(
        emitter, &cycle,
        COMPUTE(emitter, OP_U_LESS_THAN, SCALAR(emitter, TYPE_BOOL), number, pm_emit_u32(emitter, copies)));
    wgsl_place part = follow_route(emitter, variable, last, number);
    pm_emit_store(emitter, &part, pm_emit_zero(emitter, type->kind == TYPE_ATOMIC ? type->element : type));
    JUMP(emitter, OP_BRANCH, cycle.latch.label);
    pm_spirv_label(&emitter->builder, cycle.latch.label);
    pm_emit_store(emitter, &counter, COMPUTE(emitter, OP_I_ADD, u32, number, pm_emit_u32(emitter, invocations)));
    JUMP(emitter, OP_BRANCH, cycle.header);
    pm_spirv_label(&emitter->builder, cycle.exit.label);
}

void pm_emit_zero_fill(wgsl_emitter *emitter, wgsl_place place, uint32_t first, uint32_t invocations) {
    zero_parts(emitter, place, &(route){.type = place.type}, 1, first, invocations);
}
