/*
 * A folder that is still where the lower tree has it gives only its changed entries. One that was made or
 * moved gives all that is in it, and is marked opaque if it has taken the place of another.
 */
#include "sentry/fs/tmpfs/changes.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "policy/changes.h"
#include "sentry/fs/tmpfs/layer_writer.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/vfs/names.h"

/* The files may have used up the budget, and there are no guests left to need the memory. */
#define MEMORY_FOR_EXPORT (256 * MIB)

struct tracked {
    struct list link;
    struct dentry *root;
    const char *destination;
};

static struct list all_tracked = LIST_INIT(all_tracked);
static const struct oci_files *made_up_files;

/* A file on the way down from the top of a mount. */
struct level {
    struct level *parent;
    struct dentry *dentry;
    struct dentry *before; /* what the lower tree has at this path, if that is known and needed */
    size_t length;         /* of its path */
    bool whole, written;
};

struct export
{
    struct layer_writer writer;
    char path[PATH_MAX]; /* without the first slash; after a failure, where that was */
    size_t left_out;
};

int changes_track(struct dentry *root, const char *destination)
{
    struct tracked *tracked = memory_alloc(sizeof(*tracked));
    if (!tracked)
        return -ENOMEM;
    *tracked = (struct tracked){.root = dentry_get(root), .destination = destination};
    list_append(&all_tracked, &tracked->link);
    return 0;
}

void changes_begin(const struct oci_files *made_up)
{
    made_up_files = made_up;
    list_for_each (tracked, &all_tracked, struct tracked, link)
        tmpfs_of(tmpfs_node(tracked->root))->notes_changes = true;
}

/* The root's /tmp and made-up files are none of the job's results. */
static bool is_scratch(const struct export *export, const struct level *level)
{
    while (level->parent)
        level = level->parent;
    if (level->length)
        return false;
    for (size_t i = 0; i < made_up_files->count; i++)
        if (!S_ISDIR(made_up_files->items[i].mode) && !strcmp(made_up_files->items[i].path + 1, export->path))
            return true;
    return !strcmp(export->path, "tmp");
}

static int set_path(struct export *export, const struct level *dir, const char *prefix, const char *name)
{
    size_t room = sizeof(export->path) - dir->length;
    int length = snprintf(export->path + dir->length, room, "%s%s%s", dir->length ? "/" : "", prefix, name);
    return (size_t)length < room ? 0 : -ENAMETOOLONG;
}

/* Writes the file, after those folders above it that have not been written yet. */
// NOLINTNEXTLINE(misc-no-recursion): a path has at most PATH_MAX / 2 components
static int write_level(struct export *export, struct level *level)
{
    if (!level || level->written || !level->length)
        return 0;
    int err = write_level(export, level->parent);
    if (err)
        return err;
    level->written = true;
    char cut = export->path[level->length];
    export->path[level->length] = '\0';
    err = layer_writer_add(&export->writer, export->path, level->dentry);
    export->path[level->length] = cut;
    return err;
}

static int write_marker(struct export *export, struct level *dir, const char *prefix, const char *name)
{
    int err = set_path(export, dir, prefix, name);
    if (!err)
        err = write_level(export, dir);
    return err ? err : layer_writer_add_marker(&export->writer, export->path);
}

static int look_up_before(const struct level *dir, const char *name, struct dentry **out)
{
    if (!dir->before || !S_ISDIR(dir->before->inode->mode))
        return 0;
    int err = dentry_lookup(NULL, dir->before, name, out);
    return err == -ENOENT ? 0 : err;
}

static int visit(struct export *export, struct level *level);

// NOLINTNEXTLINE(misc-no-recursion)
static int visit_name(struct export *export, struct level *dir, const char *name)
{
    int err = set_path(export, dir, "", name);
    if (err || is_scratch(export, dir))
        return err;
    AUTO_DENTRY struct dentry *child = NULL;
    AUTO_DENTRY struct dentry *before = NULL;
    err = dentry_lookup(NULL, dir->dentry, name, &child);
    if (!err || err == -ENOENT)
        err = dir->whole ? 0 : look_up_before(dir, name, &before);
    if (err || (!child && !before) || (child && child->mounted_on))
        return err;
    if (!strncmp(name, CHANGES_WHITEOUT, strlen(CHANGES_WHITEOUT))) {
        export->left_out++;
        return 0;
    }
    /* A layer cannot hold a socket. */
    if (!child || S_ISSOCK(child->inode->mode))
        return before ? write_marker(export, dir, CHANGES_WHITEOUT, name) : 0;
    return visit(export, &(struct level){dir, child, before, strlen(export->path), dir->whole, false});
}

// NOLINTNEXTLINE(misc-no-recursion)
static int visit_all(struct export *export, struct level *dir)
{
    AUTO_BUFFER struct buffer names = BUFFER_INIT(GIB);
    int err = names_list(dir->dentry, &names);
    names_for_each (name, &names)
        if (!err)
            err = visit_name(export, dir, name);
    return err;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int visit(struct export *export, struct level *level)
{
    const struct tmpfs_node *node = tmpfs_node(level->dentry);
    int err = level->whole || node->changed ? write_level(export, level) : 0;
    if (err || !S_ISDIR(node->inode.mode))
        return err;
    const struct dentry *lower = overlay_lower(level->dentry), *before = level->before;
    bool in_place = !level->parent || (lower && before && lower->inode == before->inode);
    if (!level->whole && node->changed && !in_place) {
        level->whole = true;
        if (before && S_ISDIR(before->inode->mode))
            err = write_marker(export, level, CHANGES_OPAQUE, "");
    }
    if (level->whole)
        return err ? err : visit_all(export, level);
    list_for_each (entry, &node->entries, struct tmpfs_entry, link)
        if (!err)
            err = visit_name(export, level, entry->name);
    return err;
}

static int visit_tracked(struct export *export, const struct tracked *tracked)
{
    struct level top = {.dentry = tracked->root, .before = overlay_lower(tracked->root)};
    int err = set_path(export, &top, "", tracked->destination + strspn(tracked->destination, "/"));
    top.length = strlen(export->path);
    return err ? err : visit(export, &top);
}

void changes_send(int pipe)
{
    struct export export = {0};
    layer_writer_init(&export.writer, pipe);
    int err = 0;
    memory_set_budget(memory_in_use() + MEMORY_FOR_EXPORT);
    vfs_epoch++;
    list_for_each (tracked, &all_tracked, struct tracked, link)
        if (!err)
            err = visit_tracked(&export, tracked);
    if (!err && export.left_out)
        log_warning("--changes: a layer cannot hold names that start with \"" CHANGES_WHITEOUT
                    "\"; left out %zu",
                    export.left_out);
    err = layer_writer_end(&export.writer, err);
    /* The reader says why it has stopped. */
    if (err && err != -EPIPE)
        log_error("--changes: /%s: %s", TEXT_SHOW(export.path), strerror(-err));
}
