#include "rootfs-tools/changes/host.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/content_hash.h"
#include "base/fd.h"
#include "rootfs-tools/changes/arena.h"

#define MAX_OPEN_DIRECTORIES 64

/* So that a file with many names is read once. */
struct hashed_inode {
    struct map_node node;
    struct host_file file;
};

static struct node *open_directories[MAX_OPEN_DIRECTORIES];
static size_t oldest_open;
static struct map hashed_inodes;

int host_pin(struct node *node, const char *path)
{
    fd_close(&node->fd);
    node->fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return node->fd < 0 ? -errno : 0;
}

static void drop_caches(void)
{
    for (size_t i = 0; i < MAX_OPEN_DIRECTORIES; i++) {
        if (open_directories[i])
            fd_close(&open_directories[i]->fd);
        open_directories[i] = NULL;
    }
    map_destroy(&hashed_inodes);
    hashed_inodes = (struct map){0};
}

void host_close_all(struct tree *tree)
{
    drop_caches();
    tree_for_each(node, tree->root) fd_close(&node->fd);
}

void host_forget(struct tree *tree)
{
    drop_caches();
    tree_for_each(node, tree->root) node->host = (struct host_file){0};
}

static const char *directory_name(const struct node *node)
{
    return node->draft && !node->group ? node->draft : node->name;
}

int host_directory(struct node *node)
{
    struct node *at = node;
    for (; at && at->fd < 0; at = at->parent)
        if (at->parent)
            at->parent->toward = at;
    if (!at)
        return -ENOENT;
    for (; at != node; at = at->toward) {
        int fd = openat(at->fd, directory_name(at->toward), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0)
            return -errno;
        struct node **slot = &open_directories[oldest_open++ % MAX_OPEN_DIRECTORIES];
        if (*slot)
            fd_close(&(*slot)->fd);
        *slot = at->toward;
        at->toward->fd = fd;
    }
    return node->fd;
}

/* The directory and the name for an *at() call. */
static int locate(struct node *node, const char **name)
{
    *name = node->parent ? node->name : ".";
    return host_directory(node->parent ?: node);
}

