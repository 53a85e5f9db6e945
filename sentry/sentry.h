/*
 * The sentry, as the runtime sees it. The runtime forks it, confines it, and calls sentry_run() with
 * everything that it will ever have of the host.
 */
#pragma once

#include "oci/config.h"
#include "policy/policy.h"
#include "sentry/kernel/host_view.h"
#include "sentry/platform/filter.h"

enum network_mode {
    NETWORK_AUTO,
    NETWORK_NONE,
    NETWORK_PACKET,
    NETWORK_RELAY,
    NETWORK_OUTWARD, /* a relay from the host's own namespace, which lets nothing in and shows nothing of it */
};

struct sentry_options {
    bool notify; /* the seccomp platform, as against the ptrace one */
    bool strict;
    bool overlay;
    enum network_mode network;
    bool host_sockets;
    bool init; /* pid 1 only reaps orphans, and the config's process runs beside it */
};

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
    int loan_sockets[2];
    int system_files[HOST_SYSTEM_FILES];

    /* Detached mounts. A backing is the private host tmpfs behind one of the sentry's. */
    int root;
    int root_backing; /* of the overlay */
    int dev_backing;  /* if the config mounts nothing on /dev */
    int *mounts;      /* for each of the config's mounts: a bind's tree, or a tmpfs's backing */
};

enum sentry_message_type {
    /* From the broker */
    MESSAGE_GUEST, /* `number` is the first guest's pid; a procfs of its pid namespace is attached */
    MESSAGE_START,
    MESSAGE_SIGNALLED, /* it has sent that guest a signal */
    /* From the sentry, and so not to be trusted */
    MESSAGE_TRACING,
    MESSAGE_CREATED,
    MESSAGE_FAILED,   /* with `error` */
    MESSAGE_FINISHED, /* `number` is the fault that the sentry killed the first guest for, or 0 */
};

struct sentry_message {
    enum sentry_message_type type;
    int number;
    struct error error;
};

/* The filter for guests to install. Returns 0 or -errno. */
int sentry_compile_guest_filter(const struct sentry_options *options, struct buffer *program);

/* Returns an exit status. `restrict_calls` is called once, before anything of a guest's is read. */
int sentry_run(const struct sentry_setup *setup, int (*restrict_calls)(struct error *error));
