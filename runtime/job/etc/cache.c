#include "runtime/job/etc/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/whole_file.h"
#include "runtime/job/etc/copy.h"
#include "runtime/mounts/scratch.h"

#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define WALK_DESCRIPTORS 16

/* The stamps follow it. A crash can leave a file short, or with zeroes in it. */
struct header {
    uint64_t rules_hash, size;
};

/* The copy that this process has locked. */
static struct {
    int directory;
    bool is_confirmed;
    const char *scratch;
} in_use = {.directory = -1};

/* Returns the locked directory if the copy in it is whole, or else -1. */
static int open_if_whole(const char *path)
{
    AUTO_CLOSE int directory = open(path, OPEN_DIRECTORY);
    return directory < 0 || flock(directory, LOCK_SH | LOCK_NB) || faccessat(directory, "stamps", F_OK, 0)
               ? -1
               : fd_take(&directory);
}

static bool is_current(int directory)
{
    struct header header;
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(sizeof(header) + STAMPS_MAX_BYTES);
    AUTO_CLOSE int file = openat(directory, "stamps", O_RDONLY | O_CLOEXEC);
    if (file < 0 || buffer_read_fd(&bytes, file))
        return false;
    struct reader reader = READER_INIT(bytes.data, bytes.size);
    return reader_copy(&reader, &header, sizeof(header)) && header.rules_hash == etc_copy_rules_hash() &&
           header.size == reader.size && stamps_hold(reader, directory);
}

/* Returns the locked directory if the copy in it is up to date, or else -1. */
static int open_if_current(const char *path)
{
    AUTO_CLOSE int directory = open_if_whole(path);
    return directory >= 0 && is_current(directory) ? fd_take(&directory) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    remove(path);
    return 0;
}

static int remove_if_unused(const char *path)
{
    AUTO_CLOSE int directory = open(path, OPEN_DIRECTORY);
    if (directory >= 0 && !flock(directory, LOCK_EX | LOCK_NB))
        nftw(path, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
    return -1;
}

/* Gives each copy's path to `visit`, until that returns a descriptor. Returns it, or -1. */
static int for_each_copy(const char *parent, int (*visit)(const char *path), char path[PATH_MAX])
{
    int found = -1;
    DIR *stream = opendir(parent);
    for (const struct dirent *entry; stream && found < 0 && (entry = readdir(stream));)
        if (entry->d_name[0] != '.')
            found = visit(path_join(parent, entry->d_name, path));
    if (stream)
        closedir(stream);
    return found;
}

/* nftw() passes no context. */
static struct stamps *own_stamps;
static size_t own_prefix_length;

/* Programs that clean caches remove single files, by their age. A symlink's directory stands for it. */
static int stamp_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    if (type != FTW_SL)
        stamps_add_own(own_stamps, path + own_prefix_length, status);
    return 0;
}

static int publish(const char *path, int directory, struct stamps *stamps)
{
    own_stamps = stamps;
    own_prefix_length = strlen(path) + 1;
    if (nftw(PATH_JOIN(path, "etc"), stamp_entry, WALK_DESCRIPTORS, FTW_PHYS))
        return -errno;
    const struct header header = {etc_copy_rules_hash(), stamps->records.size};
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(sizeof(header) + STAMPS_MAX_BYTES);
    buffer_append(&bytes, &header, sizeof(header));
    buffer_append(&bytes, stamps->records.data, stamps->records.size);
    if (stamps->records.failed || bytes.failed)
        return -ENOMEM;
    return whole_file_replace(directory, "stamps", bytes.data, bytes.size, S_IRUSR | S_IWUSR);
}

/* Returns the locked directory or -errno. */
static int make_copy(const char *parent, char path[PATH_MAX], struct error *error)
{
    CLEANUP(stamps_free) struct stamps stamps = stamps_begin();
    if (!mkdtemp(path_join(parent, "copy-XXXXXX", path)))
        return error_system(error, errno, "cannot make a folder");
    AUTO_CLOSE int directory = open(path, OPEN_DIRECTORY);
    if (directory < 0 || flock(directory, LOCK_SH))
        return error_system(error, errno, "%s", path);
    if (etc_copy(directory, &stamps, error))
        return -error->code;
    /* Without stamps the copy serves this job alone. */
    int err = stamps.too_recent ? 0 : publish(path, directory, &stamps);
    return err ? error_system(error, -err, "%s/stamps", path) : fd_take(&directory);
}

/* When many jobs start at once, one makes the copy and the others then find it. */
static int renew(const char *parent, char path[PATH_MAX], struct error *error)
{
    AUTO_CLOSE int lock = open(parent, OPEN_DIRECTORY);
    if (lock < 0 || flock(lock, LOCK_EX))
        return error_system(error, errno, "cannot lock the folder");
    int found = for_each_copy(parent, open_if_current, path);
    if (found >= 0)
        return found;
    for_each_copy(parent, remove_if_unused, path);
    int made = make_copy(parent, path, error);
    /* A partial copy must not keep taking up the disk. */
    if (made < 0)
        for_each_copy(parent, remove_if_unused, path);
    return made;
}

/* Returns the locked directory or -errno. `base` is as for scratch_find_lasting(). */
static int open_copy(const char *base, char path[PATH_MAX], struct error *error)
{
    char parent[PATH_MAX];
    if (scratch_find_lasting(base, "etc", parent, error))
        return -error->code;
    int found = for_each_copy(parent, open_if_current, path);
    if (found < 0 && (found = renew(parent, path, error)) < 0)
        error_prefix(error, "cannot copy the host's settings to %s (--scratch names another place)", parent);
    return found;
}

static int use_current_copy(char path[PATH_MAX], struct error *error)
{
    char copy[PATH_MAX];
    /* The usual place comes first, since --scratch often names a new directory for each job. */
    in_use.directory = open_copy(NULL, copy, error);
    if (in_use.directory < 0 && in_use.scratch)
        in_use.directory = open_copy(in_use.scratch, copy, error);
    if (in_use.directory < 0)
        return in_use.directory;
    in_use.is_confirmed = true;
    path_join(copy, "etc", path);
    return 0;
}

int etc_cache_get(const char *scratch, char path[PATH_MAX], struct error *error)
{
    char parent[PATH_MAX], copy[PATH_MAX];
    fd_close(&in_use.directory);
    in_use.scratch = scratch;
    in_use.is_confirmed = false;
    if (!scratch_find_lasting(NULL, "etc", parent, error))
        in_use.directory = for_each_copy(parent, open_if_whole, copy);
    if (in_use.directory < 0)
        return use_current_copy(path, error);
    path_join(copy, "etc", path);
    return 0;
}

int etc_cache_confirm(char path[PATH_MAX], struct error *error)
{
    if (in_use.is_confirmed || is_current(in_use.directory))
        return 0;
    /* A child may still have the descriptor, and the lock with it. */
    flock(in_use.directory, LOCK_UN);
    fd_close(&in_use.directory);
    return use_current_copy(path, error);
}
