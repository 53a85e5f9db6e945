/*
 * Maps oom_score_adj between guests and the host. Guests see the score that was asked for. On the host they
 * are 500 above broker and sentry, so that they are killed first; scores above zero are halved to leave room,
 * which keeps containers in their order.
 */
#pragma once

/* The runtime sets both before it makes the plan. */
struct oom_scores {
    int container; /* what guests see, unless their own process says otherwise */
    int runtime;   /* the host's, of broker and sentry */
};
extern struct oom_scores oom_scores;

int oom_score_for_runtime(int asked);
/* The host's score for a guest that sees `seen`. None can come closer to the runtime's than it started. */
int oom_score_for_guest(int seen);
