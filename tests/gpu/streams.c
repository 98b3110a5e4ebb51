/* The order of commands, barriers, batches, recordings and events. */
#include "base/thread.h"
#include "gpu_support.h"

#include <string.h>

enum { WORDS = 64, ROW = WORDS * sizeof(uint32_t), ROWS = 16 };

typedef struct bench {
    pumice_device *device;
    pumice_stream *stream;
    pumice_kernel *add, *increment;
    pumice_buffer *rows;
} bench;

static bench set_up(uint32_t disable) {
    pumice_device *device = open_test_device(PUMICE_DESC(pumice_device_desc, .disable = disable));
    bench b = {device, make_stream(device), make_kernel(device, add_source), make_kernel(device, increment_source),
               make_buffer(device, (uint64_t)ROW * ROWS, NULL)};
    CHECK_OK(pumice_stream_configure(b.stream, PUMICE_DESC(pumice_stream_desc, .batch_seconds = 1e9), &test_error));
    return b;
}

static void tear_down(bench *b) {
    pumice_buffer_destroy(b->rows);
    pumice_kernel_destroy(b->add);
    pumice_kernel_destroy(b->increment);
    pumice_stream_destroy(b->stream);
    pumice_device_close(b->device);
}

static pumice_range row(const bench *b, uint64_t index) {
    return (pumice_range){b->rows, index * ROW, ROW};
}

static uint32_t row_value(const bench *b, uint64_t index) {
    return read_word(b->stream, b->rows, index * WORDS + WORDS - 1);
}

static void add_row(const bench *b, uint64_t to, uint64_t from, uint32_t addend) {
    CHECK_OK(DISPATCH(b->stream, b->add, 1, addend, row(b, to), row(b, from)));
}

static uint64_t barriers(const bench *b) {
    CHECK_OK(pumice_stream_flush(b->stream, &test_error));
    return pumice_stream_get_counts(b->stream).barriers;
}

static pumice_recording *end_recording(const bench *b) {
    pumice_recording *recording = NULL;
    CHECK_OK(pumice_stream_end_recording(b->stream, &recording, &test_error));
    return recording;
}

static void barriers_come_only_with_hazards(void) {
    bench b = set_up(0);
    for (uint32_t i = 1; i < 4; i++)
        add_row(&b, i, 0, i);
    CHECK(barriers(&b) == 0);
    add_row(&b, 4, 3, 10); /* read after write */
    add_row(&b, 5, 2, 10);
    CHECK(barriers(&b) == 1);
    add_row(&b, 3, 1, 20); /* write after read */
    CHECK(barriers(&b) == 2);
    add_row(&b, 3, 0, 30); /* write after write */
    CHECK(barriers(&b) == 3);
    CHECK_OK(pumice_stream_wait(b.stream, &test_error));
    add_row(&b, 6, 3, 1);
    CHECK(barriers(&b) == 3);
    CHECK(row_value(&b, 4) == 13 && row_value(&b, 5) == 12 && row_value(&b, 6) == 31);
    tear_down(&b);
}

static void later_writes_stay_later(void) {
    bench b = set_up(0);
    for (uint32_t value = 1; value <= 2; value++) {
        CHECK_OK(pumice_stream_write(b.stream, (pumice_range){b.rows, ROW - 4, 4}, &value, &test_error));
        add_row(&b, value, 0, 0);
    }
    for (uint32_t value = 3; value <= 4; value++) {
        uint32_t words[WORDS] = {[WORDS - 1] = value};
        pumice_buffer *passing = make_buffer(b.device, ROW, words);
        CHECK_OK(DISPATCH(b.stream, b.add, 1, 0, row(&b, value), {passing}));
        pumice_buffer_destroy(passing);
    }
    for (uint32_t value = 1; value <= 4; value++)
        CHECK(row_value(&b, value) == value);
    tear_down(&b);
}

/* Issues a random command, and applies it to `model`. */
static void random_command(const bench *b, uint32_t model[ROWS]) {
    uint32_t to = random_bits() % ROWS, from = (to + 1 + random_bits() % (ROWS - 1)) % ROWS, value = random_bits();
    switch (random_bits() % 8) {
    case 0:
        CHECK_OK(pumice_stream_fill(b->stream, row(b, to), value, &test_error));
        model[to] = value;
        break;
    case 1:
        CHECK_OK(pumice_stream_copy(b->stream, row(b, to), row(b, from), &test_error));
        model[to] = model[from];
        break;
    default:
        add_row(b, to, from, value);
        model[to] = model[from] + value;
    }
}

