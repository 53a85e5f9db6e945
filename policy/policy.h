/*
 * What a job may do and use, beyond what its config.json says. Options, a policy file and annotations all
 * fill in this one structure. Zeroed, it restricts nothing.
 */
#pragma once

#include "base/error.h"

struct policy_list {
    char **items;
    size_t count;
};

/* The owner's rules, and the annotations' that tighten them. */
#define POLICY_LAYERS 2

/* A thing is allowed if each layer allows it. With no layers all is, and an empty layer allows nothing. */
struct policy_allowance {
    struct policy_list layers[POLICY_LAYERS];
    size_t layer_count;
};

enum policy_mount_kind {
    POLICY_READ_ONLY,
    POLICY_READ_WRITE,
    POLICY_COPY_ON_WRITE,
};

struct policy_mount {
    enum policy_mount_kind kind;
    char *source, *destination; /* absolute */
};

/* Zero stands for no ceiling. Times are in nanoseconds and sizes in bytes. */
struct policy_ceilings {
    uint64_t timeout, cpu_time;
    uint64_t millicpus;
    uint64_t memory, pids, disk, output;
    uint64_t net_rate, net_quota, net_connections;
};

/* Strings are NULL where nothing was given. */
struct policy {
    char *rootfs, *workdir, *user;
    struct policy_mount *mounts;
    size_t mount_count;
    struct policy_list environment;

    struct policy_ceilings ceilings;
    struct policy_list denied_paths, denied_syscalls;
    struct policy_allowance programs, network;

    char *audit, *report, *changes; /* absolute paths on the host */
};
