/*
 * Runs steps (protocol/step.h) in a lasting sandbox. Each step has a control connection of its own, so any
 * number run side by side, and a step may be used after its `struct sandbox` is closed and from another
 * thread. step_signal(), step_resize(), step_write() and step_read() may be called from several threads at
 * once, also while one is in step_wait().
 *
 * A step ends when its command does. By then all that its processes have written is in `output` and `errors`,
 * followed by the end of file. Processes that the command leaves behind live on: they read the end of file,
 * and what they write is discarded. A limit kills every process of the step, and no other.
 *
 * Unless a comment says otherwise, functions return 0 or -errno.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "oci/process.h"
#include "protocol/guest_process.h"
#include "protocol/step.h"

struct sandbox;

#define STEP_MAX_VARIABLES 4096

/* All but `argv` may be zero. */
struct step_request {
    char *const *argv; /* ends with NULL; argv[0] is searched in the step's PATH */
    char *const *env;  /* NAME=VALUE, ending with NULL; these override the sandbox's variables */
    /*
     * USER[:GROUP], as names in the sandbox's current /etc/passwd and /etc/group or as numbers. It also gives
     * the supplementary groups, and HOME, USER and LOGNAME unless `env` has them. Only root has capabilities.
     */
    const char *user;
    const char *cwd; /* absolute, or relative to the default, which is the sandbox's working directory */
    bool in_home;    /* makes the user's home that default */

    bool terminal; /* TERM is xterm unless a variable says otherwise */
    unsigned short rows, columns;
    bool has_input;     /* otherwise standard input is empty; a terminal always has input */
    bool merges_errors; /* standard error goes to `output` too, in order */

    uint64_t timeout;    /* in nanoseconds; the broker keeps it */
    uint64_t max_output; /* in bytes */
    /*
     * The step goes on after step_close() or the caller's death, with its output discarded. Otherwise either
     * of those kills a step that has not ended. A terminal is hung up in both cases.
     */
    bool outlives_caller;
    bool wants_report; /* for `report` below, and for the processor time and the memory in the result */
};

/* Its descriptors are non-blocking and can be polled. Those that it lacks are -1. */
struct step {
    uint32_t id; /* as in the audit log; the sandbox's first is 1 */
    pid_t pid;   /* of the command, as guests see it */
    int input;   /* for step_write(); fd_close() it to give the end of file, which a terminal does not get */
    int output, errors; /* for step_read(); with a terminal there is only `output` */
    int control;        /* becomes readable when step_wait() would not block */
    int report;         /* after step_wait(): a file with what report_format_counts() has made of the step */
};

#define STEP_INIT ((struct step){.input = -1, .output = -1, .errors = -1, .control = -1, .report = -1})

/*
 * Returns once the command runs. A failure leaves nothing to close: -EBUSY if the sandbox is paused, -ESRCH
 * if it has stopped, -EAGAIN if it is full, -EINVAL for an unknown user or a malformed variable. If the
 * program cannot be run or is missing, `error->status` is 126 or 127; without a status, -ENOENT and -ENOTDIR
 * are about the working directory. The sandbox's --max-output caps that of the request.
 */
int step_start(struct sandbox *sandbox, const struct step_request *request, struct step *step,
               struct error *error);

/*
 * The same for a caller with streams of its own, in any container. It takes over `connection`, and the step
 * gets only `control`. `process` is what the request modifies; a NULL `argv` leaves its arguments.
 */
int step_start_with_streams(int connection, const struct oci_process *process,
                            const struct step_request *request, const struct guest_streams *streams,
                            struct step *step, struct error *error);

/* Reads `output` or `errors`. Returns the length, 0 at the end, or -errno (-EAGAIN if nothing is there yet).
 */
ssize_t step_read(int fd, void *data, size_t size);
/* Returns how many bytes were taken, or -errno: -EAGAIN without room, -EPIPE once nothing can read them. */
ssize_t step_write(const struct step *step, const void *data, size_t size);

enum step_target {
    STEP_COMMAND,
    STEP_ALL, /* every process of the step, also those that are left after its end */
};

/* These two do not wait for the effect. SIGKILL to STEP_ALL delays the step's end until all are gone. */
int step_signal(const struct step *step, int signal, enum step_target target, struct error *error);
int step_resize(const struct step *step, unsigned short rows, unsigned short columns, struct error *error);

/*
 * Waits for the end, for at most `timeout`, which may be 0 or TIME_NEVER: -ETIMEDOUT leaves the step running.
 * The end of the sandbox is a result too. Do not call it again after a result. A command blocks while its
 * output is not read, so poll `control` together with the streams.
 */
int step_wait(struct step *step, int64_t timeout, struct step_result *result, struct error *error);

/* Harmless on STEP_INIT, and a second time. */
void step_close(struct step *step);
