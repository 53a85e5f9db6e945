#include "base/directory.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"

#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

int directory_open(int parent, const char *path)
{
    return (int)errno_result(openat(parent, path, OPEN_DIRECTORY));
}

int directory_for_each(int directory, int (*visit)(int directory, const char *name, void *context),
                       void *context)
{
    AUTO_CLOSE int fd = openat(directory, ".", OPEN_DIRECTORY);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return -errno;
    fd_take(&fd);
    int result = 0;
    while (!result) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            result = -errno;
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            result = visit(directory, entry->d_name, context);
    }
    closedir(listing);
    return result;
}

/* Removes entries up to the first directory that has some of its own, and opens that in `*inner`. */
static int remove_entries(int dir, int *inner)
{
    DIR *listing = fdopendir(openat(dir, ".", OPEN_DIRECTORY));
    if (!listing)
        return -errno;
    int err = 0;
    for (struct dirent *entry; !err && *inner < 0 && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (!strcmp(name, ".") || !strcmp(name, "..") || !unlinkat(dir, name, 0))
            continue;
        if (errno == EISDIR && !unlinkat(dir, name, AT_REMOVEDIR))
            continue;
        if (errno != ENOTEMPTY || (*inner = openat(dir, name, OPEN_DIRECTORY)) < 0)
            err = -errno;
    }
    closedir(listing);
    return err;
}

/* It climbs back by "..", since an archive can nest directories deeper than there are descriptors. */
int directory_remove(int parent, const char *name)
{
    AUTO_CLOSE int dir = openat(parent, name, OPEN_DIRECTORY);
    for (size_t depth = 0; dir >= 0;) {
        int next = -1, err = remove_entries(dir, &next);
        if (err)
            return err;
        if (next < 0 && !depth)
            return (int)errno_result(unlinkat(parent, name, AT_REMOVEDIR));
        depth = next < 0 ? depth - 1 : depth + 1;
        if (next < 0)
            next = openat(dir, "..", OPEN_DIRECTORY);
        fd_close(&dir);
        dir = next;
    }
    return -errno;
}
