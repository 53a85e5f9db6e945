/*
 * The records of a capture's table, for the walk in table.c. A failure is remembered in `err`, and later
 * records are dropped.
 */
#pragma once

#include "sentry/fs/snapshot/table.h"

struct table_output {
    const struct table_request *request;
    struct table table;
    struct buffer pending;               /* not yet written to the file */
    struct buffer target, lower, xattrs; /* of the present node */
    uint32_t *numbers;                   /* of the base's nodes that have several names, by theirs */
    bool withheld;
    int err;
};

void table_output_begin(struct table_output *output, const struct table_request *request);
/* Frees what the output holds. Returns 0 or -errno. */
int table_output_end(struct table_output *output, struct table *out);

/*
 * Both return the node's number, which is the same for each of its names. The first returns 0 for a symlink
 * whose target the host no longer has. Its `parent` may be NULL, and `left_out` is how many of its
 * subdirectories get no entry.
 */
uint32_t table_add_node(struct table_output *output, struct overlay_node *node,
                        const struct overlay_node *parent, const char *name, uint32_t left_out);
uint32_t table_add_record(struct table_output *output, const struct snapshot_node *record);

void table_add_entry(struct table_output *output, struct snapshot_entry entry, const char *name);
void table_add_origin(void *output, const struct snapshot_origin *origin);
void table_add_tree(struct table_output *output, struct snapshot_tree tree, const char *place);
void table_add_withheld(struct table_output *output);
