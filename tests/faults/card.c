/* The GPU that the tests of faults pose as. */
#include "faults/card.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

static const posed_device card = {"Card", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, .memory_gib = 4};
static atomic_int notices;

static void count_notice(void *user, pumice_log_level level, const char *message) {
    (void)user;
    notices += level == PUMICE_LOG_NOTICE &&
               (strstr(message, "carries on on the CPU: ") || strstr(message, "running on the CPU"));
}

const pumice_logger takeover_counter = {count_notice};

int takeover_notices(void) {
    return notices;
}

void pose_as_card(void) {
    pose_as(&card, 1);
    notices = 0;
}

pumice_device *open_card(const char *select) {
    pumice_device *device = NULL;
    pose_as_card();
    CHECK_OK(open_stand_in(select, takeover_counter, &device));
    return device;
}

void lose(pumice_device *device) {
    pumice_stream *stream = make_stream(device);
    pumice_buffer *buffer = make_buffer(device, 4, NULL);
    stand_in.losing_call = stand_in.queue_calls + 1;
    CHECK_FAILS(pumice_stream_read(stream, (pumice_range){buffer}, &(uint32_t){0}, &test_error), PUMICE_ERR_DEVICE,
                "lost");
    pumice_buffer_destroy(buffer);
    pumice_stream_destroy(stream);
}

void close_card(pumice_device *device) {
    pumice_device_close(device);
    CHECK_THAT(stand_in.live_objects == 0, "%" PRId64 " objects are left", stand_in.live_objects);
}
