/*
 * The paths that the changes concern, as a tree in the host's terms: its root is the host's "/". A node says
 * what the job saw there, what the job left, what the host has now, and what is to be done. Changes that have
 * no place on the host hang from a second root, which stands for the sandbox's "/".
 *
 * A path can be 16,000 names deep, so nothing recurses over the tree.
 */
#pragma once

#include <sys/stat.h>

#include "base/map.h"
#include "rootfs-tools/changes/layer.h"

/* Why a change is not applied. */
enum hold {
    HOLD_NONE,
    HOLD_OUTSIDE,  /* it is not in the directory that is applied to */
    HOLD_FILTER,   /* --only or --exclude */
    HOLD_GIT,      /* git would run code by it */
    HOLD_RESERVED, /* the log, the report, the layer, or a name that applying uses itself */
    HOLD_DEVICE,
    HOLD_LOST, /* the layer lacks a part of what the job left there */
    HOLD_MOVE, /* the job moved this file to a place that is held */
};

enum action {
    ACTION_NONE,
    ACTION_REMOVE,
    ACTION_PUT,    /* a draft takes the place of what is there */
    ACTION_ADJUST, /* an existing directory gets the attributes that the job changed */
};

/* What the host has at a path. `state.mode` is 0 for nothing. */
struct host_file {
    struct changes_origin state; /* with `contents` and `xattrs` only once `hashed` */
    struct timespec modified, changed;
    dev_t device;
    ino_t inode;
    uint32_t links;
    int err;      /* why it could not be looked at */
    int read_err; /* why it could not be hashed */
    bool probed, hashed;
    bool pinned; /* a mount point, or immutable: it can be neither replaced nor removed */
    bool recent; /* it changed just before it was probed, so another change could leave the same times */
};

/* A file that is no directory, with all the names that the job left it under. */
struct link_group {
    struct entry *entry;         /* the first name's */
    struct changes_origin state; /* what the job left */
    struct node *first;          /* the names are chained by `next_link` */
    size_t count, applied_names;
    struct node *moved_from; /* where the host had it, if the job moved it */
    bool borrowed;           /* the layer lacks its contents, which are the host's at `moved_from` */
    bool lost;

    struct node *source; /* the host's file that it is made from, in place of the layer's bytes */
    bool links_source;   /* it is that very file, and no copy */
    struct node *backup; /* a further name for `source`, which outlasts an interrupted apply */
    struct node *staged; /* the first name that has been made */
};

struct node {
    struct node *parent, *first_child, *last_child, *next;
    struct map_node by_name;
    const char *name;
    uint32_t depth;

    /* From the layer */
    const char *path;    /* in the sandbox, without the first slash; NULL if the layer does not name it */
    struct entry *entry; /* NULL if the job left nothing here */
    struct link_group *group; /* with an entry that is no directory */
    struct node *next_link;
    struct node *moved_from;
    struct changes_origin was;     /* `mode` is 0 without a record */
    struct applied_state *applied; /* of a CHANGES_APPLIED record, or NULL */
    const char *lost;              /* what the layer lacks of it, and why */
    bool raced, borrowed;
    bool unchecked;      /* the layer's version has no records */
    bool twice;          /* the job reached it by two mounts */
    bool removed;        /* what was here is gone, unless there is an entry */
    bool emptied;        /* the same for all that was below */
    bool emptied_before; /* and that has been applied already */
    bool is_top;         /* of a --cow directory, or of --from */

    /* host.h */
    struct host_file host;
    int fd;
    struct node *toward; /* the child that is being opened */

    /* The plan */
    enum hold hold;
    enum action action;
    const char *conflict;
    const char *git_reason;
    bool unforceable;
    bool selected;     /* by --only */
    bool unseen;       /* the host has it in a directory that the job removed, and the job did not see it */
    bool needed;       /* a directory in which, at any depth, something is put */
    bool occupied;     /* a directory in which something stays */
    bool names_change; /* a directory of the host's in which names are made or removed */
    uint8_t git_roles; /* those in which git_guard.c has examined it */

    /* Applying */
    const char *draft; /* its name beside its place, until it is renamed */
    bool opened;       /* a directory whose mode has been opened up to its owner */

    /* Listing */
    size_t changes_below, shown_below;
    bool folded;
};

struct tree {
    struct node *root, *unplaced;
    struct map by_name;
};

void tree_init(struct tree *tree);
void tree_free(struct tree *tree);

/* Both make the nodes that are missing. `path` has no "..". */
struct node *tree_child(struct tree *tree, struct node *directory, const char *name);
struct node *tree_descend(struct tree *tree, struct node *directory, const char *path);

/* The next node below `top`, with parents before their children. The second passes over those of `node`. */
struct node *tree_next(const struct node *node, const struct node *top);
struct node *tree_next_beside(const struct node *node, const struct node *top);
/* The same with children first. NULL gives the first node. */
struct node *tree_next_upward(const struct node *node, struct node *top);

#define tree_for_each(item, top) for (struct node *item = (top); item; item = tree_next(item, top))
#define tree_for_each_upward(item, top) for (struct node *item = NULL; (item = tree_next_upward(item, top));)
#define tree_for_each_child(item, directory) \
    for (struct node *item = (directory)->first_child; item; item = item->next)
#define group_for_each_name(item, group) \
    for (struct node *item = (group)->first; item; item = item->next_link)

bool node_is_within(const struct node *node, const struct node *top);
/* The path from `top`, which is at or above it, without a first slash. */
void node_append_path(struct buffer *out, const struct node *node, const struct node *top);
/* The absolute path that the job had it at. */
void node_append_sandbox_path(struct buffer *out, const struct node *node);
#define PATH_BUFFER BUFFER_INIT(MIB)

/* What the job left, or NULL for nothing. */
const struct changes_origin *node_result(const struct node *node);
/* Whether the job removed what it saw here, and left nothing. */
bool node_is_removal(const struct node *node);
/* Whether all that was below it is gone, but for what has an entry. */
bool node_clears(const struct node *node);
/* Whether the job changed it. A directory is not changed by what happens in it. */
bool node_is_change(const struct node *node);
/* Holds `top` and all below it, where nothing else holds them. */
void node_hold_all(struct node *top, enum hold hold);

/* By type, mode, contents and extended attributes; never by time or owner. */
bool same_state(const struct changes_origin *a, const struct changes_origin *b);
bool same_contents(const struct changes_origin *a, const struct changes_origin *b);