int host_open(struct node *node)
{
    const char *name;
    int directory = locate(node, &name);
    if (directory < 0)
        return directory;
    return (int)errno_result(
        openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

int host_read_link(struct node *node, char *target)
{
    const char *name;
    int directory = locate(node, &name);
    long length = directory < 0 ? directory : errno_result(readlinkat(directory, name, target, PATH_MAX - 1));
    target[MAX(length, 0)] = '\0';
    return (int)MIN(length, 0);
}

/* Without `tree`, stops at the first name. Returns how many it has met, or -errno. */
static long read_names(struct tree *tree, struct node *directory)
{
    AUTO_CLOSE int fd = host_open(directory);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return fd < 0 ? fd : -errno;
    fd_take(&fd);
    long count = 0;
    for (const struct dirent *child; errno = 0, (tree || !count) && (child = readdir(listing));) {
        if (!strcmp(child->d_name, ".") || !strcmp(child->d_name, ".."))
            continue;
        count++;
        if (tree)
            tree_child(tree, directory, child->d_name);
    }
    count = errno ? -errno : count;
    closedir(listing);
    return count;
}

int host_list(struct tree *tree, struct node *directory)
{
    long count = read_names(tree, directory);
    return (int)MIN(count, 0);
}

bool host_is_empty(struct node *directory)
{
    return !read_names(NULL, directory);
}

struct host_file host_look(struct node *node)
{
    const char *name;
    struct statx status;
    int directory = locate(node, &name);
    if (directory < 0 || statx(directory, name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &status)) {
        int err = directory < 0 ? -directory : errno;
        return (struct host_file){.probed = true, .err = err == ENOENT || err == ENOTDIR ? 0 : err};
    }
    bool has_size = S_ISREG(status.stx_mode) || S_ISLNK(status.stx_mode);
    return (struct host_file){
        .state = {status.stx_mode, status.stx_uid, status.stx_gid, has_size ? status.stx_size : 0},
        .modified = {status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec},
        .changed = {status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec},
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .inode = status.stx_ino,
        .links = status.stx_nlink,
        .probed = true,
        .pinned = status.stx_attributes & (STATX_ATTR_MOUNT_ROOT | STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND),
        .recent = status.stx_ctime.tv_sec >= time(NULL) - 2,
    };
}

const struct host_file *host_probe(struct node *node)
{
    const struct host_file *above = node->parent ? &node->parent->host : NULL;
    if (node->host.probed)
        return &node->host;
    if (above && above->probed && !S_ISDIR(above->state.mode))
        node->host = (struct host_file){.probed = true, .err = above->err};
    else
        node->host = host_look(node);
    return &node->host;
}

static int hash_xattrs(int fd, uint64_t *sum)
{
    char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t length = flistxattr(fd, names, sizeof(names));
    for (const char *name = names; name < names + MAX(length, 0); name += strlen(name) + 1) {
        ssize_t size = fgetxattr(fd, name, value, sizeof(value));
        *sum += size < 0 ? 0 : changes_xattr_term(name, value, (size_t)size);
    }
    return length < 0 && errno != EOPNOTSUPP ? -errno : 0;
}

static int hash_file(struct node *node, struct changes_origin *state)
{
    if (S_ISLNK(state->mode)) {
        char target[PATH_MAX];
        int err = host_read_link(node, target);
        state->size = strlen(target);
        state->contents = content_hash_of_bytes(target, state->size);
        return err;
    }
    if (!S_ISREG(state->mode) && !S_ISDIR(state->mode))
        return 0;
    AUTO_CLOSE int fd = host_open(node);
    if (fd < 0)
        return state->size || fd != -EACCES ? fd : 0;
    return hash_xattrs(fd, &state->xattrs) ?: state->size ? content_hash_of_file(fd, &state->contents) : 0;
}

static bool same_stamp(const struct host_file *a, const struct host_file *b)
{
    return a->device == b->device && a->inode == b->inode && a->state.mode == b->state.mode &&
           a->state.size == b->state.size && same_time(a->modified, b->modified);
}

static void hash_once(struct node *node, struct host_file *file, uint64_t pass)
{
    uint64_t key = hash_bytes(pass, &file->inode, sizeof(file->inode));
    file->hashed = true;
    map_for_each_match (known, &hashed_inodes, key, struct hashed_inode, node) {
        if (same_stamp(&known->file, file) && same_time(known->file.changed, file->changed)) {
            file->state = known->file.state;
            file->read_err = known->file.read_err;
            return;
        }
    }
    file->read_err = -hash_file(node, &file->state);
    if (S_ISREG(file->state.mode) && file->links > 1) {
        struct hashed_inode *known = arena_alloc(sizeof(*known));
        known->file = *file;
        map_insert(&hashed_inodes, &known->node, key);
    }
}

const struct host_file *host_hash(struct node *node)
{
    if (!host_probe(node)->hashed)
        hash_once(node, &node->host, 0);
    return &node->host;
}

bool host_matches(struct node *node, const struct changes_origin *state)
{
    const struct host_file *file = host_probe(node);
    return file->state.mode == state->mode && file->state.size == state->size && !host_hash(node)->read_err &&
           same_state(&file->state, state);
}

bool host_is_unchanged(struct node *node, bool thorough)
{
    const struct host_file *before = &node->host;
    struct host_file now = host_look(node);
    if (now.err || S_ISDIR(before->state.mode) || !before->state.mode)
        return !now.err && now.inode == before->inode && !((now.state.mode ^ before->state.mode) & S_IFMT);
    if (!same_stamp(before, &now))
        return false;
    if (!thorough || !before->hashed || (!before->recent && same_time(before->changed, now.changed)))
        return true;
    hash_once(node, &now, 1);
    return now.read_err == before->read_err && same_state(&now.state, &before->state);
}

int host_set_mode(struct node *node, mode_t mode)
{
    const char *name;
    int directory = locate(node, &name);
    return directory < 0 ? directory
                         : (int)errno_result(fchmodat(directory, name, mode & ALLPERMS, AT_SYMLINK_NOFOLLOW));
}

int host_remove(struct node *node)
{
    const char *name;
    int flags = S_ISDIR(host_probe(node)->state.mode) ? AT_REMOVEDIR : 0, directory = locate(node, &name);
    return directory < 0 ? directory : (int)errno_result(unlinkat(directory, name, flags));
}
