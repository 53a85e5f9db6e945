/*
 * A step: a command that is started in a running sandbox, together with every process that descends from it.
 * Membership is inherited by fork and cannot be left, as that of a cgroup is. These structures pass between a
 * client, the broker and the sentry. A sandbox may outlast an upgrade of csbx, so their layout is covered by
 * CONTROL_VERSION.
 */
#pragma once

#include "base/macros.h"

#define STEP_USER_BYTES 128

/* What a step has beside its `struct oci_process`. Zeroed, it has no limits. */
struct step_options {
    uint64_t timeout;           /* in nanoseconds */
    uint64_t max_output;        /* bytes on its standard streams or terminal */
    char user[STEP_USER_BYTES]; /* USER[:GROUP], by the sandbox's own tables; empty for the process's ids */
    bool in_home;               /* a relative working directory starts at the user's home */
    bool outlives_caller;
    bool wants_report;
};

struct step_identity {
    uint32_t id;
    int32_t pid; /* of the command, in the guests' pid namespace */
};

enum step_reason {
    STEP_EXITED,
    STEP_SIGNALLED,
    STEP_TIMED_OUT,
    STEP_OUT_OF_MEMORY,
    STEP_TOO_MUCH_OUTPUT,
    STEP_SANDBOX_ENDED,
    STEP_REASONS,
};

/* Of all the step's processes, until its command ended. The sentry counts these. */
struct step_usage {
    uint64_t cpu_time;    /* in nanoseconds; this and the next are counted only with `wants_report` */
    uint64_t peak_memory; /* the most bytes that one of its exited processes had resident */
    uint64_t output;      /* bytes */
    uint8_t line_is_open; /* the output does not end in a newline */
};

#define STEP_SANDBOX_ENDED_TEXT "the step was stopped: its sandbox has ended"

struct step_result {
    enum step_reason reason;
    int status; /* as `csbx do` exits: the command's own, 128 plus its signal, or 124 after a timeout */
    int signal; /* that ended the command, or 0 */
    uint64_t wall_time;
    struct step_usage usage;
    /* Why it was stopped, or its latest refusal, even if it succeeded; with the way out. Printable, or empty.
     */
    char message[4 * KIB];
};
