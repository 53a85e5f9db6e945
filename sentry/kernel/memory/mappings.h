/*
 * Remembers the path in the sandbox of each host file that guests have mapped, so that /proc/PID/maps can
 * show it in place of the host's.
 */
#pragma once

#include "sentry/vfs/file.h"

struct mapped_file {
    char *path; /* as the mapping process saw it */
    uint32_t device;
    uint64_t inode;
};

/* `host_fd` is about to be mapped for `file`. Only the latest few thousand files are remembered. */
void mappings_remember(struct caller *caller, const struct file *file, int host_fd);
/* `copy_fd` is about to be mapped in place of the host file with these numbers. */
void mappings_remember_copy(dev_t host_device, uint64_t host_inode, int copy_fd);
/* By the numbers in the host's maps file. NULL if unknown; valid until the next mapping. */
const struct mapped_file *mappings_find(dev_t host_device, uint64_t host_inode);
