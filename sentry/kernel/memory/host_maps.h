/*
 * Parses a guest's mappings from the host's maps and smaps files. The host manages guests' address spaces, so
 * the sentry has no counterpart of struct vm_area_struct.
 */
#pragma once

#include "sentry/kernel/host_view.h"

/* The smaps of a process with all the mappings that Linux allows fit. */
#define HOST_MAPS_BUFFER BUFFER_INIT(64 * MIB)

/* A file as the host's maps show it. The name tells apart equal numbers in different btrfs subvolumes. */
struct file_identity {
    dev_t device;
    uint64_t inode, name_hash;
};

struct host_mapping {
    uint64_t start, end, offset;
    char permissions[5];
    struct file_identity file;
    /* Only smaps has these. */
    bool has_own_pages;
    const char *flags; /* the line of VmFlags */
};

/* Replaces the buffer's contents by HOST_TASK_MAPS or HOST_TASK_SMAPS. Returns 0 or -errno. */
int host_maps_read(const struct task *task, enum host_task_file file, struct buffer *out);
/* Cuts the next entry off `*text`, which may be NULL, and writes into the text. Returns false at the end. */
bool host_maps_take(char **text, struct host_mapping *out);
