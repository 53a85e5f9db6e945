/*
 * A container, as the command line drives it. One csbx process creates it, and any other may load it by its
 * id. Unless a comment says otherwise, functions return 0 or -errno.
 */
#pragma once

#include "protocol/control.h"
#include "protocol/exit_status.h"
#include "runtime/cgroups/cgroups.h"
#include "runtime/container/hooks.h"
#include "runtime/container/platform_choice.h"
#include "runtime/container/results.h"
#include "runtime/container/state.h"
#include "runtime/io/guest_io.h"
#include "runtime/mounts/scratch.h"

enum cgroup_manager {
    MANAGER_CGROUPFS,
    MANAGER_SYSTEMD,
    MANAGER_DISABLED,
};

struct runtime_options {
    const char *state_root;
    enum platform_choice platform;
    struct sentry_options sentry; /* `notify` follows from `platform` */
    struct policy policy;
    struct buffer policy_files; /* of `char *`, in the order given */
    enum cgroup_manager cgroup_manager;
    const char *log_file; /* NULL for standard error */
    bool strace;
    const char *strace_file; /* NULL for standard error */
    struct results
        *results; /* whoever gets a failure from container_create() or container_run() finishes it */
};

struct container {
    struct state state;
    struct state_record record;
    struct oci_config *config;
    struct oci_process *flat_process; /* what `config->process` of a lasting sandbox points into */
    struct cgroups cgroups;
    struct scratch scratch;
    int control; /* to the broker, or -1 until it is needed */

    /* Only in the process that creates it. */
    bool claimed; /* the id is ours, and there is something to delete */
    pid_t child;  /* the broker, until it is reaped */
    struct guest_io io;
};

#define CONTAINER_INIT \
    ((struct container){.state = STATE_INIT, .scratch = SCRATCH_INIT, .control = -1, .io = GUEST_IO_INIT})

/* Frees what this process holds. An attached container ends with that. */
void container_close(struct container *container);
#define AUTO_CONTAINER CLEANUP(container_close)

/* Creating and running: container.c */

/* What a lasting sandbox needs besides `sentry.lasting`. It is started as soon as it has been created. */
struct container_lasting {
    const char *store;
    const struct buffer *settings; /* the contents of DURABLE_SETTINGS */
    const struct buffer *base;     /* and of DURABLE_BASE */
    int64_t timeout;               /* see lifetime_prepare() */
};

/* What to create. All but `config` may be zero. */
struct container_request {
    struct oci_config *config; /* passes to the container, even if that cannot be created */
    const char *id;
    const char *pid_file;
    struct guest_io_request io;
    bool keep; /* container_run() does not delete it */
    const struct container_lasting *lasting;
    int snapshot; /* the mount that its files start from, which stays the caller's; or not above zero */
};

/*
 * Builds the sandbox, up to a first process whose program has been found and checked, and keeps the lock. It
 * blocks all signals. A failure leaves nothing behind.
 */
int container_create(struct container *container, const struct runtime_options *options,
                     const struct container_request *request, struct error *error);

/*
 * Creates and starts. Unless it is detached, then passes signals on, waits and deletes. Returns the exit
 * status, or -errno if the workload never started or the broker was lost.
 */
int container_run(const struct runtime_options *options, const struct container_request *request,
                  struct error *error);

/* Finding it again: load.c */

enum container_access {
    CONTAINER_UNLOCKED,
    CONTAINER_LOCKED, /* to change it; waits for whoever else is doing that */
};

/* Opens its state directory, which it makes again for a lasting sandbox that has lost it. */
int container_open(struct container *container, const char *root, const char *id, struct error *error);
/* The same, and reads it. Returns -ENOENT for an unknown id. Either way the caller closes the container. */
int container_load(struct container *container, const char *root, const char *id,
                   enum container_access access, struct error *error);
/* Reads whichever files of the open state directory can be read, and returns the first failure. A
 * second call reads only the record again, since the others never change. */
int container_read(struct container *container, struct error *error);
int container_save(const struct container *container, struct error *error);
int container_save_cgroups(const struct container *container, struct error *error);

enum container_status container_status(const struct container *container);
/* For hooks and for `state`. */
struct hook_state container_hook_state(const struct container *container, enum container_status status);
/* Writes the members of the object that `state` and `list` print. */
void container_describe(const struct container *container, struct json_writer *writer);
/* The name of the user who created it. Valid until the next call. */
const char *container_owner(const struct container *container);

/* The operations (start, kill, pause, delete and so on): verbs.c */

/* Opens `control` if need be. Returns -ESRCH if the broker has gone. */
int container_connect(struct container *container, struct error *error);
/* Sends the broker a request and takes the reply, unless it is frozen: such a broker acts on it later. */
int container_tell(struct container *container, const struct control_request *request, struct error *error);
/* Enters a new quota or period in the record, if a ceiling calls for that. Returns whether it did. */
bool container_note_cpu_limit(struct container *container, const struct resource_limits *change);

/* These three need the lock, and the first gives it up. */
int container_start(struct container *container, struct error *error);
int container_pause(struct container *container, struct error *error);
int container_resume(struct container *container, struct error *error);

/* Has a lasting sandbox end as at its timeout, and waits until its broker has written the results. */
int container_end_lasting(struct container *container, struct error *error);

int container_signal(struct container *container, int signal, bool all, struct error *error);

/* Ends it if it still runs, removes all that is left of it, and runs the poststop hooks. Needs the lock. */
int container_delete(struct container *container, struct error *error);
