/* Collects SPIR-V instructions by section, shares equal types and constants, and joins it all into a module. */
#pragma once

#include "wgsl/compiler.h"
#include "wgsl/spirv.h"

typedef PM_LIST(uint32_t) spirv_words;

/* In the order of a module. */
typedef enum spirv_section {
    SECTION_CAPABILITIES,
    SECTION_EXTENSIONS,
    SECTION_HEAD, /* imports, the memory model and the entry point */
    SECTION_DECORATIONS,
    SECTION_GLOBALS,
    SECTION_FUNCTIONS,
    SECTION_BODY, /* of the open function, held back while that gains variables */
    SECTION_COUNT
} spirv_section;

typedef struct spirv_builder {
    wgsl_compiler *compiler;
    spirv_words sections[SECTION_COUNT];
    uint32_t last_id;
    uint32_t block; /* the open block's label, or 0 after a jump */
} spirv_builder;

/* The last two arguments of the calls below. */
#define WORDS(...) (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)
#define NO_WORDS NULL, 0

uint32_t pm_spirv_id(spirv_builder *builder);
void pm_spirv_put(spirv_builder *builder, spirv_section section, uint32_t opcode, const uint32_t *words, size_t count);
/* Adds a string's words to a list. */
void pm_spirv_string(spirv_builder *builder, spirv_words *words, const char *text);
/* `extension` may be NULL. */
void pm_spirv_capability(spirv_builder *builder, uint32_t capability, const char *extension);
bool pm_spirv_has_capability(const spirv_builder *builder, uint32_t capability);

/* Adds an instruction with a result, and returns that. A `type` of 0 is left out. */
uint32_t pm_spirv_define(spirv_builder *builder, spirv_section section, uint32_t opcode, uint32_t type,
                         const uint32_t *words, size_t count);
/* As above, for a type or constant that a module holds only once. */
uint32_t pm_spirv_declare(spirv_builder *builder, uint32_t opcode, uint32_t type, const uint32_t *words, size_t count);

void pm_spirv_label(spirv_builder *builder, uint32_t label);
/* Ends the open block. */
void pm_spirv_jump(spirv_builder *builder, uint32_t opcode, const uint32_t *words, size_t count);
void pm_spirv_end_function(spirv_builder *builder);

/* Loads and stores are always built with the operands of the Vulkan memory model. This drops those. */
void pm_spirv_drop_memory_operands(spirv_builder *builder);
void pm_spirv_finish(spirv_builder *builder, pm_wgsl_module *module);
