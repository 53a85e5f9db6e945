#include "broker/limits/tmpfs_usage.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statfs.h>

#include "base/fd.h"
#include "base/mounts.h"

static struct buffer counted = {.limit = GIB};
static struct buffer *kept_open; /* NULL while nothing is counted */

int tmpfs_usage_prepare(struct buffer *kept)
{
    kept_open = kept;
    /*
     * The size is out of reach, since the memory limit is the real bound. A tmpfs without a size does not
     * count its pages.
     */
    const char *options[] = {"mode", "0777", "size", "1p", "nr_inodes", "0", NULL};
    AUTO_CLOSE int tmpfs = mounts_create("tmpfs", options, MOUNTS_INERT);
    return tmpfs < 0 ? tmpfs : tmpfs_usage_add(tmpfs) ?: fd_take(&tmpfs);
}

int tmpfs_usage_add(int tmpfs)
{
    if (!kept_open)
        return 0;
    int copy = fcntl(tmpfs, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return -errno;
    buffer_append(&counted, &copy, sizeof(copy));
    buffer_append(kept_open, &copy, sizeof(copy));
    return counted.failed || kept_open->failed ? -ENOMEM : 0;
}

uint64_t tmpfs_usage_bytes(void)
{
    uint64_t bytes = 0;
    int tmpfs;
    struct statfs status;
    for (struct reader rest = READER_INIT(counted.data, counted.size);
         reader_copy(&rest, &tmpfs, sizeof(tmpfs));)
        if (!fstatfs(tmpfs, &status))
            bytes += (status.f_blocks - status.f_bfree) * (uint64_t)status.f_bsize;
    return bytes;
}
