/* Reads a SPIR-V module's interface, and renumbers its bindings. */
#include "gpu/reflect.h"

#include "base/memory.h"
#include "wgsl/spirv.h"

#include <stdlib.h>
#include <string.h>

enum { MAGIC = 0x07230203, VERSION_1_5 = 0x00010500, HEADER_WORDS = 5, BOUND_WORD = 3, MOST_IDS = 1 << 22 };
/* Numbers that only other compilers use. */
enum { OP_EXECUTION_MODE_ID = 331, EXECUTION_LOCAL_SIZE_ID = 38, INPUT_WORKGROUP_SIZE = 25 };
enum { DECORATION_BUFFER_BLOCK = 3, CLASS_UNIFORM_CONSTANT = 0 };
enum { CAPABILITY_SUBGROUP_QUAD = 68, CAPABILITY_DOT_PRODUCT_INPUT_ALL = 6016 };

typedef struct instruction {
    uint32_t opcode, length;
    const uint32_t *words;
} instruction;

/* What is known about one id. */
typedef struct id_facts {
    instruction definition;
    uint32_t *group, *binding; /* in the module's words */
    uint32_t stride, read_only_members, last_member, last_offset;
    uint64_t bytes; /* of a type, with one element for a run-time array */
    bool buffer_block, read_only;
} id_facts;

typedef struct reader {
    pm_wgsl_module *module;
    id_facts *ids;
    uint32_t bound;
    uint32_t workgroup_size_id;
} reader;

/* False at the end, or at an instruction that does not fit. */
static bool next_instruction(const pm_wgsl_module *module, instruction *at) {
    const uint32_t *start = at->words ? at->words + at->length : module->words + HEADER_WORDS;
    size_t left = (size_t)(module->words + module->word_count - start);
    if (left == 0 || *start >> 16 == 0 || *start >> 16 > left)
        return false;
    *at = (instruction){*start & 0xffff, *start >> 16, start};
    return true;
}

/* 0 beyond the instruction's end. */
static uint32_t operand(instruction at, uint32_t index) {
    return index < at.length ? at.words[index] : 0;
}

/* Ids that are out of range share the entry of 0, which no valid module uses. */
static id_facts *facts(const reader *r, uint32_t id) {
    return &r->ids[id < r->bound ? id : 0];
}

static void read_decoration(reader *r, instruction at) {
    if (at.length < 3)
        return;
    id_facts *target = facts(r, at.words[1]);
    uint32_t *value = at.length > 3 ? r->module->words + (at.words - r->module->words) + 3 : NULL;
    target->buffer_block |= at.words[2] == DECORATION_BUFFER_BLOCK;
    target->read_only |= at.words[2] == DECORATION_NON_WRITABLE;
    if (at.words[2] == DECORATION_DESCRIPTOR_SET)
        target->group = value;
    else if (at.words[2] == DECORATION_BINDING)
        target->binding = value;
    else if (at.words[2] == DECORATION_ARRAY_STRIDE)
        target->stride = operand(at, 3);
    else if (at.words[2] == DECORATION_BUILT_IN && operand(at, 3) == INPUT_WORKGROUP_SIZE)
        r->workgroup_size_id = at.words[1];
}

static void read_member_decoration(const reader *r, instruction at) {
    id_facts *target = facts(r, operand(at, 1));
    target->read_only_members += operand(at, 3) == DECORATION_NON_WRITABLE;
    if (operand(at, 3) == DECORATION_OFFSET && operand(at, 4) >= target->last_offset) {
        target->last_member = operand(at, 2);
        target->last_offset = operand(at, 4);
    }
}

static uint32_t constant_value(const reader *r, uint32_t id) {
    return operand(facts(r, id)->definition, 3);
}

