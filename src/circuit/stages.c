#include "circuit/stages.h"

#include <math.h>
#include <stdlib.h>

/* Drivers inline the emulation, which makes a statement about this much longer. A guarded form has one such. */
enum { EMULATED_WEIGHT = 12, GUARDED_WEIGHT = 3 };
enum { MOST_PACKED_STEPS = 1 << 22, MOST_PACKED_GRID = 100 };

typedef struct traveller {
    uint32_t made_in, last_stage, wire;
} traveller;

typedef struct planner {
    const pm_circuit_program *program;
    const pm_circuit_node *nodes;
    uint32_t wire_count;
    pm_stages *stages;
    uint32_t *last;        /* by wire: the last wire that reads it, and later the last stage */
    int64_t *waiting_bits; /* by wire: of earlier values that it or a later one reads */
    PM_LIST(traveller) travellers;
} planner;

static pm_place place_for(const planner *p, uint32_t wire) {
    pm_facts facts = p->nodes[wire].facts;
    pm_place raw = {.bits = PM_RAW_BITS};
    if (p->program->needs_sign[wire] || abs(facts.grid) > MOST_PACKED_GRID)
        return raw;
    float scale = ldexpf(1, -facts.grid), least = facts.least * scale, most = facts.most * scale;
    if (least <= -MOST_PACKED_STEPS || most >= MOST_PACKED_STEPS)
        return raw;
    least = floorf(least);
    int bits = most - least >= 1 ? ilogbf(most - least) + 1 : 1;
    return (pm_place){.bits = (uint8_t)bits, .scale = scale, .lift = 0x1p23F - least};
}

/* Puts `place` after `previous` in its word. False if it needs a new one. */
static bool follow(pm_place *place, const pm_place *previous) {
    if (!previous || previous->shift + previous->bits + place->bits > PM_RAW_BITS)
        return false;
    place->word = previous->word;
    place->shift = (uint8_t)(previous->shift + previous->bits);
    return true;
}

static bool is_literal(const planner *p, uint32_t wire) {
    return pm_is_literal(&p->nodes[wire].op);
}

static uint64_t emulated_weight(const planner *p, uint32_t wire, pumice_sum form) {
    return pm_can_guard(p->program, wire, form) ? form.count * GUARDED_WEIGHT + EMULATED_WEIGHT
                                                : form.count * EMULATED_WEIGHT;
}

static uint64_t weight_of(const planner *p, uint32_t wire) {
    const pumice_op *op = &p->nodes[wire].op;
    if (!p->program->emulated[wire])
        return pm_statement_count(op);
    return emulated_weight(p, wire, op->form) + (op->kind == PUMICE_OP_REGLU
                                                     ? emulated_weight(p, wire, op->other) + EMULATED_WEIGHT
                                                     : pm_read_count(op) - op->form.count);
}

static void count_waiting_bits(planner *p) {
    for (uint32_t wire = 0; wire < p->wire_count; wire++) {
        const pumice_op *op = &p->nodes[wire].op;
        for (uint32_t i = 0; i < pm_read_count(op); i++)
            p->last[op->form.terms[i].wire] = wire;
    }
    for (uint32_t wire = p->program->source_count; wire < p->wire_count; wire++) {
        if (!p->last[wire] || is_literal(p, wire))
            continue;
        uint32_t bits = place_for(p, wire).bits;
        p->waiting_bits[wire + 1] += bits;
        p->waiting_bits[p->last[wire] + 1] -= bits;
    }
    for (uint32_t wire = 0; wire < p->wire_count; wire++)
        p->waiting_bits[wire + 1] += p->waiting_bits[wire];
}

/* In the last quarter of the length, where the fewest bits wait. */
static uint32_t end_of_stage(const planner *p, uint32_t start, uint64_t statements) {
    uint32_t best = start;
    uint64_t length = 0, best_length = 0;
    for (uint32_t wire = start; wire < p->wire_count; wire++) {
        if (4 * best_length < 3 * statements || p->waiting_bits[wire] <= p->waiting_bits[best]) {
            best = wire;
            best_length = length;
        }
        length += weight_of(p, wire);
        if (length > statements && best_length > 0)
            return best;
    }
    return p->wire_count;
}

static bool cut(planner *p, uint32_t statements) {
    pm_stages *stages = p->stages;
    uint32_t start = p->program->source_count;
    do {
        uint32_t end = end_of_stage(p, start, statements);
        if (!PM_PUSH(&stages->starts, start))
            return false;
        while (start < end)
            stages->made_in[start++] = stages->count;
        stages->count++;
    } while (start < p->wire_count);
    return PM_PUSH(&stages->starts, start);
}

/* Until the inputs are placed, a source's `made_in` is the first stage that reads it. */
static void note_read(planner *p, uint32_t wire, uint32_t stage) {
    p->last[wire] = PM_MAX(p->last[wire], stage);
    if (wire < p->program->source_count)
        p->stages->made_in[wire] = PM_MIN(p->stages->made_in[wire], stage);
}

/* A word of outputs is written by the stage that makes its last part. */
static void place_outputs(planner *p) {
    pm_stages *stages = p->stages;
    for (uint32_t i = 0; i < p->program->output_count; i++) {
        uint32_t wire = p->program->outputs[i];
        pm_place *place = &stages->outputs[i];
        *place = place_for(p, wire);
        if (!follow(place, i ? place - 1 : NULL))
            place->word = stages->output_words++;
        stages->written_in[place->word] = PM_MAX(stages->written_in[place->word], stages->made_in[wire]);
    }
}

