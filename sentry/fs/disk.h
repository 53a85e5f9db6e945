/*
 * The ceiling on what guests store: one budget of pages for every tmpfs, overlay and memfd, and for what they
 * add to the host's directories. A call that would pass it gives ENOSPC and is audited.
 *
 * The sentry sees nothing of what happens through a mapping. So from the time that a file is mapped, its
 * holes count as if they were filled.
 *
 * A file with a `volume` also leaves the host's disk its reserve (base/disk_space.h). Without that and
 * without a ceiling nothing is counted, and the functions below are the plain host calls.
 */
#pragma once

#include <sys/vfs.h>

#include "sentry/vfs/io.h"

/* What one file counts for. It starts zeroed. */
struct disk_account {
    uint64_t pages;
    uint64_t exempt_pages; /* what a file of the host took before guests changed it */
    uint64_t holes;        /* those of its pages that a mapping can still fill */
    uint32_t volume;       /* the same for all files on one disk of the host; zero for memory */
    bool mapped;
};

#define DISK_SCRATCH_VOLUME UINT32_MAX

/* Zero for none. */
void disk_set_ceiling(uint64_t bytes);
bool disk_has_ceiling(void);

static inline uint64_t disk_pages_for(uint64_t bytes)
{
    return (bytes + PAGE_BYTES - 1) / PAGE_BYTES;
}

uint64_t disk_pages_used(void);
/* The pages that are left. */
uint64_t disk_room(void);
/* Audits the limit, and returns -ENOSPC. */
int disk_refuse(void);
/* Returns 0, or does that. */
int disk_check_room(uint64_t pages);
/* The same for pages that are to be added to the host's file `fd`, or in the directory `fd`. */
int disk_check_room_for(const struct disk_account *account, int fd, uint64_t pages);
/* The same for pages that already count against the ceiling. */
int disk_check_reserve(const struct disk_account *account, int fd, uint64_t pages);
/* Makes the account count for that many pages, whether or not there is room. */
void disk_record(struct disk_account *account, uint64_t pages);
/* The same for as many as the host's file takes now. */
void disk_recount(struct disk_account *account, int fd);
/* These lower a file system's figures: to the budget's, and by the host's reserve. */
void disk_limit_statfs(struct statfs *status);
void disk_hide_reserve(struct statfs *status);

/* Like host_write(). */
ssize_t disk_write(struct disk_account *account, int fd, struct io *io, off_t offset, size_t maximum);
/* These return 0 or -errno. Only for the last must `fd` be more than an O_PATH descriptor. */
int disk_resize(struct disk_account *account, int fd, off_t size);
int disk_prepare_mapping(struct disk_account *account, int fd);
int disk_allocate(struct disk_account *account, int fd, int mode, off_t offset, off_t length);
