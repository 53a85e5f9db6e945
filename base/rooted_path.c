#include "base/rooted_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

#define MAX_SYMLINKS 40

int rooted_path_open(int root, const char *path, bool directory)
{
    struct open_how how = {O_PATH | O_CLOEXEC | (directory ? O_DIRECTORY : 0), 0,
                           RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    /* openat2 fails with EAGAIN on ".." if anything anywhere was renamed or mounted meanwhile. */
    int fd = -EAGAIN;
    for (int attempt = 0; fd == -EAGAIN && attempt < 1000; attempt++)
        fd = (int)errno_result(syscall(SYS_openat2, root, path, &how, sizeof(how)));
    return fd;
}

/* Checks the type first, since opening a device or a FIFO has side effects. */
int rooted_path_open_regular(int root, const char *path)
{
    AUTO_CLOSE int place = rooted_path_open(root, path, false);
    struct stat status;
    if (place < 0)
        return place;
    if (fstat(place, &status) || !S_ISREG(status.st_mode))
        return -EINVAL;
    char name[32];
    snprintf(name, sizeof(name), "/proc/self/fd/%d", place);
    return (int)errno_result(open(name, O_RDONLY | O_CLOEXEC));
}

/* Where the first name that does not exist starts. `*dir` is the directory before it. */
static size_t find_missing(int root, char *path, int *dir)
{
    for (size_t start = strspn(path, "/");;) {
        size_t end = start + strcspn(path + start, "/");
        char separator = path[end];
        path[end] = '\0';
        AUTO_CLOSE int next = rooted_path_open(root, path, true);
        path[end] = separator;
        if (next < 0 || !separator)
            return start;
        fd_close(dir);
        *dir = fd_take(&next);
        start = end + strspn(path + end, "/");
    }
}

/*
 * Makes the first missing name. If that is a symlink to something missing, puts its target in `path` instead.
 */
static int make_next(int root, char *path, bool directory, int *symlinks)
{
    AUTO_CLOSE int dir = rooted_path_open(root, "/", true);
    size_t start = find_missing(root, path, &dir), length = strcspn(path + start, "/");
    const char *rest = path + start + length;
    char name[NAME_MAX + 1], target[PATH_MAX] = "", rewritten[PATH_MAX];
    snprintf(name, sizeof(name), "%.*s", (int)length, path + start);
    if (readlinkat(dir, name, target, sizeof(target) - 1) < 0)
        return (int)errno_result(directory || *rest ? mkdirat(dir, name, 0755)
                                                    : mknodat(dir, name, S_IFREG | 0644, 0));
    if (++*symlinks > MAX_SYMLINKS)
        return -ELOOP;
    if (snprintf(rewritten, sizeof(rewritten), "%.*s%s%s", *target == '/' ? 0 : (int)start, path, target,
                 rest) >= PATH_MAX)
        return -ENAMETOOLONG;
    memcpy(path, rewritten, sizeof(rewritten));
    return 0;
}

int rooted_path_make(int root, const char *path, bool directory)
{
    char text[PATH_MAX];
    if (snprintf(text, sizeof(text), "%s", path) >= PATH_MAX)
        return -ENAMETOOLONG;
    for (int symlinks = 0, steps = 0; steps < PATH_MAX; steps++) {
        int fd = rooted_path_open(root, text, directory);
        if (fd != -ENOENT)
            return fd;
        /* Another container on the same root may be making the same name. */
        int err = make_next(root, text, directory, &symlinks);
        if (err && err != -EEXIST)
            return err;
    }
    return -ELOOP;
}