static void find_reads(planner *p) {
    pm_stages *stages = p->stages;
    for (uint32_t wire = 0; wire < p->wire_count; wire++)
        p->last[wire] = 0;
    for (uint32_t wire = 0; wire < p->program->source_count; wire++)
        stages->made_in[wire] = stages->count;
    for (uint32_t wire = p->program->source_count; wire < p->wire_count; wire++) {
        const pumice_op *op = &p->nodes[wire].op;
        for (uint32_t i = 0; i < pm_read_count(op); i++)
            note_read(p, op->form.terms[i].wire, stages->made_in[wire]);
    }
    for (uint32_t i = 0; i < p->program->output_count; i++)
        note_read(p, p->program->outputs[i], stages->written_in[stages->outputs[i].word]);
}

static void place_inputs(planner *p) {
    pm_stages *stages = p->stages;
    const pm_place *previous = NULL;
    for (uint32_t wire = 0, word_start = 0; wire < p->program->source_count; wire++) {
        if (stages->made_in[wire] == stages->count)
            continue;
        pm_place *place = &stages->inputs[wire];
        *place = place_for(p, wire);
        if (!follow(place, previous)) {
            place->word = stages->input_words++;
            word_start = wire;
        }
        previous = place;
        uint32_t stage = PM_MIN(stages->made_in[wire], stages->made_in[word_start]);
        for (uint32_t other = word_start; other <= wire; other++)
            stages->made_in[other] = stages->inputs[other].bits ? stage : stages->count;
    }
}

static int compare_travellers(const void *left, const void *right) {
    const traveller *a = left, *b = right;
    if (a->made_in != b->made_in)
        return a->made_in < b->made_in ? -1 : 1;
    if (a->last_stage != b->last_stage)
        return a->last_stage > b->last_stage ? -1 : 1;
    return a->wire < b->wire ? -1 : a->wire > b->wire;
}

static bool list_travellers(planner *p) {
    for (uint32_t wire = 0; wire < p->wire_count; wire++)
        if (p->last[wire] > p->stages->made_in[wire] && !is_literal(p, wire) &&
            !PM_PUSH(&p->travellers, (traveller){p->stages->made_in[wire], p->last[wire], wire}))
            return false;
    if (p->travellers.count)
        qsort(p->travellers.items, p->travellers.count, sizeof(traveller), compare_travellers);
    return true;
}

/* Values that are made together and end at about the same time share a word, which is free again after the stage
 * that last reads it. The lists of words hold each word's number plus 1. */
static bool place_carried(planner *p) {
    pm_stages *stages = p->stages;
    uint32_t *ending = PM_NEW(uint32_t, stages->count), *next = PM_NEW(uint32_t, p->travellers.count + 1);
    bool has_memory = ending && next;
    uint32_t ended = 0; /* no earlier stage has a word left to give */
    for (size_t i = 0; i < p->travellers.count && has_memory; i++) {
        const traveller *value = &p->travellers.items[i];
        pm_place *place = &stages->carried[value->wire];
        *place = place_for(p, value->wire);
        if (follow(place, i && value[-1].made_in == value->made_in ? &stages->carried[value[-1].wire] : NULL))
            continue;
        while (ended < value->made_in && !ending[ended])
            ended++;
        uint32_t link = ended < value->made_in ? ending[ended] : 0;
        if (link)
            ending[ended] = next[link];
        else
            link = ++stages->carry_words;
        place->word = link - 1;
        next[link] = ending[value->last_stage];
        ending[value->last_stage] = link;
    }
    stages->carried_count = (uint32_t)p->travellers.count;
    pm_free(next);
    pm_free(ending);
    return has_memory;
}

static bool plan(planner *p, uint32_t statements) {
    count_waiting_bits(p);
    if (!cut(p, statements))
        return false;
    place_outputs(p);
    find_reads(p);
    place_inputs(p);
    return list_travellers(p) && place_carried(p);
}

pumice_status pm_stages_plan(const pm_circuit_program *program, uint32_t statements, pm_stages *stages,
                             pumice_error *err) {
    uint32_t count = (uint32_t)program->wires.nodes.count;
    planner p = {program, program->wires.nodes.items, count, stages, PM_NEW(uint32_t, count)};
    p.waiting_bits = PM_NEW(int64_t, count + 1);
    *stages = (pm_stages){.made_in = PM_NEW(uint32_t, count),
                          .carried = PM_NEW(pm_place, count),
                          .inputs = PM_NEW(pm_place, program->source_count),
                          .outputs = PM_NEW(pm_place, program->output_count),
                          .written_in = PM_NEW(uint32_t, program->output_count)};
    bool planned = p.last && p.waiting_bits && stages->made_in && stages->carried && stages->inputs &&
                   stages->outputs && stages->written_in && plan(&p, statements);
    pm_free(p.travellers.items);
    pm_free(p.waiting_bits);
    pm_free(p.last);
    return planned ? PUMICE_OK : pm_fail_memory(err);
}

void pm_stages_free(pm_stages *stages) {
    pm_free(stages->starts.items);
    pm_free(stages->made_in);
    pm_free(stages->carried);
    pm_free(stages->inputs);
    pm_free(stages->outputs);
    pm_free(stages->written_in);
}
