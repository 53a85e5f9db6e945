/* The file system that holds ptmx and the slaves of the ptys made through it. */
#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/memory.h"
#include "sentry/fs/tty/pty.h"
#include "sentry/vfs/listing.h"
#include "sentry/vfs/open.h"

/* Lasts as long as the sentry. */
struct devpts {
    struct filesystem fs;
    struct devpts_options options;
    struct inode root, ptmx;
    struct pty *ptys[TTY_MAX_PTYS]; /* by number; not references */
};

struct slave_name {
    char text[12];
};

static struct slave_name name_of(const struct pty *pty)
{
    struct slave_name name;
    snprintf(name.text, sizeof(name.text), "%u", pty->number);
    return name;
}

static struct devpts *devpts_of(const struct inode *inode)
{
    return container_of(inode->fs, struct devpts, fs);
}

static int root_lookup(struct caller *caller, struct dentry *dir, const char *name, struct inode **out)
{
    struct devpts *devpts = devpts_of(dir->inode);
    if (!strcmp(name, "ptmx")) {
        *out = inode_get(&devpts->ptmx);
        return 0;
    }
    unsigned long number = strtoul(name, NULL, 10);
    struct pty *pty = number < TTY_MAX_PTYS ? devpts->ptys[number] : NULL;
    if (!pty || pty->hung_up || strcmp(name, name_of(pty).text) != 0)
        return -ENOENT;
    *out = inode_get(&pty->inode);
    return 0;
}

static int root_list(struct caller *caller, struct dentry *dir, struct listing *listing)
{
    const struct devpts *devpts = devpts_of(dir->inode);
    for (size_t i = 0; i < TTY_MAX_PTYS; i++) {
        const struct pty *pty = devpts->ptys[i];
        if (pty && !pty->hung_up)
            listing_add(listing, name_of(pty).text, pty->inode.number, DT_CHR);
    }
    listing_add(listing, "ptmx", devpts->ptmx.number, DT_CHR);
    return 0;
}

static void slave_release(struct inode *inode)
{
    struct pty *pty = container_of(inode, struct pty, inode);
    devpts_of(inode)->ptys[pty->number] = NULL;
    pty_destroy(pty);
    path_put(&pty->directory);
    memory_free(pty);
}

static const struct inode_ops root_ops = {
    .lookup = root_lookup, .list = root_list, .change = inode_change_attributes};
static const struct inode_ops ptmx_ops = {.change = inode_change_attributes};
static const struct inode_ops slave_ops = {.change = inode_change_attributes, .release = slave_release};

int devpts_create(const struct devpts_options *options, struct dentry **root)
{
    struct devpts *devpts = memory_alloc(sizeof(*devpts));
    if (!devpts)
        return -ENOMEM;
    devpts->options = *options;
    filesystem_init(&devpts->fs, "devpts", DEVPTS_SUPER_MAGIC);
    struct inode_spec ptmx = {.mode = S_IFCHR | options->ptmx_mode,
                              .device = makedev(TTY_AUXILIARY_MAJOR, TTY_MINOR_PTMX)};
    inode_init(&devpts->ptmx, &devpts->fs, &ptmx_ops, &ptmx);
    inode_init(&devpts->root, &devpts->fs, &root_ops, &(struct inode_spec){.mode = S_IFDIR | 0755});
    *root = dentry_create(NULL, "", &devpts->root);
    if (*root)
        return 0;
    memory_free(devpts);
    return -ENOMEM;
}

/* A ptmx node outside a devpts stands for the one mounted on "pts" beside it. */
int devpts_find(struct caller *caller, const struct path *ptmx, struct path *out)
{
    struct dentry *dir = ptmx->dentry->parent;
    if (!dir)
        return -ENODEV;
    AUTO_PATH struct path directory = {ptmx->mount, NULL};
    if (ptmx->dentry->inode->ops == &ptmx_ops) {
        directory.dentry = dentry_get(dir);
    } else {
        int err = dentry_lookup(caller, dir, "pts", &directory.dentry);
        if (err)
            return err;
        path_enter_mounts(&directory);
    }
    *out = path_get(&directory);
    return 0;
}

int devpts_add_pty(struct caller *caller, const struct path *directory, struct pty **out)
{
    if (directory->dentry->inode->ops != &root_ops)
        return -ENODEV;
    struct devpts *devpts = devpts_of(directory->dentry->inode);
    unsigned number = 0;
    while (number < TTY_MAX_PTYS && devpts->ptys[number])
        number++;
    if (number == TTY_MAX_PTYS)
        return -ENOSPC;
    struct pty *pty = memory_alloc(sizeof(*pty));
    if (!pty)
        return -ENOMEM;

    struct inode_spec spec = {
        .mode = S_IFCHR | devpts->options.mode,
        .uid = caller->creds.user.filesystem,
        .gid = devpts->options.gid_given ? devpts->options.gid : caller->creds.group.filesystem,
        .device = makedev(TTY_SLAVE_MAJOR, number),
    };
    inode_init(&pty->inode, &devpts->fs, &slave_ops, &spec);
    pty->directory = path_get(directory);
    pty->number = number;
    pty_init(pty);
    *out = devpts->ptys[number] = pty;
    return 0;
}

struct pty *devpts_pty_of(struct inode *inode)
{
    return inode->ops == &slave_ops ? container_of(inode, struct pty, inode) : NULL;
}

int devpts_open_slave(struct caller *caller, struct pty *pty, int flags, struct file **out)
{
    AUTO_PATH struct path path = {pty->directory.mount, NULL};
    int err = dentry_lookup(caller, pty->directory.dentry, name_of(pty).text, &path.dentry);
    return err ? err : vfs_open_path(caller, &path, flags, out);
}
