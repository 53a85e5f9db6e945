#include "sentry/boot/mount_tree.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/log.h"
#include "sentry/boot/mount_nodes.h"
#include "sentry/boot/proxy_trust.h"
#include "sentry/fs/changes/changes.h"
#include "sentry/fs/disk.h"
#include "sentry/fs/hostfs/hostfs.h"
#include "sentry/fs/mqueue/mqueue.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/snapshot/mounts.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/fs/tty/tty.h"
#include "sentry/kernel/exec/allowed_programs.h"
#include "sentry/vfs/denial.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"

struct builder {
    struct caller caller;
    const struct sentry_plan *plan;
    struct tmpfs_options scratch;
    struct list *last_before_files; /* of the mounts that the generated files are made in */
};

/* For rollbacks. */
static struct builder finished;

static bool tracks_changes(const struct sentry_plan *plan)
{
    return plan->changes.pipe >= 0 || plan->options.lasting;
}

static int create_empty(const struct tmpfs_options *options, struct dentry **root)
{
    return snapshots.enabled ? overlay_create(options, NULL, root) : tmpfs_create(options, root);
}

static void rename_filesystem(struct dentry *root, const char *type, long magic)
{
    root->inode->fs->type = type;
    root->inode->fs->magic = magic;
}

/* With `overlaid`, changes stay in the sentry. */
static int create_host_tree(const struct builder *builder, int tree, struct hostfs_options options,
                            bool overlaid, struct dentry **root)
{
    options.in_user_namespace = builder->plan->in_user_namespace;
    if (!overlaid)
        return hostfs_create(tree, &options, root);
    AUTO_DENTRY struct dentry *lower = NULL;
    int err = hostfs_create(tree, &options, &lower);
    return err ? err : overlay_create(&builder->scratch, lower, root);
}

static bool has_files_to_copy(struct dentry *dir)
{
    const struct filesystem *fs = dir->inode->fs;
    if (!fs->host_backed && fs->magic != TMPFS_MAGIC && fs->magic != OVERLAYFS_SUPER_MAGIC)
        return false;
    AUTO_BUFFER struct buffer names = BUFFER_INIT(PAGE_BYTES);
    return names_list(dir, &names) == -ENOMEM || names.size;
}

/* "tmpcopyup" is an overlay on what the mount covers, so a file is copied only when it changes. */
static int create_tmpfs(struct builder *builder, const struct oci_mount *mount, int backing,
                        struct dentry **root)
{
    struct tmpfs_options options = {backing,    mount->inodes, mount->mode,
                                    mount->uid, mount->gid,    .shares_backing = backing < 0};
    if (options.shares_backing)
        options.backing = builder->plan->shared_backing;
    AUTO_PATH struct path covered = {0};
    const struct location location = {NULL, mount->destination, WALK_FOLLOW | WALK_DIRECTORY};
    if (!mount->copy_up || walk(&builder->caller, &location, &covered))
        return create_empty(&options, root);
    if (!mount->mode_given)
        options.mode = covered.dentry->inode->mode & ALLPERMS;
    if (!has_files_to_copy(covered.dentry))
        return tmpfs_create(&options, root);
    int err = overlay_create(&options, covered.dentry, root);
    if (err)
        return err;
    rename_filesystem(*root, "tmpfs", TMPFS_MAGIC);
    const struct inode_change top = {CHANGE_MODE | CHANGE_UID | CHANGE_GID, options.mode, .uid = options.uid,
                                     .gid = options.gid};
    return (*root)->inode->ops->change(NULL, *root, &top);
}

static int create_filesystem(struct builder *builder, const struct oci_mount *mount, int host_fd,
                             struct dentry **root)
{
    switch (mount->type) {
    case OCI_MOUNT_BIND:
        return create_host_tree(
            builder, host_fd, (struct hostfs_options){true, mount->public_only, .stand_in = mount->stand_in},
            mount->copy_on_write, root);
    case OCI_MOUNT_TMPFS:
        return create_tmpfs(builder, mount, host_fd, root);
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
        return mqueue_root(root);
    }
}

