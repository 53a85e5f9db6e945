/* A bundle's config.json, checked and decoded. Every string is non-NULL unless its comment says otherwise. */
#pragma once

#include "oci/mounts.h"
#include "oci/process.h"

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
