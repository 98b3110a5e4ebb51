/* The clock, shared libraries, pages, the C locale and the machine's size on POSIX. */
#include "base/system.h"

#include "base/memory.h"
#include "base/string.h"

#include <dlfcn.h>
#include <locale.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#include <xlocale.h>
#endif

double pm_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void *pm_library_open(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

pm_function pm_library_symbol(void *library, const char *name) {
    void *address = dlsym(library, name);
    pm_function function;
    memcpy(&function, &address, sizeof function);
    return function;
}

void pm_library_close(void *library) {
    if (library)
        dlclose(library);
}

void *pm_pages_alloc(size_t size) {
    void *pages = mmap(NULL, PM_MAX(size, 1), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void pm_pages_free(void *pages, size_t size) {
    if (pages)
        munmap(pages, PM_MAX(size, 1));
}

void pm_pages_prefer_large(void *pages, size_t size) {
#ifdef MADV_HUGEPAGE
    madvise(pages, size, MADV_HUGEPAGE);
#else
    (void)pages;
    (void)size;
#endif
}

/* Affects only the calling thread. The C locale is built in, so asking for it allocates nothing and cannot fail. */
static locale_t enter_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t previous) {
    freelocale(uselocale(previous));
}

double pm_parse_double(const char *text, char **end) {
    locale_t previous = enter_c_locale();
    double value = strtod(text, end);
    leave_c_locale(previous);
    return value;
}

void pm_string_append_double(pm_string *string, double value, int digits) {
    locale_t previous = enter_c_locale();
    pm_string_printf(string, "%.*g", digits, value);
    leave_c_locale(previous);
}

#ifdef __linux__
/* Reads the two numbers that may open a kernel file. One that is absent is zero; false if the file is. */
static bool read_numbers(const char *path, unsigned long numbers[2]) {
    char line[64] = "";
    FILE *file = fopen(path, "re");
    bool found = file && fgets(line, sizeof line, file);
    if (file)
        fclose(file);
    char *rest;
    numbers[0] = strtoul(line, &rest, 10);
    numbers[1] = strtoul(rest, NULL, 10);
    return found;
}

static uint32_t allowed_cores(void) {
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return CPU_SETSIZE; /* it fails only on a machine with more */
    CPU_ZERO(&cores);
    for (unsigned long cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        char path[96];
        snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%lu/topology/thread_siblings_list", cpu);
        unsigned long siblings[2];
        unsigned long core = read_numbers(path, siblings) ? siblings[0] : cpu;
        CPU_SET(core, &cores);
    }
    return (uint32_t)CPU_COUNT(&cores);
}

uint32_t pm_cpu_cores(void) {
    unsigned long cores = allowed_cores();
    unsigned long quota[2]; /* a container's share: so many microseconds in each period */
    if (read_numbers("/sys/fs/cgroup/cpu.max", quota) && quota[0] && quota[1])
        cores = PM_MIN(cores, PM_DIVIDE_UP(quota[0], quota[1]));
    return (uint32_t)PM_MAX(cores, 1);
}
#elif defined(__APPLE__)
/* The performance cores, where there are two kinds: a run would wait for the slow ones. */
uint32_t pm_cpu_cores(void) {
    uint32_t cores = 1;
    size_t size = sizeof cores;
    if (sysctlbyname("hw.perflevel0.physicalcpu", &cores, &size, NULL, 0) != 0)
        sysctlbyname("hw.physicalcpu", &cores, &size, NULL, 0);
    return cores;
}
#else
uint32_t pm_cpu_cores(void) {
    return (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
}
#endif

uint64_t pm_host_memory_bytes(void) {
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}
