#include "sentry/vfs/mount.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/memory.h"

struct list mount_list = LIST_INIT(mount_list);

struct mount *mount_internal(void)
{
    static struct mount internal = {.flags = MS_NODEV};
    return &internal;
}

int mount_add(const struct path *at, struct dentry *root, unsigned long flags, struct mount **out)
{
    static int last_id;
    struct mount *mount = memory_alloc(sizeof(*mount));
    if (!mount)
        return -ENOMEM;
    *mount = (struct mount){.root = dentry_get(root), .flags = flags, .id = ++last_id};
    if (at) {
        mount->parent = at->mount;
        mount->point = dentry_get(at->dentry);
        mount->point->mounted_on = true;
    }
    list_append(&mount_list, &mount->link);
    *out = mount;
    return 0;
}

int mount_read_only(const struct path *at)
{
    if (at->dentry == at->mount->root) {
        at->mount->flags |= MS_RDONLY;
        return 0;
    }
    struct mount *added;
    int err = mount_add(at, at->dentry, at->mount->flags | MS_RDONLY, &added);
    if (err)
        return err;
    list_for_each (mount, &mount_list, struct mount, link)
        if (mount != added && mount->parent == at->mount && dentry_is_under(mount->point, at->dentry))
            mount->parent = added;
    return 0;
}

struct path path_get(const struct path *path)
{
    return (struct path){path->mount, dentry_get(path->dentry)};
}

void path_put(struct path *path)
{
    dentry_put(path->dentry);
    *path = (struct path){0};
}

static void path_move(struct path *path, struct mount *mount, struct dentry *dentry)
{
    struct path next = {mount, dentry_get(dentry)};
    path_put(path);
    *path = next;
}

static struct mount *mounted_at(const struct path *path)
{
    if (path->dentry->mounted_on)
        list_for_each (mount, &mount_list, struct mount, link)
            if (mount->parent == path->mount && mount->point == path->dentry)
                return mount;
    return NULL;
}

void path_enter_mounts(struct path *path)
{
    for (struct mount *mount; (mount = mounted_at(path));)
        path_move(path, mount, mount->root);
}

/* Leaves every mount whose root `at` is. Borrows. Returns false at `root` and at the top of the tree. */
static bool leave_mounts(struct path *at, const struct path *root)
{
    while (!path_equal(at, root) && at->dentry == at->mount->root && at->mount->parent)
        *at = (struct path){at->mount->parent, at->mount->point};
    return !path_equal(at, root) && at->dentry != at->mount->root && at->dentry->parent;
}

void path_up(struct path *path, const struct path *root)
{
    struct path at = *path;
    if (leave_mounts(&at, root)) {
        path_move(path, at.mount, at.dentry->parent);
        path_enter_mounts(path);
    }
}

int path_format(const struct path *path, const struct path *root, char *text, bool *reachable)
{
    size_t start = PATH_MAX - 1;
    struct path at = *path;
    bool anonymous = path->mount == mount_internal();
    while (!anonymous && leave_mounts(&at, root)) {
        size_t length = strlen(at.dentry->name);
        if (length >= start)
            return -ENAMETOOLONG;
        start -= length;
        memcpy(text + start, at.dentry->name, length);
        text[--start] = '/';
        at.dentry = at.dentry->parent;
    }
    if (reachable)
        *reachable = path_equal(&at, root);
    if (start == PATH_MAX - 1)
        return (int)(stpcpy(text, anonymous ? path->dentry->name : "/") - text);
    text[PATH_MAX - 1] = '\0';
    memmove(text, text + start, PATH_MAX - start);
    return (int)(PATH_MAX - 1 - start);
}

int path_describe(const struct path *path, const struct path *root, char *text)
{
    static const char suffix[] = " (deleted)";
    int length = path_format(path, root, text, NULL);
    if (length < 0 || !path->dentry->unlinked)
        return length;
    if (length + sizeof(suffix) > PATH_MAX)
        return -ENAMETOOLONG;
    return (int)(stpcpy(text + length, suffix) - text);
}

void path_append(const struct path *path, struct buffer *out)
{
    static const struct path nowhere;
    size_t size = 0;
    for (struct path at = *path; leave_mounts(&at, &nowhere); at.dentry = at.dentry->parent)
        size += 1 + strlen(at.dentry->name);
    char *text = buffer_extend(out, size);
    for (struct path at = *path; text && leave_mounts(&at, &nowhere); at.dentry = at.dentry->parent) {
        size_t length = strlen(at.dentry->name);
        size -= 1 + length;
        text[size] = '/';
        memcpy(text + size + 1, at.dentry->name, length);
    }
}
