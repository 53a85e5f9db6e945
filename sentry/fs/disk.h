/*
 * The disk limit ("ceiling"), like a project quota on Linux: one budget of pages for every tmpfs, overlay and
 * memfd, and for what guests add to host directories. Each file has an account that is charged against it. A
 * call that would exceed the limit fails with ENOSPC and is audited.
 *
 * The sentry does not see writes through a mapping. So once a file is mapped, its holes are charged as if
 * they were filled.
 *
 * A file with a `volume` must also leave a reserve free on the host's disk (base/disk_space.h). With neither
 * a volume nor a limit nothing is charged, and the functions below are the plain host calls.
 */
#pragma once

#include <sys/vfs.h>

#include "sentry/vfs/io.h"

/* What one file is charged. It starts zeroed. */
struct disk_account {
    uint64_t pages;
    uint64_t exempt_pages; /* not charged: what a host file took before guests changed it */
    uint64_t holes;        /* those of its pages that a mapping can still fill */
    uint32_t volume;       /* the same for all files on one disk of the host; zero for memory */
    bool mapped;
};

#define DISK_SCRATCH_VOLUME UINT32_MAX

/* Sets the limit. Zero means none. */
void disk_set_ceiling(uint64_t bytes);
bool disk_has_ceiling(void);

static inline uint64_t disk_pages_for(uint64_t bytes)
{
    return (bytes + PAGE_BYTES - 1) / PAGE_BYTES;
}

uint64_t disk_pages_used(void);
/* The pages that are left under the limit. */
uint64_t disk_room(void);
/* Audits the limit, and returns -ENOSPC. */
int disk_refuse(void);
/* Returns 0 if `pages` fit under the limit, or else disk_refuse(). */
int disk_check_room(uint64_t pages);
/* Checks both the limit and the host's reserve, for pages to be added to the host file or directory `fd`. */
int disk_check_room_for(const struct disk_account *account, int fd, uint64_t pages);
/* Checks only the host's reserve, for pages that are already charged against the limit. */
int disk_check_reserve(const struct disk_account *account, int fd, uint64_t pages);
/* Sets the account's charge, whether or not there is room. */
void disk_record(struct disk_account *account, uint64_t pages);
/* Sets the account's charge to what the host file `fd` takes now. */
void disk_recount(struct disk_account *account, int fd);
/* These lower the figures of statfs(): the first to the limit, the second by the host's reserve. */
void disk_limit_statfs(struct statfs *status);
void disk_hide_reserve(struct statfs *status);

/* As host_write(), but writes only as much as there is room for. */
ssize_t disk_write(struct disk_account *account, int fd, struct io *io, off_t offset, size_t maximum);
/* These return 0 or -errno. `fd` may be an O_PATH descriptor, except for disk_allocate(). */
int disk_resize(struct disk_account *account, int fd, off_t size);
int disk_prepare_mapping(struct disk_account *account, int fd);
int disk_allocate(struct disk_account *account, int fd, int mode, off_t offset, off_t length);
