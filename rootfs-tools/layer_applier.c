#include "rootfs-tools/layer_applier.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/rooted_path.h"
#include "base/text.h"

#define KEPT_MODE_BITS (ACCESSPERMS | S_ISVTX)

struct made_file {
    struct map_node node;
    struct list link;
    dev_t device;
    ino_t inode;
    /* Of a directory alone */
    mode_t mode;
    struct timespec modified;
    char path[];
};

void layer_applier_init(struct layer_applier *applier, int root)
{
    *applier = (struct layer_applier){.root = root};
    list_init(&applier->all_made);
}

void layer_applier_free(struct layer_applier *applier)
{
    list_for_each_safe (file, &applier->all_made, struct made_file, link)
        memory_free(file);
    map_destroy(&applier->made);
}

static int note_made(struct layer_applier *applier, int dir, const struct layer_entry *entry)
{
    struct stat status;
    if (fstatat(dir, basename(entry->path), &status, AT_SYMLINK_NOFOLLOW))
        return -errno;
    const char *path = entry->kind == LAYER_DIRECTORY ? entry->path : "";
    struct made_file *file = memory_alloc(sizeof(*file) + strlen(path) + 1);
    if (!file)
        return -ENOMEM;
    *file = (struct made_file){.device = status.st_dev,
                               .inode = status.st_ino,
                               .mode = entry->mode & KEPT_MODE_BITS,
                               .modified = entry->modified};
    memcpy(file->path, path, strlen(path) + 1);
    map_insert(&applier->made, &file->node, hash_number(file->inode));
    list_prepend(&applier->all_made, &file->link);
    return 0;
}

static bool was_made(const struct map *made, const struct stat *status)
{
    if (made)
        map_for_each_match (file, made, hash_number(status->st_ino), struct made_file, node)
            if (file->device == status->st_dev)
                return true;
    return false;
}

/* Its owner cannot work in a directory that is closed to them. A failure shows at the next step. */
static int open_up(int dir, const char *name, const struct stat *status)
{
    if ((status->st_mode & S_IRWXU) != S_IRWXU)
        return (int)errno_result(
            fchmodat(dir, name, (status->st_mode & ALLPERMS) | S_IRWXU, AT_SYMLINK_NOFOLLOW));
    return 0;
}

static int remove_tree(int dir, const char *name, const struct map *spared);

// NOLINTNEXTLINE(misc-no-recursion): each level holds a descriptor, and those run out first
static int remove_children(int dir, const char *name, const struct map *spared)
{
    AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return -errno;
    int err = 0, inside = fd_take(&fd);
    for (struct dirent *child; !err && (child = readdir(listing));)
        if (strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0)
            err = remove_tree(inside, child->d_name, spared);
    closedir(listing);
    return err;
}

/* `spared` may be NULL. What is in it stays, with the directories that lead to it. */
// NOLINTNEXTLINE(misc-no-recursion)
static int remove_tree(int dir, const char *name, const struct map *spared)
{
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW))
        return errno == ENOENT ? 0 : -errno;
    bool directory = S_ISDIR(status.st_mode);
    if (directory)
        open_up(dir, name, &status);
    int err = directory ? remove_children(dir, name, spared) : 0;
    if (err || was_made(spared, &status) || !unlinkat(dir, name, directory ? AT_REMOVEDIR : 0))
        return err;
    return spared && errno == ENOTEMPTY ? 0 : -errno;
}

int layer_applier_open_parent(const struct layer_applier *applier, const char *path, bool make)
{
    char directory[PATH_MAX + 1];
    snprintf(directory, sizeof(directory), "/%.*s", (int)(basename(path) - path), path);
    return (make ? rooted_path_make : rooted_path_open)(applier->root, directory, true);
}

static int apply_removal(struct layer_applier *applier, const struct layer_entry *entry)
{
    AUTO_CLOSE int dir = layer_applier_open_parent(applier, entry->path, false);
    const char *name = *entry->path ? basename(entry->path) : ".";
    int err = dir;
    if (dir >= 0)
        err = (entry->kind == LAYER_OPAQUE ? remove_children : remove_tree)(dir, name, &applier->made);
    return err == -ENOENT || err == -ENOTDIR ? 0 : err;
}

static int make_directory(int dir, const char *name)
{
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW))
        return (int)errno_result(mkdirat(dir, name, S_IRWXU));
    if (!S_ISDIR(status.st_mode))
        return unlinkat(dir, name, 0) || mkdirat(dir, name, S_IRWXU) ? -errno : 0;
    open_up(dir, name, &status);
    return 0;
}