static int add_mount(struct builder *builder, const struct oci_mount *mount, int host_fd)
{
    AUTO_DENTRY struct dentry *root = NULL;
    AUTO_PATH struct path point = {0};
    struct mount *added;
    int err = create_filesystem(builder, mount, host_fd, &root);
    if (!err)
        err = mount_nodes_make_path(&builder->caller, mount->destination, S_ISDIR(root->inode->mode), &point);
    if (!err && path_equal(&point, &builder->caller.fs->root->path))
        err = -EBUSY;
    if (!err)
        err = mount_add(&point, root, mount->flags & OCI_MOUNT_FLAGS, &added);
    if (!err && mount->type != OCI_MOUNT_BIND)
        added->label = mount->source;
    if (!err && mount->copy_on_write && tracks_changes(builder->plan))
        err = changes_track(added, mount->destination);
    return err || mount->copy_up ? err : snapshot_mounts_add(added, mount->destination);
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
            return error_field_system(error, -err, ERROR_FIELD("linux.%s[%zu]", field, i), "%s",
                                      paths->items[i]);
    }
    return 0;
}

static int mount_root(struct builder *builder)
{
    const struct sentry_plan *plan = builder->plan;
    bool overlaid = plan->options.overlay;
    AUTO_PATH struct path root = {0};
    AUTO_FILE struct file *directory = NULL;
    int err = plan->root_path
                  ? create_host_tree(builder, plan->root, (struct hostfs_options){0}, overlaid, &root.dentry)
                  : create_empty(&builder->scratch, &root.dentry);
    if (!err)
        err = mount_add(NULL, root.dentry, plan->root_readonly && !overlaid ? MS_RDONLY : 0, &root.mount);
    if (!err && !root.dentry->inode->fs->host_backed && tracks_changes(plan))
        err = changes_track(root.mount, "/");
    if (!err)
        err = snapshot_mounts_add(root.mount, "/");
    if (!err)
        err = vfs_open_path(&builder->caller, &root, O_PATH, &directory);
    if (!err && !(builder->caller.fs = fs_context_create(directory, directory, 0)))
        err = -ENOMEM;
    return err;
}

/* Adds the config's mounts from `first` up to, but without, `end`. */
static int add_mounts(struct builder *builder, size_t first, size_t end, struct error *error)
{
    const struct sentry_plan *plan = builder->plan;
    for (size_t i = first; i < end; i++) {
        const char *destination = plan->mounts[i].destination;
        int err = add_mount(builder, &plan->mounts[i], plan->mount_fds[i]);
        /* Engines count on places in the host's /sys, most of which the sentry's lacks. */
        if (err == -EPERM && !strncmp(destination, "/sys/", strlen("/sys/")))
            log_warning("config.json: mounts[%zu] is left out: the sandbox's /sys has no %s", i, destination);
        else if (err)
            return error_field_system(error, -err, ERROR_FIELD("mounts[%zu].destination", i), "%s",
                                      destination);
    }
    return 0;
}

static int add_mounts_and_files(struct builder *builder, struct error *error)
{
    const struct sentry_plan *plan = builder->plan;
    const struct oci_files *files = &plan->files;
    int err = plan->dev_backing < 0 ? 0 : add_mount(builder, &plan->dev_mount, plan->dev_backing);
    if (err)
        return error_system(error, -err, "cannot set up /dev");
    err = add_mounts(builder, 0, files->earlier_mounts, error);
    builder->last_before_files = mount_list.previous;
    if (!err)
        err = mount_nodes_add_files(&builder->caller, files, error);
    return err ?: add_mounts(builder, files->earlier_mounts, plan->mount_count, error);
}

/*
 * A config's directory is made if it is missing, as by runc, unless a snapshot has removed it. A policy's has
 * to be there. Each process enters its own directory again when it is launched, and reports a failure then.
 */
