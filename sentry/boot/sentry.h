/*
 * The sentry, as the runtime sees it. The runtime forks it, confines it, and calls sentry_run() with
 * everything that it will ever have of the host.
 */
#pragma once

#include "broker/spawn/guest_filter.h"
#include "oci/config.h"
#include "policy/policy.h"
#include "protocol/audit_ring.h"
#include "protocol/changes_layer.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/limits/resource_limits.h"

enum network_mode {
    NETWORK_AUTO,
    NETWORK_NONE,
    NETWORK_PACKET,
    NETWORK_RELAY,
    NETWORK_OUTWARD, /* a relay from the host's own namespace, which lets nothing in and shows nothing of it
                      */
};

struct sentry_options {
    bool notify; /* the seccomp platform, as against the ptrace one */
    bool strict;
    enum fast_path_mode fast_path;
    bool overlay;
    enum network_mode network;
    bool host_sockets;
    bool init; /* pid 1 only reaps orphans, and the config's process runs beside it */
};

#define GUEST_MAX_PRESERVED 256

/* What a process starts with. Streams are pipes or sockets, never the host's files. */
struct guest_streams {
    int terminal;         /* the raw, non-blocking slave of a pty, or -1 */
    int stdio[3];         /* unused with a terminal */
    const int *preserved; /* become descriptors 3 and up, with the access that they have here */
    size_t preserved_count;
};

/* Descriptors that do not apply are -1. */
struct sentry_setup {
    const struct oci_config *config;
    const struct policy *policy; /* never NULL */
    struct sentry_options options;
    int broker, network; /* SOCK_SEQPACKET: for the messages below, and for the netstack's own */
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

    /* Detached mounts. A backing is the private host tmpfs behind one of the sentry's. */
    int root;
    int scratch;        /* a directory on the host's disk, for the overlays and a job's root */
    int shared_backing; /* of each tmpfs that has no size */
    int dev_backing;    /* if the config mounts nothing on /dev */
    int *mounts;        /* for each of the config's mounts: a bind's tree, or a tmpfs's backing */
    bool nameless;      /* the container has no id, so no engine can join the broker's mounts */
};

enum sentry_message_type {
    /* From the broker, while it creates the sandbox */
    MESSAGE_SPAWNER, /* `number` is its pid */
    MESSAGE_PROCFS,  /* one of the guests' pid namespace is attached */
    /* And afterwards */
    MESSAGE_START,
    MESSAGE_SIGNALLED,  /* it has sent the first process a signal */
    MESSAGE_SIGNAL_ALL, /* `number`; with an `id` of 1, the others may outlive the command from now on */
    MESSAGE_STREAM,     /* attached, for the next exec */
    MESSAGE_EXEC,       /* to be known as `id`; its flat process is attached */
    MESSAGE_SIGNAL_EXEC,
    MESSAGE_RESIZED,
    MESSAGE_HOLD, /* `id` comes back in MESSAGE_HELD */
    MESSAGE_RELEASE,
    MESSAGE_SET_LIMITS,  /* `allotment` is the change */
    MESSAGE_LIMIT_DRAIN, /* it may wait for peers for only `id` more nanoseconds */
    /* From the sentry, and so not to be trusted */
    MESSAGE_TRACING,
    MESSAGE_SPAWNED, /* the init if any, then the first process: each is the F_SETOWN of the attached file */
    MESSAGE_CREATED,
    MESSAGE_FAILED, /* with `error`: the creation, or the exec `id` */
    MESSAGE_LOADED, /* the first process, after MESSAGE_START */
    MESSAGE_STARTED,
    MESSAGE_EXITED, /* the exec `id`, with the wait status `number` */
    MESSAGE_HELD,
    MESSAGE_FINISHED, /* `number` is the fault that it killed pid 1 for, or 0; `id` is from drain_finish() */
};

struct sentry_message {
    enum sentry_message_type type;
    int number;
    uint64_t id;
    struct error error;
    struct resource_limits resources;
};

/* The filter for guests to install. Returns 0 or -errno. */
int sentry_compile_guest_filter(const struct sentry_options *options, struct buffer *program);

/* Returns an exit status. `restrict_calls` is called once, before anything of a guest's is read. */
int sentry_run(const struct sentry_setup *setup, int (*restrict_calls)(struct error *error));
