/* Between UTF-8 and UTF-16. */
#include "base/windows/wide.h"

#include "base/memory.h"

static void *alloc_units(int count, size_t size) {
    if (count <= 0)
        return NULL;
    void *units = pm_alloc((size_t)count, size);
    if (!units)
        SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    return units;
}

wchar_t *pm_widen(const char *text) {
    int count = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
    wchar_t *wide = alloc_units(count, sizeof *wide);
    if (wide)
        MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide, count);
    return wide;
}

char *pm_narrow(const wchar_t *text) {
    int count = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *narrow = alloc_units(count, sizeof *narrow);
    if (narrow)
        WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, count, NULL, NULL);
    return narrow;
}
