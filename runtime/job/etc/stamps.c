#include "runtime/job/etc/stamps.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"

/* All zero for a missing file. In the records, the path and a NUL follow it. */
struct stamp {
    uint64_t device, inode;
    int64_t size, changed;
};

static struct stamp stamp_of(const struct stat *status)
{
    return (struct stamp){status->st_dev, status->st_ino, status->st_size,
                          time_from_timespec(status->st_ctim)};
}

struct stamps stamps_begin(void)
{
    /* Files get their times from this clock. */
    return (struct stamps){.records = BUFFER_INIT(STAMPS_MAX_BYTES),
                           .start = clock_read(CLOCK_REALTIME_COARSE)};
}

void stamps_free(struct stamps *stamps)
{
    buffer_free(&stamps->records);
}

void stamps_add_own(struct stamps *stamps, const char *path, const struct stat *status)
{
    struct stamp stamp = stamp_of(status);
    buffer_append(&stamps->records, &stamp, sizeof(stamp));
    buffer_append(&stamps->records, path, strlen(path) + 1);
}

/* Some file systems keep whole seconds only. A time in the future is one that no change can repeat now. */
static bool is_too_recent(const struct stamps *stamps, struct timespec changed)
{
    int64_t time = time_from_timespec(changed);
    return time >= stamps->start - (changed.tv_nsec ? 0 : SECOND) && time <= clock_read(CLOCK_REALTIME);
}

int stamps_take(struct stamps *stamps, const char *path, struct stat *status)
{
    int err = stat(path, status) ? -errno : 0;
    if (err)
        *status = (struct stat){0};
    stamps->too_recent |= is_too_recent(stamps, status->st_ctim);
    stamps_add_own(stamps, path, status);
    return err;
}

bool stamps_hold(struct reader records, int directory)
{
    while (records.size) {
        struct stamp recorded, current = {0};
        struct stat status;
        reader_copy(&records, &recorded, sizeof(recorded));
        const char *path = records.failed
                               ? NULL
                               : reader_take(&records, strnlen((const char *)records.data, records.size) + 1);
        if (!path)
            return false;
        if (!fstatat(directory, path, &status, 0))
            current = stamp_of(&status);
        if (memcmp(&recorded, &current, sizeof(current)) != 0)
            return false;
    }
    return true;
}
