#include "sentry/vfs/walk.h"

#include <errno.h>
#include <string.h>

#include "sentry/vfs/access_time.h"
#include "sentry/vfs/cacheability.h"
#include "sentry/vfs/denial.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/name_cache.h"
#include "sentry/vfs/permission.h"

/* Also bounds the recursion below. */
#define MAX_SYMLINKS 40

struct walker {
    struct caller *caller;
    unsigned flags;
    const struct path *root;
    struct path here;
    int symlinks;
    struct last_step *missing; /* where to report a name that does not exist */
    int refusal;               /* by a rule on paths; it overrides any other error */
};

static void walker_put(struct walker *walker)
{
    path_put(&walker->here);
}

/* Takes over `to`. */
static int walker_move(struct walker *walker, struct path to)
{
    bool crossed = walker->here.mount && walker->here.mount != to.mount;
    path_put(&walker->here);
    walker->here = to;
    return crossed && walker->flags & WALK_NO_MOUNTS ? -EXDEV : 0;
}

/*
 * Applies --deny-path and --hide. A rule that covers a directory covers all below it, so the walk need check
 * only where it ends or turns: at the last component, a failure, a symlink and "..". `name` is an entry of
 * the current directory, or NULL. `last` is set for the path that the caller has named, and not for one on
 * the way to it. A failed walk for attributes counts as ended, since being missing, or not being a directory,
 * is itself an attribute of a denied file.
 */
static int check_rules(struct walker *walker, const char *name, bool last)
{
    if (denial_is_active() && !walker->refusal)
        walker->refusal =
            denial_check(walker->caller, (struct place){&walker->here, name},
                         last ? walker->flags : walker->flags & ~(WALK_ATTRIBUTES | WALK_CREATES));
    return walker->refusal;
}

static int check_searchable(struct walker *walker)
{
    if (!S_ISDIR(walker->here.dentry->inode->mode))
        return -ENOTDIR;
    return permission_check(walker->caller, walker->here.dentry, X_OK);
}

static int resolve(struct walker *walker, const char *text, bool follow, bool final);

/* `walker->here` is the directory that holds `link`. */
// NOLINTNEXTLINE(misc-no-recursion): at maximum MAX_SYMLINKS deep
static int follow_link(struct walker *walker, struct dentry *link, bool final)
{
    const struct inode_ops *ops = link->inode->ops;
    if (++walker->symlinks > MAX_SYMLINKS || walker->flags & WALK_NO_SYMLINKS ||
        walker->here.mount->flags & MS_NOSYMFOLLOW)
        return -ELOOP;
    if (ops->jump) {
        if (walker->flags & WALK_NO_MAGIC_LINKS)
            return -ELOOP;
        if (walker->flags & (WALK_BENEATH | WALK_IN_ROOT))
            return -EXDEV;
        struct path target;
        int err = ops->jump(walker->caller, link, &target);
        return err ? err : walker_move(walker, target);
    }
    if (walker->caller->is_task)
        access_time_touch(&(struct path){walker->here.mount, link});
    char target[PATH_MAX];
    int err = name_cache_readlink(walker->caller, link, target);
    return err ? err : resolve(walker, target, true, final);
}

static int step_up(struct walker *walker)
{
    if (walker->flags & WALK_BENEATH && path_equal(&walker->here, walker->root))
        return -EXDEV;
    if (check_rules(walker, NULL, false))
        return walker->refusal;
    struct path parent = path_get(&walker->here);
    path_up(&parent, walker->root);
    cacheability_depend_on(walker->caller, parent.dentry, ASPECT_NAMES);
    return walker_move(walker, parent);
}

// NOLINTNEXTLINE(misc-no-recursion)
static int step(struct walker *walker, const struct last_step *next, bool follow, bool final)
{
    if (next->kind == LAST_DOT_DOT)
        return step_up(walker);
    if (next->kind != LAST_NAME)
        return final ? check_rules(walker, NULL, false) : 0;
    if (final && walker->flags & WALK_CREATES_FILE && next->trailing_slash)
        return -EISDIR;

    AUTO_PATH struct path child = {walker->here.mount, NULL};
    enum name_cache_use use = NAME_CACHE_ANY;
    if (final && !(walker->flags & WALK_TYPE_ONLY))
        use = follow ? NAME_CACHE_SYMLINKS : NAME_CACHE_NONE;
    int err = name_cache_lookup(walker->caller, walker->here.dentry, next->name, use, &child.dentry);
    if (err && check_rules(walker, next->name, final || walker->flags & WALK_ATTRIBUTES))
        return walker->refusal;
    if (err == -ENOENT && walker->missing) {
        *walker->missing = *next;
        walker->missing->more_follows = !final;
        walker->missing->dir = path_get(&walker->here);
    }
    if (err)
        return err;
    path_enter_mounts(&child);
    if (follow && S_ISLNK(child.dentry->inode->mode))
        return check_rules(walker, next->name, final) ?: follow_link(walker, child.dentry, final);
    return walker_move(walker, path_get(&child));
}