/* The validation layer judges the barriers here; a driver that runs commands in turn would pass without any. */
static void run_random_program(uint32_t disable) {
    bench b = set_up(disable);
    uint32_t model[ROWS] = {0};
    for (int round = 0; round < 40; round++) {
        for (uint32_t i = random_bits() % 40; i > 0; i--)
            random_command(&b, model);
        CHECK_OK(pumice_stream_begin_recording(b.stream, &test_error));
        for (uint32_t i = random_bits() % 6; i > 0; i--)
            random_command(&b, model);
        pumice_recording *recording = end_recording(&b);
        CHECK_OK(pumice_stream_replay(b.stream, recording, &test_error));
        for (uint32_t i = random_bits() % 3; i > 0; i--)
            random_command(&b, model);
        pumice_recording_destroy(recording);
    }
    for (uint32_t i = 0; i < ROWS; i++)
        CHECK(row_value(&b, i) == model[i]);
    tear_down(&b);
}

static void random_programs_run_in_order(void) {
    run_random_program(0);
    run_random_program(PUMICE_FEATURE_PUSH_DESCRIPTORS);
}

static void scattered_writes_stay_ordered(void) {
    enum { COUNT = 1500 };
    bench b = set_up(0);
    pumice_buffer *wide = make_buffer(b.device, (uint64_t)COUNT * 8, NULL);
    for (uint32_t i = 0; i < 2 * COUNT; i++)
        CHECK_OK(pumice_stream_fill(b.stream, (pumice_range){wide, (uint64_t)i % COUNT * 8, 4}, i, &test_error));
    CHECK(barriers(&b) <= 3);
    CHECK(read_word(b.stream, wide, 2) == COUNT + 1 && read_word(b.stream, wide, 3) == 0);
    pumice_buffer_destroy(wide);
    tear_down(&b);
}

static void increment_with_work(const bench *b, int times, uint64_t work) {
    for (int i = 0; i < times; i++)
        CHECK_OK(
            pumice_stream_dispatch(b->stream,
                                   PUMICE_DESC(pumice_dispatch_desc, .kernel = b->increment, .groups = {1},
                                               .bindings = &(pumice_binding){.range = row(b, 0)}, .binding_count = 1,
                                               .immediates = &(uint32_t){1}, .immediate_size = 4, .work = work),
                                   &test_error));
}

static uint64_t submits(const bench *b) {
    return pumice_stream_get_counts(b->stream).submits;
}

static void submits_are_cut_by_count_work_and_time(void) {
    bench b = set_up(0);
    CHECK_OK(pumice_stream_configure(
        b.stream, PUMICE_DESC(pumice_stream_desc, .batch_commands = 10, .batch_work = 1000, .batch_seconds = 1e9),
        &test_error));
    increment_with_work(&b, 30, 1);
    CHECK(submits(&b) == 3);
    increment_with_work(&b, 7, 300);
    CHECK(submits(&b) == 5);
    increment_with_work(&b, 1, UINT64_MAX);
    CHECK(submits(&b) == 7);

    CHECK_OK(pumice_stream_begin_recording(b.stream, &test_error));
    increment_with_work(&b, 50, 40);
    pumice_recording *recording = end_recording(&b);
    CHECK_OK(pumice_stream_replay(b.stream, recording, &test_error));
    CHECK(submits(&b) == 9);
    pumice_recording_destroy(recording);

    CHECK_OK(pumice_stream_configure(b.stream, PUMICE_DESC(pumice_stream_desc, .batch_seconds = 1e-12), &test_error));
    increment_with_work(&b, 2, 1);
    CHECK(submits(&b) == 11);
    CHECK(row_value(&b, 0) == 90);
    tear_down(&b);
}

