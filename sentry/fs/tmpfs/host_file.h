/*
 * The host's file that holds the bytes of a tmpfs file once that is large, sparse or mapped, and what it
 * counts for: against the disk always, and against memory too unless its file system is on disk.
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
    uint64_t resident; /* the bytes of memory that the allotment knows it to take */
    uint64_t promised; /* the most pages of a tmpfs with a size that it can come to take unseen */
    bool mapped, mapped_writable;
    struct list link; /* while only mappings keep it */
};

/* Takes over `memfd`, or with -1 makes an empty file in the backing. Returns 0 or -errno. */
int host_file_create(struct tmpfs *fs, int memfd, struct tmpfs_host_file **out);
/* A file in the scratch directory goes on counting for as long as a guest has it mapped. */
void host_file_release(struct tmpfs_host_file *host);
/* Frees those whose last mapping has gone, if the disk may lack room for this many more bytes. */
void host_files_reclaim(uint64_t bytes);

/* The descriptor, which the caller does not own, or -errno. */
int host_file_fd(struct tmpfs_host_file *host);
/* A new descriptor with `access` for a guest to map, or -errno. */
int host_file_open_for_mapping(struct tmpfs_host_file *host, int access);

void host_file_set_resident(struct tmpfs_host_file *host, uint64_t bytes);
void host_file_set_promised(struct tmpfs_host_file *host, uint64_t bytes);
/* Call after the file has grown or shrunk by other means than the functions of disk.h. */
void host_file_recount_memory(struct tmpfs_host_file *host, int fd);
