#include "runtime/mounts.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "runtime/rooted_path.h"

/* On the host these keep a guest's files from meaning anything, even to a broken sentry. */
#define INERT (MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID)

static int add_attributes(int mount, bool recursive, uint64_t attributes)
{
    struct mount_attr change = {.attr_set = attributes};
    return (int)errno_result(
        mount_setattr(mount, "", AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0), &change, sizeof(change)));
}

int mounts_detach(const char *path, bool recursive, uint64_t attributes)
{
    AUTO_CLOSE int tree =
        open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (recursive ? AT_RECURSIVE : 0));
    int err = tree < 0 ? -errno : add_attributes(tree, true, attributes);
    return err ? err : fd_take(&tree);
}

int mounts_create(const char *type, const char *const *options, unsigned attributes)
{
    AUTO_CLOSE int context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0)
        return -errno;
    for (; *options; options += 2)
        if (fsconfig(context, FSCONFIG_SET_STRING, options[0], options[1], 0))
            return -errno;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        return -errno;
    return (int)errno_result(fsmount(context, FSMOUNT_CLOEXEC, attributes));
}

static int attach(int tree, int target)
{
    return (int)errno_result(
        move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH));
}

int mounts_pivot(int root)
{
    /* This stacks the old root on the new one, from where it can be detached. */
    return fchdir(root) || syscall(SYS_pivot_root, ".", ".") || umount2(".", MNT_DETACH) || chdir("/")
               ? -errno
               : 0;
}

int mounts_pivot_to_empty_root(void)
{
    AUTO_CLOSE int root = mounts_create("tmpfs", (const char *[]){"mode", "0555", NULL},
                                        INERT | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY);
    if (root < 0)
        return root;
    return move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) ? -errno : mounts_pivot(root);
}

static uint64_t attributes_for(unsigned long flags)
{
    return INERT | (flags & MS_RDONLY ? MOUNT_ATTR_RDONLY : 0) | (flags & MS_NOEXEC ? MOUNT_ATTR_NOEXEC : 0);
}

/* With `size` 0 it gets the host's default, half of the memory. */
static int create_backing(uint64_t size, unsigned long flags)
{
    char text[24];
    snprintf(text, sizeof(text), "%" PRIu64, size);
    return mounts_create("tmpfs", (const char *[]){"mode", "0700", size ? "size" : NULL, text, NULL},
                         (unsigned)attributes_for(flags & ~MS_RDONLY));
}

/*
 * What the sentry serves itself is only an empty folder in the view, which keeps later targets off the disk.
 */
static int add_to_view(int view, const struct oci_mount *mount)
{
    bool binds = mount->type == OCI_MOUNT_BIND;
    AUTO_CLOSE int tree =
        binds ? mounts_detach(mount->source, mount->flags & MS_REC, attributes_for(mount->flags))
              : create_backing(MIB, MS_NOEXEC);
    struct stat status;
    if (tree < 0 || fstat(tree, &status))
        return tree < 0 ? tree : -errno;
    AUTO_CLOSE int target = rooted_path_make(view, mount->destination, S_ISDIR(status.st_mode));
    return target < 0 ? target : attach(tree, target);
}

static int prepare_mount(struct sentry_setup *setup, size_t index, int view, struct error *error)
{
    const struct oci_mount *mount = &setup->config->mounts[index];
    int *own = &setup->mounts[index];
    if (mount->type == OCI_MOUNT_BIND &&
        (*own = mounts_detach(mount->source, mount->flags & MS_REC, attributes_for(mount->flags))) < 0)
        return error_system(error, -*own, "config.json: mounts[%zu].source: %s", index, mount->source);
    if (mount->type == OCI_MOUNT_TMPFS && (*own = create_backing(mount->size, mount->flags)) < 0)
        return error_system(error, -*own, "config.json: mounts[%zu]: cannot create a tmpfs", index);
    /* Under an overlay the sentry makes what the root lacks, and the disk is not touched. */
    int err = add_to_view(view, mount);
    if (err && !(err == -EROFS && setup->options.overlay))
        return error_system(error, -err, "config.json: mounts[%zu].destination: %s", index,
                            mount->destination);
    return 0;
}

static int prepare_root(struct sentry_setup *setup, int *view)
{
    const struct oci_config *config = setup->config;
    uint64_t overlaid = setup->options.overlay ? MOUNT_ATTR_RDONLY : 0;
    AUTO_CLOSE int place = open(config->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (place < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
        return -errno;
    setup->root =
        mounts_detach(config->root, true, INERT | overlaid | (config->root_readonly ? MOUNT_ATTR_RDONLY : 0));
    *view = setup->root < 0 ? setup->root : mounts_detach(config->root, true, INERT | overlaid);
    if (*view >= 0 && overlaid && (setup->root_backing = create_backing(0, 0)) < 0)
        return setup->root_backing;
    return *view < 0 ? *view : attach(*view, place);
}

/* hostfs has no device nodes, so a /dev that the config leaves on the root gets a tmpfs. */
static int prepare_dev(struct sentry_setup *setup, int view)
{
    for (size_t i = 0; i < setup->config->mount_count; i++)
        if (!strcmp(setup->config->mounts[i].destination, "/dev") ||
            !strcmp(setup->config->mounts[i].destination, "/dev/"))
            return 0;
    setup->dev_backing = create_backing(64 * MIB, 0);
    int err = setup->dev_backing < 0
                  ? setup->dev_backing
                  : add_to_view(view, &(struct oci_mount){OCI_MOUNT_TMPFS, .destination = "/dev"});
    return err == -EROFS && setup->options.overlay ? 0 : err;
}

/* Through a read-only mount, since root can change the mode of these files for the whole host. */
static int open_system_files(struct sentry_setup *setup)
{
    AUTO_CLOSE int procfs = mounts_detach("/proc", true, INERT | MOUNT_ATTR_RDONLY);
    for (int i = 0; procfs >= 0 && i < HOST_SYSTEM_FILES; i++)
        if ((setup->system_files[i] = openat(procfs, basename(host_system_paths[i]), O_RDONLY | O_CLOEXEC)) <
            0)
            return -errno;
    return MIN(procfs, 0);
}

int mounts_prepare(struct sentry_setup *setup, int *view, struct error *error)
{
    const struct oci_config *config = setup->config;
    setup->root_backing = setup->dev_backing = -1;
    setup->mounts = memory_array(config->mount_count, sizeof(*setup->mounts));
    int err = setup->mounts ? open_system_files(setup) : -ENOMEM;
    if (err)
        return error_system(error, -err, "cannot read the host's /proc");
    err = prepare_root(setup, view) ?: prepare_dev(setup, *view);
    if (err)
        return error_system(error, -err, "config.json: root.path: %s", config->root);
    for (size_t i = 0; !err && i < config->mount_count; i++) {
        setup->mounts[i] = -1;
        err = prepare_mount(setup, i, *view, error);
    }
    if (err)
        return err;
    /* If this fails, the sentry reports it. */
    AUTO_CLOSE int cwd = rooted_path_make(*view, config->process.cwd, true);
    err = config->root_readonly ? add_attributes(*view, false, MOUNT_ATTR_RDONLY) : 0;
    return err ? error_system(error, -err, "config.json: root.readonly") : 0;
}