static void batches_double_after_each_wait(void) {
    bench b = set_up(0);
    CHECK_OK(pumice_stream_configure(
        b.stream, PUMICE_DESC(pumice_stream_desc, .batch_commands = 100, .batch_seconds = 1e9), &test_error));
    for (uint32_t round = 1; round <= 2; round++) {
        uint64_t before = submits(&b);
        increment_with_work(&b, 32 + 64 + 99, 1);
        CHECK(submits(&b) == before + 2);
        increment_with_work(&b, 1, 1);
        CHECK(submits(&b) == before + 3);
        CHECK(row_value(&b, 0) == round * 196);
    }
    tear_down(&b);
}

static void replays_are_ordered_only_where_they_meet(void) {
    bench b = set_up(0);
    pumice_recording *recordings[2];
    for (uint64_t i = 0; i < 2; i++) {
        CHECK_OK(pumice_stream_begin_recording(b.stream, &test_error));
        CHECK_OK(DISPATCH(b.stream, b.increment, 1, 1, row(&b, 2 * i)));
        add_row(&b, 2 * i + 1, 2 * i, 100);
        recordings[i] = end_recording(&b);
    }
    CHECK(row_value(&b, 0) == 0);
    CHECK_OK(pumice_stream_replay(b.stream, recordings[0], &test_error));
    CHECK_OK(pumice_stream_replay(b.stream, recordings[1], &test_error));
    CHECK(barriers(&b) == 2);
    for (int i = 0; i < 20; i++)
        CHECK_OK(pumice_stream_replay(b.stream, recordings[0], &test_error));
    CHECK(barriers(&b) == 42);
    CHECK(row_value(&b, 1) == 121 && row_value(&b, 3) == 101);
    pumice_recording_destroy(recordings[0]);
    pumice_recording_destroy(recordings[1]);
    tear_down(&b);
}

static void a_recording_keeps_what_it_uses(void) {
    bench b = set_up(PUMICE_FEATURE_PUSH_DESCRIPTORS);
    pumice_buffer *in = NULL, *out = NULL, *between = make_buffer(b.device, ROW, NULL);
    CHECK_OK(pumice_buffer_create(
        b.device, PUMICE_DESC(pumice_buffer_desc, .size = ROW, .memory = PUMICE_MEMORY_UPLOAD), &in, &test_error));
    CHECK_OK(pumice_buffer_create(
        b.device, PUMICE_DESC(pumice_buffer_desc, .size = ROW, .memory = PUMICE_MEMORY_READBACK), &out, &test_error));
    CHECK_OK(pumice_stream_begin_recording(b.stream, &test_error));
    CHECK_OK(DISPATCH(b.stream, b.add, 1, 1, {between}, {in}));
    CHECK_OK(DISPATCH(b.stream, b.add, 1, 2, {out}, {between}));
    pumice_recording *recording = end_recording(&b);
    pumice_buffer_destroy(between);
    pumice_kernel_destroy(b.add);
    b.add = NULL;
    pumice_device_trim(b.device);
    for (uint32_t step = 0; step < 5; step++) {
        *(uint32_t *)pumice_buffer_mapped(in) = step;
        CHECK_OK(pumice_stream_replay(b.stream, recording, &test_error));
        CHECK_OK(pumice_stream_wait(b.stream, &test_error));
        CHECK(*(uint32_t *)pumice_buffer_mapped(out) == step + 3);
    }
    pumice_buffer_destroy(in);
    pumice_buffer_destroy(out);
    pumice_recording_destroy(recording);
    CHECK(pumice_device_get_memory_usage(b.device).device.buffers == 1);
    tear_down(&b);
}

