/* The `process` of a config.json, which `exec` also takes by itself. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "base/error.h"

struct oci_strings {
    char **items; /* followed by NULL; never NULL itself */
    size_t count;
};

/* Bit N stands for capability N. */
struct oci_capabilities {
    uint64_t bounding, effective, permitted, inheritable, ambient;
};

struct oci_rlimit {
    bool given;
    uint64_t soft, hard;
};

struct oci_scheduling {
    bool policy_given;
    int policy; /* SCHED_OTHER, SCHED_BATCH or SCHED_IDLE */
    int nice;
    int io_priority; /* as ioprio_set takes it; zero if not given */
};

struct oci_process {
    struct oci_strings args; /* at least one */
    char *program;           /* what to run if it is not args[0], as for a hook; otherwise NULL */
    struct oci_strings env;
    char *cwd; /* absolute */
    bool terminal;
    unsigned short console_height, console_width; /* zero if not given */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    mode_t umask; /* 022 if not given */
    struct oci_capabilities capabilities;
    struct oci_rlimit rlimits[RLIM_NLIMITS];
    bool no_new_privileges;
    bool oom_score_given;
    int oom_score_adjustment; /* from -1000 to 1000 */
    struct oci_scheduling scheduling;
};

/* The bit of a capability with a name like CAP_KILL, or 0. */
uint64_t oci_capability_bit(const char *name);
