/* A container's life, as the command line drives it: create, start, wait, delete. */
#pragma once

#include "runtime/console.h"
#include "runtime/streams.h"
#include "sentry/sentry.h"

/* The exit status when the sandbox itself has died, which ends the workload too. */
#define EXIT_SANDBOX_FAILED 125

enum platform_choice {
    PLATFORM_AUTOMATIC,
    PLATFORM_SECCOMP,
    PLATFORM_PTRACE,
};

enum cgroup_manager {
    MANAGER_CGROUPFS,
    MANAGER_SYSTEMD,
    MANAGER_DISABLED,
};

/* Whether the container does without a cgroup that it may not make. */
enum rootless_choice {
    ROOTLESS_AUTOMATIC,
    ROOTLESS_YES,
    ROOTLESS_NO,
};

struct runtime_options {
    const char *state_root;
    enum platform_choice platform;
    struct sentry_options sentry; /* `notify` follows from `platform` */
    struct policy policy;
    const char *policy_file; /* NULL if not given */
    enum cgroup_manager cgroup_manager;
    enum rootless_choice rootless;
    const char *log_file; /* NULL for standard error */
    bool strace;
    const char *strace_file; /* NULL for standard error */
};

struct container {
    struct oci_config *config;
    struct state *state; /* NULL without an id */
    pid_t broker;
    int control; /* to the broker, which ends the container when this closes */
    struct console console;
    struct streams streams;
};

#define CONTAINER_INIT ((struct container){.control = -1, .console = CONSOLE_INIT})

/* What to create. All but `config` may be zero. */
struct container_request {
    struct oci_config *config; /* passes to the container, even if that cannot be created */
    const char *id;
};

/* Creates, starts, waits and deletes. Returns the exit status, or -errno if the workload never started. */
int container_run(const struct runtime_options *options, const struct container_request *request,
                  struct error *error);

/* Builds the sandbox, up to a first process whose program has been found and checked. */
int container_create(struct container *container, const struct runtime_options *options,
                     const struct container_request *request, struct error *error);
int container_start(struct container *container, struct error *error);
/* Passes signals on until it ends. Returns its exit status. */
int container_wait(struct container *container);
/* Ends it if it still runs, and undoes whatever part of container_create() was done. */
void container_delete(struct container *container);
