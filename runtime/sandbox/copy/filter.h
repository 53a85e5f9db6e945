/*
 * The sink that stands between every copy's source and its destination. It takes out what is never copied,
 * reports that and the source's problems, and clears set-id bits.
 */
#pragma once

#include "runtime/sandbox/copy.h"
#include "runtime/sandbox/files/tree.h"

struct copy_filter {
    struct tree_sink sink;
    struct tree_sink *next;
    const struct copy_request *request;
    const char *source; /* the top's name in messages */
    /* The host's directory that the copy fills, once that is known. Copying it too would never end. */
    const struct files_status *target;
    unsigned skipped_depth; /* how many directories are open from that one down */
    uint64_t reported, failures;
};

struct copy_filter copy_filter_create(const struct copy_request *request, const char *source,
                                      struct tree_sink *next, const struct files_status *target);
/* Returns `err`, or if that is 0 and something could not be read, -ENODATA. */
int copy_filter_finish(const struct copy_filter *filter, int err, struct error *error);
