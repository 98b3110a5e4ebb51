/* Files and folders on Windows. */
#include "base/file.h"

#include "base/memory.h"
#include "base/windows/wide.h"

#include <stdlib.h>
#include <wchar.h>

static pumice_status fail_with_last_error(pumice_error *err, const char *action, const char *path) {
    DWORD code = GetLastError();
    wchar_t words[256] = L"";
    FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK, NULL,
                   code, 0, words, PM_COUNT(words), NULL);
    char *cause = pm_narrow(words);
    pumice_status status = code == ERROR_NOT_ENOUGH_MEMORY ? PUMICE_ERR_MEMORY : PUMICE_ERR_IO;
    pm_error_set(err, status, "%s(error %lu)", cause ? cause : "", code);
    pm_error_prefix(err, "cannot %s %s", action, path);
    pm_free(cause);
    return status;
}

static pumice_status map_open_file(HANDLE file, const char *path, pm_mapping *mapping, pumice_error *err) {
    LARGE_INTEGER size;
    if (GetFileType(file) != FILE_TYPE_DISK)
        return pm_fail(err, PUMICE_ERR_IO, "cannot read %s: it is a pipe or device, not a file", path);
    if (!GetFileSizeEx(file, &size))
        return fail_with_last_error(err, "read", path);
    if (size.QuadPart == 0)
        return PUMICE_OK;
    HANDLE section = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    if (!section)
        return fail_with_last_error(err, "map", path);
    const void *bytes = MapViewOfFile(section, FILE_MAP_READ, 0, 0, 0);
    pumice_status status = bytes ? PUMICE_OK : fail_with_last_error(err, "map", path);
    CloseHandle(section);
    if (bytes)
        *mapping = (pm_mapping){bytes, (size_t)size.QuadPart};
    return status;
}

pumice_status pm_file_map(const char *path, pm_mapping *mapping, pumice_error *err) {
    *mapping = (pm_mapping){0};
    if (pm_path_kind_of(path) == PM_PATH_FOLDER)
        return pm_fail(err, PUMICE_ERR_IO, "cannot read %s: it is a folder, not a file", path);
    wchar_t *wide = pm_widen(path);
    HANDLE file = wide ? CreateFileW(wide, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL, OPEN_EXISTING,
                                     FILE_ATTRIBUTE_NORMAL, NULL)
                       : INVALID_HANDLE_VALUE;
    bool opened = file != INVALID_HANDLE_VALUE;
    pumice_status status = opened ? map_open_file(file, path, mapping, err) : fail_with_last_error(err, "open", path);
    if (opened)
        CloseHandle(file);
    pm_free(wide);
    return status;
}

void pm_file_unmap(pm_mapping *mapping) {
    if (mapping->bytes)
        UnmapViewOfFile(mapping->bytes);
    *mapping = (pm_mapping){0};
}

/* Windows refuses to shorten or overwrite a file that is mapped. */
bool pm_file_was_rewritten(const pm_mapping *mapping) {
    (void)mapping;
    return false;
}

void pm_mapping_prefetch(const void *bytes, size_t size) {
    if (size)
        PrefetchVirtualMemory(GetCurrentProcess(), 1, &(WIN32_MEMORY_RANGE_ENTRY){(void *)bytes, size}, 0);
}

pm_path_kind pm_path_kind_of(const char *path) {
    wchar_t *wide = pm_widen(path);
    DWORD attributes = wide ? GetFileAttributesW(wide) : INVALID_FILE_ATTRIBUTES;
    DWORD code = GetLastError();
    pm_free(wide);
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND || code == ERROR_INVALID_NAME
                   ? PM_PATH_ABSENT
                   : PM_PATH_FILE;
    return attributes & FILE_ATTRIBUTE_DIRECTORY ? PM_PATH_FOLDER : PM_PATH_FILE;
}

/* Drives and shares cannot be created, so a folder that is really missing shows only when the file is opened. */
static void create_parents(wchar_t *path) {
    for (wchar_t *slash = path; (slash = wcspbrk(slash + 1, L"/\\"));) {
        *slash = L'\0';
        CreateDirectoryW(path, NULL);
        *slash = L'\\';
    }
}

static bool write_all(HANDLE file, const char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        DWORD written;
        if (!WriteFile(file, bytes + done, (DWORD)PM_MIN(size - done, (size_t)1 << 30), &written, NULL))
            return false;
        done += written;
    }
    return true;
}

static pumice_status replace_through(wchar_t *draft, const wchar_t *target, const char *path, const void *bytes,
                                     size_t size, pumice_error *err) {
    create_parents(draft);
    HANDLE file = CreateFileW(draft, GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return fail_with_last_error(err, "write", path);
    bool written = write_all(file, bytes, size);
    if (CloseHandle(file) && written && MoveFileExW(draft, target, MOVEFILE_REPLACE_EXISTING))
        return PUMICE_OK;
    pumice_status status = fail_with_last_error(err, "write", path);
    DeleteFileW(draft);
    return status;
}

pumice_status pm_file_replace(const char *path, const void *bytes, size_t size, pumice_error *err) {
    char *name = pm_format("%s.%lu.draft", path, GetCurrentThreadId()); /* no other thread of any process has this id */
    if (!name)
        return pm_fail_memory(err);
    wchar_t *draft = pm_widen(name), *target = draft ? pm_widen(path) : NULL;
    pumice_status status =
        target ? replace_through(draft, target, path, bytes, size, err) : fail_with_last_error(err, "write", path);
    pm_free(target);
    pm_free(draft);
    pm_free(name);
    return status;
}

static int64_t ticks_of(FILETIME time) {
    return (int64_t)((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime);
}

void pm_folder_list(const char *folder, void (*visit)(void *context, pm_listed_file file), void *context) {
    char *pattern = pm_format("%s/*", folder);
    wchar_t *wide = pattern ? pm_widen(pattern) : NULL;
    WIN32_FIND_DATAW entry;
    HANDLE entries = wide ? FindFirstFileW(wide, &entry) : INVALID_HANDLE_VALUE;
    pm_free(wide);
    pm_free(pattern);
    if (entries == INVALID_HANDLE_VALUE)
        return;
    do {
        char *name = pm_narrow(entry.cFileName), *path = name ? pm_format("%s/%s", folder, name) : NULL;
        if (path && !(entry.dwFileAttributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT)))
            visit(context, (pm_listed_file){path, (uint64_t)entry.nFileSizeHigh << 32 | entry.nFileSizeLow,
                                            PM_MAX(ticks_of(entry.ftLastAccessTime), ticks_of(entry.ftLastWriteTime))});
        pm_free(path);
        pm_free(name);
    } while (FindNextFileW(entries, &entry));
    FindClose(entries);
}

void pm_file_remove(const char *path) {
    wchar_t *wide = pm_widen(path);
    if (wide)
        DeleteFileW(wide);
    pm_free(wide);
}

char *pm_cache_folder(void) {
    const wchar_t *wide = _wgetenv(L"LOCALAPPDATA");
    char *local = wide && *wide ? pm_narrow(wide) : NULL;
    char *folder = local ? pm_format("%s\\pumice", local) : NULL;
    pm_free(local);
    return folder;
}
