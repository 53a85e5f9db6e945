#include "base/helper_programs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define INSTALLED "../libexec/csbx/"

int helpers_own_path(char path[PATH_MAX], struct error *error)
{
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
    path[MAX(length, 0)] = '\0';
    return length < 0 ? error_system(error, errno, "/proc/self/exe") : 0;
}

int helpers_find(const char *name, char path[PATH_MAX], struct error *error)
{
    static const char *const places[] = {"", INSTALLED};
    char directory[PATH_MAX];
    if (helpers_own_path(directory, error))
        return -error->code;
    *basename(directory) = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        if (snprintf(path, PATH_MAX, "%s%s%s", directory, places[i], name) < PATH_MAX && !access(path, F_OK))
            return 0;
    return error_set(error, ENOENT,
                     "%s is neither in %s nor in %s" INSTALLED "; `make install` puts it there", name,
                     directory, directory);
}
