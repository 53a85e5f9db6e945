/*
 * The plan: all that the sentry is told when it starts. The broker writes it to a memfd, field by field, so
 * that nothing else of its memory goes along, and the sentry reads it before any guest exists. The two are
 * always of one build, so the format has no version.
 *
 * It also carries the process-wide settings that the runtime has made: `log_settings`, `profile`, `tunables`
 * and `oom_scores`. Reading a plan sets those.
 */
#pragma once

#include "base/buffer.h"
#include "oci/config.h"
#include "protocol/audit_ring.h"
#include "protocol/changes_layer.h"
#include "protocol/guarded_file.h"
#include "protocol/guest_process.h"
#include "protocol/host_files.h"
#include "protocol/proxy_plan.h"
#include "protocol/resource_limits.h"

#define PLAN_PROGRAM_LISTS 2

enum fast_path_mode {
    FAST_PATH_ON,
    FAST_PATH_OFF,
    FAST_PATH_EAGER, /* from a thread's first call: slow, and meant for tests */
};

enum network_mode {
    NETWORK_AUTO,
    NETWORK_NONE,
    NETWORK_PACKET,
    NETWORK_RELAY,
    NETWORK_OUTWARD, /* a relay from the host's namespace; no inbound traffic, no host addresses shown */
};

struct sentry_options {
    bool notify; /* the seccomp platform, as against the ptrace one */
    bool strict;
    enum fast_path_mode fast_path;
    bool overlay;
    enum network_mode network;
    bool host_sockets;
    bool init;    /* pid 1 only reaps orphans, and the config's process runs beside it */
    bool lasting; /* with `init`: the config's process is not run, and the sandbox lasts until it is ended */
};

/* Descriptors that do not apply are -1. */
struct sentry_plan {
    struct sentry_options options;
    struct buffer filter; /* the sentry's own, as BPF */

    /* The sandbox */
    char *hostname, *domainname; /* NULL if not given */
    unsigned personality;
    bool in_user_namespace;
    struct oci_id_mappings uid_mappings, gid_mappings; /* as guests are to see them */

    /* Its first process */
    struct oci_process process;
    struct guest_streams streams;
    bool cwd_is_option; /* from --workdir, and so has to exist */

    /*
     * Its files. The descriptors are detached mounts; a backing is the host's tmpfs behind one of the
     * sentry's.
     */
    char *root_path; /* on the host; NULL for an empty root */
    bool root_readonly;
    struct oci_mount *mounts, dev_mount;
    size_t mount_count;
    int *mount_fds; /* for each mount: a bind's tree, or a tmpfs's backing */
    int root, scratch, shared_backing;
    int dev_backing; /* of `dev_mount`, if no mount is on /dev */
    int snapshot;    /* the directory of the snapshot or image that the files start from */
    struct oci_files files;
    struct oci_device *devices;
    size_t device_count;
    struct oci_strings masked_paths, readonly_paths;
    struct proxy_plan proxy;

    /* The rules that it enforces */
    struct oci_strings denied_paths, hidden_paths;
    struct guarded_file *guarded;
    size_t guarded_count;
    struct oci_strings allowed_programs[PLAN_PROGRAM_LISTS]; /* a program has to be in each list */
    size_t program_list_count;
    uint64_t max_disk, max_output; /* zero for no ceiling */
    struct resource_limits_setup resources;
    bool logs_audit;

    /* Its channels */
    int broker, network; /* for protocol/sentry_messages.h and protocol/network_requests.h */
    int strace;
    struct audit_channel audit;
    struct changes_channel changes;
    int injection_sockets[2];
    int system_files[HOST_SYSTEM_FILES];
};

/* Appends to `descriptors`, as ints, those that the plan names. Returns a memfd that holds it, or -errno. */
int plan_write(const struct sentry_plan *plan, struct buffer *descriptors);
/* Closes `fd`, and maps the shared regions. The plan's memory is never freed. Returns 0 or -errno. */
int plan_read(int fd, struct sentry_plan *plan);
