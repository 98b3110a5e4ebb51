/* Windows' headers, and its UTF-16 strings. */
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

/* Both give a string for pm_free, or NULL with the cause in GetLastError. */
wchar_t *pm_widen(const char *text);
char *pm_narrow(const wchar_t *text);
