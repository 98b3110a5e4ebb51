/* A driver to put beneath the stand-in where a workload runs thousands of times. It keeps one real device with every
 * pipeline that it has built, and lets the process fork. For one thread at a time. */
#pragma once

#include "gpu/api.h"

PFN_vkVoidFunction quick_driver(VkInstance instance, const char *name);

/* Call this in a forked process, which has none of the real driver's threads, and shares its memory with the parent.
 * Submits then do nothing, and an allocation calls `give_up`, which must not return. */
void detach_driver(void (*give_up)(void));
/* Whether a submit has done nothing. */
bool driver_has_pretended(void);
