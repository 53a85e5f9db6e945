/*
 * Starts the broker's two children, each confined before it does anything else. The sentry serves the guests'
 * system calls. The spawner is the template process from which the sentry clones guests (see spawner.c).
 */
#pragma once

#include <sched.h>

#include "broker/setup.h"

/* Each child unshares these itself: they are slow to create, and this way the two do it in parallel. */
#define SPAWN_NAMESPACES (CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

/*
 * Fills in the setup's `injection_sockets`, and closes the broker's copies of the sentry's ends of the
 * channels. Until spawn_guest_procfs(), the broker's children are born in the sentry's pid namespace.
 */
int spawn_sentry(struct sandbox_setup *setup, pid_t *pid, struct error *error);

#define SENTRY_NAME "csbx-sentry"
#define SPAWNER_NAME "csbx-spawner"

struct spawner {
    pid_t pid, pid_for_sentry;
    int channel; /* the caller closes it */
};

/* Forks the spawner, which confines itself in all but its filter and then waits for spawner_release(). */
int spawner_fork(const struct sandbox_setup *setup, struct spawner *spawner, struct error *error);
/* Tells the spawner that the sentry is tracing it, so that it can install its filter. */
void spawner_release(const struct spawner *spawner);
/* Replaces `error` with the spawner's own, if it has reported one. */
void spawner_explain_failure(const struct spawner *spawner, struct error *error);

/* Returns a procfs of the pid namespace whose pid 1 is `init`, or -errno. */
int spawn_guest_procfs(pid_t init);

/* Each returns a sealed memfd that can be executed, or -errno. */
int sealed_program_open(const char *name, const void *bytes, size_t size);
int sentry_image_open(void);
int stub_image_open(void);
int spawner_image_open(const struct buffer *filter, bool notify);
