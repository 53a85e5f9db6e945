#include "snapshot/stored.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/directory.h"
#include "base/fd.h"
#include "base/same_file.h"
#include "base/text.h"

#define IMAGE_DIGITS 64
/* A name may pass to another snapshot between the steps that open and lock it. */
#define MAX_ATTEMPTS 100
#define OPEN_FILE (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

void stored_close(struct stored_snapshot *snapshot)
{
    snapshot_reader_close(snapshot->reader);
    buffer_free(&snapshot->manifest);
    *snapshot = STORED_SNAPSHOT_INIT;
}

static bool is_snapshot_name(const char *name)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || (length && name[length] && strchr("_.-", name[length])))
        length++;
    return length && length < STORED_NAME_BYTES && !name[length];
}

bool stored_is_image_name(const char *name)
{
    size_t prefix = strlen(STORED_IMAGE_PREFIX);
    return !strncmp(name, STORED_IMAGE_PREFIX, prefix) &&
           strspn(name + prefix, "0123456789abcdef") == IMAGE_DIGITS && !name[prefix + IMAGE_DIGITS];
}

int stored_check_name(const char *name, struct error *error)
{
    if (is_snapshot_name(name))
        return 0;
    return error_set(
        error, EINVAL,
        "\"%.200s\" is no name for a snapshot: use up to %d letters, digits and _.-, starting with "
        "a letter or a digit",
        TEXT_SHOW(name), STORED_NAME_BYTES - 1);
}

struct stored_path stored_path(const char *name)
{
    struct stored_path path;
    if (stored_is_image_name(name))
        snprintf(path.text, sizeof(path.text), STORED_IMAGES "/%s", name + strlen(STORED_IMAGE_PREFIX));
    else
        snprintf(path.text, sizeof(path.text), STORED_SNAPSHOTS "/%s", name);
    return path;
}

int stored_open_area(int store, const char *area, bool make)
{
    if (store < 0)
        return -ENOENT;
    int fd = directory_open(store, area);
    if (fd != -ENOENT || !make)
        return fd;
    return (mkdirat(store, area, S_IRWXU) && errno != EEXIST) || fsync(store) ? -errno
                                                                              : directory_open(store, area);
}

static int unknown(const char *name, struct error *error)
{
    return error_set(error, ENOENT, "no such %s: %s (see csbx snapshot list%s)",
                     stored_is_image_name(name) ? "image" : "snapshot", name,
                     stored_is_image_name(name) ? " --images" : "");
}

int stored_fail(const char *name, int code, struct error *error)
{
    const char *kind = stored_is_image_name(name) ? "image" : "snapshot";
    if (code == EBADMSG)
        return error_set(error, code, "%s %s is damaged; csbx snapshot delete %s removes it", kind, name,
                         name);
    if (code == EPROTO)
        return error_set(error, code, "%s %s has a version of the format that needs a newer csbx", kind,
                         name);
    return error_system(error, code, "cannot read the %s %s", kind, name);
}

static int read_manifest(int directory, struct buffer *manifest)
{
    AUTO_CLOSE int file = openat(directory, MANIFEST_FILE, OPEN_FILE);
    int err = file < 0 ? -errno : buffer_read_fd(manifest, file);
    return err == -ENOENT || err == -EFBIG || err == -EISDIR ? -EBADMSG : err ?: manifest_check(manifest);
}

/* Returns -EAGAIN if the directory has left `path` meanwhile: a sweep may then have come before the lock. */
static int open_path(struct stored_snapshot *snapshot, int store, const char *path)
{
    struct stat opened, named;
    stored_close(snapshot);
    AUTO_CLOSE int directory = directory_open(store, path);
    if (directory < 0)
        return directory == -ENOTDIR ? -EBADMSG : directory;
    int err =
        snapshot_reader_open(directory, &snapshot->reader) ?: read_manifest(directory, &snapshot->manifest);
    if (fstat(directory, &opened) || fstatat(store, path, &named, AT_SYMLINK_NOFOLLOW) ||
        !same_file(&opened, &named))
        return -EAGAIN;
    return err;
}

int stored_open(struct stored_snapshot *snapshot, int store, const char *name, struct error *error)
{
    if (!stored_is_image_name(name) && stored_check_name(name, error))
        return -error->code;
    int err = store < 0 ? -ENOENT : -EAGAIN;
    for (int attempt = 0; err == -EAGAIN && attempt < MAX_ATTEMPTS; attempt++)
        err = open_path(snapshot, store, stored_path(name).text);
    return err == -ENOENT ? unknown(name, error) : err ? stored_fail(name, -err, error) : 0;
}

struct id_search {
    const struct snapshot_id *id;
    int found;
};

