/* Finding out whether seccomp notification works on this kernel. */
#pragma once

#include <stdbool.h>

enum notify_support {
    NOTIFY_WORKS,
    NOTIFY_UNAVAILABLE,   /* before Linux 5.19, or a filter above us has the one listener */
    NOTIFY_LOSES_RESULTS, /* a reply that races with a signal is dropped */
    NOTIFY_UNDECIDED,     /* the probe could not bring that race about */
};

/*
 * Tries it out in a child process, with `race` for lost results too, which takes some tens of milliseconds.
 * Without `killable`, which guests' filters always are, every kernel loses them.
 */
enum notify_support probe_notify_support(bool killable, bool race);
