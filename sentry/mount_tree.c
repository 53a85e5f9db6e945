#include "sentry/mount_tree.h"

#include <errno.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "sentry/fs/hostfs/hostfs.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/fs/tty/tty.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/tree.h"

#define MOUNT_FLAGS (MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_NOATIME | MS_STRICTATIME)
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

/* A read-only tmpfs still gets what belongs inside it. A host's mount would refuse by itself. */
static int make_in(struct caller *builder, const struct path *dir, const char *name, struct inode_spec spec)
{
    unsigned long flags = dir->mount->flags;
    dir->mount->flags &= ~MS_RDONLY;
    int err = vfs_make_in(builder, dir, name, spec, NULL);
    dir->mount->flags = flags;
    return err;
}

/* Makes whatever is missing on the way, also where a symlink leads to it. */
static int make_path(struct caller *builder, const char *text, bool folder, struct path *out)
{
    const struct location location = {NULL, text,
                                      WALK_FOLLOW | WALK_NO_MAGIC_LINKS | (folder ? WALK_DIRECTORY : 0)};
    for (;;) {
        AUTO_LAST_STEP struct last_step missing = {0};
        int err = walk_for_create(builder, &location, out, &missing);
        if (!missing.dir.dentry)
            return !err && !folder && S_ISDIR(out->dentry->inode->mode) ? -EISDIR : err;
        mode_t mode = folder || missing.more_follows ? S_IFDIR | 0755 : S_IFREG | 0644;
        err = make_in(builder, &missing.dir, missing.name, (struct inode_spec){.mode = mode});
        if (err)
            return err;
    }
}

static int create_filesystem(const struct oci_mount *mount, int host_fd, struct dentry **root)
{
    switch (mount->type) {
    case OCI_MOUNT_BIND:
        return hostfs_create(host_fd, true, root);
    case OCI_MOUNT_TMPFS:
        return tmpfs_create(
            &(struct tmpfs_options){host_fd, mount->inodes, mount->mode, mount->uid, mount->gid}, root);
    case OCI_MOUNT_PROC:
        return procfs_create(root);
    case OCI_MOUNT_SYSFS:
        return sysfs_create(root);
    case OCI_MOUNT_DEVPTS:
        return devpts_create(
            &(struct devpts_options){mount->gid, mount->gid_given, mount->mode, mount->ptmx_mode}, root);
    case OCI_MOUNT_CGROUP:
        return cgroupfs_create(root);
    default:
        /* There are no message queues to show. */
        return tmpfs_create(&(struct tmpfs_options){.backing = -1, .mode = 01777}, root);
    }
}

static int add_mount(struct caller *builder, const struct oci_mount *mount, int host_fd)
{
    AUTO_DENTRY struct dentry *root = NULL;
    AUTO_PATH struct path point = {0};
    struct mount *added;
    int err = create_filesystem(mount, host_fd, &root);
    if (!err)
        err = make_path(builder, mount->destination, S_ISDIR(root->inode->mode), &point);
    if (!err && path_equal(&point, &builder->fs->root->path))
        err = -EBUSY;
    return err ? err : mount_add(&point, root, mount->flags & MOUNT_FLAGS, &added);
}

static int populate_dev(struct caller *builder, bool terminal)
{
    AUTO_PATH struct path dev = {0};
    int err = walk(builder, &(struct location){NULL, "/dev", WALK_FOLLOW}, &dev);
    if (err || dev.dentry->inode->fs->host_backed)
        return err;
    for (size_t i = terminal ? 0 : 1; !err && i < ARRAY_SIZE(default_nodes); i++) {
        AUTO_DENTRY struct dentry *mounted = NULL;
        if (dentry_lookup(builder, dev.dentry, default_nodes[i].name, &mounted))
            err = make_in(builder, &dev, default_nodes[i].name, default_nodes[i].spec);
    }
    return err;
}

