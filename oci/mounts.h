/* What a config puts in the container's tree: its `mounts`, and generated files. */
#pragma once

#include <sys/mount.h>
#include <sys/types.h>

#include "oci/ids.h"

enum oci_mount_type {
    OCI_MOUNT_BIND,
    OCI_MOUNT_TMPFS,
    OCI_MOUNT_PROC,
    OCI_MOUNT_SYSFS,
    OCI_MOUNT_DEVPTS,
    OCI_MOUNT_MQUEUE,
    OCI_MOUNT_CGROUP,
};

/* The flags that change what a guest may do on a mount. */
#define OCI_MOUNT_FLAGS \
    (MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_NOATIME | MS_NODIRATIME | MS_STRICTATIME | \
     MS_NOSYMFOLLOW)

enum oci_idmap {
    OCI_IDMAP_NONE,
    OCI_IDMAP_TOP,
    OCI_IDMAP_RECURSIVE,
};

/*
 * The ids under which the user that runs csbx appears in a bind. That user's files show these ids, and files
 * whose owner is not mapped look like root's. Whatever a guest makes there belongs to that user on the host.
 */
struct oci_stand_in {
    bool given;
    uid_t uid;
    gid_t gid;
};

struct oci_mount {
    enum oci_mount_type type;
    char *destination; /* absolute */
    char *source;      /* for a bind, an absolute host path; otherwise a label */
    /* Of OCI_MOUNT_FLAGS; also MS_REC for "rbind", and MS_SLAVE or MS_SHARED for such propagation. */
    unsigned long flags;
    /* Options of a tmpfs. Without them: 01777, root's, and zero for "no size given". */
    mode_t mode;
    uid_t uid;
    gid_t gid;
    uint64_t size, inodes;
    bool mode_given, copy_up;
    /* Options of a devpts, which also uses `gid` and `mode` (0600 without it) for its terminals. */
    bool gid_given;
    mode_t ptmx_mode;
    /* Options of a bind. With `idmap` but no mappings, those of the user namespace apply. */
    enum oci_idmap idmap;
    struct oci_id_mappings uid_mappings, gid_mappings;
    /*
     * A mount of type "overlay" is a bind of an overlayfs that the host makes with these options. Its
     * `source` is the upper directory, if it has one. NULL for other mounts.
     */
    char *overlay_options;
    /* Options that config.json has no field for. */
    bool copy_on_write; /* the source, a directory or a file, is never written: changes stay in the sentry */
    bool public_only;   /* only what every user of the host may read can be read */
    struct oci_stand_in stand_in;
};

/* The root has no devices of its own, so this comes first in a config that mounts nothing on /dev. */
extern const struct oci_mount oci_default_dev_mount;

/*
 * A regular file, directory or symlink that the sentry makes in its own memory, with the directories that
 * lead to it. They are made in an empty or overlaid root or a copy-on-write mount, and take the place of a
 * file that is there.
 */
struct oci_file {
    char *path;  /* absolute */
    mode_t mode; /* with the type */
    uid_t uid;
    gid_t gid;
    char *text;               /* a regular file's contents, or a symlink's target; otherwise NULL */
    struct timespec modified; /* zero for now */
};

struct oci_files {
    struct oci_file *items;
    size_t count;
    size_t earlier_mounts; /* how many of the config's mounts come before the files; the others cover them */
};

/* The options that csbx accepts, by the runtime spec's names, in turn. NULL after the last. */
const char *oci_mount_option_name(size_t index);
