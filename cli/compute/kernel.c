/* The `kernel` command: runs one WGSL kernel on arrays from .npy files. */
#include "commands.h"
#include "compute.h"
#include "files.h"
#include "npy.h"
#include "paths.h"
#include "system.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SOURCE_BYTES = 16 << 20, MOST_BUFFERS = 128, MOST_CONSTANTS = 256, MOST_NAME_BYTES = 128 };

static const cli_option OPTIONS[] = {
    {"entry", 0, CLI_TEXT, "NAME", "the entry point (default: the only one)"},
    {"groups", 0, CLI_INTEGERS, "X[,Y,Z]", "how many workgroups to run", 1, UINT32_MAX},
    {"bind", 0, CLI_TEXT, "G:B=IN.npy", "bind an array to @group(G) @binding(B)"},
    {"zeros", 0, CLI_TEXT, "G:B=f32:N,...", "bind zeros of a type (f16, f32, i32, u32, ...) and a shape"},
    {"save", 0, CLI_TEXT, "G:B=OUT.npy", "save a buffer afterwards, with the type and shape it was bound with"},
    {"set", 0, CLI_TEXT, "NAME=VALUE", "give an override its value"},
    {"immediates", 0, CLI_TEXT, "IN.npy", "the bytes of the kernel's var<immediate>"},
    {"unchecked", 0, CLI_FLAG, NULL, "leave out bounds checks; a .spv file needs this"},
    {"spirv", 0, CLI_TEXT, "OUT.spv", "write the kernel's SPIR-V"},
    {"describe", 0, CLI_FLAG, NULL, "print the kernel's workgroup size and bindings"},
    {0},
};

typedef struct slot {
    uint32_t group, binding;
    const char *origin; /* the option's value */
    cli_npy array;
    const char *output;
    pumice_buffer *buffer;
} slot;

typedef struct job {
    const cli_arguments *arguments;
    cli_bytes source;
    cli_npy immediates;
    slot slots[MOST_BUFFERS];
    uint32_t slot_count;
    pumice_constant constants[MOST_CONSTANTS];
    char names[MOST_CONSTANTS][MOST_NAME_BYTES];
    uint32_t constant_count;
    pumice_device *device;
    pumice_kernel *kernel;
    pumice_stream *stream;
} job;

/* Reads a number of up to `most`, and moves past it and the character `end`. */
static bool take_number(const char **text, uint64_t most, char end, uint64_t *value) {
    char *after = NULL;
    if (**text < '0' || **text > '9')
        return false;
    *value = strtoull(*text, &after, 10);
    if (*value > most || *after != end)
        return false;
    *text = after + (end != '\0');
    return true;
}

/* Reads the G:B= of an option, and finds what is bound there or else the first free slot. */
static pumice_status find_slot(job *run, const cli_given *given, slot **found, const char **rest, pumice_error *err) {
    uint64_t group = 0, binding = 0;
    *rest = given->value;
    if (!take_number(rest, UINT32_MAX, ':', &group) || !take_number(rest, UINT32_MAX, '=', &binding) || !**rest)
        return cli_usage_error(err, "--%s takes %s, not '%s'", given->option->name, given->option->value, given->value);
    slot *at = run->slots;
    while (at < run->slots + run->slot_count && (at->group != group || at->binding != binding))
        at++;
    if (at == run->slots + MOST_BUFFERS)
        return cli_usage_error(err, "more than %d buffers are named", MOST_BUFFERS);
    at->group = (uint32_t)group;
    at->binding = (uint32_t)binding;
    *found = at;
    return PUMICE_OK;
}

static pumice_status make_zeros(const char *layout, cli_npy *array, pumice_error *err) {
    const char *text = layout + 1;
    uint64_t bits = 0;
    bool valid = strchr("fiu", *layout) && take_number(&text, 64, ':', &bits) &&
                 (bits == 16 || bits == 32 || bits == 64 || (bits == 8 && *layout != 'f'));
    *array = (cli_npy){*layout, bits / 8};
    for (uint64_t count = 1, size = 0; valid && (*text || array->rank == 0 || text[-1] == ',');) {
        /* Keeps the whole array under a terabyte, so that no product wraps. */
        uint64_t most = ((uint64_t)1 << 37) / count;
        valid = array->rank < CLI_NPY_MAX_RANK && take_number(&text, most, strchr(text, ',') ? ',' : '\0', &size);
        if (valid)
            array->shape[array->rank++] = size;
        count *= size ? size : 1;
    }
    if (!valid)
        return cli_usage_error(err, "--zeros takes a type and a shape, such as f32:64,8, not '%s'", layout);
    array->data = calloc(cli_npy_bytes(array) + 1, 1);
    return array->data ? PUMICE_OK : cli_memory_error(err);
}

