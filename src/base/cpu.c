/* What the processor says about itself. */
#include "base/system.h"

#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>

bool pm_cpu_has_avx2(void) {
    unsigned eax, ebx, ecx, edx;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C);
}

bool pm_cpu_has_dots(void) {
    return pm_cpu_has_avx2() && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vnni");
}

void pm_cpu_name(char *name, size_t capacity) {
    unsigned words[13] = {0};
    for (size_t i = 0; i < 3; i++)
        __get_cpuid(0x80000002 + (unsigned)i, &words[4 * i], &words[4 * i + 1], &words[4 * i + 2], &words[4 * i + 3]);
    const char *brand = (const char *)words;
    brand += strspn(brand, " ");
    int size = (int)strlen(brand);
    while (size > 0 && brand[size - 1] == ' ')
        size--;
    snprintf(name, capacity, "%.*s", size, brand);
}
#else
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

bool pm_cpu_has_dots(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}
#else
/* Apple's compiler assumes them, as all of its processors have them. */
bool pm_cpu_has_dots(void) {
#ifdef __ARM_FEATURE_DOTPROD
    return true;
#else
    return false;
#endif
}
#endif

bool pm_cpu_has_avx2(void) {
    return false;
}

void pm_cpu_name(char *name, size_t capacity) {
    snprintf(name, capacity, "CPU");
}
#endif
