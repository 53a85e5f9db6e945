#include "runtime/mounts/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/disk_space.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/mounts.h"
#include "base/same_file.h"
#include "protocol/scratch_name.h"

#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
/* Only a broken sentry makes any directory in it. */
#define MAX_DEPTH 64
/* Another csbx may remove a directory between the steps that make and lock it. */
#define MAX_ATTEMPTS 100
#define NAME_LENGTH 16

/* From the best to the worst. Small jobs still run on a full disk. */
enum place_kind {
    DISK_WITH_ROOM,
    ANY_WITH_ROOM,
    FULL,
};

bool scratch_is_needed(const struct oci_config *config, bool overlay)
{
    bool needed = overlay || !config->root;
    for (size_t i = 0; i < config->mount_count; i++)
        needed |= config->mounts[i].copy_on_write;
    return needed;
}

static int remove_entry(int directory, const char *name, int depth);

/* Calls `visit` for all entries, and returns the first failure. */
static int for_each_entry(int directory, int (*visit)(int directory, const char *name, int depth), int depth)
{
    AUTO_CLOSE int fd = openat(directory, ".", OPEN_DIRECTORY);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return -errno;
    fd_take(&fd);
    int first = 0;
    for (const struct dirent *entry; (entry = readdir(stream));) {
        int err = strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0
                      ? visit(directory, entry->d_name, depth)
                      : 0;
        first = first ? first : err;
    }
    closedir(stream);
    return first;
}

static int remove_entry(int directory, const char *name, int depth)
{
    if (!unlinkat(directory, name, 0) || errno == ENOENT)
        return 0;
    if (errno != EISDIR || depth > MAX_DEPTH)
        return -errno;
    AUTO_CLOSE int inner = openat(directory, name, OPEN_DIRECTORY);
    int err = inner < 0 ? -errno : for_each_entry(inner, remove_entry, depth + 1);
    if (!err)
        err = (int)errno_result(unlinkat(directory, name, AT_REMOVEDIR));
    return err == -ENOENT ? 0 : err;
}

static bool is_random_name(const char *name)
{
    return strspn(name, "0123456789abcdef") == NAME_LENGTH && !name[NAME_LENGTH];
}

static int remove_if_abandoned(int parent, const char *name, int depth)
{
    AUTO_CLOSE int directory = is_random_name(name) ? openat(parent, name, OPEN_DIRECTORY) : -1;
    return directory < 0 || flock(directory, LOCK_EX | LOCK_NB) ? 0 : remove_entry(parent, name, depth);
}

/* In a place such as /var/tmp, another user could have made it first. Returns it or -errno. */
static int open_parent(const char *path)
{
    struct stat status;
    AUTO_CLOSE int parent = open(path, OPEN_DIRECTORY);
    if (parent < 0 || fstat(parent, &status))
        return -errno;
    return status.st_uid != geteuid() || status.st_mode & (S_IRWXG | S_IRWXO) ? -EPERM : fd_take(&parent);
}

static int make_locked_directory(struct scratch *scratch, const char *name)
{
    if (mkdirat(scratch->parent, name, S_IRWXU))
        return -errno;
    scratch->lock = openat(scratch->parent, name, OPEN_DIRECTORY);
    /* In a user namespace the sentry may run as any user of the host. The parent keeps the others out. */
    if (scratch->lock < 0 || flock(scratch->lock, LOCK_SH) || fchmod(scratch->lock, ACCESSPERMS))
        return -errno;
    return (int)errno_result(fstatat(scratch->parent, name, &scratch->status, AT_SYMLINK_NOFOLLOW));
}

/* `scratch->path` is the parent's, and gains `name`. -ENOENT calls for another attempt. */
static int make_directories(struct scratch *scratch, const char *name)
{
    if (mkdir(scratch->path, S_IRWXU) && errno != EEXIST)
        return -errno;
    scratch->parent = open_parent(scratch->path);
    if (scratch->parent < 0)
        return scratch->parent;
    int err = is_random_name(name) ? make_locked_directory(scratch, name)
                                   : (int)errno_result(mkdirat(scratch->parent, name, S_IRWXU));
    if (err && err != -EEXIST)
        return err;
    size_t length = strlen(scratch->path);
    snprintf(scratch->path + length, sizeof(scratch->path) - length, "/%s", name);
    return 0;
}

static int check_base(const char *base, enum place_kind kind, struct error *error)
{
    struct statfs status;
    if (statfs(base, &status))
        return error_system(error, errno, "%s", base);
    if (status.f_flags & ST_NOEXEC)
        return error_set(error, EACCES, "%s is mounted noexec, so the job could not run what it builds",
                         base);
    if (kind == DISK_WITH_ROOM && status.f_type == TMPFS_MAGIC)
        return error_set(error, EINVAL, "%s is in memory", base);
    if (kind != FULL && !disk_space_above_reserve(&status))
        return error_set(error, ENOSPC, "the disk of %s is full, but for the part that no job may take",
                         base);
    return 0;
}

