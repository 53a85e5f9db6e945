#include "rootfs-tools/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

#define WIPE_LINE "\r\033[K"
#define REDRAW_INTERVAL (100 * MILLISECOND)

static struct {
    char step[32];
    uint64_t total;
    int64_t due;
} progress = {.due = TIME_NEVER};

void progress_start(const char *step, uint64_t total)
{
    snprintf(progress.step, sizeof(progress.step), "%s", step);
    progress.total = total;
    progress.due = isatty(STDERR_FILENO) ? 0 : TIME_NEVER;
    progress_update(0);
}

void progress_update(uint64_t done)
{
    if (clock_now() < progress.due)
        return;
    progress.due = clock_now() + REDRAW_INTERVAL;
    double total = (double)progress.total;
    if (progress.total)
        fprintf(stderr, WIPE_LINE "%s: %.0f%% of %.1f MiB", progress.step, 100 * (double)done / total,
                total / MIB);
    else
        fprintf(stderr, WIPE_LINE "%s: %.1f MiB", progress.step, (double)done / MIB);
}

void progress_clear(void)
{
    if (isatty(STDERR_FILENO))
        fputs(WIPE_LINE, stderr);
}
