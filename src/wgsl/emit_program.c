/* Emits the module around the functions: the real entry point, the buffers' decorations, and what the caller is told
 * about the kernel. */
#include "wgsl/emitter.h"

#include <stdlib.h>

uint32_t pm_emit_input(wgsl_emitter *emitter, const wgsl_input *input) {
    spirv_builder *builder = &emitter->builder;
    const wgsl_type *type = SCALAR(emitter, TYPE_U32);
    if (input->lanes > 1)
        type = pm_wgsl_vector(emitter->compiler, type, input->lanes);
    for (size_t i = 0; i < emitter->inputs.count; i++)
        if (emitter->inputs.items[i].input == input)
            return COMPUTE(emitter, OP_LOAD, type, emitter->inputs.items[i].id);
    if (input->subgroups)
        pm_emit_feature(emitter, PUMICE_FEATURE_SUBGROUPS, CAPABILITY_SUBGROUP, NULL);
    uint32_t pointer = pm_spirv_declare(builder, OP_TYPE_POINTER, 0, WORDS(CLASS_INPUT, pm_emit_type(emitter, type)));
    uint32_t id = pm_spirv_define(builder, SECTION_GLOBALS, OP_VARIABLE, pointer, WORDS(CLASS_INPUT));
    DECORATE(emitter, id, DECORATION_BUILT_IN, input->decoration);
    WGSL_PUSH(emitter->compiler, &emitter->inputs, (wgsl_input_variable){input, id});
    WGSL_PUSH(emitter->compiler, &emitter->interface, id);
    return COMPUTE(emitter, OP_LOAD, type, id);
}

static uint32_t emit_entry_argument(wgsl_emitter *emitter, const wgsl_symbol *parameter) {
    const wgsl_type *type = parameter->type;
    emitter->position = parameter->position;
    if (parameter->input)
        return pm_emit_input(emitter, parameter->input);
    uint32_t *members = WGSL_NEW(emitter->compiler, uint32_t, type->count);
    for (uint32_t i = 0; i < type->count; i++)
        members[i] = pm_emit_input(emitter, type->members[i].input);
    return pm_emit_instruction(emitter, OP_COMPOSITE_CONSTRUCT, type, members, type->count);
}

static void zero_globals(wgsl_emitter *emitter, const uint32_t size[3]) {
    uint32_t index = 0;
    for (size_t i = 0; i < emitter->globals.count; i++) {
        const wgsl_symbol *variable = emitter->globals.items[i];
        if (pm_emit_zeroed_by_main(variable))
            pm_emit_zero_fill(emitter, *variable->place, pm_emit_u32(emitter, 0), 1);
        if (variable->space != SPACE_WORKGROUP || !variable->read || !emitter->checked)
            continue;
        index = pm_emit_input(emitter, pm_wgsl_find_input("local_invocation_index"));
        pm_emit_zero_fill(emitter, *variable->place, index, size[0] * size[1] * size[2]);
    }
    if (index)
        pm_emit_barrier(emitter, SCOPE_WORKGROUP, SEMANTICS_WORKGROUP_MEMORY);
}

/* Comes last, when all variables are known, and calls the program's entry point. */
static uint32_t emit_main(wgsl_emitter *emitter, uint32_t entry, const uint32_t size[3]) {
    const wgsl_symbols *parameters = &emitter->program->entry->members;
    uint32_t id = pm_spirv_id(&emitter->builder), *words = WGSL_NEW(emitter->compiler, uint32_t, parameters->count + 1);
    pm_emit_begin_function(emitter, id, WORDS(pm_emit_type(emitter, NULL)), NULL);
    zero_globals(emitter, size);
    words[0] = entry;
    for (size_t i = 0; i < parameters->count; i++)
        words[i + 1] = emit_entry_argument(emitter, parameters->items[i]);
    pm_emit_instruction(emitter, OP_FUNCTION_CALL, NULL, words, parameters->count + 1);
    pm_spirv_jump(&emitter->builder, OP_RETURN, NO_WORDS);
    pm_spirv_end_function(&emitter->builder);
    return id;
}