static void recording_refuses_what_cannot_be_replayed(void) {
    bench b = set_up(0);
    pumice_stream *other = make_stream(b.device);
    pumice_recording *recording = NULL;
    uint32_t words[WORDS] = {0};
    pumice_error *err = &test_error;
    CHECK_FAILS(pumice_stream_end_recording(b.stream, &recording, err), PUMICE_ERR_ARGUMENT, "not recording");
    CHECK_OK(pumice_stream_begin_recording(b.stream, err));
    CHECK_FAILS(pumice_stream_begin_recording(b.stream, err), PUMICE_ERR_ARGUMENT, "is recording");
    CHECK_FAILS(pumice_stream_write(b.stream, row(&b, 0), words, err), PUMICE_ERR_ARGUMENT, "is recording");
    CHECK_FAILS(pumice_stream_read(b.stream, row(&b, 0), words, err), PUMICE_ERR_ARGUMENT, "is recording");
    CHECK_FAILS(pumice_stream_wait(b.stream, err), PUMICE_ERR_ARGUMENT, "is recording");
    recording = end_recording(&b);
    CHECK_OK(pumice_stream_replay(b.stream, recording, err));
    CHECK_FAILS(pumice_stream_replay(other, recording, err), PUMICE_ERR_ARGUMENT, "only what it recorded");
    pumice_recording_destroy(recording);
    pumice_stream_destroy(other);
    CHECK_OK(pumice_stream_begin_recording(b.stream, err));
    add_row(&b, 1, 0, 1);
    tear_down(&b);
}

static void events_order_two_streams(void) {
    bench b = set_up(0);
    pumice_stream *streams[] = {b.stream, make_stream(b.device)};
    pumice_event event = {0};
    for (int turn = 0; turn < 20; turn++) {
        CHECK_OK(pumice_stream_wait_event(streams[turn % 2], event, &test_error));
        CHECK_OK(DISPATCH(streams[turn % 2], b.increment, 1, 1, row(&b, 0)));
        CHECK_OK(pumice_stream_signal(streams[turn % 2], &event, &test_error));
    }
    CHECK_OK(pumice_event_wait(event, &test_error));
    CHECK(row_value(&b, 0) == 20);
    pumice_stream_destroy(streams[1]);
    CHECK_OK(pumice_event_wait(event, &test_error));
    tear_down(&b);
}

static void asynchronous_reads_see_their_own_moment(void) {
    bench b = set_up(0);
    uint32_t seen[20][WORDS];
    pumice_event event;
    for (size_t i = 0; i < PM_COUNT(seen); i++) {
        CHECK_OK(DISPATCH(b.stream, b.increment, 1, 1, row(&b, 0)));
        CHECK_OK(pumice_stream_read_async(b.stream, row(&b, 0), seen[i], &event, &test_error));
    }
    for (bool happened = false; !happened;)
        CHECK_OK(pumice_event_poll(event, &happened, &test_error));
    for (size_t i = 0; i < PM_COUNT(seen); i++)
        CHECK(seen[i][0] == i + 1 && seen[i][WORDS - 1] == i + 1);
    tear_down(&b);
}

static void count_on_own_stream(void *device, size_t index, uint32_t thread) {
    (void)thread;
    pumice_stream *stream = make_stream(device);
    pumice_kernel *add = make_kernel(device, add_source);
    pumice_buffer *total = make_buffer(device, 4, &(uint32_t){(uint32_t)index});
    for (uint32_t step = 1; step <= 200; step++) {
        pumice_buffer *next = make_buffer(device, 4, NULL);
        CHECK_OK(DISPATCH(stream, add, 1, 10, {next}, {total}));
        pumice_buffer_destroy(total);
        total = next;
        if (step % 10 == 0)
            CHECK(read_word(stream, total, 0) == index + (size_t)step * 10);
    }
    pumice_buffer_destroy(total);
    pumice_kernel_destroy(add);
    pumice_stream_destroy(stream);
}

static void threads_share_a_device(void) {
    pumice_device *device = open_test_device(NULL);
    pm_pool *pool = NULL;
    CHECK_OK(pm_pool_create(4, &pool, &test_error));
    pm_pool_run(pool, 4, count_on_own_stream, device);
    pm_pool_destroy(pool);
    CHECK(pumice_device_get_memory_usage(device).device.buffers == 0);
    pumice_device_close(device);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(barriers_come_only_with_hazards), TEST(later_writes_stay_later),
                     TEST(random_programs_run_in_order), TEST(scattered_writes_stay_ordered),
                     TEST(submits_are_cut_by_count_work_and_time), TEST(batches_double_after_each_wait),
                     TEST(replays_are_ordered_only_where_they_meet), TEST(a_recording_keeps_what_it_uses),
                     TEST(recording_refuses_what_cannot_be_replayed), TEST(events_order_two_streams),
                     TEST(asynchronous_reads_see_their_own_moment), TEST(threads_share_a_device));
}