static pumice_status add_buffer(job *run, const cli_given *given, pumice_error *err) {
    slot *at = NULL;
    const char *rest = NULL;
    CLI_TRY(find_slot(run, given, &at, &rest, err));
    if (at->origin)
        return cli_usage_error(err, "%u:%u is bound twice", at->group, at->binding);
    at->origin = rest;
    run->slot_count++;
    return strcmp(given->option->name, "bind") == 0 ? cli_npy_read(rest, &at->array, err)
                                                    : make_zeros(rest, &at->array, err);
}

static pumice_status check_output(const job *run, const char *path, pumice_error *err) {
    if (cli_would_overwrite(path, run->arguments->operands[0]))
        return cli_usage_error(err, "%s is the kernel itself, and would be overwritten", path);
    const char *immediates = cli_text(run->arguments, "immediates");
    bool is_input = immediates && cli_would_overwrite(path, immediates);
    for (const slot *at = run->slots; at < run->slots + run->slot_count; at++) {
        if (at->output && cli_is_same_place(path, at->output))
            return cli_usage_error(err, "%s would be written twice", path);
        is_input |= cli_would_overwrite(path, at->origin);
    }
    return is_input ? cli_usage_error(err, "%s is an input, so it will not be overwritten", path) : PUMICE_OK;
}

static pumice_status add_output(job *run, const cli_given *given, pumice_error *err) {
    slot *at = NULL;
    const char *path = NULL;
    CLI_TRY(find_slot(run, given, &at, &path, err));
    if (!at->origin)
        return cli_usage_error(err, "--save names %u:%u, which needs --bind or --zeros", at->group, at->binding);
    if (at->output)
        return cli_usage_error(err, "%u:%u is saved twice", at->group, at->binding);
    CLI_TRY(check_output(run, path, err));
    at->output = path;
    return PUMICE_OK;
}

static pumice_status add_constant(job *run, const char *text, pumice_error *err) {
    size_t name_size = strcspn(text, "=");
    const char *value = text + name_size + (text[name_size] == '=');
    char *end = NULL;
    double number = strtod(value, &end);
    if (strcmp(value, "true") == 0 || strcmp(value, "false") == 0)
        number = *value == 't';
    else if (end == value || *end)
        return cli_usage_error(err, "--set takes NAME=VALUE with a number, true or false, not '%s'", text);
    if (name_size >= MOST_NAME_BYTES || run->constant_count == MOST_CONSTANTS)
        return cli_usage_error(err, "--set takes up to %d names of under %d bytes", MOST_CONSTANTS, MOST_NAME_BYTES);
    char *name = memcpy(run->names[run->constant_count], text, name_size);
    run->constants[run->constant_count++] = (pumice_constant){name, number};
    return PUMICE_OK;
}

static pumice_status read_options(job *run, pumice_error *err) {
    const cli_arguments *arguments = run->arguments;
    const cli_given *end = arguments->given + arguments->given_count;
    const char *groups = cli_text(arguments, "groups"), *spirv = cli_text(arguments, "spirv");
    if (groups ? cli_count_integers(groups) > 3
               : cli_flag(arguments, "save") || !(spirv || cli_flag(arguments, "describe")))
        return cli_usage_error(err, "kernel needs --groups, with one to three counts");
    for (const cli_given *given = arguments->given; given < end; given++) {
        if (strcmp(given->option->name, "bind") == 0 || strcmp(given->option->name, "zeros") == 0)
            CLI_TRY(add_buffer(run, given, err));
        else if (strcmp(given->option->name, "set") == 0)
            CLI_TRY(add_constant(run, given->value, err));
    }
    for (const cli_given *given = arguments->given; given < end; given++)
        if (strcmp(given->option->name, "save") == 0)
            CLI_TRY(add_output(run, given, err));
    if (cli_flag(arguments, "immediates"))
        CLI_TRY(cli_npy_read(cli_text(arguments, "immediates"), &run->immediates, err));
    return spirv ? check_output(run, spirv, err) : PUMICE_OK;
}

static pumice_status build_kernel(job *run, pumice_error *err) {
    const char *path = run->arguments->operands[0], *extension = strrchr(path, '.');
    pumice_kernel_desc *desc = PUMICE_DESC(pumice_kernel_desc, .name = path, .entry = cli_text(run->arguments, "entry"),
                                           .constants = run->constants, .constant_count = run->constant_count,
                                           .unchecked = cli_flag(run->arguments, "unchecked"));
    if (extension && strcmp(extension, ".spv") == 0) {
        CLI_TRY(cli_read_file(path, MOST_SOURCE_BYTES, &run->source, err));
        desc->spirv = (const uint32_t *)(void *)run->source.bytes;
        desc->spirv_bytes = run->source.size;
    } else {
        CLI_TRY(cli_read_text(path, MOST_SOURCE_BYTES, &run->source, err));
        desc->source = run->source.bytes;
    }
    CLI_TRY(cli_open_vulkan_device(run->arguments, &run->device, err));
    return pumice_kernels_create(run->device, desc, 1, &run->kernel, err);
}

