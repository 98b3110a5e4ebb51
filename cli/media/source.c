/* A reading thread fills a short queue. It has a folder's files decoded side by side, and goes backwards through a
 * video in stretches, each of which is decoded forwards and handed on in reverse. */
#include "source.h"

#include "files.h"
#include "paths.h"
#include "threads.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

enum { FRAMES_AHEAD = 4, MOST_STRETCH_FRAMES = 64, MOST_STRETCH_BYTES = 256 << 20, FRAMES_BETWEEN_REPORTS = 16 };

struct cli_source {
    cli_source_info info;
    uint32_t threads;
    size_t frame_bytes;
    cli_decoder *decoder; /* NULL for a folder */
};

/* One visit. */
typedef struct reading {
    cli_source *source;
    int64_t from, to;
    cli_queue *frames;
    pumice_status status;
    pumice_error error;
} reading;

void cli_frame_destroy(void *frame) {
    if (frame)
        free(((cli_frame *)frame)->image.pixels);
    free(frame);
}

static pumice_status check_size(const cli_source *source, const char *name, const cli_frame *frame, pumice_error *err) {
    const cli_source_info *info = &source->info;
    if (frame->image.width == info->width && frame->image.height == info->height)
        return PUMICE_OK;
    return cli_fail(err, PUMICE_ERR_FORMAT, "%s: frame %" PRId64 " is %ux%u, and the first frame is %ux%u", name,
                    frame->number, frame->image.width, frame->image.height, info->width, info->height);
}

static pumice_status hand_on(reading *reader, cli_frame **frame, pumice_error *err) {
    bool wanted = cli_queue_push(reader->frames, *frame);
    *frame = NULL;
    return wanted ? PUMICE_OK : cli_fail(err, PUMICE_ERR_CANCELLED, "interrupted");
}

/* ---- Folders */

typedef struct file_job {
    const char *path;
    cli_frame *frame;
} file_job;

static pumice_status decode_file(void *context, void *item, pumice_error *err) {
    file_job *job = item;
    CLI_TRY(cli_image_read(job->path, &job->frame->image, err));
    return check_size(((reading *)context)->source, job->path, job->frame, err);
}

static pumice_status deliver_file(void *context, void *item, pumice_error *err) {
    return hand_on(context, &((file_job *)item)->frame, err);
}

static void discard_file(void *item) {
    cli_frame_destroy(((file_job *)item)->frame);
    free(item);
}

static pumice_status submit_file(cli_workers *workers, const cli_sequence *sequence, size_t index, pumice_error *err) {
    file_job *job = malloc(sizeof *job);
    if (!job || !(job->frame = malloc(sizeof *job->frame))) {
        free(job);
        return cli_memory_error(err);
    }
    job->path = sequence->files[index].path;
    *job->frame = (cli_frame){sequence->files[index].number, (int64_t)index};
    return cli_workers_submit(workers, job, err);
}

static size_t files_up_to(const cli_sequence *sequence, int64_t number) {
    size_t count = 0;
    while (count < sequence->count && sequence->files[count].number <= number)
        count++;
    return count;
}

static pumice_status read_folder(reading *reader, pumice_error *err) {
    const cli_source *source = reader->source;
    const cli_sequence *sequence = &source->info.sequence;
    bool forwards = reader->from <= reader->to;
    size_t start = files_up_to(sequence, (forwards ? reader->from : reader->to) - 1);
    size_t end = files_up_to(sequence, forwards ? reader->to : reader->from);
    cli_workers *workers = NULL;
    pumice_status status = cli_workers_start((cli_work){reader, decode_file, deliver_file, discard_file},
                                             source->threads, source->frame_bytes, &workers, err);
    for (size_t i = 0; status == PUMICE_OK && i < end - start; i++)
        status = submit_file(workers, sequence, forwards ? start + i : end - 1 - i, err);
    return cli_workers_finish(workers, status, err);
}

/* ---- Video */

/* Leaves `frame` NULL past the end. Destroy it also after a failure. */
static pumice_status decode_frame(cli_source *source, int64_t number, cli_frame **frame, pumice_error *err) {
    int64_t reached = 0;
    CLI_TRY(cli_decoder_go_to(source->decoder, number, &reached, err));
    if (reached < number)
        return PUMICE_OK;
    if (!(*frame = calloc(1, sizeof **frame)))
        return cli_memory_error(err);
    (*frame)->number = number;
    CLI_TRY(cli_decoder_get(source->decoder, &(*frame)->image, &(*frame)->time, err));
    return check_size(source, source->info.name, *frame, err);
}

static pumice_status read_forwards(reading *reader, cli_frame **frame, pumice_error *err) {
    for (int64_t number = reader->from; number <= reader->to; number++) {
        CLI_TRY(decode_frame(reader->source, number, frame, err));
        if (!*frame)
            break;
        CLI_TRY(hand_on(reader, frame, err));
    }
    return PUMICE_OK;
}

static pumice_status read_backwards(reading *reader, cli_frame **stretch, pumice_error *err) {
    int64_t length = 1 + (int64_t)(MOST_STRETCH_BYTES / reader->source->frame_bytes);
    if (length > MOST_STRETCH_FRAMES)
        length = MOST_STRETCH_FRAMES;
    for (int64_t highest = reader->from; highest >= reader->to; highest -= length) {
        int64_t lowest = highest - length < reader->to ? reader->to : highest - length + 1;
        for (int64_t number = lowest; number <= highest; number++)
            CLI_TRY(decode_frame(reader->source, number, &stretch[number - lowest], err));
        if (!stretch[highest - lowest])
            return cli_fail(err, PUMICE_ERR_FORMAT, "%s: frame %" PRId64 " is not there on a second reading",
                            reader->source->info.name, highest);
        for (int64_t number = highest; number >= lowest; number--)
            CLI_TRY(hand_on(reader, &stretch[number - lowest], err));
    }
    return PUMICE_OK;
}