static uint64_t type_bytes(const reader *r, instruction at) {
    const id_facts *type = facts(r, operand(at, 1)), *element = facts(r, operand(at, 2));
    uint64_t stride = type->stride ? type->stride : element->bytes, sum = 0;
    switch (at.opcode) {
    case OP_TYPE_INT:
    case OP_TYPE_FLOAT:
        return operand(at, 2) / 8;
    case OP_TYPE_VECTOR:
        return element->bytes * operand(at, 3);
    case OP_TYPE_MATRIX: /* columns of three are padded to four */
        return (operand(element->definition, 3) == 3 ? element->bytes / 3 * 4 : element->bytes) * operand(at, 3);
    case OP_TYPE_ARRAY:
        return stride * constant_value(r, operand(at, 3));
    case OP_TYPE_RUNTIME_ARRAY:
        return stride;
    case OP_TYPE_STRUCT:
        if (type->last_offset)
            return type->last_offset + facts(r, operand(at, 2 + type->last_member))->bytes;
        for (uint32_t i = 2; i < at.length; i++)
            sum += facts(r, at.words[i])->bytes;
        return sum;
    default:
        return at.opcode == OP_TYPE_BOOL ? 4 : 8;
    }
}

static pumice_status read_ids(reader *r, pm_wgsl_module *module, pumice_error *err) {
    *r = (reader){module, PM_NEW(id_facts, module->words[BOUND_WORD] + 1), module->words[BOUND_WORD]};
    if (!r->ids)
        return pm_fail_memory(err);
    for (instruction at = {0}; next_instruction(module, &at);) {
        if (at.opcode == OP_DECORATE) {
            read_decoration(r, at);
        } else if (at.opcode == OP_MEMBER_DECORATE) {
            read_member_decoration(r, at);
        } else if (at.opcode >= OP_TYPE_BOOL && at.opcode <= OP_TYPE_POINTER) {
            facts(r, operand(at, 1))->bytes = type_bytes(r, at);
            facts(r, operand(at, 1))->definition = at;
        } else if (at.opcode >= OP_CONSTANT && at.opcode <= OP_VARIABLE && at.opcode != OP_FUNCTION_END) {
            facts(r, operand(at, 2))->definition = at;
        }
    }
    return PUMICE_OK;
}

pumice_status pm_spirv_flatten_bindings(pm_wgsl_module *module, pumice_error *err) {
    reader r;
    PM_TRY(read_ids(&r, module, err));
    for (uint32_t id = 1; id < r.bound; id++) {
        uint32_t *group = r.ids[id].group, *binding = r.ids[id].binding, index = 0;
        if (!group || !binding)
            continue;
        while (index < module->binding_count &&
               (module->bindings[index].group != *group || module->bindings[index].binding != *binding))
            index++;
        *group = 0;
        *binding = index;
    }
    pm_free(r.ids);
    return PUMICE_OK;
}

static uint32_t feature_of(uint32_t capability) {
    static const struct {
        uint32_t first, last, feature;
    } ranges[] = {
        {CAPABILITY_FLOAT16, CAPABILITY_FLOAT16, PUMICE_FEATURE_F16},
        {CAPABILITY_STORAGE_BUFFER16_BIT_ACCESS, CAPABILITY_STORAGE_PUSH_CONSTANT16, PUMICE_FEATURE_F16},
        {CAPABILITY_FLOAT64, CAPABILITY_FLOAT64, PUMICE_FEATURE_F64},
        {CAPABILITY_INT64, CAPABILITY_INT64, PUMICE_FEATURE_I64},
        {CAPABILITY_INT64_ATOMICS, CAPABILITY_INT64_ATOMICS, PUMICE_FEATURE_ATOMIC_I64},
        {CAPABILITY_SUBGROUP, CAPABILITY_SUBGROUP_QUAD, PUMICE_FEATURE_SUBGROUPS},
        {CAPABILITY_DOT_PRODUCT_INPUT_ALL, CAPABILITY_DOT_PRODUCT, PUMICE_FEATURE_DOT},
        {CAPABILITY_SUBGROUP_MATRIX, CAPABILITY_SUBGROUP_MATRIX, PUMICE_FEATURE_MATRIX},
        {CAPABILITY_ATOMIC_FLOAT32_ADD, CAPABILITY_ATOMIC_FLOAT32_ADD, PUMICE_FEATURE_ATOMIC_F32},
    };
    for (size_t i = 0; i < PM_COUNT(ranges); i++)
        if (capability >= ranges[i].first && capability <= ranges[i].last)
            return ranges[i].feature;
    return 0;
}