static void describe(const pumice_kernel_info *kernel) {
    printf("workgroup: %ux%ux%u, %u bytes\nimmediates: %u bytes\n", kernel->workgroup_size[0],
           kernel->workgroup_size[1], kernel->workgroup_size[2], kernel->workgroup_bytes, kernel->immediate_bytes);
    for (const pumice_binding_info *at = kernel->bindings; at < kernel->bindings + kernel->binding_count; at++)
        printf("%u:%u: %s%s%s, at least %" PRIu64 " bytes\n", at->group, at->binding,
               at->uniform ? "uniform" : "storage", at->read ? ", read" : "", at->written ? ", written" : "",
               at->least_bytes);
}

static pumice_status write_spirv(const char *path, const pumice_kernel_info *kernel, pumice_error *err) {
    return cli_write_whole(path, &(cli_piece){kernel->spirv, kernel->spirv_bytes}, 1, err);
}

/* NumPy's default types are 64 bits wide, and a 32-bit kernel would read their halves as nonsense. */
static pumice_status check_width(const job *run, const char *origin, const cli_npy *array, pumice_error *err) {
    uint32_t feature = array->kind == 'f' ? PUMICE_FEATURE_F64 : array->kind == 'i' ? PUMICE_FEATURE_I64 : 0;
    const char *type = array->kind == 'f' ? "float" : "int";
    if (array->item_size != 8 || !feature || (pumice_kernel_get_info(run->kernel)->features & feature))
        return PUMICE_OK;
    return cli_fail(err, PUMICE_ERR_FORMAT, "%s holds %s64, which the kernel does not use; save it as %s32", origin,
                    type, type);
}

static pumice_status launch(job *run, const char *groups, pumice_error *err) {
    pumice_binding bindings[MOST_BUFFERS];
    for (uint32_t i = 0; i < run->slot_count; i++) {
        slot *at = &run->slots[i];
        CLI_TRY(check_width(run, at->origin, &at->array, err));
        CLI_TRY(pumice_buffer_create(
            run->device, PUMICE_DESC(pumice_buffer_desc, .size = cli_npy_bytes(&at->array), .data = at->array.data),
            &at->buffer, err));
        bindings[i] = (pumice_binding){at->group, at->binding, {at->buffer}};
    }
    CLI_TRY(check_width(run, cli_text(run->arguments, "immediates"), &run->immediates, err));
    pumice_dispatch_desc *desc =
        PUMICE_DESC(pumice_dispatch_desc, .kernel = run->kernel, .bindings = bindings, .binding_count = run->slot_count,
                    .immediates = run->immediates.data, .immediate_size = (uint32_t)cli_npy_bytes(&run->immediates));
    for (uint64_t axis = 0, count = 0; cli_next_integer(&groups, &count); axis++)
        desc->groups[axis] = (uint32_t)count;
    CLI_TRY(pumice_stream_create(run->device, &run->stream, err));
    CLI_TRY(pumice_stream_dispatch(run->stream, desc, err));
    return pumice_stream_wait(run->stream, err);
}

static pumice_status work(job *run, pumice_error *err) {
    const cli_arguments *arguments = run->arguments;
    CLI_TRY(read_options(run, err));
    CLI_TRY(build_kernel(run, err));
    if (cli_flag(arguments, "describe"))
        describe(pumice_kernel_get_info(run->kernel));
    if (cli_flag(arguments, "spirv"))
        CLI_TRY(write_spirv(cli_text(arguments, "spirv"), pumice_kernel_get_info(run->kernel), err));
    if (cli_flag(arguments, "groups"))
        CLI_TRY(launch(run, cli_text(arguments, "groups"), err));
    for (slot *at = run->slots; at < run->slots + run->slot_count; at++) {
        if (!at->output)
            continue;
        CLI_TRY(pumice_stream_read(run->stream, (pumice_range){at->buffer}, at->array.data, err));
        CLI_TRY(cli_npy_write(at->output, &at->array, err));
    }
    return PUMICE_OK;
}

static pumice_status run_kernel(const cli_arguments *arguments, pumice_error *err) {
    job run = {.arguments = arguments};
    pumice_status status = work(&run, err);
    pumice_stream_destroy(run.stream);
    pumice_kernel_destroy(run.kernel);
    for (uint32_t i = 0; i < run.slot_count; i++) {
        pumice_buffer_destroy(run.slots[i].buffer);
        free(run.slots[i].array.data);
    }
    cli_close_device(arguments, run.device);
    free(run.immediates.data);
    free(run.source.bytes);
    return status;
}

const cli_command CLI_KERNEL = {
    .name = "kernel",
    .usage = "F.wgsl --groups X[,Y,Z] [--bind G:B=IN.npy]... [--save G:B=OUT.npy]... [OPTIONS]",
    .summary = "Run a WGSL compute kernel on arrays.\nWhere there is no GPU, it takes a software Vulkan driver.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {OPTIONS, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = run_kernel,
    .examples = {"double.wgsl --groups 16 --bind 0:0=in.npy --save 0:0=out.npy",
                 "blur.wgsl --groups 8,8 --bind 0:0=in.npy --zeros 0:1=f32:64,64 --set RADIUS=3 --save 0:1=out.npy"},
};
