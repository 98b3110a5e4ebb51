/* Decodes a matrix in a file to f32, or encodes one from f32, on standard output, for test_type.py. */
#include "base/file.h"
#include "base/memory.h"
#include "support/check.h"
#include "tensor/type.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void convert(pm_type type, bool encodes, const char *path, uint32_t columns) {
    pm_mapping file;
    CHECK_OK(pm_file_map(path, &file, &test_error));
    pm_type stored = encodes ? PM_TYPE_F32 : type;
    uint64_t shared = pm_matrix_bytes(stored, 0, columns);
    uint32_t rows = (uint32_t)((file.size - shared) / (pm_matrix_bytes(stored, 1, columns) - shared));
    size_t size = pm_matrix_bytes(encodes ? type : PM_TYPE_F32, rows, columns);
    void *result = pm_alloc(size, 1);
    CHECK(result);
    memset(result, 0xff, size);
    pm_pool *pool;
    CHECK_OK(pm_pool_create(2, &pool, &test_error));
    if (encodes)
        CHECK_OK(pm_matrix_encode(pool, type, rows, columns, (const void *)file.bytes, result, &test_error));
    for (size_t row = 0; row < rows && !encodes; row++)
        pm_matrix_decode_row(&(pm_host_matrix){path, type, rows, columns, file.bytes}, row,
                             (float *)result + row * columns);
    CHECK(fwrite(result, 1, size, stdout) == size);
    pm_pool_destroy(pool);
    pm_free(result);
    pm_file_unmap(&file);
}

int main(int argc, char **argv) {
    CHECK_THAT(argc == 1 || argc == 5,
               "usage: test_type_convert [encode|decode TYPE FILE COLUMNS]; alone, lists types");
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++) {
        const pm_type_info *info = pm_type_get_info(type);
        if (argc == 1)
            printf("%s %u %u\n", info->name, info->block_values, info->block_bytes);
        else if (strcmp(info->name, argv[2]) == 0)
            convert(type, strcmp(argv[1], "encode") == 0, argv[3], (uint32_t)strtoul(argv[4], NULL, 10));
    }
    return 0;
}