/* Covers a folder with an empty one, and anything else with /dev/null. */
static int mask(const struct path *path)
{
    AUTO_DENTRY struct dentry *cover = NULL;
    struct mount *added;
    int err = tmpfs_create(&(struct tmpfs_options){.backing = -1, .most_inodes = 2, .mode = 0755}, &cover);
    if (err || S_ISDIR(path->dentry->inode->mode))
        return err ? err : mount_add(path, cover, MS_RDONLY, &added);
    struct inode *null;
    err = cover->inode->ops->create(cover, "null", &(struct inode_spec)DEVICE(1, 3), &null);
    AUTO_DENTRY struct dentry *file = err ? NULL : dentry_create(NULL, "", null);
    return file ? mount_add(path, file, MS_RDONLY, &added) : err ? err : -ENOMEM;
}

/* Paths that do not exist need no protection. */
static int protect_all(struct caller *builder, const struct oci_strings *paths, const char *field,
                       int (*protect)(const struct path *path), struct error *error)
{
    for (size_t i = 0; i < paths->count; i++) {
        AUTO_PATH struct path path = {0};
        int err = walk(builder, &(struct location){NULL, paths->items[i], WALK_FOLLOW}, &path);
        if (!err)
            err = protect(&path);
        if (err && err != -ENOENT && err != -ENOTDIR)
            return error_system(error, -err, "config.json: linux.%s[%zu]: %s", field, i, paths->items[i]);
    }
    return 0;
}

static int mount_root(const struct sentry_setup *setup, struct caller *builder)
{
    AUTO_DENTRY struct dentry *lower = NULL;
    AUTO_PATH struct path root = {0};
    AUTO_FILE struct file *folder = NULL;
    int err = hostfs_create(setup->root, false, &lower);
    if (!err && setup->options.overlay)
        err = overlay_create(&(struct tmpfs_options){.backing = setup->root_backing}, lower, &root.dentry);
    else if (!err)
        root.dentry = dentry_get(lower);
    if (!err)
        err = mount_add(NULL, root.dentry,
                        setup->config->root_readonly && !setup->options.overlay ? MS_RDONLY : 0, &root.mount);
    if (!err)
        err = vfs_open_path(builder, &root, O_PATH, &folder);
    if (!err && !(builder->fs = fs_context_create(folder, folder, 0)))
        err = -ENOMEM;
    return err;
}

static int add_all_mounts(const struct sentry_setup *setup, struct caller *builder, struct error *error)
{
    const struct oci_config *config = setup->config;
    const struct oci_mount dev = {
        .type = OCI_MOUNT_TMPFS, .destination = "/dev", .flags = MS_NOSUID, .mode = 0755};
    int err = setup->dev_backing < 0 ? 0 : add_mount(builder, &dev, setup->dev_backing);
    for (size_t i = 0; !err && i < config->mount_count; i++) {
        err = add_mount(builder, &config->mounts[i], setup->mounts[i]);
        if (err)
            return error_system(error, -err, "config.json: mounts[%zu].destination: %s", i,
                                config->mounts[i].destination);
    }
    if (!err)
        err = populate_dev(builder, config->process.terminal);
    return err ? error_system(error, -err, "cannot set up /dev") : 0;
}

static int enter_working_folder(struct caller *builder, const char *text, struct error *error)
{
    AUTO_PATH struct path path = {0};
    struct file *folder;
    int err = make_path(builder, text, true, &path);
    if (!err)
        err = vfs_open_path(builder, &path, O_PATH, &folder);
    if (err)
        return error_system(error, -err, "config.json: process.cwd: %s", text);
    file_put(builder->fs->cwd);
    builder->fs->cwd = folder;
    return 0;
}

int mount_tree_build(const struct sentry_setup *setup, struct fs_context **out, struct error *error)
{
    const struct oci_config *config = setup->config;
    struct caller builder = {.creds.effective = ALL_CAPABILITIES};
    int err = mount_root(setup, &builder);
    if (err)
        return error_system(error, -err, "config.json: root.path: %s", config->root);
    *out = builder.fs;
    err = add_all_mounts(setup, &builder, error);
    if (!err)
        err = protect_all(&builder, &config->readonly_paths, "readonlyPaths", mount_read_only, error);
    if (!err)
        err = protect_all(&builder, &config->masked_paths, "maskedPaths", mask, error);
    return err ? err : enter_working_folder(&builder, config->process.cwd, error);
}