static pumice_status read_video(reading *reader, pumice_error *err) {
    cli_frame *held[MOST_STRETCH_FRAMES] = {0};
    pumice_status status =
        reader->from <= reader->to ? read_forwards(reader, held, err) : read_backwards(reader, held, err);
    for (size_t i = 0; i < CLI_COUNT(held); i++)
        cli_frame_destroy(held[i]);
    return status;
}

/* ---- Both */

static void *run_reader(void *context) {
    reading *reader = context;
    reader->status = reader->source->decoder ? read_video(reader, &reader->error) : read_folder(reader, &reader->error);
    cli_queue_close(reader->frames);
    return NULL;
}

pumice_status cli_source_visit(cli_source *source, int64_t from, int64_t to, cli_frame_visitor visit, void *context,
                               pumice_error *err) {
    reading reader = {source, from, to, cli_queue_create(FRAMES_AHEAD, cli_frame_destroy)};
    pthread_t thread;
    if (!reader.frames || pthread_create(&thread, NULL, run_reader, &reader) != 0) {
        cli_queue_destroy(reader.frames);
        return cli_memory_error(err);
    }
    pumice_status status = PUMICE_OK;
    for (cli_frame *frame = NULL; status == PUMICE_OK && (frame = cli_queue_pop(reader.frames));)
        status = visit(context, frame, cli_queue_peek(reader.frames), err);
    cli_queue_close(reader.frames);
    if (status != PUMICE_OK && source->decoder)
        cli_decoder_cancel(source->decoder);
    pthread_join(thread, NULL);
    cli_queue_destroy(reader.frames);
    if (status != PUMICE_OK)
        return status;
    *err = reader.error;
    return reader.status;
}

pumice_status cli_source_find(cli_source *source, int64_t number, int64_t *found, pumice_error *err) {
    const cli_sequence *sequence = &source->info.sequence;
    if (!source->decoder) {
        *found = sequence->files[files_up_to(sequence, number) - 1].number;
        return PUMICE_OK;
    }
    int64_t next = 0;
    do {
        CLI_TRY(cli_report("counting frames", (uint64_t)next, cli_source_likely_frames(source, 0, number), err));
        next = number - next > FRAMES_BETWEEN_REPORTS ? next + FRAMES_BETWEEN_REPORTS : number;
        CLI_TRY(cli_decoder_go_to(source->decoder, next, found, err));
    } while (*found == next && next < number);
    return PUMICE_OK;
}

int64_t cli_source_first_from(const cli_source *source, int64_t number) {
    const cli_sequence *sequence = &source->info.sequence;
    size_t index = files_up_to(sequence, number - 1);
    return index < sequence->count ? sequence->files[index].number : number;
}

uint64_t cli_source_likely_frames(const cli_source *source, int64_t lowest, int64_t highest) {
    const cli_source_info *info = &source->info;
    if (!source->decoder)
        return files_up_to(&info->sequence, highest) - files_up_to(&info->sequence, lowest - 1);
    int64_t end = highest < info->clip.likely_frames ? highest + 1 : info->clip.likely_frames;
    return end > lowest ? (uint64_t)(end - lowest) : 0;
}

static pumice_status open_folder(cli_source *source, const char *path, cli_image *first, pumice_error *err) {
    cli_source_info *info = &source->info;
    CLI_TRY(cli_sequence_list(path, &info->sequence, err));
    info->first = info->sequence.files[0].number;
    info->clip = (cli_clip){{{1, CLI_DEFAULT_RATE}, {CLI_DEFAULT_RATE, 1}}, .rewinds = true};
    return cli_image_read(info->sequence.files[0].path, first, err);
}

static pumice_status open_video(cli_source *source, const char *path, cli_image *first, pumice_error *err) {
    if (cli_has_extension(path, "npy"))
        return cli_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: give a folder with a numbered .npy file for each frame",
                        path);
    CLI_TRY(cli_decoder_open(path, source->threads, &source->decoder, &source->info.clip, err));
    int64_t time = 0;
    return cli_decoder_get(source->decoder, first, &time, err);
}

pumice_status cli_source_open(const char *path, uint32_t threads, cli_source **source, pumice_error *err) {
    cli_source *made = *source = calloc(1, sizeof *made);
    if (!made)
        return cli_memory_error(err);
    made->threads = threads;
    made->info.name = cli_display_name(path);
    cli_image first = {0};
    pumice_status status =
        cli_is_folder(path) ? open_folder(made, path, &first, err) : open_video(made, path, &first, err);
    free(first.pixels);
    made->info.width = first.width;
    made->info.height = first.height;
    made->frame_bytes = cli_image_bytes(&first);
    return status;
}

const cli_source_info *cli_source_get_info(const cli_source *source) {
    return &source->info;
}

void cli_source_close(cli_source *source) {
    if (!source)
        return;
    cli_decoder_close(source->decoder);
    cli_sequence_free(&source->info.sequence);
    free(source);
}