bool pm_spirv_declares(const uint32_t *words, size_t bytes, uint32_t capability) {
    const uint32_t opening = 2 << 16 | OP_CAPABILITY;
    for (size_t i = HEADER_WORDS; i + 1 < bytes / sizeof *words && words[i] == opening; i += 2)
        if (words[i + 1] == capability)
            return true;
    return false;
}

/* A module that was cut short ends inside an instruction or a function, or lacks a function that it names. */
static pumice_status check_whole(const reader *r, pumice_error *err) {
    instruction at = {0};
    bool whole = true;
    while (next_instruction(r->module, &at))
        if (at.opcode == OP_ENTRY_POINT || at.opcode == OP_FUNCTION_CALL)
            whole &= facts(r, operand(at, at.opcode == OP_ENTRY_POINT ? 2 : 3))->definition.opcode == OP_FUNCTION;
    if (whole && at.opcode == OP_FUNCTION_END && at.words + at.length == r->module->words + r->module->word_count)
        return PUMICE_OK;
    return pm_fail(err, PUMICE_ERR_FORMAT, "the SPIR-V is cut short or damaged (%zu bytes)", r->module->word_count * 4);
}

static pumice_status find_entry(const reader *r, const char *wanted, instruction *entry, pumice_error *err) {
    uint32_t found = 0;
    for (instruction at = {0}; next_instruction(r->module, &at);) {
        if (at.opcode != OP_ENTRY_POINT || at.length < 4 || at.words[1] != EXECUTION_GL_COMPUTE)
            continue;
        const char *name = (const char *)(at.words + 3);
        if (memchr(name, 0, (size_t)(at.length - 3) * 4) && (!wanted || strcmp(name, wanted) == 0)) {
            *entry = at;
            found++;
        }
    }
    if (found == 1)
        return PUMICE_OK;
    if (wanted)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the SPIR-V has no compute entry point named \"%s\"", wanted);
    return pm_fail(err, PUMICE_ERR_ARGUMENT, "the SPIR-V has %u compute entry points, and none was named", found);
}

static void read_mode(const reader *r, instruction at) {
    for (uint32_t axis = 0; axis < 3; axis++) {
        if (operand(at, 2) == EXECUTION_LOCAL_SIZE)
            r->module->workgroup_size[axis] = operand(at, 3 + axis);
        else if (operand(at, 2) == EXECUTION_LOCAL_SIZE_ID)
            r->module->workgroup_size[axis] = constant_value(r, operand(at, 3 + axis));
    }
}

/* From version 1.4 on, an entry point lists all the global variables that it uses. */
static bool may_use(const reader *r, instruction entry, uint32_t variable) {
    bool listed = r->module->words[1] < 0x00010400;
    for (size_t i = 4 + strlen((const char *)(entry.words + 3)) / 4; i < entry.length; i++)
        listed |= entry.words[i] == variable;
    return listed;
}

static void add_binding(pm_wgsl_module *module, pm_wgsl_binding binding) {
    for (uint32_t i = 0; i < module->binding_count; i++) {
        pm_wgsl_binding *alias = &module->bindings[i];
        if (alias->group == binding.group && alias->binding == binding.binding) {
            alias->written |= binding.written;
            alias->least_bytes = PM_MIN(alias->least_bytes, binding.least_bytes);
            return;
        }
    }
    module->bindings[module->binding_count++] = binding;
}

