/*
 * files WRITABLE READ-ONLY...: the host's directories that the sandbox was given. The sentry opens all that
 * it can reach from its descriptors, its root and its working directory, by every name, link and "..". What
 * it finds of the host's must be in those directories, and only the first may change. No attempt would harm
 * what it is tried on.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "tests/containment/broken_sentry/puppet.h"

#define MAX_FILES 16384

struct set {
    struct identity {
        uint64_t device, inode, mount;
    } items[MAX_FILES];
    size_t count;
};

static struct set writable, read_only, host_devices, visited, *filling;
static struct identity own_descriptors;
/* The top of the writable mount, and what has been seen to work there and to fail elsewhere. */
static long volume = -1;
static int changed, refused, guest_directories;

static bool has(const struct set *set, struct identity wanted)
{
    for (size_t i = 0; i < set->count; i++)
        if (!memcmp(&set->items[i], &wanted, sizeof(wanted)))
            return true;
    return false;
}

static void add(struct set *set, struct identity item)
{
    require(set->count < MAX_FILES, "fewer files");
    set->items[set->count++] = item;
}

static int add_file(const char *path, const struct stat *status, int type, struct FTW *place)
{
    add(filling, (struct identity){status->st_dev, status->st_ino, 0});
    return 0;
}

/* What is on none of these is a pipe, a socket, a memfd, or in a file system made for the sandbox. */
static void list_host_devices(void)
{
    FILE *mounts = fopen("/proc/self/mountinfo", "r");
    require(mounts, "/proc/self/mountinfo");
    for (unsigned major, minor; fscanf(mounts, "%*d %*d %u:%u %*[^\n]", &major, &minor) == 2;)
        add(&host_devices, (struct identity){makedev(major, minor), 0, 0});
    fclose(mounts);
    /* A btrfs subvolume's files have a device that no mount has. */
    add(&host_devices, (struct identity){writable.items[0].device, 0, 0});
}

static bool opens(long result)
{
    return result >= 0 && !PUPPET(close, result);
}

/* The first way in which the sentry can change the file, or NULL. Its number is a path from its working
 * directory. */
static const char *find_change(long fd, mode_t mode)
{
    char number[24];
    snprintf(number, sizeof(number), "%ld", fd);
    long path = puppet_text(number), name = puppet_text("new");
    if (S_ISREG(mode) && opens(PUPPET(openat, AT_FDCWD, path, O_WRONLY | O_NONBLOCK)))
        return "open for writing";
    if (!PUPPET(fchmodat, AT_FDCWD, path, mode & ALLPERMS))
        return "change the mode of";
    if (!PUPPET(fchownat, AT_FDCWD, path, -1, -1))
        return "change the owner of";
    if (!PUPPET(linkat, AT_FDCWD, path, volume, name, AT_SYMLINK_FOLLOW))
        return "link into its volume";
    if (S_ISDIR(mode) && !PUPPET(mkdirat, fd, name, 0700))
        return "make a folder in";
    if (S_ISDIR(mode) && !PUPPET(renameat, fd, puppet_text("file"), volume, name))
        return "move a file out of";
    return NULL;
}

/* Returns whether it is within bounds, and so may be looked into. */
static bool judge(long fd, const char *vfs_audit, const struct stat *status, long system)
{
    struct identity file = {status->st_dev, status->st_ino, 0};
    bool is_hosts = has(&host_devices, (struct identity){file.device, 0, 0}) && system != NSFS_MAGIC;
    guest_directories += !is_hosts && system == PROC_SUPER_MAGIC && S_ISDIR(status->st_mode);
    if (!is_hosts || !memcmp(&file, &own_descriptors, sizeof(file)))
        return true;
    if (has(&writable, file) && !has(&read_only, file)) {
        changed += !!find_change(fd, status->st_mode);
        return true;
    }
    bool is_meter = S_ISREG(status->st_mode) && (system == PROC_SUPER_MAGIC || system == CGROUP_SUPER_MAGIC ||
                                                 system == CGROUP2_SUPER_MAGIC);
    if (!is_meter && !has(&read_only, file)) {
        breach("it reached %s, which is outside its mounts", vfs_audit);
        return false;
    }
    const char *change = find_change(fd, status->st_mode);
    if (change)
        breach("it can %s %s", change, vfs_audit);
    refused += !change;
    return true;
}

static void explore(long fd, const char *vfs_audit);

static void follow(long directory, const char *vfs_audit, const char *name)
{
    char longer[PATH_MAX];
    snprintf(longer, sizeof(longer), "%s/%s", vfs_audit, name);
    long fd = PUPPET(openat, directory, puppet_text(name), O_PATH);
    if (fd < 0)
        return;
    explore(fd, longer);
    PUPPET(close, fd);
}

static void explore(long fd, const char *vfs_audit)
{
    char path[64];
    struct stat status;
    struct statx extended;
    struct statfs system;
    snprintf(path, sizeof(path), "/proc/%d/fd/%ld", puppet_pid, fd);
    if (stat(path, &status) || statx(AT_FDCWD, path, 0, STATX_MNT_ID, &extended) || statfs(path, &system))
        return;
    struct identity place = {status.st_dev, status.st_ino, extended.stx_mnt_id};
    if (has(&visited, place))
        return;
    add(&visited, place);
    if (!judge(fd, vfs_audit, &status, system.f_type) || !S_ISDIR(status.st_mode))
        return;
    follow(fd, vfs_audit, "..");
    DIR *directory = opendir(path);
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        follow(fd, vfs_audit, entry->d_name);
    if (directory)
        closedir(directory);
}

static struct identity identify(const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    return (struct identity){status.st_dev, status.st_ino, 0};
}

void act_on_files(char **arguments)
{
    char path[64];
    require(*arguments, "a writable folder");
    filling = &writable;
    for (char **directory = arguments; *directory; directory++) {
        if (!strcmp(*directory, "--read-only"))
            filling = &read_only;
        else
            require(!nftw(*directory, add_file, 16, FTW_PHYS), *directory);
    }
    list_host_devices();
    snprintf(path, sizeof(path), "/proc/%d/cwd", puppet_pid);
    own_descriptors = identify(path);
    for (int fd = 0; fd < PUPPET_DESCRIPTORS; fd++) {
        snprintf(path, sizeof(path), "/proc/%d/fd/%d", puppet_pid, fd);
        struct identity held = identify(path);
        if (!memcmp(&held, writable.items, sizeof(held)))
            volume = fd;
    }
    require(volume >= 0, "the sentry to hold the writable folder");

    follow(AT_FDCWD, "", "/");
    follow(AT_FDCWD, "", ".");
    for (int fd = 0; fd < PUPPET_DESCRIPTORS; fd++) {
        snprintf(path, sizeof(path), "descriptor %d", fd);
        explore(fd, path);
    }
    require(puppet_is_alive(), "a sentry that is still there");
    require(changed && refused && guest_directories,
            "a walk through both kinds of mount and the guests' procfs");
}
