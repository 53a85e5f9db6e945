/*
 * Everything that a sandbox is built from. The runtime supplies the config, the policy, the options and the
 * streams, and the broker's modules add the other descriptors. The sentry never sees this structure: it gets
 * only the plan (protocol/plan.h) that is derived from it.
 */
#pragma once

#include "oci/config.h"
#include "policy/policy.h"
#include "protocol/plan.h"
#include "protocol/sentry_messages.h"

/* What csbx-proxy is started with. Zeroed, the sandbox has none. */
struct proxy_setup {
    const char *program;
    struct buffer roots;    /* the caller's trust store, as PEM */
    struct proxy_plan plan; /* the broker adds the authority and the backing */
};

/* Descriptors that do not apply are -1. */
struct sandbox_setup {
    const struct oci_config *config;
    const struct policy *policy; /* never NULL */
    struct sentry_options options;
    int broker, network; /* SOCK_SEQPACKET: protocol/sentry_messages.h and protocol/network_requests.h */
    int stdio[3];        /* this and the next three are the first process's `struct guest_streams` */
    int terminal;
    const int *preserved;
    size_t preserved_count;
    int strace;
    struct changes_channel changes; /* if the policy asks for a layer */
    struct audit_channel audit;
    int injection_sockets[2];
    int system_files[HOST_SYSTEM_FILES];
    struct resource_limits_setup resources;
    struct proxy_setup proxy;

    /* Detached mounts. A backing is the private host tmpfs behind one of the sentry's. */
    int root;
    int scratch;        /* a directory on the host's disk, for the overlays and a job's root */
    int snapshot;       /* read-only: the snapshot or image that the files start from */
    int shared_backing; /* of each tmpfs that has no size */
    int dev_backing;    /* if the config mounts nothing on /dev */
    int *mounts;        /* for each of the config's mounts: a bind's tree, or a tmpfs's backing */
    struct guarded_file *guarded;
    size_t guarded_count;
    bool anonymous; /* the container has no id, so no engine can join the broker's mounts */
};
