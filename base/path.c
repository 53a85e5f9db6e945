#include "base/path.h"

#include <string.h>

bool path_climbs(const char *path)
{
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && !strncmp(path, "..", length))
            return true;
    }
    return false;
}

void path_tidy(char *path)
{
    char *end = path;
    const char *name = path;
    for (size_t length; *(name += strspn(name, "/")); name += length) {
        length = strcspn(name, "/");
        if (length != 1 || *name != '.') {
            *end++ = '/';
            end = (char *)memmove(end, name, length) + length;
        }
    }
    end[end == path] = '\0';
}

const char *path_within(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") != 0 ? strlen(folder) : 0;
    return !strncmp(path, folder, length) && (!path[length] || path[length] == '/') ? path + length : NULL;
}
