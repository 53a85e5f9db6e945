/* A bundle's config.json, checked and decoded. Every string is non-NULL unless its comment says otherwise. */
#pragma once

#include <string.h>

#include "oci/hooks.h"
#include "oci/ids.h"
#include "oci/mounts.h"
#include "oci/process.h"
#include "oci/resources.h"
#include "oci/seccomp.h"

/* The newest version of the runtime specification that csbx follows. */
#define OCI_VERSION "1.2.0"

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

/* How far a new time namespace's clock is ahead of the host's. */
struct oci_time_offset {
    int64_t seconds;
    uint32_t nanoseconds;
};

struct oci_pair {
    char *key, *value;
};

/* The members of an object of strings, in the file's order. No key is there twice. */
struct oci_pairs {
    struct oci_pair *items;
    size_t count;
};

struct oci_device {
    char *path;   /* absolute */
    mode_t mode;  /* S_IFCHR, S_IFBLK or S_IFIFO, and the permissions: 0666 if not given */
    dev_t number; /* zero for a FIFO */
    uid_t uid;
    gid_t gid;
};

struct oci_config {
    char *version; /* ociVersion; empty if not given */
    char *bundle;  /* absolute; NULL in a config that no file gave */
    char *root;    /* absolute; NULL, in a config that no file gave, for an empty one in the sentry */
    bool root_readonly;
    char *hostname, *domainname; /* NULL if not given; at most 64 bytes */
    struct oci_process process;  /* without `args` if not given */
    struct oci_mount *mounts;
    size_t mount_count;
    struct oci_files files; /* generated files; config.json has no field for these */
    struct oci_namespace namespaces[OCI_NAMESPACE_COUNT];
    bool in_pod;   /* an annotation says that it shares namespaces with a pod's other members */
    bool is_pause; /* one says that it is containerd's pause container, which only holds a pod's namespaces */
    bool has_manager; /* one names podman or CRI-O, which keep a container's bundle until they remove it */
    struct oci_id_mappings uid_mappings, gid_mappings;
    struct oci_strings masked_paths, readonly_paths; /* absolute */
    struct oci_hooks hooks[OCI_HOOK_STAGE_COUNT];
    struct oci_pairs annotations, sysctls;
    char *cgroups_path; /* as written; NULL if not given */
    struct oci_device *devices;
    size_t device_count;
    /* MS_SHARED, MS_SLAVE, MS_PRIVATE or MS_UNBINDABLE, perhaps with MS_REC; zero if not given */
    unsigned long root_propagation;
    struct oci_resources resources;
    struct oci_seccomp seccomp;
    struct oci_time_offset monotonic_offset, boottime_offset;
    unsigned personality; /* PER_LINUX or PER_LINUX32 */
    /* The names of the fields that ask for something which csbx does not decode. */
    struct oci_strings undecoded;
    struct oci_block *blocks; /* all the memory that the fields above point to, but for `resources` */
};

/* Reads `bundle`/config.json. The caller frees `*out`. Looks at no other file. Returns 0 or -errno. */
int oci_config_load(const char *bundle, struct oci_config **out, struct error *error);

/* The same from text, for a bundle whose absolute path is `bundle`. */
int oci_config_parse(const char *text, size_t size, const char *bundle, struct oci_config **out,
                     struct error *error);

/*
 * The same two for a document that is a `process` by itself, which messages call `name`. Of `*out`, only
 * `process` and `undecoded` are filled in.
 */
int oci_process_load(const char *path, struct oci_config **out, struct error *error);
int oci_process_parse(const char *text, size_t size, const char *name, struct oci_config **out,
                      struct error *error);

/* Zeroed memory that lasts as long as the config, or NULL. */
void *oci_config_allocate(struct oci_config *config, size_t count, size_t size);
void oci_config_free(struct oci_config *config);

/* Appends a regular file to `text`, whose limit is JSON_MAX_BYTES. Returns 0 or -errno. */
struct buffer;
int oci_read_file(const char *path, struct buffer *text, struct error *error);

/* The value of `key`, or NULL. */
static inline const char *oci_pairs_find(const struct oci_pairs *pairs, const char *key)
{
    for (size_t i = 0; i < pairs->count; i++)
        if (!strcmp(pairs->items[i].key, key))
            return pairs->items[i].value;
    return NULL;
}

/* The name that config.json gives a type. */
const char *oci_mount_type_name(enum oci_mount_type type);
const char *oci_namespace_name(enum oci_namespace_type type);

/* The config.json that `csbx spec` writes; with `rootless`, one for the calling user. Returns 0 or -errno. */
int oci_config_template(struct buffer *out, bool rootless);
