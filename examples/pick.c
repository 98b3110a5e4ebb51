/* The circuit pick(a) = a > 4 ? 10 : 12, over three records. A failed call makes the later ones do nothing. */
#include <pumice/circuit.h>

#include <stdio.h>

int main(void) {
    pumice_error error;
    pumice_circuit_builder *builder = NULL;
    pumice_circuit *circuit = NULL;
    pumice_circuit_runner *runner = NULL;
    float records[] = {1, 5, 200}, results[3];
    pumice_circuit_run_desc batch = {sizeof batch, records, sizeof records, results, sizeof results};

    bool failed = pumice_circuit_builder_create(&builder, &error);
    pumice_wire a = pumice_wire_source(builder, PUMICE_WIRE_INTEGER, (pumice_interval){0, 255});
    pumice_wire is_large = pumice_wire_greater(a, pumice_wire_integer(builder, 4));
    pumice_wire pick = pumice_wire_select(is_large, pumice_wire_integer(builder, 10), pumice_wire_integer(builder, 12));
    failed = failed || pumice_circuit_compile(builder, &pick, 1, NULL, &circuit, &error) ||
             pumice_circuit_runner_create(NULL, circuit, NULL, &runner, &error) ||
             pumice_circuit_run(runner, &batch, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        printf("%g, %g, %g\n", results[0], results[1], results[2]);

    pumice_circuit_runner_destroy(runner);
    pumice_circuit_destroy(circuit);
    pumice_circuit_builder_destroy(builder);
    return failed;
}
