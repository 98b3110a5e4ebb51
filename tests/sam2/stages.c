/* Runs stages of SAM 2's network for test_stages.py:
 *
 *     test_sam2_stages DEVICE f32|default MODEL [STAGE FOLDER]...
 *
 * A stage reads its inputs from files of raw 32-bit values in its folder, and writes its results beside them. */
#include "base/file.h"
#include "sam2/network.h"
#include "support/check.h"

#include <stdio.h>
#include <string.h>

enum { MAX_FILES = 12 };

typedef struct file {
    const char *name;
    pm_value value;
    pm_mapping bytes; /* of an input */
} file;

typedef struct trial {
    const pm_sam2_network *network;
    const char *folder;
    pm_graph graph;
    file inputs[MAX_FILES], outputs[MAX_FILES];
    size_t input_count, output_count;
} trial;

typedef struct path {
    char text[4096];
} path;

static path path_of(const trial *run, const char *name) {
    path joined;
    (void)snprintf(joined.text, sizeof joined.text, "%s/%s", run->folder, name);
    return joined;
}

static pm_mapping read_file(const trial *run, const char *name) {
    pm_mapping bytes;
    CHECK_OK(pm_file_map(path_of(run, name).text, &bytes, &test_error));
    return bytes;
}

static void write_file(const trial *run, const char *name, const float *values, size_t count) {
    CHECK_OK(pm_file_replace(path_of(run, name).text, values, count * sizeof *values, &test_error));
}

/* 0 columns stand for indices. An absent file gives PM_NO_VALUE. */
static pm_value input(trial *run, const char *name, uint32_t columns) {
    if (pm_path_kind_of(path_of(run, name).text) == PM_PATH_ABSENT)
        return PM_NO_VALUE;
    pm_mapping bytes = read_file(run, name);
    pm_rows rows = {(uint32_t)(bytes.size / sizeof(float) / PM_MAX(columns, 1))};
    pm_value value = columns ? pm_graph_input(&run->graph, rows, columns) : pm_graph_indices(&run->graph, rows);
    run->inputs[run->input_count++] = (file){name, value, bytes};
    return value;
}

static void output(trial *run, const char *name, pm_value value) {
    pm_graph_output(&run->graph, value);
    run->outputs[run->output_count++] = (file){name, value};
}

static uint32_t rows_of(const trial *run, pm_value value) {
    CHECK(value < run->graph.nodes.count);
    return run->graph.nodes.items[value].rows.most;
}

static void image_encoder(trial *run) {
    pm_sam2_encoding encoding = pm_sam2_encode_image(&run->graph, run->network, input(run, "pixels", 3));
    output(run, "features", encoding.features);
    output(run, "coarse_skip", encoding.coarse_skip);
    output(run, "fine_skip", encoding.fine_skip);
    output(run, "without_memory", pm_sam2_without_memory(&run->graph, run->network, encoding.features));
}

static void prompt_encoder(trial *run) {
    pm_sam2_sizes sizes = run->network->sizes;
    pm_mapping points = read_file(run, "points");
    uint32_t count = (uint32_t)(points.size / sizeof(pm_sam2_point));
    uint32_t rows = pm_sam2_token_bucket(pm_sam2_token_count(count));
    float *tokens = PM_NEW(float, rows *sizes.width);
    CHECK(tokens);
    pm_sam2_write_tokens(run->network, (const pm_sam2_point *)points.bytes, count, rows,
                         (pm_port){tokens, sizes.width});
    write_file(run, "tokens", tokens, rows * sizes.width);
    pm_free(tokens);
    pm_file_unmap(&points);

    pm_value logits = input(run, "logits", sizes.mask);
    output(run, "dense", pm_sam2_embed_mask(&run->graph, run->network, logits, rows_of(run, logits) / sizes.mask));
}

static void mask_decoder(trial *run) {
    uint32_t width = run->network->sizes.width;
    pm_sam2_query query = {.token_counts = input(run, "token_counts", 0)};
    query.objects = query.token_counts == PM_NO_VALUE ? 1 : rows_of(run, query.token_counts);
    query.encoding.features = input(run, "features", width);
    query.encoding.coarse_skip = input(run, "coarse_skip", width / 4);
    query.encoding.fine_skip = input(run, "fine_skip", width / 2);
    query.tokens = input(run, "tokens", width);
    query.dense = input(run, "dense", width);
    pm_sam2_candidates candidates = pm_sam2_decode(&run->graph, run->network, &query);
    output(run, "logits", candidates.logits);
    output(run, "scores", candidates.scores);
    output(run, "presence", candidates.presence);
    if (run->network->tracks)
        output(run, "pointers", pm_sam2_make_pointers(&run->graph, run->network, candidates.tokens));
}

static void memory_encoder(trial *run) {
    pm_value features = input(run, "features", run->network->sizes.width);
    pm_value masks = input(run, "masks", run->network->sizes.image);
    pm_value hidden = input(run, "hidden", 1);
    uint32_t objects = rows_of(run, hidden);
    output(run, "memories", pm_sam2_encode_memory(&run->graph, run->network, features, masks, hidden, objects));
    output(run, "shrunk", pm_sam2_shrink_painted(&run->graph, run->network, masks, objects));
}

