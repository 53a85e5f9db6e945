#include "base/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"

/* Gives the temporary name for `path`, and removes any file of that name. */
static int clear_draft(int directory, const char *path, char draft[PATH_MAX])
{
    if (snprintf(draft, PATH_MAX, "%s.new", path) >= PATH_MAX)
        return -ENAMETOOLONG;
    return unlinkat(directory, draft, 0) && errno != ENOENT ? -errno : 0;
}

/* ext4 writes a file out at once if it is renamed over another, and must then free its blocks again. */
static int put_in_place(int directory, const char *draft, const char *path)
{
    struct stat old;
    if (!fstatat(directory, path, &old, AT_SYMLINK_NOFOLLOW) && S_ISREG(old.st_mode) &&
        !renameat2(directory, draft, directory, path, RENAME_EXCHANGE))
        return (int)errno_result(unlinkat(directory, draft, 0));
    return (int)errno_result(renameat(directory, draft, directory, path));
}

static int write_by_draft(int directory, const char *draft, const char *path, const void *data, size_t size,
                          mode_t mode)
{
    AUTO_CLOSE int fd = openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return -errno;
    int err = fd_write_all(fd, data, size);
    if (!err)
        err = put_in_place(directory, draft, path);
    if (err)
        unlinkat(directory, draft, 0);
    return err;
}

int whole_file_replace(int directory, const char *path, const void *data, size_t size, mode_t mode)
{
    char draft[PATH_MAX];
    return clear_draft(directory, path, draft) ?: write_by_draft(directory, draft, path, data, size, mode);
}

int whole_file_publish(const char *path, const void *data, size_t size, mode_t mode)
{
    char draft[PATH_MAX];
    uint64_t tag;
    if (getrandom(&tag, sizeof(tag), 0) != sizeof(tag))
        return -errno;
    if (snprintf(draft, PATH_MAX, "%.*s.csbx-%016" PRIx64, (int)(basename(path) - path), path, tag) >=
        PATH_MAX)
        return -ENAMETOOLONG;
    return write_by_draft(AT_FDCWD, draft, path, data, size, mode);
}

int whole_file_remove(int directory, const char *path)
{
    char draft[PATH_MAX];
    int err = clear_draft(directory, path, draft);
    if (err || !unlinkat(directory, path, 0) || errno == ENOENT)
        return err;
    return errno == EISDIR ? (int)errno_result(unlinkat(directory, path, AT_REMOVEDIR)) : -errno;
}
