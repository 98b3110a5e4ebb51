/* Decodes the blocks in a file to f32 on standard output, for test_type.py. */
#include "base/file.h"
#include "base/memory.h"
#include "support/check.h"
#include "tensor/type.h"

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    CHECK_THAT(argc == 1 || argc == 3, "usage: test_type_decode [TYPE FILE]; without arguments, lists the types");
    for (pm_type type = 0; type < PM_TYPE_COUNT; type++) {
        const pm_type_info *info = pm_type_get_info(type);
        if (argc == 1) {
            printf("%s %u %u\n", info->name, info->block_values, info->block_bytes);
        } else if (strcmp(info->name, argv[1]) == 0) {
            pm_mapping file;
            CHECK_OK(pm_file_map(argv[2], &file, &test_error));
            size_t count = file.size / info->block_bytes * info->block_values;
            float *values = PM_NEW(float, count);
            CHECK(values);
            info->decode(file.bytes, values, count);
            CHECK(fwrite(values, sizeof *values, count, stdout) == count);
            pm_free(values);
            pm_file_unmap(&file);
        }
    }
    return 0;
}
