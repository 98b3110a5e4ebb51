/* The command's use of POSIX. */
#define _XOPEN_SOURCE 700
#include "system.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static atomic_bool interrupted, awaits_input;
static double start_time;

static double read_clock(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void note_interrupt(int number) {
    (void)number;
    interrupted = true;
}

static void catch_one_interrupt(void) {
    int flags = (int)SA_RESETHAND | (awaits_input ? 0 : SA_RESTART);
    /* A shell has background jobs ignore the signal, and that stays. */
    struct sigaction before;
    if (sigaction(SIGINT, NULL, &before) == 0 && before.sa_handler != SIG_IGN && !interrupted)
        sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt, .sa_flags = flags}, NULL);
}

void cli_system_start(void) {
    /* The processor time so far is what loading the program took. */
    start_time = read_clock(CLOCK_MONOTONIC) - read_clock(CLOCK_PROCESS_CPUTIME_ID);
    catch_one_interrupt();
    /* A write past the limit on a file's size then fails like any other, and its draft is removed. */
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

double cli_seconds(void) {
    return read_clock(CLOCK_MONOTONIC) - start_time;
}

bool cli_is_terminal(FILE *stream) {
    return isatty(fileno(stream));
}

bool cli_is_same_file(const char *path, const char *other_path) {
    struct stat one;
    struct stat other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

bool cli_interrupted(void) {
    return interrupted;
}

void cli_forget_interrupt(void) {
    if (atomic_exchange(&interrupted, false))
        catch_one_interrupt();
}

void cli_await_input(bool awaits) {
    awaits_input = awaits;
    catch_one_interrupt();
}

void cli_exit_if_interrupted(void) {
    if (interrupted)
        raise(SIGINT);
}
