/* How the broker makes the sentry and the first guest, each confined before it does anything else. */
#pragma once

#include "sentry/sentry.h"

/*
 * Fills in the setup's loan sockets, and closes the broker's copies of the sentry's ends of the channels. All
 * later children of the broker are born in the sentry's pid namespace.
 */
int spawn_sentry(struct sentry_setup *setup, pid_t *pid, struct error *error);

struct guest_start {
    pid_t pid;            /* as the broker sees it */
    pid_t pid_for_sentry; /* and as the sentry does */
    int procfs;           /* of the guests' pid namespace */
    int identity;         /* a socket of the guest's making */
    int channel;
};

#define GUEST_START_INIT ((struct guest_start){.procfs = -1, .identity = -1, .channel = -1})

/* Leaves the guest confined in all but its filter, and waiting for guest_release(). */
int spawn_guest(const struct sentry_setup *setup, struct guest_start *start, struct error *error);
/* The sentry is tracing it now, so it can install the filter and call execve. */
void guest_release(const struct guest_start *start);
/* Replaces `error` with the guest's own, if it has reported one. */
void guest_explain_failure(const struct guest_start *start, struct error *error);
void guest_start_close(struct guest_start *start);

/* A sealed memfd with the stub in it, or -errno. */
int stub_image_open(void);
