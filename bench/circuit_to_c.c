/* circuit_to_c PROGRAM: prints a program of `pumice bench circuit` as straight-line C, for straight_circuit.c. Tables
 * are read without branches, which random records would mispredict. */
#include "circuit_case.h"

static void print_form(pumice_sum form) {
    printf("%af", form.bias);
    for (uint32_t i = 0; i < form.count; i++)
        printf(" + %af * v%u", form.terms[i].weight, form.terms[i].wire);
}

static void print_table(const pumice_circuit *circuit, const pumice_op *op, uint32_t wire) {
    bool is_constant = true;
    for (uint32_t i = 0; i < op->other.count; i++) {
        const pumice_op *entry = pumice_circuit_get_op(circuit, op->other.terms[i].wire, NULL);
        is_constant &= entry->kind == PUMICE_OP_AFFINE && entry->form.count == 0;
    }
    printf("{ %sconst float table[] = {", is_constant ? "static " : "");
    for (const pumice_term *entry = op->other.terms; entry != op->other.terms + op->other.count; entry++) {
        if (is_constant)
            printf("%af, ", pumice_circuit_get_op(circuit, entry->wire, NULL)->form.bias);
        else
            printf("v%u, ", entry->wire);
    }
    printf("}; v%u = table[0", wire);
    for (uint32_t i = 1; i < op->other.count; i++)
        printf(" + (v%u >= %d)", wire, op->first + (int32_t)i);
    puts("]; }");
}

static void print_op(const pumice_circuit *circuit, const pumice_op *op, uint32_t wire) {
    printf("float v%u = ", wire);
    if (op->kind == PUMICE_OP_SOURCE)
        printf("record[%u]", wire);
    else
        print_form(op->form);
    puts(";");
    if (op->kind == PUMICE_OP_INDEX) {
        print_table(circuit, op, wire);
    } else if (op->kind == PUMICE_OP_BOOLEAN) {
        printf("v%u = v%u >= 0.5f;\n", wire, wire);
    } else if (op->kind == PUMICE_OP_REGLU) {
        printf("{ float gate = ");
        print_form(op->other);
        printf("; v%u *= gate > 0 ? gate : 0; }\n", wire);
    }
}

int main(int argc, char **argv) {
    require(argc == 2, "usage: circuit_to_c PROGRAM");
    circuit_case bench = case_open(argv[1], 1);
    puts("void evaluate_record(const float *restrict record, float *restrict result) {");
    const pumice_op *op;
    for (uint32_t wire = 0; (op = pumice_circuit_get_op(bench.circuit, wire, NULL)); wire++)
        print_op(bench.circuit, op, wire);
    for (uint32_t i = 0; i < bench.info->output_count; i++)
        printf("result[%u] = v%u;\n", i, bench.info->outputs[i]);
    puts("}");
    return EXIT_SUCCESS;
}
