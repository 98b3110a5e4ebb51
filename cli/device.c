/* The options that choose a device, and the `devices` command. */
#include "device.h"

#include "commands.h"

const cli_option CLI_DEVICE_OPTIONS[] = {
    {"device", 0, CLI_TEXT, "NAME",
     "auto, cpu, gpu, low-power, an index, a UUID or part of a name (default: $PUMICE_DEVICE)"},
    {"threads", 0, CLI_INTEGER, "N", "host threads (default: the cores)", 1, 1024},
    {"memory", 0, CLI_BYTES, "BYTES", "most GPU memory to take, such as 6G"},
    {0},
};

const cli_option CLI_JSON_OPTION[] = {{"json", 0, CLI_FLAG, NULL, "print JSON"}, {0}};

pumice_device_desc cli_device_desc(const cli_arguments *arguments) {
    return *PUMICE_DESC(pumice_device_desc, .select = cli_text(arguments, "device"),
                        .threads = (uint32_t)cli_integer(arguments, "threads", 0),
                        .memory_cap = cli_size(arguments, "memory"), .logger = cli_logger());
}

static json_t *features_as_json(uint32_t features) {
    json_t *names = json_array();
    for (uint32_t bit = 1; pumice_feature_name((pumice_feature)bit); bit <<= 1)
        if (features & bit)
            json_array_append_new(names, json_string(pumice_feature_name((pumice_feature)bit)));
    return names;
}

static json_t *shapes_as_json(const pumice_device_info *device) {
    json_t *shapes = json_array();
    for (uint32_t i = 0; i < device->matrix_shape_count; i++) {
        const pumice_matrix_shape *shape = &device->matrix_shapes[i];
        json_array_append_new(shapes, json_pack("{s:i, s:i, s:i, s:s, s:s}", "m", (int)shape->m, "n", (int)shape->n,
                                                "k", (int)shape->k, "operand", pumice_scalar_name(shape->operand),
                                                "result", pumice_scalar_name(shape->result)));
    }
    return shapes;
}

static json_t *limits_as_json(const pumice_limits *limits) {
    return json_pack("{s:I, s:I, s:I, s:I, s:I}", "binding_bytes", (json_int_t)limits->binding_bytes, "storage_buffers",
                     (json_int_t)limits->storage_buffers, "immediate_bytes", (json_int_t)limits->immediate_bytes,
                     "workgroup_bytes", (json_int_t)limits->workgroup_bytes, "invocations",
                     (json_int_t)limits->invocations);
}

static json_t *device_as_json(const pumice_device_info *device, bool chosen) {
    return json_pack("{s:i, s:s, s:s, s:s, s:s?, s:b, s:b, s:s?, s:I, s:o, s:i, s:o, s:o}", "index", (int)device->index,
                     "name", device->name, "uuid", device->uuid, "kind", pumice_device_kind_name(device->kind),
                     "driver", device->driver, "usable", device->usable, "chosen", chosen, "reason", device->reason,
                     "memory_bytes", (json_int_t)device->memory_bytes, "features", features_as_json(device->features),
                     "subgroup_size", (int)device->subgroup_size, "matrix_shapes", shapes_as_json(device), "limits",
                     limits_as_json(&device->limits));
}

static json_t *list_as_json(const pumice_device_list *list) {
    json_t *devices = json_array();
    for (uint32_t i = 0; i < list->count; i++)
        json_array_append_new(devices, device_as_json(list->devices[i], list->devices[i] == list->chosen));
    return json_pack("{s:o, s:s?}", "devices", devices, "problem", list->problem);
}

void cli_print_device(const pumice_device_info *device, bool chosen) {
    printf("%c %u: %s (%s, %.1f GB)\n", chosen ? '*' : ' ', device->index, device->name,
           pumice_device_kind_name(device->kind), (double)device->memory_bytes / 1e9);
    printf("     %s\n     driver: %s\n     features:", device->reason, device->driver);
    for (uint32_t bit = 1; pumice_feature_name((pumice_feature)bit); bit <<= 1)
        if (device->features & bit)
            printf(" %s", pumice_feature_name((pumice_feature)bit));
    puts(device->features ? "" : " none");
    if (*device->uuid)
        printf("     uuid: %s\n", device->uuid);
    if (device->processors)
        printf("     processors: %u\n", device->processors);
    if (device->subgroup_size)
        printf("     subgroup size: %u\n", device->subgroup_size);
    for (uint32_t i = 0; i < device->matrix_shape_count; i++) {
        const pumice_matrix_shape *shape = &device->matrix_shapes[i];
        printf("     matrix: %ux%ux%u, %s into %s\n", shape->m, shape->n, shape->k, pumice_scalar_name(shape->operand),
               pumice_scalar_name(shape->result));
    }
}

static pumice_status list_devices(const cli_arguments *arguments, pumice_error *err) {
    pumice_device_desc desc = cli_device_desc(arguments);
    pumice_device_list *list = NULL;
    CLI_TRY(pumice_device_list_create(&desc, &list, err));
    pumice_status status = PUMICE_OK;
    if (cli_flag(arguments, "json")) {
        status = cli_print_json(list_as_json(list), err);
    } else {
        for (uint32_t i = 0; i < list->count; i++)
            cli_print_device(list->devices[i], list->devices[i] == list->chosen);
        if (list->problem)
            printf("%s\n", list->problem);
    }
    pumice_device_list_destroy(list);
    return status;
}

const cli_command CLI_DEVICES = {
    .name = "devices",
    .usage = "[--json]",
    .summary = "List the devices and their features.\nA star marks the one that the other commands would take.",
    .options = {CLI_JSON_OPTION, CLI_DEVICE_OPTIONS},
    .run = list_devices,
    .examples = {"--json", "--device low-power"},
};
