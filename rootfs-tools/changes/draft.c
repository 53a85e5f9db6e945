#include "rootfs-tools/changes/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/xattr.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/acl.h"
#include "base/fd.h"
#include "base/untrusted_acl.h"
#include "rootfs-tools/changes/host.h"
#include "rootfs-tools/changes/plan.h"

static const char *draft_name(const struct node *node)
{
    return node->draft ?: node->name;
}

static int fail(const struct changeset *set, const struct node *node, int err, struct error *error)
{
    return error_system(error, -err, "%s", changeset_name(set, node));
}

/* An ordinary user cannot keep another's ownership of a file, but may be able to keep its group. */
static int set_owner(const struct changeset *set, const struct node *node, int directory, const char *name)
{
    const int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    struct owner owner = plan_owner(set, node);
    if (owner.uid == (uid_t)-1 || !fchownat(directory, name, owner.uid, owner.gid, flags))
        return 0;
    if (set->options->keep_owners)
        return -errno;
    return fchownat(directory, name, (uid_t)-1, owner.gid, flags) && errno == EDQUOT ? -errno : 0;
}

static bool is_users(const char *xattr)
{
    return !strncmp(xattr, XATTR_USER_PREFIX, XATTR_USER_PREFIX_LEN);
}

static int set_xattrs(struct changeset *set, struct layer_cursor *cursor, int fd)
{
    for (struct layer_xattr xattr = {0}; layer_reader_next_xattr(&cursor->reader, &xattr);) {
        if (acl_is_attribute(xattr.name) && !set->options->keep_owners)
            continue;
        bool grants_rights = acl_is_attribute(xattr.name) || !strcmp(xattr.name, XATTR_NAME_CAPS);
        bool wanted = is_users(xattr.name) || (grants_rights && set->options->keep_owners);
        if (wanted && !fsetxattr(fd, xattr.name, xattr.value, xattr.size, 0))
            continue;
        if (wanted && errno != EOPNOTSUPP)
            return -errno;
        set->dropped_xattrs++;
    }
    return 0;
}

static int set_harmless_acls(struct changeset *set, struct layer_cursor *cursor, int fd, mode_t *mode)
{
    for (struct layer_xattr xattr = {0}; layer_reader_next_xattr(&cursor->reader, &xattr);) {
        int whole = acl_is_attribute(xattr.name)
                        ? untrusted_acl_apply(fd, xattr.name, xattr.value, xattr.size, mode)
                        : true;
        if (whole < 0)
            return whole;
        set->reduced_acls += !whole;
    }
    return 0;
}

static int remove_users_xattrs(int fd)
{
    char names[XATTR_LIST_MAX];
    ssize_t length = flistxattr(fd, names, sizeof(names));
    for (const char *name = names; name < names + MAX(length, 0); name += strlen(name) + 1)
        if (is_users(name) && fremovexattr(fd, name))
            return -errno;
    return 0;
}

/* Who may use a file is the host's matter, and stays as it is when the job's version replaces the file. */
static int keep_hosts_acl(struct node *node, int fd)
{
    char value[XATTR_SIZE_MAX];
    AUTO_CLOSE int old = S_ISREG(node->host.state.mode) ? host_open(node) : -1;
    ssize_t size = old < 0 ? -1 : fgetxattr(old, XATTR_NAME_POSIX_ACL_ACCESS, value, sizeof(value));
    return size < 0 ? 0
                    : (int)errno_result(fsetxattr(fd, XATTR_NAME_POSIX_ACL_ACCESS, value, (size_t)size, 0));
}

static int set_time(int fd, struct timespec modified)
{
    return (int)errno_result(futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, modified}));
}

static int copy_hosts_file(struct node *source, int fd)
{
    AUTO_CLOSE int from = host_open(source);
    int err = from < 0 ? from : (int)errno_result(ftruncate(fd, (off_t)source->host.state.size));
    for (off_t at = 0; !err && (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);
        long sent = end < 0 || lseek(fd, at, SEEK_SET) < 0
                        ? -errno
                        : errno_result(sendfile(fd, from, &at, (size_t)(end - at)));
        err = sent > 0 ? 0 : (int)sent ?: -ESTALE;
    }
    return err ?: errno == ENXIO ? 0 : -errno;
}

/*
 * In this order, since a new owner clears set-id bits and capabilities, and attributes need a writable file.
 */
static int make_regular(struct changeset *set, struct node *node, int directory, struct error *error)
{
    const struct link_group *group = node->group;
    AUTO_CLOSE int fd = openat(directory, draft_name(node), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail(set, node, -errno, error);
    CLEANUP(layer_cursor_close) struct layer_cursor cursor;
    if (layer_cursor_open(&cursor, &set->layer, group->entry, error))
        return -error->code;
    struct node *source = group->borrowed ? group->source : NULL;
    if (!source && layer_reader_copy(&cursor.reader, &cursor.entry, fd, error))
        return fail(set, node, -error->code, error);
    int err = source ? copy_hosts_file(source, fd) : 0;
    err = err ?: set_owner(set, node, fd, "") ?: set_xattrs(set, &cursor, fd);
    mode_t mode = group->state.mode;
    if (!err && !set->options->keep_owners)
        err = keep_hosts_acl(node, fd) ?: set_harmless_acls(set, &cursor, fd, &mode);
    err = err ?: (int)errno_result(fchmod(fd, mode & ALLPERMS)) ?: set_time(fd, group->entry->modified);
    /* A network file system may report a full disk only at close(). */
    err = err ?: (int)errno_result(close(fd_take(&fd)));
    return err ? fail(set, node, err, error) : 0;
}

static int make_special(const struct changeset *set, const struct node *node, int directory)
{
    const struct entry *entry = node->group->entry;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, entry->modified};
    const char *name = draft_name(node);
    mode_t mode = node->group->state.mode;
    if (S_ISLNK(mode) ? symlinkat(entry->target, directory, name)
                      : mknodat(directory, name, mode, entry->device))
        return -errno;
    return set_owner(set, node, directory, name)
               ?: (int)errno_result(utimensat(directory, name, times, AT_SYMLINK_NOFOLLOW));
}

