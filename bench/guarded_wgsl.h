/* A circuit's WGSL as handwired-rs generates it: a guard around each addition and rounded product, stages of about
 * 1,000 statements, record-major f32 in and out, and small integers packed between stages. Tables become selects, not
 * arrays, which favours it. */
#pragma once

#include <pumice/circuit.h>

typedef struct guarded_stages {
    char **sources;
    uint32_t count, carry_words;
} guarded_stages;

/* The bindings are a uniform {lowest: f32, records: u32}, the records, the results and the carry. */
guarded_stages guarded_generate(const pumice_circuit *circuit);
