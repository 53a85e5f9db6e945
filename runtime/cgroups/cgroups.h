/*
 * A container's cgroup, which its broker, sentry and guests share. It has a directory in each hierarchy that
 * holds a controller, so v1, v2 and a mixture of the two are one case. It may have none at all: then the
 * broker enforces the limits (broker/limits/ceilings.h). Unless a comment says otherwise, functions return 0
 * or -errno.
 *
 * To create: cgroups_plan(), store cgroups_save(), cgroups_fork(). To delete: cgroups_destroy().
 */
#pragma once

#include <sys/types.h>

#include "oci/json_writer.h"
#include "oci/resources.h"
#include "policy/policy.h"
#include "protocol/resource_limits.h"

enum cgroup_controller {
    CGROUP_MEMORY,
    CGROUP_CPU,
    CGROUP_CPUACCT,
    CGROUP_CPUSET,
    CGROUP_PIDS,
    CGROUP_IO,
    CGROUP_HUGETLB,
    CGROUP_NET_CLS,
    CGROUP_NET_PRIO,
    CGROUP_FREEZER,
    CGROUP_DEVICES, /* joined, for tools that look there, but given no rules */
    CGROUP_SYSTEMD,
    CGROUP_UNIFIED, /* the v2 hierarchy itself */
    CGROUP_CONTROLLER_COUNT,
};

/* Zeroed, it stands for no cgroup. */
struct cgroups {
    char *directories[CGROUP_CONTROLLER_COUNT]; /* absolute, or NULL; one per hierarchy */
    char *unit, *slice;                         /* NULL unless systemd manages it */
    bool user_manager;
    struct policy_ceilings ceilings; /* no update passes these */
    /*
     * An eventfd that version 1 signals when memory runs out, or 0. cgroups_fork() sets it up for the child,
     * which has no right to once it is in a user namespace.
     */
    int oom_signal;
};

struct cgroups_request {
    const char *id;   /* NULL for a container that no verb can name, which gets only what its limits need */
    const char *path; /* linux.cgroupsPath; NULL or "" if there is none */
    bool is_job;      /* of `do` or `up`, and so to stay within the limits of the caller's cgroup */
    bool systemd;
    bool disabled; /* it is to have none */
    const struct oci_resources *resources;
    const struct policy_ceilings *ceilings;
};

/*
 * Chooses the directories, and makes none of them. It may move the caller: see cgroup_caller_vacate_scope().
 */
int cgroups_plan(struct cgroups *cgroups, const struct cgroups_request *request, struct error *error);
void cgroups_free(struct cgroups *cgroups);

/* The form for the state file: one string, in which NULL and "" stand for no cgroup. */
void cgroups_save(const struct cgroups *cgroups, struct buffer *text);
int cgroups_load(struct cgroups *cgroups, const char *text, struct error *error);

/*
 * Makes the cgroup, sets its limits or refuses one that nothing can enforce, and forks a child inside it.
 * Returns the child's pid, 0 in the child, or -errno. The caller has one thread. After a failure,
 * cgroups_destroy() is still due.
 */
pid_t cgroups_fork(struct cgroups *cgroups, const struct oci_resources *resources, struct error *error);

/* The limits in `resources` that the sentry and the broker need to know at creation. */
struct resource_limits cgroups_resource_limits(const struct cgroups *cgroups,
                                               const struct oci_resources *resources);
/*
 * Changes the limits that `resources` names. `present` has the quota and period in force, or zeros. `change`
 * gets the new limits for the sentry and the broker, also after a failure.
 */
int cgroups_update(const struct cgroups *cgroups, const struct oci_resources *resources,
                   const struct resource_limits *present, struct resource_limits *change,
                   struct error *error);

/* Opens the sentry's meters. The caller owns them. */
void cgroups_open_meters(const struct cgroups *cgroups, int meters[METER_COUNT]);

/*
 * Freezes or thaws everything, the broker included, which then answers nothing and keeps no deadline. Stop
 * the guests first (CONTROL_HOLD), since one that waits for the sentry cannot be frozen. Returns -EOPNOTSUPP
 * without a freezer.
 */
int cgroups_freeze(const struct cgroups *cgroups, bool frozen, struct error *error);

/* Fills `pids` with the pid_t of each process, csbx's own included. Returns -EOPNOTSUPP without a cgroup. */
int cgroups_list_pids(const struct cgroups *cgroups, struct buffer *pids, struct error *error);

/* Writes the members that runc's `events` has in its "data". */
void cgroups_write_stats(const struct cgroups *cgroups, struct json_writer *json);

/* Kills what is left inside and removes it. Harmless on a cgroup that is gone, or only planned. */
int cgroups_destroy(const struct cgroups *cgroups, struct error *error);