static int enter_working_directory(struct caller *builder, const struct sentry_plan *plan,
                                   struct error *error)
{
    const char *text = plan->process.cwd;
    AUTO_PATH struct path path = {0};
    struct file *directory;
    if (!plan->cwd_is_option && mount_nodes_was_removed(builder, text))
        return 0;
    int err = plan->cwd_is_option
                  ? walk(builder, &(struct location){NULL, text, WALK_FOLLOW | WALK_DIRECTORY}, &path)
                  : mount_nodes_make_path(builder, text, true, &path);
    /* A directory that a snapshot has moved opens only once the rules on paths are in force to judge the
     * move. */
    if (err == -EACCES && snapshots.base && snapshots.has_path_rules)
        return 0;
    if (!err)
        err = vfs_open_path(builder, &path, O_PATH, &directory);
    if (err)
        return plan->cwd_is_option ? error_system(error, -err, "--workdir: %s", text)
                                   : error_field_system(error, -err, "process.cwd", "%s", text);
    file_put(builder->fs->cwd);
    builder->fs->cwd = directory;
    return 0;
}

/*
 * The descriptor stays open, and so tells other runs that the directory is in use (runtime/mounts/scratch.h).
 */
static int lock_scratch(int scratch)
{
    return scratch < 0
               ? 0
               : (int)errno_result(flock(openat(scratch, ".", O_RDONLY | O_CLOEXEC), LOCK_SH | LOCK_NB));
}

int mount_tree_build(const struct sentry_plan *plan, struct fs_context **out, struct error *error)
{
    struct builder builder = {
        {.creds.effective = ALL_CAPABILITIES},
        plan,
        .scratch = {plan->scratch, .mode = 0755, .shares_backing = true, .scratch = true}};
    const struct snapshot_options options = {plan->snapshot, plan->options.lasting,
                                             plan->denied_paths.count || plan->hidden_paths.count,
                                             plan->mounts, plan->mount_count};
    struct caller *caller = &builder.caller;
    int err = lock_scratch(plan->scratch);
    if (err)
        return error_system(error, -err, "cannot lock the scratch folder");
    if (snapshot_mounts_start(&options, error))
        return -error->code;
    err = mount_root(&builder);
    if (err)
        return error_field_system(error, -err, "root.path", "%s", plan->root_path ? plan->root_path : "none");
    *out = caller->fs;
    err = add_mounts_and_files(&builder, error);
    if (!err)
        err = mount_nodes_add_devices(caller, plan, error);
    if (!err)
        err = protect_all(caller, &plan->readonly_paths, "readonlyPaths", mount_read_only, error);
    if (!err)
        err = protect_all(caller, &plan->masked_paths, "maskedPaths", mount_nodes_mask, error);
    if (!err)
        err = enter_working_directory(caller, plan, error);
    if (!err)
        err = proxy_trust_mount(caller, plan, error);
    changes_begin(&plan->files);
    disk_set_ceiling(plan->max_disk);
    finished = builder;
    return err;
}

/* As at the start, the files go below the later mounts, which are taken out of the tree meanwhile. */
static int add_files_again(struct builder *builder, struct error *error)
{
    struct list later = LIST_INIT(later);
    for (struct list *link; (link = builder->last_before_files->next) != &mount_list;) {
        list_remove(link);
        list_append(&later, link);
    }
    int err = mount_nodes_add_files(&builder->caller, &builder->plan->files, error);
    list_splice(&mount_list, &later);
    return err;
}

int mount_tree_roll_back(struct snapshot_reader *snapshot, struct error *error)
{
    struct caller *caller = &finished.caller;
    const struct sentry_plan *plan = finished.plan;
    caller->counts = &(struct io_counts){0};
    int err = snapshot_mounts_roll_back(snapshot);
    if (err)
        error_system(error, -err, "cannot restore all of the snapshot's directories");
    denial_suspend(true);
    disk_set_ceiling(0);
    err = add_files_again(&finished, error) ?: err;
    err = mount_nodes_add_devices(caller, plan, error) ?: err;
    proxy_trust_link_policies(caller);
    /* If the snapshot has no such directory, a step that needs it says so. */
    enter_working_directory(caller, plan, &(struct error){0});
    programs_find_again(caller);
    disk_set_ceiling(plan->max_disk);
    denial_suspend(false);
    caller->counts = NULL;
    return snapshot_mounts_end_setup(error) ?: err;
}