static int make_hard_link(const struct layer_applier *applier, const char *target, int dir, const char *name)
{
    AUTO_CLOSE int from = layer_applier_open_parent(applier, target, false);
    struct stat status;
    if (from < 0 || fstatat(from, basename(target), &status, AT_SYMLINK_NOFOLLOW))
        return from < 0 ? from : -errno;
    if ((status.st_mode & (S_ISUID | S_ISGID) && !applier->links_set_id) || S_ISCHR(status.st_mode) ||
        S_ISBLK(status.st_mode))
        return -EPERM;
    return (int)errno_result(linkat(from, basename(target), dir, name, 0));
}

/* Leaves `error` alone unless it has more to say than the result. */
static int make_draft(struct layer_applier *applier, struct layer_reader *reader,
                      const struct layer_entry *entry, int dir, const char *name, struct error *error)
{
    if (entry->kind == LAYER_HARD_LINK)
        return make_hard_link(applier, entry->target, dir, name);
    int err = (int)errno_result(
        entry->kind == LAYER_SYMLINK
            ? symlinkat(entry->target, dir, name)
            : mknodat(dir, name, (entry->kind == LAYER_FIFO ? S_IFIFO : S_IFREG) | 0600, 0));
    if (!err && entry->kind != LAYER_SYMLINK) {
        AUTO_CLOSE int fd = openat(dir, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        err = fd < 0 ? -errno : entry->kind == LAYER_FILE ? layer_reader_copy(reader, entry, fd, error) : 0;
        if (!err)
            err = (int)errno_result(fchmod(fd, entry->mode & KEPT_MODE_BITS));
    }
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, entry->modified};
    return err ? err : (int)errno_result(utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW));
}

static int put_in_place(int dir, const char *draft, const char *name)
{
    int err = (int)errno_result(renameat(dir, draft, dir, name));
    if (err != -EISDIR)
        return err;
    err = remove_tree(dir, name, NULL);
    return err ? err : (int)errno_result(renameat(dir, draft, dir, name));
}

static int apply_addition(struct layer_applier *applier, struct layer_reader *reader,
                          const struct layer_entry *entry, struct error *error)
{
    AUTO_CLOSE int dir = layer_applier_open_parent(applier, entry->path, true);
    if (dir < 0)
        return dir;
    if (entry->kind == LAYER_DIRECTORY)
        return make_directory(dir, basename(entry->path)) ?: note_made(applier, dir, entry);

    uint64_t tag;
    char draft[32];
    if (getrandom(&tag, sizeof(tag), 0) != sizeof(tag))
        return -errno;
    snprintf(draft, sizeof(draft), ".csbx-%016" PRIx64, tag);
    int err = make_draft(applier, reader, entry, dir, draft, error);
    if (!err)
        err = put_in_place(dir, draft, basename(entry->path));
    /* Also after a success: renaming a hard link over its own file leaves both names. */
    unlinkat(dir, draft, 0);
    return err ? err : note_made(applier, dir, entry);
}

int layer_applier_add(struct layer_applier *applier, struct layer_reader *reader,
                      const struct layer_entry *entry, struct error *error)
{
    int err = 0;
    error->code = 0;
    if (entry->kind == LAYER_DEVICE)
        applier->devices++;
    else if (!*entry->path && entry->kind != LAYER_OPAQUE)
        err = entry->kind == LAYER_DIRECTORY ? 0 : -EISDIR;
    else if (entry->kind == LAYER_REMOVAL || entry->kind == LAYER_OPAQUE)
        err = apply_removal(applier, entry);
    else
        err = apply_addition(applier, reader, entry, error);
    return err && !error->code ? error_system(error, -err, "%s", TEXT_SHOW(*entry->path ? entry->path : "."))
                               : err;
}

static int finish_directory(const struct layer_applier *applier, const struct made_file *directory)
{
    AUTO_CLOSE int dir = layer_applier_open_parent(applier, directory->path, false);
    const char *name = basename(directory->path);
    struct stat status;
    /* A later entry may have taken its place. */
    if (dir < 0 || fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISDIR(status.st_mode))
        return 0;
    /* Only its owner may do this, and it is not worth failing for. */
    utimensat(dir, name, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, directory->modified},
              AT_SYMLINK_NOFOLLOW);
    if ((status.st_mode & KEPT_MODE_BITS) == directory->mode)
        return 0;
    return (int)errno_result(fchmodat(dir, name, directory->mode, AT_SYMLINK_NOFOLLOW));
}

int layer_applier_finish(struct layer_applier *applier, struct error *error)
{
    list_for_each (file, &applier->all_made, struct made_file, link) {
        int err = *file->path ? finish_directory(applier, file) : 0;
        if (err)
            return error_system(error, -err, "%s", TEXT_SHOW(file->path));
    }
    return 0;
}
