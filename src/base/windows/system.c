/* The clock, shared libraries, pages, the C locale and the machine's size on Windows. */
#include "base/system.h"

#include "base/memory.h"
#include "base/string.h"
#include "base/windows/wide.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double pm_seconds(void) {
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (double)ticks.QuadPart / (double)frequency.QuadPart;
}

/* Looks beside the program and in the system's folder, never in the working one. */
void *pm_library_open(const char *name) {
    return LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

pm_function pm_library_symbol(void *library, const char *name) {
    return (pm_function)GetProcAddress(library, name);
}

void pm_library_close(void *library) {
    if (library)
        FreeLibrary(library);
}

void *pm_pages_alloc(size_t size) {
    return VirtualAlloc(NULL, PM_MAX(size, 1), MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void pm_pages_free(void *pages, size_t size) {
    (void)size;
    if (pages)
        VirtualFree(pages, 0, MEM_RELEASE);
}

/* Large pages need a privilege that programs do not normally have. */
void pm_pages_prefer_large(void *pages, size_t size) {
    (void)pages;
    (void)size;
}

double pm_parse_double(const char *text, char **end) {
    _locale_t c_locale = _create_locale(LC_NUMERIC, "C");
    double value = _strtod_l(text, end, c_locale);
    _free_locale(c_locale);
    return value;
}

void pm_string_append_double(pm_string *string, double value, int digits) {
    char text[64] = "";
    _locale_t c_locale = _create_locale(LC_NUMERIC, "C");
    string->failed |= !c_locale || _snprintf_l(text, sizeof text - 1, "%.*g", c_locale, digits, value) < 0;
    _free_locale(c_locale);
    pm_string_append(string, text, strlen(text));
}

/* Those of the process's own processor group, where its threads run. */
uint32_t pm_cpu_cores(void) {
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION parts[512]; /* 64 processors at most, with their caches */
    DWORD size = sizeof parts;
    DWORD_PTR allowed, present;
    uint32_t cores = 0;
    if (GetLogicalProcessorInformation(parts, &size) && GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present))
        for (size_t i = 0; i < size / sizeof *parts; i++)
            cores += parts[i].Relationship == RelationProcessorCore && (!allowed || (parts[i].ProcessorMask & allowed));
    return PM_MAX(cores, 1);
}

uint64_t pm_host_memory_bytes(void) {
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    GlobalMemoryStatusEx(&memory);
    return memory.ullTotalPhys;
}
