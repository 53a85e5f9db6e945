/*
 * The tree as it would be after applying: the job's file where a change is not held, and otherwise the
 * host's.
 */
#pragma once

#include "rootfs-tools/changes/changeset.h"

/* Whether applying would put the job's file there. */
bool outcome_is_jobs(const struct node *node);
/* The S_IFMT bits, or 0 for nothing. */
mode_t outcome_type(struct node *node);

/* A regular file of at most `max_bytes`. The caller closes the descriptor. Returns it or -errno. */
int outcome_open(const struct changeset *set, struct node *node, uint64_t max_bytes);
/* The same for the job's file, held or not. */
int outcome_open_jobs(const struct changeset *set, const struct node *node, uint64_t max_bytes);
/* And for the host's. */
int outcome_open_hosts(struct node *node, uint64_t max_bytes);

/*
 * Follows `path` from `directory` as the kernel would, but also through names that do not exist. `visit` may
 * be NULL; it is given each node on the way before that is looked at. Returns NULL for a loop.
 */
struct node *outcome_resolve(struct changeset *set, struct node *directory, const char *path,
                             void (*visit)(struct node *));