static int make_link(struct node *from_directory, const char *from, struct node *to_directory, const char *to)
{
    int borrowed = host_directory(from_directory);
    AUTO_CLOSE int source = borrowed < 0 ? borrowed : (int)errno_result(fcntl(borrowed, F_DUPFD_CLOEXEC, 0));
    int target = source < 0 ? source : host_directory(to_directory);
    return target < 0 ? target : (int)errno_result(linkat(source, from, target, to, 0));
}

/* Another mount, a file system without hard links, another user's file, or too many links: a copy will do. */
static bool calls_for_copy(int err)
{
    return err == -EXDEV || err == -EPERM || err == -EMLINK;
}

/* `staged` has been made before the group's other names. */
static int make_file(struct changeset *set, struct node *node, struct error *error)
{
    const struct link_group *group = node->group;
    struct node *model = group->staged != node ? group->staged : group->links_source ? group->source : NULL;
    int err = -EXDEV;
    if (model)
        err = make_link(model->parent, group->staged != node ? draft_name(model) : model->name, node->parent,
                        draft_name(node));
    if (!calls_for_copy(err))
        return err ? fail(set, node, err, error) : 0;
    int directory = host_directory(node->parent);
    if (directory >= 0 && S_ISREG(group->state.mode))
        return make_regular(set, node, directory, error);
    err = directory < 0 ? directory : make_special(set, node, directory);
    return err ? fail(set, node, err, error) : 0;
}

/* Where there can be no further name for the host's file, the backup is a copy, or else the layer's. */
static int make_backup(const struct node *node)
{
    struct node *backup = node->group->backup;
    int err = make_link(node->parent, draft_name(node), backup->parent, backup->name);
    if (!calls_for_copy(err))
        return err;
    if (!node->group->borrowed)
        return 0;
    AUTO_CLOSE int fd =
        openat(host_directory(backup->parent), backup->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : copy_hosts_file(node->group->source, fd);
}

int draft_make(struct changeset *set, struct node *node, struct error *error)
{
    const struct link_group *group = node->group;
    int err = 0;
    if (!group) {
        int directory = host_directory(node->parent);
        err = directory < 0
                  ? directory
                  : (int)errno_result(mkdirat(directory, draft_name(node), node->entry ? S_IRWXU : 0755));
    } else if (make_file(set, node, error)) {
        return -error->code;
    } else if (group->staged == node && group->backup && group->backup != group->source) {
        err = make_backup(node);
    }
    return err ? fail(set, node, err, error) : 0;
}

/* Of a directory that the host has, only what the job changed is changed. */
static int set_directory_attributes(struct changeset *set, struct node *node, int fd, mode_t *mode,
                                    struct error *error)
{
    const struct changes_origin *result = node_result(node), *was = &node->was;
    bool known = node->action == ACTION_ADJUST && S_ISDIR(was->mode);
    if (!known || was->mode != result->mode)
        *mode = result->mode;
    int err = set_owner(set, node, fd, "");
    if (!err && (!known || was->xattrs != result->xattrs)) {
        CLEANUP(layer_cursor_close) struct layer_cursor cursor;
        if (layer_cursor_open(&cursor, &set->layer, node->entry, error))
            return -error->code;
        err = (known ? remove_users_xattrs(fd) : 0) ?: set_xattrs(set, &cursor, fd);
        if (!err && !set->options->keep_owners)
            err = set_harmless_acls(set, &cursor, fd, mode);
    }
    return err ? fail(set, node, err, error) : 0;
}

int draft_complete_directory(struct changeset *set, struct node *node, struct error *error)
{
    bool has_attributes = node->entry && (node->action == ACTION_PUT || node->action == ACTION_ADJUST);
    int directory = host_directory(node);
    AUTO_CLOSE int fd =
        directory < 0 ? directory : (int)errno_result(openat(directory, ".", O_RDONLY | O_CLOEXEC));
    if (fd < 0)
        return has_attributes || node->opened ? fail(set, node, fd, error) : 0;
    mode_t mode = node->host.state.mode;
    if (has_attributes && set_directory_attributes(set, node, fd, &mode, error))
        return -error->code;
    /* Only its owner may do this, and it is not worth failing for. */
    if (node->entry && !node->hold && !node->group)
        set_time(fd, node->entry->modified);
    if ((has_attributes || node->opened) && fchmod(fd, mode & ALLPERMS))
        return fail(set, node, -errno, error);
    return 0;
}
