/* A bundle's config.json, checked and decoded. Every string is non-NULL unless its comment says otherwise. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "base/error.h"

struct oci_strings {
    char **items; /* followed by NULL; never NULL itself */
    size_t count;
};

/* Bit N stands for capability N. */
struct oci_capabilities {
    uint64_t bounding, effective, permitted, inheritable, ambient;
};

struct oci_rlimit {
    bool given;
    uint64_t soft, hard;
};

struct oci_process {
    struct oci_strings args; /* at least one */
    struct oci_strings env;
    char *cwd; /* absolute */
    bool terminal;
    unsigned short console_height, console_width; /* zero if not given */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    mode_t umask; /* 022 if not given */
    struct oci_capabilities capabilities;
    struct oci_rlimit rlimits[RLIM_NLIMITS];
    bool no_new_privileges;
};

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

enum oci_namespace_type {
    OCI_NAMESPACE_USER,
    OCI_NAMESPACE_PID,
    OCI_NAMESPACE_MOUNT,
    OCI_NAMESPACE_NETWORK,
    OCI_NAMESPACE_IPC,
    OCI_NAMESPACE_UTS,
    OCI_NAMESPACE_CGROUP,
    OCI_NAMESPACE_TIME,
    OCI_NAMESPACE_COUNT,
};

struct oci_namespace {
    bool given;
    char *path; /* NULL for a new one */
};

struct oci_id_mapping {
    uint32_t container_id, host_id, size;
};

struct oci_id_mappings {
    struct oci_id_mapping *items;
    size_t count;
};

struct oci_config {
    char *bundle; /* absolute */
    char *root;   /* absolute */
    bool root_readonly;
    char *hostname, *domainname; /* NULL if not given; at most 64 bytes */
    struct oci_process process;
    struct oci_mount *mounts;
    size_t mount_count;
    struct oci_namespace namespaces[OCI_NAMESPACE_COUNT];
    bool in_pod; /* an annotation says that it shares namespaces with a pod's other members */
    struct oci_id_mappings uid_mappings, gid_mappings;
    struct oci_strings masked_paths, readonly_paths; /* absolute */
    /*
     * The parts of the file that ask for something and that no field above carries, such as "linux.seccomp".
     */
    struct oci_strings undecoded;
    struct oci_block *blocks; /* all the memory that the fields above point to */
};

/* Reads `bundle`/config.json. The caller frees `*out`. Looks at no other file. Returns 0 or -errno. */
int oci_config_load(const char *bundle, struct oci_config **out, struct error *error);

/* The same from text, for a bundle whose absolute path is `bundle`. */
int oci_config_parse(const char *text, size_t size, const char *bundle, struct oci_config **out,
                     struct error *error);

void oci_config_free(struct oci_config *config);

/* The name that config.json gives a type. */
const char *oci_mount_type_name(enum oci_mount_type type);
const char *oci_namespace_name(enum oci_namespace_type type);

/* The config.json that `csbx spec` writes; with `rootless`, one for the calling user. Returns 0 or -errno. */
struct buffer;
int oci_config_template(struct buffer *out, bool rootless);
