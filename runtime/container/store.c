#include "runtime/container/store.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "runtime/container/state.h"

#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define HOMELESS_STORE "/var/tmp/csbx-%u"

/* Under sudo the variables can name another user's directory, where root must leave nothing. */
static bool is_own_directory(const char *path)
{
    struct stat status;
    return path && *path == '/' && !stat(path, &status) && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid();
}

/* getpwuid() would load shared libraries, which a static program must not. */
static bool find_listed_home(char home[PATH_MAX])
{
    FILE *users = fopen("/etc/passwd", "re");
    if (!users)
        return false;
    const struct passwd *user;
    while ((user = fgetpwent(users)) && user->pw_uid != geteuid())
        continue;
    snprintf(home, PATH_MAX, "%s", user ? user->pw_dir : "");
    fclose(users);
    return is_own_directory(home);
}

void store_find(char path[PATH_MAX])
{
    char listed[PATH_MAX];
    struct stat status;
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    if (data && *data == '/' && (stat(data, &status) ? errno == ENOENT : status.st_uid == geteuid()))
        path_join(data, "csbx", path);
    else if (is_own_directory(home))
        path_join(home, ".local/share/csbx", path);
    else if (find_listed_home(listed))
        path_join(listed, ".local/share/csbx", path);
    else
        snprintf(path, PATH_MAX, HOMELESS_STORE, geteuid());
    if (*path)
        path_tidy(path);
}

/* The user may have moved it to another disk, and left a link. Another user's link is a trap. */
static int open_top(const char *store, struct error *error)
{
    struct stat link, status;
    AUTO_CLOSE int top = open(store, OPEN_DIRECTORY);
    if (top < 0 || fstat(top, &status) || lstat(store, &link))
        return error_system(error, errno, "the store %s", store);
    if (status.st_uid != geteuid() || link.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return error_set(error, EPERM,
                         "the store %s is another user's, or others can write in it (XDG_DATA_HOME names "
                         "another place)",
                         store);
    if (status.st_mode & (S_IRWXG | S_IRWXO) && fchmod(top, S_IRWXU))
        return error_system(error, errno, "cannot close the store %s to other users", store);
    return fd_take(&top);
}

int store_open(const char *store, const char *name, bool make, struct error *error)
{
    AUTO_CLOSE int top = open_top(store, error);
    if (top == -ENOENT && make) {
        int err = state_make_directories(store);
        if (err)
            return error_system(error, -err, "cannot make the store %s (XDG_DATA_HOME names another place)",
                                store);
        top = open_top(store, error);
    }
    if (top < 0)
        return top;
    if (make && mkdirat(top, name, S_IRWXU) && errno != EEXIST)
        return error_system(error, errno, "cannot make %s/%s", store, name);
    int directory = openat(top, name, OPEN_DIRECTORY | O_NOFOLLOW);
    return directory < 0 ? error_system(error, errno, "%s/%s", store, name) : directory;
}
