/* straight_PROGRAM RECORDS: one core's time for a circuit that circuit_to_c wrote out, beside Pumice's SIMD path with
 * and without the processor's wider vectors. Only Pumice checks the records. Prints records a second as JSON. */
#include "circuit_case.h"
#include "statistics.h"

enum { REPEATS = 5 };

void evaluate_record(const float *restrict record, float *restrict result);

/* A NULL runner is the straight-line code. */
static double measure(const circuit_case *bench, pumice_circuit_runner *runner) {
    size_t cells = bench->info->source_count, outputs = bench->info->output_count;
    pumice_circuit_run_desc batch = {sizeof batch, bench->records, bench->count * cells * sizeof(float), bench->results,
                                     bench->count * outputs * sizeof(float)};
    pumice_error error;
    double samples[REPEATS];
    for (size_t run = 0; run < REPEATS; run++) {
        clock_t start = clock();
        require(!runner || !pumice_circuit_run(runner, &batch, &error), error.message);
        for (size_t i = 0; !runner && i < bench->count; i++)
            evaluate_record(bench->records + i * cells, bench->results + i * outputs);
        samples[run] = (double)(clock() - start) / CLOCKS_PER_SEC;
        case_check(bench);
    }
    return (double)bench->count / cli_spread_of(samples, REPEATS).median;
}

static double measure_pumice(const circuit_case *bench, uint32_t disabled) {
    pumice_error error;
    pumice_device *device = NULL;
    pumice_circuit_runner *runner = NULL;
    const pumice_device_desc *desc =
        PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = 1, .disable = disabled);
    require(!pumice_device_open(desc, &device, &error) &&
                !pumice_circuit_runner_create(device, bench->circuit, NULL, &runner, &error),
            error.message);
    double rate = measure(bench, runner);
    pumice_circuit_runner_destroy(runner);
    pumice_device_close(device);
    return rate;
}

int main(int argc, char **argv) {
    require(argc == 2, "usage: straight_" PROGRAM " RECORDS");
    circuit_case bench = case_open(PROGRAM, strtoul(argv[1], NULL, 10));
    double straight = measure(&bench, NULL), simd = measure_pumice(&bench, 0);
    printf("{\"straight_line\": %.0f, \"simd\": %.0f, \"simd_portable\": %.0f}\n", straight, simd,
           measure_pumice(&bench, PUMICE_FEATURE_SIMD));
    return EXIT_SUCCESS;
}
