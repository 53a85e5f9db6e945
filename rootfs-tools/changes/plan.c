#include "rootfs-tools/changes/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "rootfs-tools/changes/arena.h"
#include "rootfs-tools/changes/host.h"

static void add_conflict(struct changeset *set, struct node *node, const char *reason)
{
    set->conflicts += !node->conflict;
    node->conflict = node->conflict ?: reason;
}

/* A conflict that --force cannot override. */
static void add_obstacle(struct changeset *set, struct node *node, const char *reason)
{
    add_conflict(set, node, reason);
    set->unforceable += !node->unforceable;
    node->unforceable = true;
    node->conflict = reason;
}

static const char *failure(const char *what, int code)
{
    return arena_printf("%s: %s", what, strerror(code));
}

struct owner plan_owner(const struct changeset *set, const struct node *node)
{
    const struct changes_origin *result = node_result(node), *was = &node->was, *host = &node->host.state;
    bool replaces = host->mode && result && S_ISDIR(host->mode) == S_ISDIR(result->mode);
    if (set->options->keep_owners && result &&
        (!replaces || !was->mode || was->uid != result->uid || was->gid != result->gid))
        return (struct owner){result->uid, result->gid};
    return replaces ? (struct owner){host->uid, host->gid} : (struct owner){(uid_t)-1, (gid_t)-1};
}

static bool has_its_owner(const struct changeset *set, const struct node *node)
{
    struct owner owner = plan_owner(set, node);
    return owner.uid == node->host.state.uid && owner.gid == node->host.state.gid;
}

/* A file that the job closed to its owner cannot be hashed once it is applied. Its time vouches for it. */
static bool has_result(struct node *node)
{
    const struct changes_origin *result = node_result(node);
    const struct host_file *host = &node->host;
    if (host_matches(node, result))
        return true;
    const struct entry *entry = node->group ? node->group->entry : node->entry;
    return !(result->mode & S_IRUSR) && geteuid() && host->state.mode == result->mode &&
           host->state.size == result->size && same_time(host->modified, entry->modified);
}

/* How the host's file differs from what the job saw, or NULL if it does not. */
static const char *find_host_change(const struct changeset *set, struct node *node)
{
    const struct changes_origin *was = &node->was, *result = node_result(node);
    const struct host_file *host = &node->host;
    if (node->twice)
        return "the job changed it through two --cow folders";
    if (node->unchecked || (!host->state.mode && set->into_empty))
        return NULL;
    /* A directory and a file cannot take each other's place in one step. */
    if (!host->state.mode && set->resuming && result && S_ISDIR(was->mode) != S_ISDIR(result->mode))
        return NULL;
    if (node->raced)
        return "changed on the host while the job ran";
    if (!was->mode)
        return host->state.mode ? "made on the host too" : NULL;
    if (!host->state.mode)
        return "removed on the host";
    if (host_matches(node, was))
        return NULL;
    if (host->read_err)
        return failure("cannot be compared", host->read_err);
    if ((host->state.mode ^ was->mode) & S_IFMT)
        return "replaced on the host";
    return host->state.mode != was->mode ? "its mode changed on the host" : "changed on the host";
}

static void plan_put(struct changeset *set, struct node *node)
{
    node->action = ACTION_PUT;
    const char *change = find_host_change(set, node);
    if (change && (node->twice || !has_result(node)))
        add_conflict(set, node, change);
}

static void plan_removal(struct changeset *set, struct node *node)
{
    mode_t mode = node->host.state.mode;
    if (!mode)
        return;
    const char *change = find_host_change(set, node);
    if (change)
        add_conflict(set, node, change);
    /* A file of another type is one that the job never saw. */
    if (!node->was.mode || !((mode ^ node->was.mode) & S_IFMT))
        node->action = ACTION_REMOVE;
}

/* The job's and the host's changes to a directory's attributes conflict only where both changed the same. */
static void plan_adjustment(struct changeset *set, struct node *node)
{
    const struct changes_origin *result = node_result(node), *was = &node->was;
    if (!node_is_change(node))
        return;
    const struct changes_origin *host = &host_hash(node)->state;
    bool known = S_ISDIR(was->mode);
    bool mode = host->mode != result->mode && (!known || was->mode != result->mode);
    bool xattrs =
        host->xattrs != result->xattrs && (known ? was->xattrs != result->xattrs : result->xattrs != 0);
    if (mode || xattrs || !has_its_owner(set, node))
        node->action = ACTION_ADJUST;
    if (node->unchecked || set->into_empty)
        return;
    /*
     * An interrupted apply can have set a part of the extended attributes, and left the directory opened up.
     */
    mode &= !set->resuming || host->mode != (was->mode | S_IRWXU);
    xattrs &= !set->resuming;
    if ((mode && host->mode != was->mode) || (xattrs && (!known || host->xattrs != was->xattrs)))
        add_conflict(set, node,
                     known ? "its attributes changed on the host"
                           : "made on the host too, with other attributes");
}