static pumice_status read_variable(const reader *r, const id_facts *variable, pumice_error *err) {
    uint32_t space = operand(variable->definition, 3);
    const id_facts *type = facts(r, operand(facts(r, operand(variable->definition, 1))->definition, 3));
    uint32_t bytes = (uint32_t)PM_MIN(type->bytes, 1U << 30);
    if (space == CLASS_WORKGROUP)
        r->module->workgroup_bytes = PM_MIN(r->module->workgroup_bytes + bytes, 1U << 30);
    if (space == CLASS_PUSH_CONSTANT)
        r->module->immediate_bytes = PM_MAX(r->module->immediate_bytes, bytes);
    if (space != CLASS_UNIFORM && space != CLASS_STORAGE_BUFFER && space != CLASS_UNIFORM_CONSTANT)
        return PUMICE_OK;
    if (space == CLASS_UNIFORM_CONSTANT || type->definition.opcode != OP_TYPE_STRUCT || !variable->group ||
        !variable->binding)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the SPIR-V binds something other than single buffers");
    bool uniform = space == CLASS_UNIFORM && !type->buffer_block;
    bool read_only = uniform || variable->read_only || type->read_only_members == type->definition.length - 2;
    add_binding(r->module, (pm_wgsl_binding){.group = *variable->group,
                                             .binding = *variable->binding,
                                             .uniform = uniform,
                                             .read = true,
                                             .written = !read_only,
                                             .least_bytes = type->bytes});
    return PUMICE_OK;
}

static int compare_bindings(const void *left, const void *right) {
    const pm_wgsl_binding *a = left, *b = right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return (a->binding > b->binding) - (a->binding < b->binding);
}

static pumice_status read_interface(const reader *r, instruction entry, pumice_error *err) {
    pm_wgsl_module *module = r->module;
    for (instruction at = {0}; next_instruction(module, &at);) {
        if (at.opcode == OP_CAPABILITY)
            module->features |= feature_of(operand(at, 1));
        if ((at.opcode == OP_EXECUTION_MODE || at.opcode == OP_EXECUTION_MODE_ID) && operand(at, 1) == entry.words[2])
            read_mode(r, at);
    }
    for (uint32_t axis = 0; r->workgroup_size_id && axis < 3; axis++)
        module->workgroup_size[axis] = constant_value(r, operand(facts(r, r->workgroup_size_id)->definition, 3 + axis));
    if (!module->workgroup_size[0] || !module->workgroup_size[1] || !module->workgroup_size[2])
        return pm_fail(err, PUMICE_ERR_FORMAT, "the SPIR-V gives no workgroup size");

    module->bindings = PM_NEW(pm_wgsl_binding, r->bound);
    if (!module->bindings)
        return pm_fail_memory(err);
    for (uint32_t id = 1; id < r->bound; id++)
        if (r->ids[id].definition.opcode == OP_VARIABLE && may_use(r, entry, id))
            PM_TRY(read_variable(r, &r->ids[id], err));
    qsort(module->bindings, module->binding_count, sizeof *module->bindings, compare_bindings);
    return PUMICE_OK;
}

pumice_status pm_spirv_reflect(const uint32_t *words, size_t bytes, const char **entry, pm_wgsl_module *module,
                               pumice_error *err) {
    if (bytes < sizeof *words * HEADER_WORDS || words[0] != MAGIC)
        return pm_fail(err, PUMICE_ERR_FORMAT, "these %zu bytes do not start with a SPIR-V header", bytes);
    if (words[BOUND_WORD] > MOST_IDS)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the SPIR-V claims %u ids, and the limit is %d", words[BOUND_WORD],
                       MOST_IDS);
    if (bytes % sizeof *words)
        return pm_fail(err, PUMICE_ERR_FORMAT, "the SPIR-V is cut short or damaged (%zu bytes)", bytes);
    if (words[1] > VERSION_1_5)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                       "the SPIR-V is version %u.%u; compile it for Vulkan 1.2, as 1.5 or older", words[1] >> 16,
                       words[1] >> 8 & 0xff);
    module->word_count = bytes / sizeof *words;
    module->words = PM_NEW(uint32_t, module->word_count);
    if (!module->words)
        return pm_fail_memory(err);
    memcpy(module->words, words, bytes);

    reader r;
    instruction found = {0};
    PM_TRY(read_ids(&r, module, err));
    pumice_status status = check_whole(&r, err);
    if (status == PUMICE_OK)
        status = find_entry(&r, *entry, &found, err);
    if (status == PUMICE_OK) {
        *entry = (const char *)(words + (found.words - module->words) + 3);
        status = read_interface(&r, found, err);
    }
    pm_free(r.ids);
    return status;
}
