/* Makes the library's host allocations fail, and counts them. A test that uses this links test_faults. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Lets `count` allocations succeed. The next fails, and with `persistently` all that follow it. */
void fail_allocation_after(size_t count, bool persistently);
/* Ends the failures, and says whether any happened. */
bool stop_failing_allocations(void);
/* From now on, `fails` decides instead. */
void fail_allocations_by(bool (*fails)(void));
/* Those that are not yet freed. Only its changes mean anything. */
ptrdiff_t live_allocations(void);
/* Allocations asked for so far, on all threads. */
size_t allocation_count(void);
