/* Chooses the faults of a sweep, and counts how their runs end. */
#define _XOPEN_SOURCE 700
#include "faults/sweep.h"

#include "base/system.h"
#include "faults/run.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/times.h>
#include <unistd.h>

enum { MOST_DEFERRED = 1 << 16, HOSTS = 1 << HOST_MEMORY | 1 << FILE_CALL, ALL = (1 << FAULT_KINDS) - 1 };

typedef struct series {
    uint64_t calls, first, stride; /* no call is chosen if the stride is 0 */
    uint64_t runs, errors, takeovers;
} series;

static series by_kind[FAULT_KINDS];
static fault deferred[MOST_DEFERRED];
static size_t deferred_count;
static char cache[32];

static double processor_seconds(void) {
    struct tms used;
    times(&used);
    return (double)(used.tms_utime + used.tms_stime + used.tms_cutime + used.tms_cstime) / (double)sysconf(_SC_CLK_TCK);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void remove_cache(void) {
    nftw(cache, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static unsigned run_from_start(const workload *work, setting where, fault planned) {
    if (work->cache == COLD_CACHE)
        remove_cache();
    return run_with(work, where, planned, NULL);
}

/* Returns whether the same fault, if it lasted, would make another run. */
static bool count_run(fault planned, unsigned outcome) {
    series *counts = &by_kind[planned.kind];
    counts->runs++;
    counts->errors += (outcome & ENDED_IN_ERROR) != 0;
    counts->takeovers += (outcome & CPU_TOOK_OVER) != 0;
    return !planned.lasts && (outcome & CALLED_AGAIN);
}

static bool is_chosen(fault planned) {
    const series *chosen = &by_kind[planned.kind];
    return chosen->stride && planned.call % chosen->stride == chosen->first;
}

static void fork_at(fault planned) {
    for (bool has_more = is_chosen(planned); has_more; planned.lasts = true) {
        unsigned outcome = fork_with(planned);
        if (outcome == IN_COPY)
            return;
        CHECK(deferred_count < MOST_DEFERRED);
        if (outcome == NEEDS_DRIVER)
            deferred[deferred_count++] = planned;
        has_more = outcome == NEEDS_DRIVER ? !planned.lasts : count_run(planned, outcome);
    }
}

static void run_forking(const workload *work, setting where) {
    run_with(work, where, (fault){0}, fork_at);
    for (fault_kind kind = 0; kind < FAULT_KINDS; kind++)
        CHECK_THAT(calls_of(kind) == by_kind[kind].calls, "the workload's calls differ from run to run");
    for (size_t i = 0; i < deferred_count; i++)
        count_run(deferred[i], run_from_start(work, where, deferred[i]));
}

static void run_each(const workload *work, setting where) {
    for (fault_kind kind = 0; kind < FAULT_KINDS; kind++)
        for (uint64_t call = 1; call <= by_kind[kind].calls; call++)
            for (fault planned = {kind, call};
                 is_chosen(planned) && count_run(planned, run_from_start(work, where, planned));)
                planned.lasts = true;
}

/* `kinds` has a bit for each. */
static void sweep_setting(const workload *work, setting where, unsigned kinds) {
    run_from_start(work, where, (fault){0});
    for (fault_kind kind = 0; kind < FAULT_KINDS; kind++) {
        uint64_t calls = calls_of(kind);
        uint64_t stride = pm_environment("PUMICE_TEST_WHOLE") ? 1 : PM_DIVIDE_UP(PM_MAX(calls, 1), work->samples);
        by_kind[kind] = (series){calls, random_bits() % stride, kinds >> kind & 1 ? stride : 0};
    }
    CHECK_THAT(by_kind[HOST_MEMORY].calls > 0 || where.losing_call, "the allocator is not wrapped");
    deferred_count = 0;
    double start = processor_seconds();
    (work->is_costly ? run_forking : run_each)(work, where);
    for (fault_kind kind = 0; kind < FAULT_KINDS; kind++) {
        const series *done = &by_kind[kind];
        if (done->runs)
            printf("%s, %s: %" PRIu64 " calls, %" PRIu64 " runs, %" PRIu64 " errors, %" PRIu64 " takeovers\n",
                   where.title, fault_names[kind], done->calls, done->runs, done->errors, done->takeovers);
    }
    printf("%s: %.1f s, with %zu runs repeated from the start\n", where.title, processor_seconds() - start,
           deferred_count);
    fflush(stdout);
}

static void sweep_takeover(const workload *work) {
    const setting automatic = {"under auto", "auto"};
    if (work->cache == WARM_CACHE)
        run_from_start(work, automatic, (fault){0});
    sweep_setting(work, automatic, ALL);
    CHECK(by_kind[DEVICE_LOSS].takeovers > 0);
    sweep_setting(work, (setting){"while the CPU takes over", "auto", by_kind[DEVICE_LOSS].calls * 3 / 4}, HOSTS);
}

void sweep(const workload *work) {
    const setting cpu = {"on the CPU", "cpu"}, named = {"on a named GPU", "Card"};
    CHECK(mkdtemp(strcpy(cache, "/tmp/pumice-sweep-XXXXXX")) && unsetenv("HOME") == 0);
    CHECK(setenv("XDG_CACHE_HOME", work->cache == NO_CACHE ? "" : cache, true) == 0);
    run_for_reference(work, work->devices == ONLY_GPU ? named : cpu);
    if (work->devices != ONLY_GPU)
        sweep_setting(work, cpu, HOSTS);
    if (work->devices == CPU_AND_GPU)
        sweep_takeover(work);
    if (work->devices != ONLY_CPU) {
        sweep_setting(work, named, work->devices == ONLY_GPU ? ALL : ALL & ~HOSTS);
        CHECK(by_kind[DEVICE_LOSS].errors > 0);
    }
    remove_cache();
}

void make_scratch_file(char *name) {
    int file = mkstemp(name);
    CHECK(file >= 0 && close(file) == 0);
}