static int open_if_wanted(int area, const char *name, void *context)
{
    struct id_search *search = context;
    struct snapshot_id id;
    AUTO_CLOSE int directory = directory_open(area, name);
    AUTO_CLOSE int index = directory < 0 ? -1 : openat(directory, SNAPSHOT_INDEX_NAME, OPEN_FILE);
    if (index < 0 || pread(index, &id, sizeof(id), offsetof(struct snapshot_header, id)) != sizeof(id) ||
        memcmp(&id, search->id, sizeof(id)) != 0)
        return 0;
    search->found = fd_take(&directory);
    return 1;
}

int stored_open_id(int store, const struct snapshot_id *id)
{
    /* In this order, so that one that is deleted meanwhile is not missed. */
    static const char *const areas[] = {STORED_IMAGES, STORED_SNAPSHOTS, STORED_UNNAMED};
    struct id_search search = {id, -ENOENT};
    for (size_t i = 0; search.found < 0 && i < ARRAY_SIZE(areas); i++) {
        AUTO_CLOSE int area = stored_open_area(store, areas[i], false);
        if (area >= 0)
            directory_for_each(area, open_if_wanted, &search);
    }
    return search.found;
}

static int add_snapshot_name(int area, const char *name, void *names)
{
    if (is_snapshot_name(name))
        buffer_append(names, name, strlen(name) + 1);
    return 0;
}

static int add_image_name(int area, const char *digits, void *names)
{
    char name[sizeof(STORED_IMAGE_PREFIX) + NAME_MAX];
    snprintf(name, sizeof(name), STORED_IMAGE_PREFIX "%s", digits);
    if (stored_is_image_name(name))
        buffer_append(names, name, strlen(name) + 1);
    return 0;
}

int stored_list(int store, bool images, struct buffer *names, struct error *error)
{
    AUTO_CLOSE int area = stored_open_area(store, images ? STORED_IMAGES : STORED_SNAPSHOTS, false);
    int err = area < 0 ? area : directory_for_each(area, images ? add_image_name : add_snapshot_name, names);
    if (!err && names->failed)
        err = -ENOMEM;
    return err && err != -ENOENT ? error_system(error, -err, "cannot list the snapshots") : 0;
}

/* Empties the index while no reader has it, so that none that comes later takes the rest for a snapshot. */
static bool retire(int directory)
{
    struct stat status;
    if (fstatat(directory, SNAPSHOT_INDEX_NAME, &status, AT_SYMLINK_NOFOLLOW))
        return errno == ENOENT;
    if (!S_ISREG(status.st_mode))
        return true;
    if (!(status.st_mode & S_IWUSR) && fchmodat(directory, SNAPSHOT_INDEX_NAME, S_IRUSR | S_IWUSR, 0))
        return false;
    AUTO_CLOSE int index = openat(directory, SNAPSHOT_INDEX_NAME, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    return index >= 0 && !fcntl(index, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) &&
           (status.st_nlink > 1 || !ftruncate(index, 0));
}

/* The maker of a draft holds a flock on it, and so does another sweep. */
static int remove_if_unused(int area, const char *name, void *context)
{
    AUTO_CLOSE int directory = directory_open(area, name);
    if (directory == -ENOTDIR)
        unlinkat(area, name, 0);
    struct stat opened, named;
    /* The draft may have been committed since it was opened. */
    if (directory >= 0 && !flock(directory, LOCK_EX | LOCK_NB) && !fstat(directory, &opened) &&
        !fstatat(area, name, &named, AT_SYMLINK_NOFOLLOW) && same_file(&opened, &named) && retire(directory))
        directory_remove(area, name);
    return 0;
}

void stored_sweep(int store)
{
    AUTO_CLOSE int area = stored_open_area(store, STORED_UNNAMED, false);
    if (area >= 0)
        directory_for_each(area, remove_if_unused, NULL);
}

int stored_delete(int store, const char *name, struct error *error)
{
    bool is_image = stored_is_image_name(name);
    if (!is_image && stored_check_name(name, error))
        return -error->code;
    AUTO_CLOSE int area = stored_open_area(store, is_image ? STORED_IMAGES : STORED_SNAPSHOTS, false);
    AUTO_CLOSE int unnamed = area < 0 ? area : stored_open_area(store, STORED_UNNAMED, true);
    uint64_t tag = 0;
    char tagged[24];
    int err = unnamed < 0 ? unnamed : (int)MIN(errno_result(getrandom(&tag, sizeof(tag), 0)), 0);
    snprintf(tagged, sizeof(tagged), "%016" PRIx64, tag);
    if (!err && (renameat(store, stored_path(name).text, unnamed, tagged) || fsync(area)))
        err = -errno;
    stored_sweep(store);
    if (err == -ENOENT)
        return unknown(name, error);
    return err ? error_system(error, -err, "cannot delete the snapshot %s", name) : 0;
}