static void write_positions(const trial *run) {
    pm_sam2_sizes sizes = run->network->sizes;
    size_t count = (size_t)sizes.cells * sizes.memory_width;
    float *positions = PM_NEW(float, PM_MAX(count * sizes.memory_frames, sizes.pointers * sizes.memory_width));
    CHECK(positions);
    for (uint32_t row = 0; row < sizes.memory_frames; row++)
        pm_sam2_write_memory_positions(run->network, row, positions + row * count);
    write_file(run, "memory_positions", positions, count * sizes.memory_frames);
    for (uint32_t distance = 0; distance < sizes.pointers; distance++)
        pm_sam2_write_pointer_position(run->network, (float)distance / (float)(sizes.pointers - 1),
                                       positions + distance * sizes.memory_width);
    write_file(run, "pointer_positions", positions, sizes.pointers * sizes.memory_width);
    pm_free(positions);
}

static void memory_attention(trial *run) {
    pm_sam2_sizes sizes = run->network->sizes;
    write_positions(run);
    pm_sam2_bank bank = {.counts = input(run, "counts", 0)};
    bank.objects = rows_of(run, bank.counts);
    bank.memories = input(run, "memories", sizes.memory_width);
    bank.positions = input(run, "positions", sizes.memory_width);
    bank.cells = input(run, "cells", 0);
    output(run, "attended",
           pm_sam2_attend_memory(&run->graph, run->network, input(run, "features", sizes.width), &bank));
}

static void fill(const trial *run, pm_program *program, file *source) {
    const pm_node *node = &run->graph.nodes.items[source->value];
    pm_port port = run->network->backend->ops->port(program, 0, source->value);
    size_t row_bytes = node->columns * sizeof(float);
    for (size_t row = 0; row < node->rows.most; row++)
        memcpy((float *)port.data + row * port.pitch, source->bytes.bytes + row * row_bytes, row_bytes);
    pm_file_unmap(&source->bytes);
}

static void save(const trial *run, pm_program *program, const file *target) {
    const pm_node *node = &run->graph.nodes.items[target->value];
    pm_port port = run->network->backend->ops->port(program, 0, target->value);
    size_t count = (size_t)node->rows.most * node->columns;
    float *values = PM_NEW(float, count);
    CHECK(values);
    for (size_t row = 0; row < node->rows.most; row++)
        memcpy(values + row * node->columns, (const float *)port.data + row * port.pitch,
               node->columns * sizeof *values);
    write_file(run, target->name, values, count);
    pm_free(values);
}

static void run_stage(const pm_sam2_network *network, pumice_precision precision, const char *name,
                      const char *folder) {
#define STAGE(function) \
    { #function, function }
    static const struct {
        const char *name;
        void (*build)(trial *run);
    } stages[] = {STAGE(image_encoder), STAGE(prompt_encoder), STAGE(mask_decoder), STAGE(memory_encoder),
                  STAGE(memory_attention)};
    trial run = {network, folder};
    for (size_t i = 0; i < PM_COUNT(stages); i++)
        if (strcmp(stages[i].name, name) == 0)
            stages[i].build(&run);
    CHECK_THAT(run.output_count > 0, "%s is not a stage", name);

    const pm_backend_ops *ops = network->backend->ops;
    pm_program *program = NULL;
    pm_program_options options = {precision, .reordered = true};
    CHECK_OK(ops->program_create(network->backend, &run.graph, 1, &options, &program, &test_error));
    for (size_t i = 0; i < run.input_count; i++)
        fill(&run, program, &run.inputs[i]);
    CHECK_OK(ops->run(program, 0, (uint32_t[PM_MAX_EXTENTS]){0}, &test_error));
    for (size_t i = 0; i < run.output_count; i++)
        save(&run, program, &run.outputs[i]);
    ops->program_destroy(program);
    pm_graph_free(&run.graph);
}

int main(int argc, char **argv) {
    CHECK_THAT(argc >= 4 && argc % 2 == 0, "usage: %s DEVICE f32|default MODEL [STAGE FOLDER]...", argv[0]);
    pumice_device *device = NULL;
    if (pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = argv[1]), &device, &test_error) != PUMICE_OK)
        skip_tests(test_error.message);
    pumice_precision precision = strcmp(argv[2], "f32") == 0 ? PUMICE_PRECISION_F32 : PUMICE_PRECISION_DEFAULT;
    pm_sam2_network *network = NULL;
    pumice_status status = pm_sam2_network_open(device, argv[3], precision, NULL, &network, &test_error);
    if (status == PUMICE_OK)
        printf("SAM %s %s for %s\n", network->version, network->variant, network->tracks ? "video" : "pictures");
    else
        (void)fprintf(stderr, "%s\n", test_error.message);
    for (int i = 4; network && i < argc; i += 2)
        run_stage(network, precision, argv[i], argv[i + 1]);
    pm_sam2_network_close(network);
    pumice_device_close(device);
    return status != PUMICE_OK;
}
