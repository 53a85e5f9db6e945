/*
 * The policy: what a job may do and use, beyond what its config.json says. Options, a policy file and
 * annotations all fill in this one structure. Zeroed, it restricts nothing.
 */
#pragma once

#include "base/error.h"

struct policy_list {
    char **items;
    size_t count;
};

/* The owner's rules, and the annotations' that tighten them. */
#define POLICY_LAYERS 2

/*
 * An allow-list in layers. A thing is allowed if every layer allows it: so no layers allow everything, and an
 * empty layer nothing.
 */
struct policy_allowance {
    struct policy_list layers[POLICY_LAYERS];
    size_t layer_count;
    bool annotated; /* the last layer is the annotations' */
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
    uint64_t idle_timeout; /* only a lasting sandbox can be idle */
    uint64_t millicpus;
    uint64_t kill_after; /* from the timeout's SIGTERM to its SIGKILL; zero for SIGKILL at once */
    uint64_t memory, pids, disk, output, truncate_output;
    uint64_t net_rate, net_quota, net_connections;
};

/* Strings are NULL where nothing was given. */
struct policy {
    char *rootfs, *workdir, *user;
    char *image; /* an absolute path on the host, perhaps with ":NAME" after it */
    char *from;  /* a snapshot's name */
    struct policy_mount *mounts;
    size_t mount_count;
    struct policy_list environment;
    struct policy_list environment_files; /* absolute paths on the host; `environment` wins over them */
    bool tools;

    struct policy_ceilings ceilings;
    struct policy_list denied_paths, hidden_paths, denied_syscalls;
    struct policy_allowance programs, network; /* `network` also has the rules of --allow-http */
    struct policy_list secrets;                /* see secret_rule.h; a file's path is absolute */
    struct policy_list published;              /* see published_port.h */
    char *proxy;                               /* see proxy_url.h; it may hold a password */

    char *audit, *report, *changes, *scratch; /* absolute paths on the host */
    int report_fd;                            /* inherited, open for writing and above 2; zero for none */
};

/* The source of a rule, which decides which rules exist and how a value combines with earlier ones. */
enum policy_use {
    POLICY_FOR_JOB = 1,    /* an option or the file of `do` */
    POLICY_FOR_BUNDLE = 2, /* the file of `run` or `create` */
    POLICY_ANNOTATION = 4,
    POLICY_OPTION = 8, /* set beside POLICY_FOR_JOB for the command line */
};

#define POLICY_VERSION 1
#define POLICY_ANNOTATION_PREFIX "csbx."

void policy_free(struct policy *policy);

/*
 * These three add to `policy`: a list grows, and a single value is replaced. They return 0 or -errno, and
 * after a failure the policy is only fit to be freed. Relative host paths start from the working directory,
 * from the directory that holds the file, and from `directory`, which is absolute.
 */
int policy_set_option(struct policy *policy, const char *name, const char *value, struct error *error);
int policy_read_file(struct policy *policy, const char *path, enum policy_use use, struct error *error);
int policy_parse(struct policy *policy, const char *text, size_t size, const char *directory,
                 enum policy_use use, struct error *error);

/* Both paths are absolute, and `source` is real. Returns 0 or -errno. */
int policy_append_mount(struct policy *policy, enum policy_mount_kind kind, const char *source,
                        const char *destination, struct error *error);
/* Whether the sandbox's `path` is a mount's destination, or lies inside one. */
bool policy_has_mount_around(const struct policy *policy, const char *path);

/*
 * Tightens `policy` by one annotation, and ignores those that are not csbx's. Call it after all else, and
 * once for a key. Returns 0 or -errno.
 */
int policy_annotate(struct policy *policy, const char *key, const char *value, struct error *error);
