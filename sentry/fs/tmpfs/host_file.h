/*
 * The host file that holds the contents of a tmpfs file once that is large, sparse or mapped. It is always
 * charged against the disk limit, and against the memory limit too unless its file system is on disk. The
 * tmpfs node owns it.
 */
#pragma once

#include "sentry/fs/disk.h"
#include "sentry/fs/tmpfs/backing_file.h"

struct tmpfs;

struct tmpfs_host_file {
    struct tmpfs *fs;
    struct backing_file file;
    int memfd; /* in place of `file`, or -1 */
    struct disk_account account;
    uint64_t resident; /* the bytes charged against the memory limit */
    uint64_t promised; /* in a tmpfs with a size: the most pages that a mapping could make it take */
    bool mapped, mapped_writable;
    struct list link; /* while only mappings keep it */
};

/* Takes over `memfd`, or with -1 makes an empty file in the backing. Returns 0 or -errno. */
int host_file_create(struct tmpfs *fs, int memfd, struct tmpfs_host_file **out);
/* A file in the scratch directory stays charged for as long as a guest has it mapped. */
void host_file_release(struct tmpfs_host_file *host);
/* Frees the released files whose last mapping has gone, if the disk may lack room for `bytes` more. */
void host_files_reclaim(uint64_t bytes);

/* The descriptor, which the caller does not own, or -errno. */
int host_file_fd(struct tmpfs_host_file *host);
/* A new descriptor with `access` for a guest to map, or -errno. */
int host_file_open_for_mapping(struct tmpfs_host_file *host, int access);
/* False only if no guest can write the file through a mapping now. */
bool host_file_may_be_mapped_writable(struct tmpfs_host_file *host);

void host_file_set_resident(struct tmpfs_host_file *host, uint64_t bytes);
void host_file_set_promised(struct tmpfs_host_file *host, uint64_t bytes);
/* Call after the file has grown or shrunk by other means than the functions of disk.h. */
void host_file_recount_memory(struct tmpfs_host_file *host, int fd);
