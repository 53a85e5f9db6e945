#include "rootfs-tools/changes/holds.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/text.h"
#include "rootfs-tools/changes/arena.h"
#include "rootfs-tools/changes/git_guard.h"
#include "rootfs-tools/changes/host.h"

static bool is_own_name(const struct node *node)
{
    return !strncasecmp(node->name, APPLY_PREFIX, strlen(APPLY_PREFIX));
}

/* A layer without records removes all that the host has there. */
static void find_removed_files(struct changeset *set)
{
    tree_for_each(node, set->top)
    {
        const struct node *parent = node->parent;
        if (node != set->top && node_clears(parent) && !is_own_name(node)) {
            node->removed = true;
            node->unchecked = parent->unchecked;
        }
        bool known = node->entry || node->lost || node_is_removal(node);
        if (node->removed && !known)
            node->unseen = !(parent && parent->unseen) && host_probe(node)->state.mode;
        else if (node_clears(node) && S_ISDIR(host_probe(node)->state.mode))
            node->host.read_err = -host_list(&set->tree, node);
    }
}

static bool matches_path(const char *glob, const char *path)
{
    const char *stars = strstr(glob, "**/");
    if (!fnmatch(glob, path, strstr(glob, "**") ? 0 : FNM_PATHNAME))
        return true;
    AUTO_BUFFER struct buffer shorter = PATH_BUFFER;
    if (stars)
        buffer_printf(&shorter, "%.*s%s", (int)(stars - glob), glob, stars + strlen("**/"));
    return stars && !fnmatch(buffer_text(&shorter), path, 0);
}

static bool matches(const struct changeset *set, const char *glob, const struct node *node)
{
    AUTO_BUFFER struct buffer path = PATH_BUFFER;
    if (!strchr(glob, '/'))
        return node == set->top ? !strcmp(glob, ".") : !fnmatch(glob, node->name, 0);
    if (*glob == '/') {
        node_append_sandbox_path(&path, node);
        return matches_path(glob, buffer_text(&path));
    }
    glob += strncmp(glob, "./", 2) != 0 ? 0 : 2;
    for (const struct node *above = node->parent; above; above = above->parent) {
        if (above != set->top && !above->is_top && above != set->tree.unplaced)
            continue;
        buffer_truncate(&path, 0);
        node_append_path(&path, node, above);
        if (matches_path(glob, buffer_text(&path)))
            return true;
    }
    return false;
}

/* Marks what one --only or --exclude matches, and returns whether there is any. */
static bool apply_glob(struct changeset *set, const char *given, bool exclude)
{
    size_t length = strlen(given);
    while (length > 1 && given[length - 1] == '/')
        length--;
    const char *glob = arena_slice(given, length);
    bool found = false;
    changeset_for_each(node, set)
    {
        /* The host's directories above the changes were not the job's, and their names mean nothing. */
        if (node->hold == HOLD_OUTSIDE ||
            (node != set->top && node_is_within(set->top, node) && node->parent) || node == set->tree.root ||
            !matches(set, glob, node))
            continue;
        found = true;
        node->selected |= !exclude;
        if (exclude)
            node->hold = HOLD_FILTER;
    }
    return found;
}

static int apply_filters(struct changeset *set, struct error *error)
{
    const struct buffer *only = &set->options->only, *exclude = &set->options->exclude;
    char *const *globs = (void *)only->data;
    for (size_t i = 0; i < only->size / sizeof(*globs); i++)
        if (!apply_glob(set, globs[i], false))
            return error_set(error, ENOENT, "--only: no change matches \"%s\"", TEXT_SHOW(globs[i]));
    globs = (void *)exclude->data;
    for (size_t i = 0; i < exclude->size / sizeof(*globs); i++)
        apply_glob(set, globs[i], true);

    changeset_for_each(node, set)
    {
        node->selected |= !only->size || (node->parent && node->parent->selected);
        if (node->parent && node->parent->hold == HOLD_FILTER)
            node->hold = HOLD_FILTER;
    }
    changeset_for_each(node, set) if (!node->selected && node->hold != HOLD_OUTSIDE) node->hold = HOLD_FILTER;
    return 0;
}

static bool is_the_layer(const struct changeset *set, struct node *node)
{
    const struct host_file *file = host_probe(node);
    return file->state.mode && file->inode == set->layer.named.st_ino &&
           file->device == set->layer.named.st_dev;
}

static enum hold own_hold(const struct changeset *set, struct node *node, bool with_host)
{
    const struct link_group *group = node->group;
    if (node != set->top && (is_own_name(node) || (with_host && is_the_layer(set, node))))
        return HOLD_RESERVED;
    /* A directory has its own entry whole, whatever is lost in it. */
    if (group ? group->lost : node->lost && !node->entry)
        return HOLD_LOST;
    bool is_device = group && (S_ISCHR(group->state.mode) || S_ISBLK(group->state.mode));
    return is_device && !set->options->keep_owners ? HOLD_DEVICE : HOLD_NONE;
}

/* A rename is applied whole or not at all, so that no file is left with neither name. */
static void hold_move_sources(struct node *node)
{
    while (node->hold && node->group && node->group->moved_from) {
        struct node *source = node->group->moved_from;
        bool only_copy = node->group->borrowed || node->group->lost;
        if (source->hold || !(only_copy ? node_is_change(source) : node_is_removal(source)))
            return;
        node_hold_all(source, HOLD_MOVE);
        node = source;
    }
}

/* What --only selects needs the directories above it. */
static void find_needed_directories(struct node *root)
{
    tree_for_each_upward(node, root)
    {
        if (node == root || !(node->needed || (!node->hold && node->entry && node_is_change(node))))
            continue;
        node->parent->needed = true;
        if (node->parent->hold == HOLD_FILTER)
            node->parent->hold = HOLD_NONE;
    }
}

int holds_decide(struct changeset *set, bool with_host, struct error *error)
{
    if (with_host)
        find_removed_files(set);
    changeset_for_each(node, set)
    {
        node->hold = node->hold ?: own_hold(set, node, with_host);
        if (node->parent && node->parent->hold)
            node->hold = node->parent->hold;
    }
    if (set->options->directory || set->options->from || set->options->dry_run) {
        changeset_for_each(node,
                           set) if (node != set->top && (!node->parent || node->parent->hold == HOLD_OUTSIDE))
            node->hold = HOLD_OUTSIDE;
    }
    if (apply_filters(set, error))
        return -error->code;
    find_needed_directories(set->tree.root);
    find_needed_directories(set->tree.unplaced);
    if (!set->options->git_hooks)
        git_guard(set);
    changeset_for_each(node, set) hold_move_sources(node);
    return 0;
}

bool hold_is_chosen(enum hold hold)
{
    return hold == HOLD_OUTSIDE || hold == HOLD_FILTER;
}

const char *hold_reason(const struct node *node)
{
    switch (node->hold) {
    case HOLD_GIT:
        return node->git_reason ?: "git would run code by it";
    case HOLD_RESERVED:
        return "the place of the job's log, report or changes";
    case HOLD_DEVICE:
        return "a device node, which only --keep-owners makes";
    case HOLD_LOST:
        return "the layer lacks a part of it";
    default:
        return "the job moved it to a place that is left out";
    }
}
