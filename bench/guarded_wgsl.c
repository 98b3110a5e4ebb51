#include "guarded_wgsl.h"

#include "peer.h"

#include <math.h>

enum { BUDGET = 1000, MOST_IN_ONE_SHADER = 2000 };

typedef struct value {
    const pumice_op *op;
    pumice_interval range;
    uint32_t last_reader, word, shift, bits, loaded_by;
} value;

typedef struct generator {
    const pumice_circuit_info *info;
    value *values;
    uint32_t count, start, end; /* the wires, and this stage's */
    uint32_t *word_readers;     /* by carry word: the last wire that reads it */
    guarded_stages stages;
    FILE *text;
} generator;

static bool is_literal(const value *v) {
    return v->op->kind == PUMICE_OP_AFFINE && v->op->form.count == 0;
}

static bool is_power_of_two(float weight) {
    int exponent;
    return frexpf(fabsf(weight), &exponent) == 0.5F;
}

static const pumice_term *operand(const pumice_op *op, uint32_t i) {
    return i < op->form.count ? &op->form.terms[i] : &op->other.terms[i - op->form.count];
}

static uint32_t statements_of(const value *v) {
    const pumice_op *op = v->op;
    uint32_t additions = op->form.count - (op->form.count && op->form.bias == 0);
    return is_literal(v) ? 0 : 1 + additions + (op->kind == PUMICE_OP_REGLU ? op->other.count : 0);
}

static uint32_t bits_of(const value *v) {
    double span = v->range.most - v->range.least;
    return v->range.step >= 1 && span < 0x1p24 ? (uint32_t)ilogb(span + 0.5) + 1 : 32;
}

/* Between half and one and a half budgets, where the fewest bits are live for each statement. */
static uint32_t end_of_stage(const generator *g, const int64_t *live_bits, uint64_t remaining) {
    if (remaining <= (g->stages.count ? BUDGET : MOST_IN_ONE_SHADER))
        return g->count;
    uint32_t best = g->count;
    double best_cost = INFINITY;
    for (uint32_t wire = g->start, length = 0; wire < g->count && length <= BUDGET * 3 / 2; wire++) {
        if (length >= BUDGET / 2 && (double)live_bits[wire] / length < best_cost) {
            best_cost = (double)live_bits[wire] / length;
            best = wire;
        }
        length += statements_of(&g->values[wire]);
    }
    return best;
}

static void load(generator *g, uint32_t wire) {
    value *v = &g->values[wire];
    if ((wire >= g->start && !is_literal(v)) || v->loaded_by == g->end)
        return;
    v->loaded_by = g->end;
    if (is_literal(v))
        fprintf(g->text, "let v%u = %af;\n", wire, v->op->form.bias);
    else if (v->op->kind == PUMICE_OP_SOURCE)
        fprintf(g->text, "let v%u = records[r * %uu + %uu];\n", wire, g->info->source_count, wire);
    else if (v->bits == 32)
        fprintf(g->text, "let v%u = bitcast<f32>(carry[%uu * p.records + r]);\n", wire, v->word);
    else
        fprintf(g->text, "let v%u = f32((carry[%uu * p.records + r] >> %uu) & %uu) + %af;\n", wire, v->word, v->shift,
                (1U << v->bits) - 1, v->range.least);
}

static void put_form(const generator *g, pumice_sum form) {
    uint32_t first_added = form.count && form.bias == 0;
    for (uint32_t i = first_added; i < form.count; i++)
        fputs("max(", g->text);
    if (!first_added)
        fprintf(g->text, "%af", form.bias);
    for (uint32_t i = 0; i < form.count; i++) {
        pumice_term term = form.terms[i];
        fputs(i < first_added ? "" : " + ", g->text);
        fprintf(g->text, is_power_of_two(term.weight) ? "%af * v%u" : "max(%af * v%u, lowest)", term.weight, term.wire);
        fputs(i < first_added ? "" : ", lowest)", g->text);
    }
}

