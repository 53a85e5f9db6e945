#include "sentry/boot/mount_nodes.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "sentry/fs/snapshot/mounts.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/fs/tty/tty.h"
#include "sentry/vfs/open.h"

#define DEVICE(major, minor) \
    { \
        .mode = S_IFCHR | 0666, .device = (major) << 8 | (minor) \
    }
#define LINK(to) \
    { \
        .mode = S_IFLNK | 0777, .target = (to) \
    }

static const struct {
    const char *name;
    struct inode_spec spec;
} default_nodes[] = {
    {"console", DEVICE(TTY_AUXILIARY_MAJOR, 1)}, /* only with a terminal */
    {"null", DEVICE(1, 3)},
    {"zero", DEVICE(1, 5)},
    {"full", DEVICE(1, 7)},
    {"random", DEVICE(1, 8)},
    {"urandom", DEVICE(1, 9)},
    {"tty", DEVICE(TTY_AUXILIARY_MAJOR, 0)},
    {"ptmx", LINK("pts/ptmx")},
    {"fd", LINK("/proc/self/fd")},
    {"stdin", LINK("/proc/self/fd/0")},
    {"stdout", LINK("/proc/self/fd/1")},
    {"stderr", LINK("/proc/self/fd/2")},
};

/*
 * This passes by the VFS's checks, so that a read-only tmpfs still gets what belongs inside it. A host's
 * mount refuses by itself. If `out` is not NULL, the caller owns `*out`.
 */
static int make_in(struct dentry *dir, const char *name, const struct inode_spec *spec, struct dentry **out)
{
    struct inode *inode;
    int err = dir->inode->ops->create ? dir->inode->ops->create(NULL, dir, name, spec, &inode) : -EPERM;
    AUTO_DENTRY struct dentry *unwanted = NULL;
    /* Making the dentry also tells the name cache. */
    return err ? err : dentry_for_child(dir, name, inode, out ? out : &unwanted);
}

int mount_nodes_make_path(struct caller *builder, const char *text, bool directory, struct path *out)
{
    const struct location location = {NULL, text,
                                      WALK_FOLLOW | WALK_NO_MAGIC_LINKS | (directory ? WALK_DIRECTORY : 0)};
    for (;;) {
        AUTO_LAST_STEP struct last_step missing = {0};
        int err = walk_for_create(builder, &location, out, &missing);
        if (!missing.dir.dentry)
            return !err && !directory && S_ISDIR(out->dentry->inode->mode) ? -EISDIR : err;
        mode_t mode = directory || missing.more_follows ? S_IFDIR | 0755 : S_IFREG | 0644;
        err = make_in(missing.dir.dentry, missing.name, &(struct inode_spec){.mode = mode}, NULL);
        if (err)
            return err;
    }
}

/* Makes the directory of the last component of `text`, an absolute path. */
static int make_parent(struct caller *builder, const char *text, struct last_step *last)
{
    char directory[PATH_MAX];
    AUTO_PATH struct path made = {0};
    snprintf(directory, sizeof(directory), "%.*s/", (int)(strrchr(text, '/') - text), text);
    int err = mount_nodes_make_path(builder, directory, true, &made);
    if (!err)
        err = walk_to_parent(builder, &(struct location){NULL, text, WALK_NO_MAGIC_LINKS}, last);
    return !err && last->kind != LAST_NAME ? -EINVAL : err;
}

static int write_bytes(struct caller *builder, const struct path *path, const char *bytes, size_t size)
{
    AUTO_FILE struct file *file = NULL;
    struct io io = io_for_local((char *)bytes, size);
    int err = vfs_open_path(builder, path, O_WRONLY, &file);
    if (err)
        return err;
    ssize_t written = file->ops->write(builder, file, &io, 0);
    return written < 0 ? (int)written : io.left ? -ENOSPC : 0;
}

bool mount_nodes_was_removed(struct caller *builder, const char *text)
{
    if (!snapshots.base)
        return false;
    AUTO_PATH struct path found = {0};
    AUTO_LAST_STEP struct last_step missing = {0};
    int err = walk_for_create(builder, &(struct location){NULL, text, WALK_NO_MAGIC_LINKS}, &found, &missing);
    if (!missing.dir.dentry)
        return err == -ENOTDIR || err == -ELOOP;
    return !overlay_node_or_null(missing.dir.dentry) ||
           snapshot_has_removed(missing.dir.dentry, missing.name);
}

