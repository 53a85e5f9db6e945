/* The `mounts` of a config.json. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

enum oci_mount_type {
    OCI_MOUNT_BIND,
    OCI_MOUNT_TMPFS,
    OCI_MOUNT_PROC,
    OCI_MOUNT_SYSFS,
    OCI_MOUNT_DEVPTS,
    OCI_MOUNT_MQUEUE,
    OCI_MOUNT_CGROUP,
};

struct oci_mount {
    enum oci_mount_type type;
    char *destination; /* absolute */
    char *source;      /* for a bind, an absolute host path; otherwise a label */
    /* MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_NOATIME, MS_STRICTATIME, and MS_REC for "rbind" */
    unsigned long flags;
    /* Options of a tmpfs. Without them: 01777, root's, and zero for "no size given". */
    mode_t mode;
    uid_t uid;
    gid_t gid;
    uint64_t size, inodes;
    /* Options of a devpts, which also uses `gid` and `mode` (0600 without it) for its terminals. */
    bool gid_given;
    mode_t ptmx_mode;
};
