#include "circuit/code.h"

#include "circuit/floats.h"

/* Keeps a dispatch far from any watchdog, and from the 65,535 turns after which older lavapipe ends all loops. */
enum { DISPATCH_WORDS = 8192 };
#define NEVER_FREED UINT32_MAX

typedef struct assembler {
    const pm_circuit_program *program;
    const pm_circuit_node *nodes;
    pm_circuit_code *code;
    uint32_t *slots, *last_reader; /* by wire */
    pm_words free_slots;
    bool failed;
} assembler;

static void put(assembler *a, uint32_t word) {
    a->failed |= !PM_PUSH(&a->code->words, word);
}

static void cut_if_due(assembler *a) {
    pm_words *cuts = &a->code->cuts;
    if (a->code->words.count >= (cuts->count ? cuts->items[cuts->count - 1] : 0) + DISPATCH_WORDS)
        a->failed |= !PM_PUSH(cuts, (uint32_t)a->code->words.count);
}

/* A word's parts stay in one dispatch. */
static void put_transfer(assembler *a, pm_instruction instruction, uint32_t slot, pm_place place) {
    if (place.shift == 0)
        cut_if_due(a);
    const uint32_t words[] = {PM_HEAD(instruction, place.shift, place.bits), slot, place.word, pm_bits_of(place.scale),
                              pm_bits_of(place.lift)};
    for (size_t i = 0; i < PM_COUNT(words); i++)
        put(a, words[i]);
}

static void put_form(assembler *a, pumice_sum form) {
    put(a, pm_bits_of(form.bias));
    for (uint32_t i = 0; i < form.count; i++) {
        put(a, a->slots[form.terms[i].wire]);
        put(a, pm_bits_of(form.terms[i].weight));
    }
}

static pm_instruction instruction_for(const assembler *a, const pumice_op *op) {
    if (op->kind != PUMICE_OP_INDEX)
        return op->kind == PUMICE_OP_REGLU ? PM_DO_PRODUCT : PM_DO_SUM;
    if (pm_is_lookup(op))
        return PM_DO_LOOKUP;
    for (uint32_t i = 0; i < op->other.count; i++)
        if (!pm_is_literal(&a->nodes[op->other.terms[i].wire].op))
            return PM_DO_CHOOSE;
    return PM_DO_CONSTANT;
}

static uint32_t slots_read(const assembler *a, const pumice_op *op) {
    return instruction_for(a, op) == PM_DO_CONSTANT ? op->form.count : pm_read_count(op);
}

static void put_op(assembler *a, uint32_t wire) {
    const pumice_op *op = &a->nodes[wire].op;
    pm_instruction instruction = instruction_for(a, op);
    cut_if_due(a);
    put(a, PM_HEAD(instruction, op->form.count, instruction == PM_DO_LOOKUP ? 0 : op->other.count));
    put(a, a->slots[wire]);
    if (instruction == PM_DO_PRODUCT)
        put_form(a, op->other);
    put_form(a, op->form);
    if (op->kind != PUMICE_OP_INDEX)
        return;
    put(a, pm_bits_of((float)op->first));
    if (instruction == PM_DO_LOOKUP) {
        put(a, pm_bits_of((float)(op->first + (int32_t)op->other.count - 1)));
        put(a, a->program->table_starts[wire]);
        return;
    }
    for (const pumice_term *entry = op->other.terms; entry != op->other.terms + op->other.count; entry++)
        put(a, instruction == PM_DO_CHOOSE ? a->slots[entry->wire] : pm_bits_of(a->nodes[entry->wire].op.form.bias));
}

/* A result never shares a slot with its own operands, and takes the slot that was freed last, which is still cached. */
static void put_body(assembler *a) {
    for (uint32_t wire = a->program->source_count; wire < a->program->wires.nodes.count; wire++) {
        if (!a->last_reader[wire])
            continue;
        a->slots[wire] = a->free_slots.count ? a->free_slots.items[--a->free_slots.count] : a->code->slot_count++;
        put_op(a, wire);
        const pumice_op *op = &a->nodes[wire].op;
        for (uint32_t i = 0, count = slots_read(a, op); i < count; i++) {
            uint32_t operand = op->form.terms[i].wire;
            if (a->last_reader[operand] == wire) {
                a->last_reader[operand] = 0;
                a->failed |= !PM_PUSH(&a->free_slots, a->slots[operand]);
            }
        }
    }
}

static void assemble(assembler *a, const pm_stages *stages) {
    const pm_circuit_program *program = a->program;
    pm_circuit_code *code = a->code;
    for (uint32_t wire = 0; wire < program->wires.nodes.count; wire++)
        for (uint32_t i = 0, count = slots_read(a, &a->nodes[wire].op); i < count; i++)
            a->last_reader[a->nodes[wire].op.form.terms[i].wire] = wire;
    for (uint32_t i = 0; i < program->output_count; i++)
        a->last_reader[program->outputs[i]] = NEVER_FREED;

    for (uint32_t wire = 0; wire < program->source_count; wire++) {
        a->slots[wire] = code->slot_count++;
        if (stages->inputs[wire].bits)
            put_transfer(a, PM_DO_UNPACK, wire, stages->inputs[wire]);
    }
    code->body_start = code->words.count;
    put_body(a);
    code->body_end = code->words.count;
    for (uint32_t i = 0; i < program->output_count; i++) {
        code->output_slots[i] = a->slots[program->outputs[i]];
        put_transfer(a, PM_DO_PACK, code->output_slots[i], stages->outputs[i]);
    }
    a->failed |= !PM_PUSH(&code->cuts, (uint32_t)code->words.count);
}

pumice_status pm_circuit_assemble(const pm_circuit_program *program, const pm_stages *stages, pm_circuit_code *code,
                                  pumice_error *err) {
    size_t count = program->wires.nodes.count;
    assembler a = {program, program->wires.nodes.items, code, PM_NEW(uint32_t, count), PM_NEW(uint32_t, count)};
    code->output_slots = PM_NEW(uint32_t, program->output_count);
    a.failed = !a.slots || !a.last_reader || !code->output_slots;
    if (!a.failed)
        assemble(&a, stages);
    pm_free(a.free_slots.items);
    pm_free(a.last_reader);
    pm_free(a.slots);
    return a.failed ? pm_fail_memory(err) : PUMICE_OK;
}

void pm_circuit_code_free(pm_circuit_code *code) {
    pm_free(code->words.items);
    pm_free(code->cuts.items);
    pm_free(code->output_slots);
}
