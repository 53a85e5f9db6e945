#include "runtime/job/host_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "base/same_file.h"

bool host_path_next(const char **list, char directory[PATH_MAX])
{
    if (!*list || !*(*list += strspn(*list, ":")))
        return false;
    int length = (int)strcspn(*list, ":");
    snprintf(directory, PATH_MAX, "%.*s", length, *list);
    *list += length;
    return true;
}

bool host_path_find(const char *program, char out[PATH_MAX])
{
    char directory[PATH_MAX];
    struct stat status;
    for (const char *rest = getenv("PATH"); host_path_next(&rest, directory);)
        if (!stat(path_join(directory, program, out), &status) && S_ISREG(status.st_mode) &&
            !access(out, X_OK))
            return true;
    return false;
}

bool host_path_has(const char *directory)
{
    char each[PATH_MAX];
    for (const char *rest = getenv("PATH"); host_path_next(&rest, each);)
        if (same_file_at(each, directory))
            return true;
    return false;
}
