#include "runtime/mounts/view.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mounts.h"
#include "base/rooted_path.h"
#include "runtime/mounts/sources.h"

/* An empty tmpfs in place of one of the sentry's mounts. It keeps later mount points off the disk. */
struct placeholder {
    int mount;
    dev_t device;
};

struct view {
    int root;
    struct buffer placeholders;
};

static struct placeholder *placeholders_of(const struct view *view, size_t *count)
{
    *count = view->placeholders.size / sizeof(struct placeholder);
    return (void *)view->placeholders.data;
}

static void view_close(struct view *view)
{
    size_t count;
    for (struct placeholder *each = placeholders_of(view, &count); count--; each++)
        fd_close(&each->mount);
    buffer_free(&view->placeholders);
    fd_close(&view->root);
}

static int attach(int tree, int target)
{
    return (int)errno_result(
        move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH));
}

static int add_placeholder(struct view *view, int target)
{
    struct stat status;
    size_t count;
    if (fstat(target, &status))
        return -errno;
    for (const struct placeholder *each = placeholders_of(view, &count); count--; each++)
        if (each->device == status.st_dev)
            return 0;
    AUTO_CLOSE int mount = mounts_create("tmpfs", (const char *[]){"mode", "0755", NULL}, MOUNTS_INERT);
    if (mount < 0 || fstat(mount, &status))
        return mount < 0 ? mount : -errno;
    buffer_append(&view->placeholders, &(struct placeholder){mount, status.st_dev},
                  sizeof(struct placeholder));
    return view->placeholders.failed ? -ENOMEM : attach(fd_take(&mount), target);
}

/*
 * A guest can put a symlink to it wherever the broker or an engine is going to look. So nothing in it can be
 * written, and its links, which lead to the broker's and the sentry's descriptors, are not followed.
 */
static int add_procfs(struct view *view, int target)
{
    AUTO_CLOSE int procfs =
        mounts_create("proc", (const char *[]){NULL},
                      MOUNTS_INERT | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSYMFOLLOW);
    /* Linux before 5.14 lacks the last of those, and a user namespace cannot uncover what its /proc hides. */
    return procfs < 0 ? add_placeholder(view, target) : attach(procfs, target);
}

static int make_point(int root, const struct oci_mount *mount, bool directory)
{
    int point = rooted_path_open(root, mount->destination, directory);
    if (point != -ENOENT)
        return point;
    AUTO_CLOSE int made = rooted_path_make(root, mount->destination, directory);
    /* Such a tmpfs takes the mode of the directory that it covers. */
    if (made >= 0 && mount->copy_up && fchmodat(made, ".", mount->mode, 0))
        return -errno;
    return fd_take(&made);
}

/* `index` is the mount's place in the config, which matters only for a bind. */
static int add_mount(struct view *view, const struct sandbox_setup *setup, const struct oci_mount *mount,
                     size_t index)
{
    bool binds = mount->type == OCI_MOUNT_BIND;
    AUTO_CLOSE int target =
        make_point(view->root, mount, !binds || mounts_is_directory(setup->mounts[index]));
    /* The sentry either makes the place in its own memory, or reports that it cannot. */
    if (target < 0)
        return target == -EROFS || target == -ENOENT ? 0 : target;
    if (!binds)
        return mount->type == OCI_MOUNT_PROC ? add_procfs(view, target) : add_placeholder(view, target);
    AUTO_CLOSE int tree = mount_sources_take(setup->config, index);
    return tree < 0 ? tree : attach(tree, target);
}

static int add_root(struct view *view, const struct sandbox_setup *setup)
{
    const char *path = setup->config->root;
    AUTO_CLOSE int place = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (place < 0)
        return -errno;
    view->root = mounts_detach(path, true, MOUNTS_INERT | (setup->options.overlay ? MOUNT_ATTR_RDONLY : 0));
    int err = view->root < 0 ? view->root : attach(view->root, place);
    return err || setup->dev_backing < 0 ? err : add_mount(view, setup, &oci_default_dev_mount, 0);
}

/* A copy into a placeholder would be lost, so it is better that it fails. */
static int seal(struct view *view, const struct oci_config *config)
{
    size_t count;
    int err = config->root_readonly ? mounts_restrict(view->root, false, MOUNT_ATTR_RDONLY) : 0;
    for (const struct placeholder *each = placeholders_of(view, &count); !err && count--; each++)
        err = mounts_restrict(each->mount, false, MOUNT_ATTR_RDONLY);
    return err;
}

int mount_view_build(const struct sandbox_setup *setup, struct error *error)
{
    const struct oci_config *config = setup->config;
    CLEANUP(view_close) struct view view = {-1, BUFFER_INIT(MIB)};
    int err = add_root(&view, setup);
    if (err)
        return error_field_system(error, -err, "root.path", "%s", config->root);
    for (size_t i = 0; i < config->mount_count; i++) {
        err = add_mount(&view, setup, &config->mounts[i], i);
        if (err)
            return error_field_system(error, -err, ERROR_FIELD("mounts[%zu].destination", i), "%s",
                                      config->mounts[i].destination);
    }
    /* If these fail, the sentry reports it. */
    for (size_t i = 0; i < config->device_count; i++)
        if (strncmp(config->devices[i].path, "/dev/", strlen("/dev/")) != 0)
            close(rooted_path_make(view.root, config->devices[i].path, false));
    if (!setup->policy->workdir)
        close(rooted_path_make(view.root, config->process.cwd, true));
    err = seal(&view, config);
    return err ? error_field_system(error, -err, "root.readonly", NULL) : fd_take(&view.root);
}

static bool is_under(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    return !strncmp(path, directory, length) && (!path[length] || path[length] == '/');
}

/*
 * Whether the root itself has to have `path` and does not, with the config's first `count` mounts in place.
 */
static bool is_missing(const struct sandbox_setup *setup, int root, const char *path, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_under(path, setup->config->mounts[i].destination))
            return false;
    AUTO_CLOSE int found = rooted_path_open(root, is_under(path, "/dev") ? "/dev" : path, false);
    return found < 0;
}

static bool lacks_points(const struct sandbox_setup *setup)
{
    const struct oci_config *config = setup->config;
    bool lacks = config->device_count || is_missing(setup, setup->root, "/dev", 0) ||
                 is_missing(setup, setup->root, config->process.cwd, config->mount_count);
    for (size_t i = 0; !lacks && i < config->mount_count; i++)
        lacks = is_missing(setup, setup->root, config->mounts[i].destination, i);
    return lacks;
}

bool mount_view_is_needed(const struct sandbox_setup *setup)
{
    const struct oci_config *config = setup->config;
    const struct oci_namespace *network = &config->namespaces[OCI_NAMESPACE_NETWORK];
    if (!config->root)
        return false;
    /* With a network, the broker reads resolv.conf. */
    bool looked_at = !setup->anonymous || !network->given || network->path;
    for (size_t stage = 0; stage < OCI_HOOK_STAGE_COUNT; stage++)
        looked_at |= config->hooks[stage].count != 0;
    return looked_at || (!setup->options.overlay && lacks_points(setup));
}