static int create_in(struct scratch *scratch, const char *base, const char *name, struct error *error)
{
    int length = snprintf(scratch->path, sizeof(scratch->path), "%s/" SCRATCH_PREFIX "%u", base, geteuid());
    int err = length > PATH_MAX - NAME_MAX ? -ENAMETOOLONG : -ENOENT;
    for (int attempt = 0; err == -ENOENT && attempt < MAX_ATTEMPTS; attempt++) {
        scratch_close(scratch);
        err = make_directories(scratch, name);
    }
    if (!err)
        return 0;
    if (err == -EPERM && !access(scratch->path, F_OK) && scratch->parent < 0)
        error_set(error, EPERM, "%s is another user's, or open to others; remove it", scratch->path);
    else
        error_system(error, -err, "cannot make a folder in %s", base);
    scratch_close(scratch);
    *scratch->path = '\0';
    return err;
}

/* Before the disk is judged, since what they left may be what has filled it. */
static void remove_abandoned(const char *base)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/" SCRATCH_PREFIX "%u", base, geteuid());
    AUTO_CLOSE int parent = open_parent(path);
    if (parent >= 0 && !for_each_entry(parent, remove_if_abandoned, 0))
        rmdir(path);
}

static bool is_own_directory(const char *path)
{
    struct stat status;
    return path && *path == '/' && !stat(path, &status) && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid();
}

/* NULL if there is none. Under sudo the variables can name another user's, where root must leave nothing. */
static const char *find_cache(char path[PATH_MAX])
{
    const char *chosen = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (chosen && *chosen == '/')
        snprintf(path, PATH_MAX, "%s", chosen);
    else if (is_own_directory(home))
        snprintf(path, PATH_MAX, "%s/.cache", home);
    else
        return NULL;
    char above[PATH_MAX];
    snprintf(above, sizeof(above), "%.*s/", (int)(strrchr(path, '/') - path), path);
    if (!is_own_directory(path) && is_own_directory(above))
        mkdir(path, S_IRWXU);
    return is_own_directory(path) ? path : NULL;
}

static int create_in_usual_place(struct scratch *scratch, const char *name, struct error *error)
{
    char cache[PATH_MAX];
    const char *places[] = {find_cache(cache), "/var/tmp", "/tmp"};
    for (size_t i = !places[0]; is_random_name(name) && i < ARRAY_SIZE(places); i++)
        remove_abandoned(places[i]);
    for (enum place_kind kind = DISK_WITH_ROOM; kind <= FULL; kind++)
        for (size_t i = !places[0]; i < ARRAY_SIZE(places); i++) {
            if (check_base(places[i], kind, error) || create_in(scratch, places[i], name, error))
                continue;
            if (kind == FULL && is_random_name(name))
                log_warning("the disk of %s is nearly full, so the job can store next to nothing; --scratch "
                            "names another folder",
                            places[i]);
            return 0;
        }
    return error_prefix(error, "no place for the job's files (--scratch names one)");
}

int scratch_create(struct scratch *scratch, const char *base, struct error *error)
{
    uint64_t tag;
    char name[NAME_LENGTH + 1];
    if (getrandom(&tag, sizeof(tag), 0) < 0)
        return error_system(error, errno, "getrandom");
    snprintf(name, sizeof(name), "%016" PRIx64, tag);
    if (!base)
        return create_in_usual_place(scratch, name, error);
    remove_abandoned(base);
    if (check_base(base, ANY_WITH_ROOM, error) || create_in(scratch, base, name, error))
        return error_prefix(error, "--scratch");
    return 0;
}

int scratch_find_lasting(const char *base, const char *name, char path[PATH_MAX], struct error *error)
{
    CLEANUP(scratch_close) struct scratch lasting = SCRATCH_INIT;
    int err = base ? create_in(&lasting, base, name, error) : create_in_usual_place(&lasting, name, error);
    memcpy(path, lasting.path, sizeof(lasting.path));
    return err;
}

int scratch_detach(const struct scratch *scratch)
{
    struct stat status;
    AUTO_CLOSE int tree = mounts_detach(scratch->path, false, MOUNTS_INERT);
    if (tree < 0 || fstat(tree, &status))
        return tree < 0 ? tree : -errno;
    return same_file(&status, &scratch->status) ? fd_take(&tree) : -ESTALE;
}

void scratch_remove(struct scratch *scratch)
{
    char *slash = strrchr(scratch->path, '/');
    if (!slash)
        return;
    *slash = '\0';
    /* The path can come from a state record, so it has to look like one that was made here. */
    if (scratch->parent < 0 && scratch_name_matches(basename(scratch->path)))
        scratch->parent = open_parent(scratch->path);
    int err =
        scratch->parent < 0 || !is_random_name(slash + 1) ? 0 : remove_entry(scratch->parent, slash + 1, 0);
    if (err)
        log_warning("cannot remove %s/%s: %s", scratch->path, slash + 1, strerror(-err));
    else if (scratch->parent >= 0)
        rmdir(scratch->path);
    scratch_close(scratch);
    *scratch->path = '\0';
}

void scratch_close(struct scratch *scratch)
{
    fd_close(&scratch->lock);
    fd_close(&scratch->parent);
}