static int by_binding(const void *first, const void *second) {
    const wgsl_symbol *a = *(wgsl_symbol *const *)first, *b = *(wgsl_symbol *const *)second;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    if (a->binding != b->binding)
        return a->binding < b->binding ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void decorate_buffer(wgsl_emitter *emitter, const wgsl_symbol *variable, bool aliased, bool vulkan_model) {
    uint32_t id = variable->place->variable;
    DECORATE(emitter, id, DECORATION_DESCRIPTOR_SET, variable->group);
    DECORATE(emitter, id, DECORATION_BINDING, variable->binding);
    if (variable->space != SPACE_STORAGE)
        return;
    bool coherent = pm_wgsl_attribute(variable->attributes, "coherent") ||
                    (variable->writable && emitter->program->calls_storage_barrier);
    if (coherent && !vulkan_model)
        DECORATE(emitter, id, DECORATION_COHERENT);
    if (aliased)
        DECORATE(emitter, id, DECORATION_ALIASED);
    else if (!coherent)
        DECORATE(emitter, id, DECORATION_RESTRICT);
    if (!variable->written && !aliased && !coherent)
        DECORATE(emitter, id, DECORATION_NON_WRITABLE);
}

/* Merges variables that are views of one binding. */
static pm_wgsl_binding describe_binding(wgsl_emitter *emitter, wgsl_symbol *const *views, size_t count) {
    pm_wgsl_binding binding = {views[0]->group, views[0]->binding, views[0]->space == SPACE_UNIFORM};
    for (size_t i = 0; i < count; i++) {
        if (i && (emitter->checked || views[i]->space != views[0]->space))
            pm_wgsl_fail(emitter->compiler, views[i]->position, "'%s' and '%s' have the same @group and @binding",
                         views[0]->name->text, views[i]->name->text);
        binding.read |= views[i]->read;
        binding.written |= views[i]->written;
        binding.least_bytes = PM_MAX(binding.least_bytes, views[i]->type->size);
    }
    return binding;
}

static void describe_buffers(wgsl_emitter *emitter, bool vulkan_model, pm_wgsl_module *module) {
    wgsl_symbol **buffers = WGSL_NEW(emitter->compiler, wgsl_symbol *, emitter->globals.count);
    size_t count = 0;
    for (size_t i = 0; i < emitter->globals.count; i++)
        if (emitter->globals.items[i]->space == SPACE_UNIFORM || emitter->globals.items[i]->space == SPACE_STORAGE)
            buffers[count++] = emitter->globals.items[i];
    qsort((void *)buffers, count, sizeof(wgsl_symbol *), by_binding);
    module->bindings = pm_wgsl_hand_over(emitter->compiler, count, sizeof(pm_wgsl_binding));
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && buffers[end]->group == buffers[first]->group &&
               buffers[end]->binding == buffers[first]->binding)
            end++;
        pm_wgsl_binding binding = describe_binding(emitter, buffers + first, end - first);
        module->bindings[module->binding_count++] = binding;
        for (size_t i = first; i < end; i++)
            decorate_buffer(emitter, buffers[i], binding.written && end - first > 1, vulkan_model);
    }
}

static void describe_memory(wgsl_emitter *emitter, pm_wgsl_module *module) {
    uint64_t workgroup_bytes = 0;
    for (size_t i = 0; i < emitter->globals.count; i++) {
        const wgsl_symbol *variable = emitter->globals.items[i];
        if (variable->space == SPACE_WORKGROUP)
            workgroup_bytes = PM_ROUND_UP(workgroup_bytes, variable->type->alignment) + variable->type->size;
        if (variable->space != SPACE_IMMEDIATE)
            continue;
        if (module->immediate_bytes)
            pm_wgsl_fail(emitter->compiler, variable->position, "an entry point can use only one var<immediate>");
        module->immediate_bytes = (uint32_t)PM_MIN(PM_ROUND_UP((uint64_t)variable->type->size, 4), UINT32_MAX);
    }
    module->workgroup_bytes = (uint32_t)PM_MIN(workgroup_bytes, UINT32_MAX);
}

static void read_workgroup_size(wgsl_emitter *emitter, uint32_t size[3]) {
    const wgsl_expressions *written =
        &pm_wgsl_attribute(emitter->program->entry->attributes, "workgroup_size")->arguments;
    size[1] = size[2] = 1;
    for (size_t i = 0; i < written->count; i++) {
        if (!written->items[i]->value)
            pm_emit_unset_override(emitter, written->items[i]);
        size[i] = (uint32_t)written->items[i]->value->scalar.u;
    }
}