static void put_op(generator *g, uint32_t wire) {
    const pumice_op *op = g->values[wire].op;
    for (uint32_t i = 0; i < op->form.count + op->other.count; i++)
        load(g, operand(op, i)->wire);
    fprintf(g->text, "let %c%u = ", op->kind == PUMICE_OP_AFFINE ? 'v' : 'x', wire);
    put_form(g, op->form);
    if (op->kind != PUMICE_OP_AFFINE)
        fprintf(g->text, ";\nlet v%u = ", wire);
    if (op->kind == PUMICE_OP_BOOLEAN) {
        fprintf(g->text, "f32(x%u >= 0.5)", wire);
    } else if (op->kind == PUMICE_OP_REGLU) {
        fprintf(g->text, "max(x%u * max(", wire);
        put_form(g, op->other);
        fputs(", 0.0), lowest)", g->text);
    } else if (op->kind == PUMICE_OP_INDEX) {
        for (uint32_t i = 1; i < op->other.count; i++)
            fputs("select(", g->text);
        fprintf(g->text, "v%u", op->other.terms[0].wire);
        for (uint32_t i = 1; i < op->other.count; i++)
            fprintf(g->text, ", v%u, x%u >= %df)", op->other.terms[i].wire, wire, op->first + (int32_t)i);
    }
    fputs(";\n", g->text);
}

static void put_carries(generator *g) {
    uint32_t word = 0, used_bits = 32;
    const char *opening = "";
    for (uint32_t wire = g->start; wire < g->end; wire++) {
        value *v = &g->values[wire];
        if (v->last_reader < g->end || is_literal(v))
            continue;
        if (used_bits + v->bits > 32) {
            for (word = 0; g->word_readers[word] >= g->end;)
                word++;
            fprintf(g->text, "%scarry[%uu * p.records + r] = 0u", opening, word);
            g->stages.carry_words += word == g->stages.carry_words;
            opening = ";\n";
            used_bits = 0;
        }
        v->word = word;
        v->shift = used_bits;
        used_bits += v->bits;
        g->word_readers[word] = v->last_reader > g->word_readers[word] ? v->last_reader : g->word_readers[word];
        if (v->bits == 32)
            fprintf(g->text, " | bitcast<u32>(v%u)", wire);
        else
            fprintf(g->text, " | (u32(v%u - %af) << %uu)", wire, v->range.least, v->shift);
    }
    fputs(opening, g->text);
}

static void put_stage(generator *g) {
    size_t size;
    g->text = open_memstream(&g->stages.sources[g->stages.count++], &size);
    require(g->text != NULL, "out of memory");
    fputs("struct P { lowest: f32, records: u32 }\n"
          "@group(0) @binding(0) var<uniform> p: P;\n"
          "@group(0) @binding(1) var<storage, read> records: array<f32>;\n"
          "@group(0) @binding(2) var<storage, read_write> results: array<f32>;\n"
          "@group(0) @binding(3) var<storage, read_write> carry: array<u32>;\n"
          "@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {\n"
          "let r = id.x; let lowest = p.lowest; if r >= p.records { return; }\n",
          g->text);
    for (uint32_t wire = g->start; wire < g->end; wire++)
        if (!is_literal(&g->values[wire]))
            put_op(g, wire);
    for (uint32_t i = 0; i < g->info->output_count; i++)
        if (g->info->outputs[i] >= g->start && g->info->outputs[i] < g->end)
            fprintf(g->text, "results[r * %uu + %uu] = v%u;\n", g->info->output_count, i, g->info->outputs[i]);
    put_carries(g);
    fputs("}\n", g->text);
    fclose(g->text);
}

guarded_stages guarded_generate(const pumice_circuit *circuit) {
    const pumice_circuit_info *info = pumice_circuit_get_info(circuit);
    uint32_t count = info->source_count + info->op_count;
    generator g = {info,
                   allocate(count, sizeof(value)),
                   count,
                   .end = info->source_count,
                   .word_readers = allocate(count, sizeof(uint32_t)),
                   .stages = {allocate(count, sizeof(char *))}};
    int64_t *live_bits = allocate(count + 1, sizeof *live_bits);
    uint64_t remaining = 0;
    for (uint32_t wire = 0; wire < count; wire++) {
        value *v = &g.values[wire];
        v->op = pumice_circuit_get_op(circuit, wire, &v->range);
        v->last_reader = wire;
        v->bits = bits_of(v);
        for (uint32_t i = 0; i < v->op->form.count + v->op->other.count; i++)
            g.values[operand(v->op, i)->wire].last_reader = wire;
    }
    for (uint32_t wire = info->source_count; wire < count; wire++) {
        remaining += statements_of(&g.values[wire]);
        live_bits[wire + 1] += live_bits[wire] + g.values[wire].bits;
        live_bits[g.values[wire].last_reader + 1] -= g.values[wire].bits;
    }
    while (g.end < count) {
        g.start = g.end;
        g.end = end_of_stage(&g, live_bits, remaining);
        put_stage(&g);
        for (uint32_t wire = g.start; wire < g.end; wire++)
            remaining -= statements_of(&g.values[wire]);
    }
    free(live_bits);
    free(g.word_readers);
    free(g.values);
    return g.stages;
}
