/* One run of a workload with one fault, and the checks of how it ends. */
#pragma once

#include "faults/injection.h"
#include "faults/sweep.h"

/* The device for a series of runs. */
typedef struct setting {
    const char *title, *select;
    uint64_t losing_call; /* if set, the device is lost at this submit or wait, and calls count from there */
} setting;

typedef struct fault {
    fault_kind kind;
    uint64_t call; /* from 1; 0 is no fault */
    bool lasts;
} fault;

extern const char *const fault_names[FAULT_KINDS];

/* What a run that passed its checks has to tell. */
enum { ENDED_IN_ERROR = 1, CPU_TOOK_OVER = 2, CALLED_AGAIN = 4, NEEDS_DRIVER = 8, OUTCOMES = 16 };

/* Keeps the results for later runs to be compared with. */
void run_for_reference(const workload *work, setting where);
/* `before`, if set, is told of each call that may fail while there is no fault. The GPU then only
 * repeats what it gave in the last run. */
unsigned run_with(const workload *work, setting where, fault planned, void (*before)(fault call));
/* Of the last run. */
uint64_t calls_of(fault_kind kind);

/* For `before`. Returns the outcome of a copy of the process in which the run goes on with this fault. The copy itself
 * gets IN_COPY, and must return to the run. */
enum { IN_COPY = OUTCOMES };
unsigned fork_with(fault planned);