/* Moves to the directory of the last component of `text`, and describes that component in `last`. */
// NOLINTNEXTLINE(misc-no-recursion)
static int resolve_to_parent(struct walker *walker, const char *text, struct last_step *last)
{
    if (!*text)
        return -ENOENT;
    if (*text == '/') {
        int err = walker->flags & WALK_BENEATH ? -EXDEV : walker_move(walker, path_get(walker->root));
        if (err)
            return err;
        text += strspn(text, "/");
    }
    *last = (struct last_step){.kind = LAST_ROOT};
    while (*text) {
        int err = check_searchable(walker);
        if (err)
            return err;
        size_t length = strcspn(text, "/");
        if (length > NAME_MAX)
            return -ENAMETOOLONG;
        *(char *)mempcpy(last->name, text, length) = '\0';
        last->kind = !strcmp(last->name, ".")    ? LAST_DOT
                     : !strcmp(last->name, "..") ? LAST_DOT_DOT
                                                 : LAST_NAME;
        last->trailing_slash = text[length] == '/';
        text += length + strspn(text + length, "/");
        err = *text ? step(walker, last, true, false) : 0;
        if (err)
            return err;
    }
    return 0;
}

/* `final` if nothing remains to be resolved after `text`. */
// NOLINTNEXTLINE(misc-no-recursion)
static int resolve(struct walker *walker, const char *text, bool follow, bool final)
{
    struct last_step last;
    int err = resolve_to_parent(walker, text, &last);
    if (!err)
        err = step(walker, &last, follow || last.trailing_slash, final);
    if (!err && last.trailing_slash && !S_ISDIR(walker->here.dentry->inode->mode))
        return -ENOTDIR;
    return err;
}

static struct walker walker_start(struct caller *caller, const struct location *location)
{
    /* A walk always sees the host's current state, even when the sentry makes it outside a system call. */
    caller_begin(caller);
    /*
     * A descriptor number can come to mean another directory with no change to any file, so a result that is
     * relative to one cannot be cached.
     */
    if (location->start)
        cacheability_forbid(caller);
    const struct path *start = location->start ? location->start : &caller->fs->cwd->path;
    bool scoped = location->flags & (WALK_BENEATH | WALK_IN_ROOT);
    struct walker walker = {caller, location->flags, .root = scoped ? start : &caller->fs->root->path};
    walker.here = path_get(*location->text == '/' ? walker.root : start);
    return walker;
}

int walk_for_create(struct caller *caller, const struct location *location, struct path *out,
                    struct last_step *missing)
{
    CLEANUP(walker_put) struct walker walker = walker_start(caller, location);
    walker.missing = missing;
    bool stays = !*location->text && location->flags & WALK_EMPTY;
    int err = stays ? 0 : resolve(&walker, location->text, location->flags & WALK_FOLLOW, true);
    err = check_rules(&walker, NULL, !err || walker.flags & WALK_ATTRIBUTES) ?: err;
    if (err)
        return err;
    if (location->flags & WALK_DIRECTORY && !S_ISDIR(walker.here.dentry->inode->mode))
        return -ENOTDIR;
    *out = path_get(&walker.here);
    return 0;
}

int walk(struct caller *caller, const struct location *location, struct path *out)
{
    return walk_for_create(caller, location, out, NULL);
}

int walk_to_parent(struct caller *caller, const struct location *location, struct last_step *out)
{
    CLEANUP(walker_put) struct walker walker = walker_start(caller, location);
    int err = resolve_to_parent(&walker, location->text, out);
    bool named = !err && out->kind == LAST_NAME;
    err = check_rules(&walker, named ? out->name : NULL, named) ?: err;
    out->dir = err ? (struct path){0} : path_get(&walker.here);
    return err;
}
