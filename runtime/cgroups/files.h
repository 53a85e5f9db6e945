/* A cgroup's files; for runtime/cgroups/ alone. Functions that return an int return 0 or -errno. */
#pragma once

#include "broker/limits/cgroup_meters.h"
#include "runtime/cgroups/cgroups.h"

/* Only the hierarchies that are mounted here, or below, are used. */
#define CGROUP_TOP "/sys/fs/cgroup"

/* A controller's name in each version. NULL where that version has no such controller to enable. */
struct cgroup_names {
    const char *v1, *v2;
};
extern const struct cgroup_names cgroup_controller_names[CGROUP_CONTROLLER_COUNT];

bool cgroup_is_v2(const struct cgroups *cgroups, enum cgroup_controller controller);
/* Whether the controller has a directory that no later controller shares. The v2 hierarchy comes last. */
bool cgroup_is_distinct(const struct cgroups *cgroups, enum cgroup_controller controller);
/* Whether the cgroup, once made, has the controller's files. */
bool cgroup_has(const struct cgroups *cgroups, enum cgroup_controller controller);
/* The same, after trying to have a v2 controller enabled for it. */
bool cgroup_enable(const struct cgroups *cgroups, enum cgroup_controller controller);

/* With its missing ancestors. `is_cpuset` is for that hierarchy of version 1. */
int cgroup_make_directory(const char *directory, bool is_cpuset);

/* These give -ENOENT for a NULL directory. */
int cgroup_open(const char *directory, const char *file, int flags);
int cgroup_read(const char *directory, const char *file, struct buffer *text);
int cgroup_write(const char *directory, const char *file, const char *format, ...) PRINTF_LIKE(3, 4);

/* The number that a file starts with, or the one after `key`. "max" is UINT64_MAX, and none at all is 0. */
uint64_t cgroup_number(const char *directory, const char *file, const char *key);

/* Appends the pid_t of each process in the cgroup itself. */
int cgroup_read_pids(const char *directory, struct buffer *pids);

/* Also true if an ancestor is the one that was frozen. */
bool cgroup_is_frozen(const struct cgroups *cgroups);

/* Whether `word` is in `list`, whose words are parted by commas or white space. */
bool cgroup_list_has(const char *list, const char *word);

/* A container without an id has a cgroup of this name, followed by the pid of the process that made it. */
#define CGROUP_ANONYMOUS_PREFIX "csbx."

/*
 * What follows a pid in a cgroup's name. Pid namespaces that share a cgroup have the same pids, so this names
 * the caller's. It is empty in the host's own.
 */
const char *cgroup_pid_suffix(void);
