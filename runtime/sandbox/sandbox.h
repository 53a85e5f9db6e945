/*
 * Lasting sandboxes: the core of the library that the command line and api/ use.
 *
 * A sandbox is a detached container with a job's config (runtime/job), an init and no command. Its broker
 * keeps its lifetime and its idle timeout, and writes --changes and --report however it ends. It has a
 * directory under the state root, as any container does, and one in the store (runtime/container/durable.h).
 * Pausing it holds the guests and freezes nothing, so its broker and its sentry go on answering.
 *
 * All of the library follows these rules. Calls block, and return 0 or -errno with `error` filled in. They
 * keep no global state, print nothing, never exit and never raise SIGPIPE. Descriptors close on exec. Threads
 * may use it at once, each with a `struct sandbox` of its own. -ENOENT means that there is no such sandbox,
 * and -ESRCH that it has stopped.
 */
#pragma once

#include "oci/json.h"
#include "protocol/control.h"
#include "protocol/sandbox_usage.h"
#include "runtime/container/container.h"

#define SANDBOX_MAX_LABELS 256
#define SANDBOX_MAX_LABEL_BYTES (512 * KIB) /* of all keys and values together */

/* Where a user's sandboxes are. Neither directory need exist. */
struct sandbox_place {
    char root[PATH_MAX];  /* the state root, which a restart of the host may wipe */
    char store[PATH_MAX]; /* see runtime/container/store.h */
};

/* `root` is the value of --root, or NULL for the default. Call before any thread is started. */
int sandbox_place_find(struct sandbox_place *place, const char *root, struct error *error);

/* Returns -EINVAL for a malformed name. */
int sandbox_check_name(const char *name, struct error *error);

/* What was fixed when the sandbox was made, and its deadline. */
struct sandbox_settings {
    /* `output` and `truncate_output` bound each step, and the others the sandbox as a whole. */
    struct policy_ceilings ceilings;
    int64_t deadline;             /* on CLOCK_REALTIME, or TIME_NEVER */
    int64_t latest_deadline;      /* the same, for the end of --timeout */
    struct oci_pairs labels;      /* the caller's own, in UTF-8 */
    const char *report, *changes; /* the files that it writes at its end, or NULL */
    const char *audit, *rootfs;   /* the values of those options, or NULL */
    struct policy_mount *mounts;  /* of --ro, --rw and --cow */
    size_t mount_count;
    struct json_document stored; /* holds the strings */
};

/* An open sandbox. It points into itself, so it cannot be copied. */
struct sandbox {
    struct sandbox_place place;
    char name[NAME_MAX + 1];
    /* `config->process` has the user, the environment and the working directory of a step, and no `args`. */
    struct container container;
    struct sandbox_settings settings; /* its strings last until the next call that locks the sandbox */
};

#define SANDBOX_INIT ((struct sandbox){.container = CONTAINER_INIT})

/*
 * Opens a sandbox in any status, and takes no lock. Returns -EINVAL for a malformed name, and -EMEDIUMTYPE
 * for a container that `csbx up` did not make. Either way the caller closes it, which does not end it.
 */
int sandbox_open(struct sandbox *sandbox, const struct sandbox_place *place, const char *name,
                 struct error *error);
void sandbox_close(struct sandbox *sandbox);
#define AUTO_SANDBOX CLEANUP(sandbox_close)

/* Returns a new connection to the broker (protocol/control.h), which the caller closes; or -errno. */
int sandbox_connect(const struct sandbox *sandbox, struct error *error);
/* Sends the broker one request, with `fd` attached unless it is negative, and takes the reply. */
int sandbox_ask(const struct sandbox *sandbox, struct control_request request, int fd, struct error *error);

/*
 * Waits for whoever else is changing the sandbox, for a bounded time (-EBUSY), and reads its state afresh.
 * Closing it also unlocks it. The other calls lock it by themselves, unless they say otherwise.
 */
int sandbox_lock(struct sandbox *sandbox, struct error *error);
void sandbox_unlock(struct sandbox *sandbox);

/* Replaces all labels at once. The caller holds the lock, so that it can first read the present ones. */
int sandbox_set_labels(struct sandbox *sandbox, struct oci_pairs labels, struct error *error);

/* Sets the error that says that the sandbox has stopped, and why. Returns -ESRCH. */
int sandbox_explain_stop(const struct sandbox *sandbox, struct error *error);

/*
 * Appends the names of the sandboxes in all statuses, sorted, each with its NUL. One may be gone by the time
 * that it is opened.
 */
int sandbox_list(const struct sandbox_place *place, struct buffer *names, struct error *error);

struct sandbox_description {
    enum container_status status; /* never CONTAINER_CREATED */
    int64_t created;              /* on CLOCK_REALTIME */
    /* Of a stopped one, as in a report: "down", "timeout", "idle-timeout", "error" or another ceiling. */
    char reason[32];
    char message[KIB];
};

/* Its status now, but `paused` as of the last sandbox_open() or sandbox_lock(). See also `settings`. */
void sandbox_describe(const struct sandbox *sandbox, struct sandbox_description *out);

struct sandbox_spawn_request {
    const char *program;        /* the path of csbx; NULL for the one that is installed with the caller */
    const char *const *flags;   /* global flags but for --root, ended by NULL; or NULL */
    const char *const *options; /* those of `csbx up`, in the same form */
    struct oci_pairs labels;    /* these stay out of the argument list */
    int64_t timeout;            /* as for sandbox_set_timeout(), in force from the start; or 0 */
    struct buffer *warnings;    /* gets the lines that a successful `csbx up` has printed; or NULL */
};

/*
 * Makes a sandbox by running `csbx up`, so that the broker gets none of the caller's memory. That inherits
 * the caller's environment and working directory, and no descriptor. Returns once the sandbox is ready, or
 * -EEXIST if the name is taken. The caller must not ignore SIGCHLD, nor reap children that are not its own.
 */
int sandbox_spawn(const struct sandbox_place *place, const char *name,
                  const struct sandbox_spawn_request *request, struct error *error);

/* What sandbox_down() appends to. Each may be NULL. */
struct sandbox_remains {
    struct buffer *report;   /* as --report has it */
    struct buffer *messages; /* the lines that its broker and its sentry have logged since it was ready */
};

/*
 * Ends it if it still runs, waits for its results, and removes it. `remains` may be NULL. Returns -ENODATA if
 * it is removed, but a result that `csbx up` was asked for is missing or incomplete.
 */
int sandbox_down(struct sandbox *sandbox, const struct sandbox_remains *remains, struct error *error);

/* Returns a descriptor, or -errno. When that is closed, as by the caller's death, the sandbox ends. */
int sandbox_tie(const struct sandbox *sandbox, struct error *error);

/* Both return -EALREADY if it is in that status. The lifetime and the idle timeout run on during a pause. */
int sandbox_pause(struct sandbox *sandbox, struct error *error);
int sandbox_resume(struct sandbox *sandbox, struct error *error);

/*
 * Has the broker end it `timeout` from now, or with TIME_NEVER as late as it may. That is never after the end
 * of the --timeout that `csbx up` got: `settings.deadline` has the result.
 */
int sandbox_set_timeout(struct sandbox *sandbox, int64_t timeout, struct error *error);

int sandbox_usage(const struct sandbox *sandbox, struct sandbox_usage *out, struct error *error);
