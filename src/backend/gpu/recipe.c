/* A recipe's text is WGSL constants, one a line, and comment lines that name parts. */
#include "backend/gpu/recipe.h"

#include <string.h>

static const char part_mark[] = "// part ";

void pm_recipe_part(pm_recipe *recipe, const char *part) {
    pm_string_printf(&recipe->text, "%s%s\n", part_mark, part);
}

void pm_recipe_number(pm_recipe *recipe, const char *constant, uint32_t value) {
    pm_string_printf(&recipe->text, "const %s = %uu;\n", constant, value);
}

void pm_recipe_numbers(pm_recipe *recipe, const char *constant, const uint32_t *values, uint32_t count) {
    pm_string_printf(&recipe->text, "const %s = array(", constant);
    for (uint32_t i = 0; i < count; i++)
        pm_string_printf(&recipe->text, "%uu,", values[i]);
    pm_string_printf(&recipe->text, ");\n");
}

void pm_recipe_flag(pm_recipe *recipe, const char *constant, bool value) {
    pm_string_printf(&recipe->text, "const %s = %s;\n", constant, value ? "true" : "false");
    if (value)
        pm_string_printf(&recipe->name, " %s", constant);
}

static pm_recipe start(const char *part, uint32_t columns, uint32_t subgroup_size, uint32_t view_rank) {
    pm_recipe recipe = {0};
    pm_string_printf(&recipe.name, "%s", part);
    if (columns != PM_ANY_COLUMNS)
        pm_string_printf(&recipe.name, " %u", columns);
    pm_recipe_part(&recipe, part);
    pm_recipe_part(&recipe, "launch");
    pm_recipe_part(&recipe, "reduce");
    pm_recipe_part(&recipe, subgroup_size ? "entry_subgroups" : "entry_plain");
    pm_recipe_number(&recipe, "COLUMNS", columns);
    pm_recipe_number(&recipe, "SUBGROUP_SIZE", subgroup_size);
    pm_recipe_number(&recipe, "VIEW_RANK", view_rank);
    return recipe;
}

pm_recipe pm_recipe_start(const char *part, uint32_t columns, uint32_t subgroup_size) {
    return start(part, columns, subgroup_size, 1);
}

pm_recipe pm_recipe_start_with_view(const char *part, uint32_t columns, uint32_t rank) {
    return start(part, columns, 0, rank);
}

void pm_digest_add_parts(pm_digest *digest) {
    for (const pm_kernel_part *part = pm_kernel_parts; part->name; part++)
        pm_digest_add(digest, part->text, strlen((const char *)part->text));
}

pm_recipe pm_recipe_copy(const pm_recipe *recipe) {
    pm_recipe copy = {0};
    pm_string_append(&copy.text, recipe->text.bytes, recipe->text.size);
    pm_string_append(&copy.name, recipe->name.bytes, recipe->name.size);
    return copy;
}

void pm_recipe_free(pm_recipe *recipe) {
    pm_free(recipe->text.bytes);
    pm_free(recipe->name.bytes);
}

pumice_status pm_cookbook_add(pm_cookbook *book, pm_recipe *recipe, size_t *index, pumice_error *err) {
    pm_span key = {recipe->text.bytes, recipe->text.size};
    bool whole = !recipe->text.failed && !recipe->name.failed;
    if (whole && pm_map_get(&book->indices, key, index)) {
        pm_recipe_free(recipe);
        return PUMICE_OK;
    }
    *index = book->recipes.count;
    if (!whole || !PM_PUSH(&book->recipes, *recipe)) {
        pm_recipe_free(recipe);
        return pm_fail_memory(err);
    }
    return pm_map_put(&book->indices, key, *index) ? PUMICE_OK : pm_fail_memory(err);
}

/* The recipe's text with each part after the line that names it. NULL when out of memory. */
static char *join_source(const pm_recipe *recipe) {
    pm_string source = {0};
    const size_t mark_size = sizeof part_mark - 1;
    for (const char *line = recipe->text.bytes; *line;) {
        size_t size = strcspn(line, "\n");
        pm_string_append(&source, line, size + 1);
        if (strncmp(line, part_mark, mark_size) == 0)
            for (const pm_kernel_part *part = pm_kernel_parts; part->name; part++)
                if (pm_span_is((pm_span){line + mark_size, size - mark_size}, part->name))
                    pm_string_append(&source, part->text, strlen((const char *)part->text));
        line += size + 1;
    }
    if (source.failed) {
        pm_free(source.bytes);
        return NULL;
    }
    return source.bytes;
}

static void reverse(pumice_kernel **kernels, size_t count) {
    for (size_t i = 0; i < count / 2; i++) {
        pumice_kernel *first = kernels[i];
        kernels[i] = kernels[count - 1 - i];
        kernels[count - 1 - i] = first;
    }
}

/* Later graphs are larger, and their kernels take the longest to build. Those start first, so that no core waits. */
pumice_status pm_cookbook_build(pm_cookbook *book, pumice_device *device, pumice_error *err) {
    size_t count = book->recipes.count;
    pumice_kernel_desc *descs = PM_NEW(pumice_kernel_desc, count);
    book->kernels = PM_NEW(pumice_kernel *, count);
    size_t joined = 0;
    for (; descs && book->kernels && joined < count; joined++) {
        const pm_recipe *recipe = &book->recipes.items[count - 1 - joined];
        descs[joined] = *PUMICE_DESC(pumice_kernel_desc, .source = join_source(recipe), .name = recipe->name.bytes,
                                     .unchecked = true);
        if (!descs[joined].source)
            break;
    }
    pumice_status status = descs && book->kernels && joined == count
                               ? pumice_kernels_create(device, descs, count, book->kernels, err)
                               : pm_fail_memory(err);
    if (status == PUMICE_OK)
        reverse(book->kernels, count);
    for (size_t i = 0; i < joined; i++)
        pm_free((char *)descs[i].source);
    pm_free(descs);
    return status;
}

void pm_cookbook_free(pm_cookbook *book) {
    for (size_t i = 0; i < book->recipes.count; i++) {
        pm_recipe_free(&book->recipes.items[i]);
        if (book->kernels)
            pumice_kernel_destroy(book->kernels[i]);
    }
    pm_free(book->recipes.items);
    pm_free(book->kernels);
    pm_map_free(&book->indices);
}
