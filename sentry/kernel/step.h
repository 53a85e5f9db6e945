/*
 * The steps (protocol/step.h) that processes belong to. A child joins its parent's step, and a process leaves
 * it only by exiting. The step's streams and terminal hold references to it too, and count its output.
 * sentry/boot/launched_steps.c starts steps and reports on them. Linux's counterpart is a cgroup, with
 * cgroup.kill.
 */
#pragma once

#include "protocol/step.h"
#include "sentry/kernel/task.h"

struct step {
    uint32_t id;
    unsigned references;
    uint64_t max_output; /* or 0 */
    bool outlives_caller;

    size_t process_count;
    bool killed;       /* a process that joins from now on is killed at once */
    bool lost_process; /* one has been killed from outside the sandbox, perhaps for its memory */
    bool closed;       /* the command has ended, so the streams lead nowhere */
    struct step_usage usage;
    uint64_t memory; /* as memory/greedy_step.c has last measured it */
    /* Woken when a process exits, and when `killed` or `closed` is set. */
    struct wait_queue changes;
};

/* NULL without memory. */
struct step *step_create(uint32_t id, const struct step_options *options);
/* Both accept NULL. */
struct step *step_get(struct step *step);
void step_put(struct step *step);

/* `step` may be NULL. */
void step_add_process(struct step *step, struct process *process);
/* Call when the process has exited. Harmless if it is in no step. */
void step_remove_process(struct process *process);

/* Signals every process, as from outside the sandbox. */
void step_signal_all(struct step *step, int signal);
void step_close_streams(struct step *step);

/*
 * audit_write_output() for a stream of `step`, which may be NULL. Beyond its `max_output` this drops the
 * bytes and kills the step, whose `usage.output` is then one above the limit.
 */
ssize_t step_write_output(struct step *step, int fd, const void *data, size_t size);
