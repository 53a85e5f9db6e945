/*
 * Assembles the guests' and the sentry's seccomp filters: a binary search over the call numbers, and for a
 * call whose arguments matter, its entries one after the other. libseccomp does the same job, but takes half
 * a millisecond for each filter, at every start.
 */
#pragma once

#include <seccomp.h> /* for its types alone */

#include "base/buffer.h"

/*
 * Applies when the number matches and all tests hold. Unused tests are zeroed. Entries for one call that
 * differ in action must not overlap.
 */
struct filter_entry {
    uint32_t number, action;
    struct scmp_arg_cmp tests[2];
};

struct filter_defaults {
    uint32_t other_calls;     /* for a number without an entry, and for any call of another architecture */
    uint32_t other_arguments; /* for a number with entries, of which none applies */
};

/* Appends the BPF program. `entries` holds struct filter_entry, and is sorted. Returns 0 or -errno. */
int filter_assemble(struct buffer *entries, struct filter_defaults defaults, struct buffer *program);
