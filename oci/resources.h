/* linux.resources, which is also the document that `update --resources` reads, as a list of settings. */
#pragma once

#include "oci/json.h"

enum oci_resource {
    OCI_MEMORY_LIMIT,
    OCI_MEMORY_SWAP, /* memory and swap together */
    OCI_MEMORY_RESERVATION,
    OCI_MEMORY_KERNEL_TCP,
    OCI_MEMORY_SWAPPINESS,
    OCI_MEMORY_DISABLE_OOM_KILLER,
    OCI_MEMORY_CHECK_BEFORE_UPDATE,
    OCI_CPU_SHARES,
    OCI_CPU_PERIOD,
    OCI_CPU_QUOTA,
    OCI_CPU_BURST,
    OCI_CPU_IDLE,
    OCI_CPU_REALTIME_PERIOD,
    OCI_CPU_REALTIME_RUNTIME,
    OCI_CPUSET_CPUS, /* these two have a text */
    OCI_CPUSET_MEMS,
    OCI_PIDS_LIMIT,
    OCI_IO_WEIGHT,
    OCI_IO_LEAF_WEIGHT,
    OCI_NETWORK_CLASS,
    /* Each of the rest has a subject, and may be there once for every subject. */
    OCI_IO_DEVICE_WEIGHT, /* of a device, "8:0" */
    OCI_IO_DEVICE_LEAF_WEIGHT,
    OCI_IO_READ_BYTES,
    OCI_IO_WRITE_BYTES,
    OCI_IO_READ_OPERATIONS,
    OCI_IO_WRITE_OPERATIONS,
    OCI_HUGE_PAGES,       /* of a size, "2MB" */
    OCI_NETWORK_PRIORITY, /* of an interface */
    OCI_UNIFIED,          /* a cgroup v2 file, and a text */
    OCI_RESOURCE_COUNT,
};

#define OCI_UNLIMITED (-1)

struct oci_setting {
    enum oci_resource resource;
    int64_t amount;
    char subject[64]; /* holds no slash */
    char text[1024];
};

struct oci_resources {
    struct oci_setting *items;
    size_t count;
};

void oci_resources_free(struct oci_resources *resources);

/* The first setting of `resource`, or NULL. */
const struct oci_setting *oci_resources_find(const struct oci_resources *resources,
                                             enum oci_resource resource);
/* Its amount, or 0. */
int64_t oci_resources_amount(const struct oci_resources *resources, enum oci_resource resource);
/* Adds `setting`, in place of one for the same resource and subject. Returns 0 or -errno. */
int oci_resources_set(struct oci_resources *resources, const struct oci_setting *setting);

/* Where the document has it, such as "memory.limit". */
const char *oci_resource_name(enum oci_resource resource);

/*
 * Adds the settings of `section` to `out`, and the path of each unknown key to `unknown`, after a space. A
 * failure stays in the document. Either way the caller frees `out`.
 */
void oci_decode_resources(struct json section, struct oci_resources *out, struct buffer *unknown);
/*
 * Call after decoding. A pids.limit of 0 is a limit, and becomes 1 as in runc. But podman writes 0 for its
 * users' "unlimited". `manager` is the container's annotation OCI_MANAGER_ANNOTATION, or NULL.
 */
#define OCI_MANAGER_ANNOTATION "io.container.manager"
void oci_resources_settle_zero_pids(struct oci_resources *resources, const char *manager);
/* Warns of the keys in `unknown`, if there are any. */
void oci_resources_warn(const char *source, const struct buffer *unknown);