static int add_file(struct caller *builder, const struct oci_file *file)
{
    if (mount_nodes_was_removed(builder, file->path))
        return 0;
    struct inode_spec spec = {file->mode, file->uid, file->gid,
                              .target = S_ISLNK(file->mode) ? file->text : NULL};
    AUTO_LAST_STEP struct last_step last = {0};
    int err = make_parent(builder, file->path, &last);
    if (err)
        return err;
    if (last.dir.dentry->inode->fs->host_backed)
        return -EROFS;
    AUTO_DENTRY struct dentry *old = NULL;
    if (!dentry_lookup(builder, last.dir.dentry, last.name, &old)) {
        if (S_ISDIR(file->mode))
            snapshot_adopt_directory(old, &spec);
        if (S_ISDIR(file->mode) || snapshot_has_changed(old) || snapshot_keeps_for_mount(old))
            return 0;
        err = old->inode->ops->remove(builder, old);
        if (err)
            return err;
        dentry_unlink(old);
    }
    AUTO_PATH struct path made = {last.dir.mount, NULL};
    err = make_in(last.dir.dentry, last.name, &spec, &made.dentry);
    if (!err && S_ISREG(file->mode) && file->text)
        err = write_bytes(builder, &made, file->text, strlen(file->text));
    const struct inode_change times = {CHANGE_TIMES, .times = {file->modified, file->modified}};
    return !err && file->modified.tv_sec ? made.dentry->inode->ops->change(builder, made.dentry, &times)
                                         : err;
}

int mount_nodes_add_files(struct caller *builder, const struct oci_files *files, struct error *error)
{
    for (size_t i = 0; i < files->count; i++) {
        int err = add_file(builder, &files->items[i]);
        if (err)
            return error_system(error, -err, "cannot make %s in the sandbox", files->items[i].path);
    }
    return 0;
}

int mount_nodes_add_bytes(struct caller *builder, const struct path *directory, const char *name,
                          const char *bytes, size_t size)
{
    AUTO_PATH struct path made = {directory->mount, NULL};
    return make_in(directory->dentry, name, &(struct inode_spec){.mode = S_IFREG | 0644}, &made.dentry)
               ?: write_bytes(builder, &made, bytes, size);
}

static int create_cover(struct dentry **root)
{
    return tmpfs_create(&(struct tmpfs_options){.backing = -1, .max_inodes = 2, .mode = 0755}, root);
}

static int cover_with_node(const struct path *path, const struct inode_spec *spec)
{
    AUTO_DENTRY struct dentry *cover = NULL;
    struct inode *inode;
    struct mount *added;
    int err = create_cover(&cover);
    if (!err)
        err = cover->inode->ops->create(NULL, cover, "node", spec, &inode);
    if (err)
        return err;
    AUTO_DENTRY struct dentry *node = dentry_create(NULL, "", inode);
    return node ? mount_add(path, node, MS_RDONLY, &added) : -ENOMEM;
}

int mount_nodes_mask(const struct path *path)
{
    if (!S_ISDIR(path->dentry->inode->mode))
        return cover_with_node(path, &(struct inode_spec)DEVICE(1, 3));
    AUTO_DENTRY struct dentry *cover = NULL;
    struct mount *added;
    int err = create_cover(&cover);
    return err ? err : mount_add(path, cover, MS_RDONLY, &added);
}

static bool exists(struct caller *builder, const struct path *dir, const char *name)
{
    AUTO_DENTRY struct dentry *child = NULL;
    return !dentry_lookup(builder, dir->dentry, name, &child);
}

/* The node is the sentry's alone. Where it has no device of that number, opening gives ENXIO. */
static int add_device(struct caller *builder, const struct oci_device *device)
{
    const struct inode_spec spec = {device->mode, device->uid, device->gid, .device = device->number};
    AUTO_LAST_STEP struct last_step last = {0};
    int err = make_parent(builder, device->path, &last);
    if (err)
        return err;
    if (!last.dir.dentry->inode->fs->host_backed)
        return exists(builder, &last.dir, last.name) ? 0 : make_in(last.dir.dentry, last.name, &spec, NULL);
    AUTO_PATH struct path point = {0};
    err = mount_nodes_make_path(builder, device->path, false, &point);
    return err ? err : cover_with_node(&point, &spec);
}

static int add_default_devices(struct caller *builder, bool terminal)
{
    AUTO_PATH struct path dev = {0};
    int err = walk(builder, &(struct location){NULL, "/dev", WALK_FOLLOW}, &dev);
    if (err || dev.dentry->inode->fs->host_backed)
        return err;
    for (size_t i = terminal ? 0 : 1; !err && i < ARRAY_SIZE(default_nodes); i++)
        if (!exists(builder, &dev, default_nodes[i].name))
            err = make_in(dev.dentry, default_nodes[i].name, &default_nodes[i].spec, NULL);
    return err;
}

int mount_nodes_add_devices(struct caller *builder, const struct sentry_plan *plan, struct error *error)
{
    for (size_t i = 0; i < plan->device_count; i++) {
        const struct oci_device *device = &plan->devices[i];
        /* That name has to lead into this container's devpts. */
        int err = strcmp(device->path, "/dev/ptmx") != 0 ? add_device(builder, device) : 0;
        if (err)
            return error_field_system(error, -err, ERROR_FIELD("linux.devices[%zu].path", i), "%s",
                                      device->path);
    }
    int err = add_default_devices(builder, plan->process.terminal);
    return err ? error_system(error, -err, "cannot set up /dev") : 0;
}
