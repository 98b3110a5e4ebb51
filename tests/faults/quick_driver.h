/* A driver to put beneath the stand-in where a workload runs thousands of times. It keeps the real device and its
 * pipelines from run to run, and lets the process fork. For one thread at a time. */
#pragma once

#include "gpu/api.h"

PFN_vkVoidFunction quick_driver(VkInstance instance, const char *name);

/* Starts a run, which executes its submits and notes what they give the host. */
void record_run(void);
/* Starts a run that is given what the last recorded one was, and must make the same calls. It builds and executes
 * nothing, so the process is small enough to fork quickly. */
void replay_run(void);

/* Call this in a forked process, which has none of the real driver's threads, and shares its memory with the parent.
 * Submits then do nothing, and an allocation calls `give_up`, which must not return. */
void detach_driver(void (*give_up)(void));
/* Whether a submit has done nothing. */
bool driver_has_pretended(void);