static void plan_directory(struct changeset *set, struct node *node)
{
    mode_t mode = node->host.state.mode;
    if (S_ISDIR(mode)) {
        if (node->entry)
            plan_adjustment(set, node);
    } else if (!node->entry) {
        node->action = ACTION_PUT;
        if (mode && (!node_is_removal(node) || find_host_change(set, node)))
            add_conflict(set, node, "is no folder on the host");
    } else if (node->needed || node_is_change(node)) {
        plan_put(set, node);
    }
}

/* Nothing can be seen in a directory that the job closed to its owner. It gets that mode last of all. */
static bool is_finished_and_closed(struct node *node)
{
    const mode_t open = S_IRUSR | S_IXUSR;
    const struct host_file *host = &node->host;
    return geteuid() && node->entry && S_ISDIR(host->state.mode) && (host->state.mode & open) != open &&
           host->state.mode == node_result(node)->mode && node->was.mode != host->state.mode &&
           same_time(host->modified, node->entry->modified);
}

static void plan_node(struct changeset *set, struct node *node)
{
    if (!node->entry && !node->needed && !node->unseen && !node_is_removal(node))
        return;
    if (node->host.err)
        add_obstacle(set, node, failure("cannot be looked at", node->host.err));
    else if (S_ISDIR(node->host.state.mode) && node_clears(node) && node->host.read_err)
        add_obstacle(set, node, failure("cannot be listed", node->host.read_err));
    else if (node->group)
        plan_put(set, node);
    else if (node->entry || node->needed)
        plan_directory(set, node);
    else if (node->unseen)
        add_conflict(set, node, "the job removed its folder without seeing it");
    else
        plan_removal(set, node);
}

static bool is_group_applied(const struct changeset *set, const struct link_group *group)
{
    const struct host_file *model = NULL;
    group_for_each_name(node, group)
    {
        if (node->hold)
            continue;
        const struct host_file *host = host_probe(node);
        model = model ?: host;
        if (host->inode != model->inode || host->device != model->device ||
            (host->links > group->count && !group->moved_from) ||
            !same_time(host->modified, group->entry->modified) || !has_its_owner(set, node) ||
            !has_result(node))
            return false;
    }
    return true;
}

/* The layer has no record of the file, or lacks it altogether, so it is whatever the host has. */
static void adopt_host_file(struct link_group *group, struct node *source, bool with_attributes)
{
    const struct host_file *host = host_hash(source);
    group->state.size = host->state.size;
    group->state.contents = host->state.contents;
    if (with_attributes) {
        group->state = host->state;
        group->entry->modified = host->modified;
    }
}

static bool has_contents(struct node *node, const struct changes_origin *state)
{
    const struct host_file *host = host_hash(node);
    return !host->read_err && same_contents(&host->state, state);
}

static void choose_borrowed_source(struct changeset *set, struct link_group *group, struct node *name)
{
    struct node *source = group->backup ?: group->moved_from;
    mode_t mode = node_is_within(source, set->top) ? host_probe(source)->state.mode : 0;
    const char *old = changeset_name(set, group->moved_from);
    if (!S_ISREG(mode))
        add_obstacle(set, name,
                     arena_printf("its contents are those of %s, which is no such file here", old));
    else if (name->unchecked && mode & (S_ISUID | S_ISGID) && !set->options->keep_owners)
        add_obstacle(set, name, arena_printf("a hard link to the set-id file %s is not permitted", old));
    else if (!name->unchecked && !has_contents(source, &group->state))
        add_conflict(set, name, arena_printf("the job moved it from %s, which has changed on the host", old));
    if (name->unforceable)
        return;
    adopt_host_file(group, source, name->unchecked);
    group->source = source;
}

/*
 * A file that the job only moved stays the same file, with its owner and its hard links, and takes no room.
 */
static void choose_source(struct changeset *set, struct link_group *group, struct node *name)
{
    if (group->borrowed)
        choose_borrowed_source(set, group, name);
    struct node *source = group->backup ?: group->moved_from;
    if (!group->moved_from || name->unforceable || !node_is_within(source, set->top))
        return;
    const struct changes_origin *result = &group->state, *was = &group->moved_from->was;
    bool leaves =
        group->backup || name->unchecked || source->action == ACTION_REMOVE || source->action == ACTION_PUT;
    bool same_owner =
        !set->options->keep_owners || name->unchecked || (result->uid == was->uid && result->gid == was->gid);
    group->links_source = leaves && same_owner &&
                          same_time(host_probe(source)->modified, group->entry->modified) &&
                          host_matches(source, result);
    if (group->links_source)
        group->source = source;
}

