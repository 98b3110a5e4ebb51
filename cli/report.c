/* What the command writes for people and for programs. */
#include "report.h"

#include "system.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>

enum { BAR_WIDTH = 30 };
static const double SECONDS_BETWEEN_BARS = 0.1;

static atomic_bool bar_is_shown;
static double next_bar_time; /* 0 while no work is under way */

static void make_one_line(char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            *text = ' ';
}

void cli_error_set(pumice_error *err, pumice_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    err->status = status;
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    make_one_line(err->message);
}

void cli_clear_progress(void) {
    if (atomic_exchange(&bar_is_shown, false))
        fputs("\r\033[K", stderr);
}

void cli_notice(const char *format, ...) {
    char line[2 * sizeof(pumice_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    make_one_line(line);
    cli_clear_progress();
    fprintf(stderr, "pumice: %s\n", line);
}

static void log_line(void *user, pumice_log_level level, const char *message) {
    (void)user;
    if (level != PUMICE_LOG_DEBUG)
        cli_notice("%s", message);
}

pumice_logger cli_logger(void) {
    return (pumice_logger){log_line};
}

static void draw_bar(const char *activity, uint64_t done, uint64_t total) {
    double part = total ? (double)done / (double)total : 0;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(part * BAR_WIDTH));
    bool is_download = strcmp(activity, "downloading") == 0;
    if (total > 0 || is_download)
        fprintf(stderr, "\r%s [%-*s] %3.0f%%", activity, BAR_WIDTH, bar, 100 * part);
    else
        fprintf(stderr, "\r%s: %llu", activity, (unsigned long long)done);
    if (is_download)
        fprintf(stderr, " of %.0f MB", (double)total / 1e6);
    fputs("\033[K", stderr);
    bar_is_shown = true;
}

/* The first report only starts the clock, so that quick work draws nothing. */
static bool report_progress(void *user, const char *activity, uint64_t done, uint64_t total) {
    (void)user;
    double now = cli_seconds();
    if (total > 0 && done >= total) {
        cli_clear_progress();
        next_bar_time = 0;
    } else if (now >= next_bar_time) {
        if (next_bar_time > 0 && cli_is_terminal(stderr))
            draw_bar(activity, done, total);
        next_bar_time = now + SECONDS_BETWEEN_BARS;
    }
    return !cli_interrupted();
}

pumice_progress cli_progress(void) {
    return (pumice_progress){report_progress};
}

pumice_status cli_report(const char *activity, uint64_t done, uint64_t total, pumice_error *err) {
    return report_progress(NULL, activity, done, total) ? PUMICE_OK
                                                        : cli_fail(err, PUMICE_ERR_CANCELLED, "interrupted");
}

pumice_status cli_print_json(json_t *value, pumice_error *err) {
    if (!value)
        return cli_memory_error(err);
    bool is_whole = json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) == 0;
    json_decref(value);
    if (!is_whole && !ferror(stdout))
        return cli_fail(err, PUMICE_ERR_FORMAT, "the result holds a name that is not UTF-8, which JSON cannot");
    putchar('\n');
    return PUMICE_OK;
}

pumice_status cli_flush_output(pumice_error *err) {
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_fail(err, PUMICE_ERR_IO, "cannot write to standard output: %s", strerror(errno));
    return PUMICE_OK;
}
