/* Encodes SPIR-V instructions and modules. */
#include "wgsl/builder.h"

#include <string.h>

enum { MAGIC = 0x07230203, VERSION_1_5 = 0x00010500, INSTRUCTION_WORD_LIMIT = 0xffff, ID_LIMIT = 4194302 };

uint32_t pm_spirv_id(spirv_builder *builder) {
    if (builder->last_id == ID_LIMIT)
        pm_wgsl_refuse(builder->compiler, WGSL_NOWHERE, "the kernel has more than SPIR-V's %d values", ID_LIMIT);
    return ++builder->last_id;
}

static void append(spirv_builder *builder, spirv_words *list, const uint32_t *words, size_t count) {
    if (!count)
        return;
    WGSL_RESERVE(builder->compiler, list, list->count + count);
    memcpy(list->items + list->count, words, count * sizeof *words);
    list->count += count;
}

static uint32_t first_word(spirv_builder *builder, uint32_t opcode, size_t operand_count) {
    if (operand_count >= INSTRUCTION_WORD_LIMIT)
        pm_wgsl_refuse(builder->compiler, WGSL_NOWHERE, "a value has more than SPIR-V's %d parts",
                       INSTRUCTION_WORD_LIMIT - 3);
    return (uint32_t)(operand_count + 1) << 16 | opcode;
}

void pm_spirv_put(spirv_builder *builder, spirv_section section, uint32_t opcode, const uint32_t *words, size_t count) {
    uint32_t first = first_word(builder, opcode, count);
    append(builder, &builder->sections[section], &first, 1);
    append(builder, &builder->sections[section], words, count);
}

void pm_spirv_string(spirv_builder *builder, spirv_words *words, const char *text) {
    size_t size = strlen(text) + 1;
    for (size_t i = 0; i < size; i++) {
        if (i % 4 == 0)
            WGSL_PUSH(builder->compiler, words, 0);
        words->items[words->count - 1] |= (uint32_t)(unsigned char)text[i] << (i % 4 * 8);
    }
}

bool pm_spirv_has_capability(const spirv_builder *builder, uint32_t capability) {
    const spirv_words *declared = &builder->sections[SECTION_CAPABILITIES];
    for (size_t i = 1; i < declared->count; i += 2)
        if (declared->items[i] == capability)
            return true;
    return false;
}

void pm_spirv_capability(spirv_builder *builder, uint32_t capability, const char *extension) {
    if (pm_spirv_has_capability(builder, capability))
        return;
    pm_spirv_put(builder, SECTION_CAPABILITIES, OP_CAPABILITY, &capability, 1);
    if (extension) {
        spirv_words name = {0};
        pm_spirv_string(builder, &name, extension);
        pm_spirv_put(builder, SECTION_EXTENSIONS, OP_EXTENSION, name.items, name.count);
    }
}

uint32_t pm_spirv_define(spirv_builder *builder, spirv_section section, uint32_t opcode, uint32_t type,
                         const uint32_t *words, size_t count) {
    uint32_t id = pm_spirv_id(builder), first = first_word(builder, opcode, count + (type ? 2 : 1));
    spirv_words *list = &builder->sections[section];
    if (type)
        append(builder, list, WORDS(first, type, id));
    else
        append(builder, list, WORDS(first, id));
    append(builder, list, words, count);
    return id;
}

uint32_t pm_spirv_declare(spirv_builder *builder, uint32_t opcode, uint32_t type, const uint32_t *words, size_t count) {
    wgsl_compiler *compiler = builder->compiler;
    uint32_t *key = WGSL_NEW(compiler, uint32_t, count + 2);
    key[0] = opcode;
    key[1] = type;
    if (count)
        memcpy(key + 2, words, count * sizeof *words);
    pm_span span = {(const char *)key, (count + 2) * sizeof *key};
    size_t id;
    if (!pm_map_get(&compiler->declarations, span, &id)) {
        id = pm_spirv_define(builder, SECTION_GLOBALS, opcode, type, words, count);
        pm_wgsl_remember(compiler, &compiler->declarations, span, id);
    }
    return (uint32_t)id;
}

void pm_spirv_label(spirv_builder *builder, uint32_t label) {
    pm_spirv_put(builder, SECTION_BODY, OP_LABEL, &label, 1);
    builder->block = label;
}

void pm_spirv_jump(spirv_builder *builder, uint32_t opcode, const uint32_t *words, size_t count) {
    pm_spirv_put(builder, SECTION_BODY, opcode, words, count);
    builder->block = 0;
}

void pm_spirv_end_function(spirv_builder *builder) {
    spirv_words *body = &builder->sections[SECTION_BODY];
    pm_spirv_put(builder, SECTION_BODY, OP_FUNCTION_END, NO_WORDS);
    append(builder, &builder->sections[SECTION_FUNCTIONS], body->items, body->count);
    body->count = 0;
}

void pm_spirv_drop_memory_operands(spirv_builder *builder) {
    spirv_words *code = &builder->sections[SECTION_FUNCTIONS];
    size_t kept = 0;
    for (size_t read = 0; read < code->count;) {
        uint32_t opcode = code->items[read] & 0xffff, size = code->items[read] >> 16, new_size = size;
        if (opcode == OP_LOAD || opcode == OP_STORE)
            new_size = opcode == OP_LOAD ? 4 : 3;
        memmove(code->items + kept, code->items + read, new_size * sizeof(uint32_t));
        code->items[kept] = new_size << 16 | opcode;
        kept += new_size;
        read += size;
    }
    code->count = kept;
}

void pm_spirv_finish(spirv_builder *builder, pm_wgsl_module *module) {
    const uint32_t header[] = {MAGIC, VERSION_1_5, 0, builder->last_id + 1, 0};
    size_t total = PM_COUNT(header);
    for (int section = 0; section < SECTION_BODY; section++)
        total += builder->sections[section].count;
    module->words = pm_wgsl_hand_over(builder->compiler, total, sizeof(uint32_t));
    spirv_words joined = {module->words, 0, total};
    append(builder, &joined, header, PM_COUNT(header));
    for (int section = 0; section < SECTION_BODY; section++)
        append(builder, &joined, builder->sections[section].items, builder->sections[section].count);
    module->word_count = total;
}