static struct node *first_name_to_put(const struct link_group *group)
{
    group_for_each_name(node, group) if (node->action == ACTION_PUT) return node;
    return NULL;
}

static void plan_group(struct changeset *set, struct link_group *group)
{
    struct node *name = first_name_to_put(group);
    if (!name)
        return;
    if (name->unchecked && group->borrowed)
        choose_borrowed_source(set, group, name);
    if (!is_group_applied(set, group)) {
        choose_source(set, group, name);
        return;
    }
    group_for_each_name(node, group) node->action = ACTION_NONE;
}

static bool is_mine(const struct node *node)
{
    return !geteuid() || node->host.state.uid == geteuid();
}

static void check_writable(struct changeset *set, struct node *directory)
{
    int fd = host_directory(directory);
    int code = fd < 0 ? -fd : faccessat(fd, ".", W_OK | X_OK, AT_EACCESS) ? errno : 0;
    if (code && (code != EACCES || !is_mine(directory)))
        add_obstacle(set, directory, failure("cannot be written in", code));
}

/* Finds what would make an action fail. Children come first. */
static void check_action(struct changeset *set, struct node *node)
{
    const struct host_file *host = host_probe(node);
    struct node *parent = node->parent;
    if (node->occupied && node->action == ACTION_REMOVE)
        node->action = ACTION_NONE;
    if (node->occupied && node->action == ACTION_PUT)
        add_obstacle(set, node, "the job left a file here, and the host's folder has files that stay");
    if (node->names_change)
        check_writable(set, node);
    if (node->action == ACTION_ADJUST && !is_mine(node))
        add_obstacle(set, node, "only its owner can change its attributes");
    if (node == set->top)
        return;

    if (host->state.mode && node->action != ACTION_REMOVE)
        parent->occupied = true;
    if ((node->action != ACTION_PUT && node->action != ACTION_REMOVE) || parent->action == ACTION_PUT) {
        parent->names_change |= node->action == ACTION_REMOVE;
        return;
    }
    parent->names_change = true;
    if (host->pinned)
        add_obstacle(set, node, "is a mount point, or immutable");
    if (host->state.mode && parent->host.state.mode & S_ISVTX && !is_mine(parent) && !is_mine(node))
        add_obstacle(set, node, "is another user's, in a sticky folder");
}

static void drop_set_id(struct changeset *set, struct link_group *group)
{
    set->dropped_set_id += !!(group->state.mode & (S_ISUID | S_ISGID));
    group->state.mode &= ~(mode_t)(S_ISUID | S_ISGID);
}

void plan_make(struct changeset *set)
{
    struct node *top = set->top;
    tree_for_each(node, top) node->needed = false;
    tree_for_each_upward(node, top) if (node != top && !node->hold &&
                                        (node->needed || (node->entry && node_is_change(node))))
        node->parent->needed = true;

    for (struct node *node = top; node;) {
        host_probe(node);
        bool finished = is_finished_and_closed(node);
        if (!node->hold && node->group && !set->options->keep_owners)
            drop_set_id(set, node->group);
        if (!node->hold && !finished)
            plan_node(set, node);
        node = finished ? tree_next_beside(node, top) : tree_next(node, top);
    }
    changeset_for_each(node, set) if (node->group && node->group->first == node) plan_group(set, node->group);
    tree_for_each_upward(node, top) check_action(set, node);
}

/* The drafts change the time of a directory that stays, and opening it up changes its mode. */
static bool is_as_planned(struct node *node)
{
    if (!host_is_unchanged(node, true))
        return false;
    if (!S_ISDIR(node->host.state.mode))
        return true;
    const struct host_file now = host_look(node);
    return (node->opened || now.state.mode == node->host.state.mode) &&
           (node->action == ACTION_ADJUST || same_time(now.modified, node->host.modified));
}

void plan_recheck(struct changeset *set)
{
    set->conflicts = 0;
    tree_for_each(node, set->top)
    {
        node->conflict = NULL;
        bool inside_draft = node != set->top && node->parent->action == ACTION_PUT && !node->host.state.mode;
        if (node->action && !inside_draft && !is_as_planned(node))
            add_conflict(set, node, "changed on the host just now");
    }
}