static void keep_specials(spirv_builder *builder, uint32_t main_id, uint32_t specials) {
    static const struct {
        pm_special special;
        uint32_t capability, mode, bits;
    } modes[] = {{PM_F32_NAN, CAPABILITY_SIGNED_ZERO_INF_NAN_PRESERVE, EXECUTION_SIGNED_ZERO_INF_NAN_PRESERVE, 32},
                 {PM_F16_NAN, CAPABILITY_SIGNED_ZERO_INF_NAN_PRESERVE, EXECUTION_SIGNED_ZERO_INF_NAN_PRESERVE, 16},
                 {PM_F16_SUBNORMALS, CAPABILITY_DENORM_PRESERVE, EXECUTION_DENORM_PRESERVE, 16}};
    if (!pm_spirv_has_capability(builder, CAPABILITY_FLOAT16))
        specials &= ~(uint32_t)PM_F16_NAN;
    for (size_t i = 0; i < PM_COUNT(modes); i++) {
        if (specials & modes[i].special) {
            pm_spirv_capability(builder, modes[i].capability, NULL);
            pm_spirv_put(builder, SECTION_HEAD, OP_EXECUTION_MODE, WORDS(main_id, modes[i].mode, modes[i].bits));
        }
    }
}

static void emit_head(wgsl_emitter *emitter, uint32_t main_id, bool vulkan_model, const uint32_t size[3]) {
    spirv_builder *builder = &emitter->builder;
    pm_spirv_put(builder, SECTION_HEAD, OP_MEMORY_MODEL,
                 WORDS(MODEL_LOGICAL, vulkan_model ? MODEL_VULKAN : MODEL_GLSL450));
    spirv_words words = {0};
    WGSL_PUSH(emitter->compiler, &words, EXECUTION_GL_COMPUTE);
    WGSL_PUSH(emitter->compiler, &words, main_id);
    pm_spirv_string(builder, &words, "main");
    for (size_t i = 0; i < emitter->interface.count; i++)
        WGSL_PUSH(emitter->compiler, &words, emitter->interface.items[i]);
    pm_spirv_put(builder, SECTION_HEAD, OP_ENTRY_POINT, words.items, words.count);
    pm_spirv_put(builder, SECTION_HEAD, OP_EXECUTION_MODE,
                 WORDS(main_id, EXECUTION_LOCAL_SIZE, size[0], size[1], size[2]));
    if (pm_wgsl_attribute(emitter->program->entry->attributes, "keep_specials"))
        keep_specials(builder, main_id, emitter->compiler->options->specials);
    /* In the Vulkan model, device scope takes a further feature, and the queue family's covers all dispatches. */
    pm_spirv_put(builder, SECTION_GLOBALS, OP_CONSTANT,
                 WORDS(pm_emit_type(emitter, SCALAR(emitter, TYPE_U32)), emitter->device_scope,
                       vulkan_model ? SCOPE_QUEUE_FAMILY : SCOPE_DEVICE));
}

void pm_emit_program(wgsl_compiler *compiler, const wgsl_program *program, pm_wgsl_module *module) {
    wgsl_emitter emitter = {.compiler = compiler,
                            .program = program,
                            .builder.compiler = compiler,
                            .checked = !compiler->options->unchecked};
    spirv_builder *builder = &emitter.builder;
    spirv_words import = {0};
    pm_spirv_capability(builder, CAPABILITY_SHADER, NULL);
    pm_spirv_string(builder, &import, "GLSL.std.450");
    emitter.glsl = pm_spirv_define(builder, SECTION_HEAD, OP_EXT_INST_IMPORT, 0, import.items, import.count);
    emitter.device_scope = pm_spirv_id(builder);
    read_workgroup_size(&emitter, module->workgroup_size);

    uint32_t entry = pm_emit_instance(&emitter, program->entry, NULL);
    for (size_t i = 0; i < emitter.instances.count; i++)
        pm_emit_function(&emitter, emitter.instances.items[i]);
    uint32_t main_id = emit_main(&emitter, entry, module->workgroup_size);

    bool vulkan_model = pm_spirv_has_capability(builder, CAPABILITY_VULKAN_MEMORY_MODEL);
    if (!vulkan_model)
        pm_spirv_drop_memory_operands(builder);
    emit_head(&emitter, main_id, vulkan_model, module->workgroup_size);
    describe_buffers(&emitter, vulkan_model, module);
    describe_memory(&emitter, module);
    module->features = emitter.features;
    pm_spirv_finish(builder, module);
}
